//! The ConfigMap that keeps what the cluster's objects do not show. Each value is JSON. It never holds a baseline.

use kubewright_sdk::prelude::*;
use serde::de::DeserializeOwned;

// Every other key is the UID of a Node.
pub const FORMAT: &str = "format";
pub const WINDOW: &str = "window";
pub const RESIZERS: &str = "resizers";

/// The value of [`FORMAT`].
pub const CURRENT_FORMAT: &str = "1";

#[derive(Deserialize)]
pub struct Ledger {
    #[serde(default)]
    pub data: Labels,
}

impl Ledger {
    /// An entry that is damaged, or of another format, counts as missing, so that it is rebuilt.
    pub fn entry<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.data.get(FORMAT).filter(|format| *format == CURRENT_FORMAT)?;
        serde_json::from_str(self.data.get(key)?).ok()
    }
}
