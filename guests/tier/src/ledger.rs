//! The ConfigMap that keeps what the cluster's objects do not show. Each value is JSON. It never holds a baseline.

use kubewright_sdk::prelude::*;
use serde::de::DeserializeOwned;

// Every other key is the UID of a Node.
pub const WINDOW: &str = "window";
pub const RESIZERS: &str = "resizers";

#[derive(Deserialize)]
pub struct Ledger {
    #[serde(default)]
    pub data: Labels,
}

impl Ledger {
    /// An entry that is damaged counts as missing, so that it is rebuilt.
    pub fn entry<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.data.get(key)?).ok()
    }
}
