//! The annotation by which a restarted host knows that an apply needs no repeating.
//!
//! Its value is `BODY` or `BODY.CHANGES`. `BODY` is a hash of what was applied. `CHANGES` is a hash of how the stored
//! object differed from that, through defaults or a mutating webhook. Any other difference is drift.

use kubewright_model::core_kinds::STAMP_PREFIX;
use kubewright_model::object::{Object, Path, Requirement, with_strings};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

/// A hash of the values in which an object differs from what was applied. The default stands for no difference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changes([u8; 16]);

impl Changes {
    pub fn of(differences: &[Value]) -> Self {
        if differences.is_empty() { Self::default() } else { Self(hash(&json!(differences).to_string())) }
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

/// That of one manager, for one normalised body.
pub struct Stamp {
    key: String,
    body: String,
}

impl Stamp {
    /// `body` is JSON with sorted keys.
    pub fn new(body: &str, manager: &str) -> Self {
        let readable = format!("{STAMP_PREFIX}{manager}");
        let usable = Requirement::exists(&readable).validate().is_ok();
        let key = if usable { readable } else { format!("{STAMP_PREFIX}{}", short_hash(manager)) };
        Self { key, body: short_hash(body) }
    }

    pub fn added_to(&self, body: &str, changes: Changes) -> serde_json::Result<Box<str>> {
        let suffix = if changes.is_empty() { String::new() } else { format!(".{}", hex::encode(changes.0)) };
        with_strings(body, &["metadata", "annotations"], &[(&self.key, &(self.body.clone() + &suffix))]).map(Into::into)
    }

    /// Whether the manager's stamp on an object is for this body, and the changes that it records.
    pub fn read(&self, live: &Object) -> (bool, Changes) {
        let value = live.values_at(&Path::new(&["metadata", "annotations", &self.key])).pop().unwrap_or_default();
        let (body, changes) = value.split_once('.').unwrap_or((&value, ""));
        (body == self.body, hex::FromHex::from_hex(changes).map(Changes).unwrap_or_default())
    }
}

/// The first 128 bits of SHA-256, in hexadecimal. It is stored in clusters, so it cannot change.
pub fn short_hash(text: &str) -> String {
    hex::encode(hash(text))
}

fn hash(text: &str) -> [u8; 16] {
    digest(&SHA256, text.as_bytes()).as_ref().first_chunk().copied().unwrap_or_default()
}
