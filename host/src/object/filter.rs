//! Which objects of a kind a read or a watch is about.

use serde::{Deserialize, Serialize};

use super::{Key, Object, Path, Selector};

/// Matches the objects that pass every part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Selector::is_empty")]
    pub selector: Selector,
    /// Evaluated in the host, never by the server.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<(Path, String)>,
}

impl Filter {
    pub fn key(key: &Key) -> Self {
        Self { namespace: key.namespace.clone(), name: Some(key.name.clone()), ..Self::default() }
    }

    /// The one object that this can match, if there is only one.
    pub fn only_key(&self, namespaced: bool) -> Option<Key> {
        let name = self.name.as_deref().filter(|_| self.namespace.is_some() || !namespaced)?;
        Some(Key::new(self.namespace.as_deref(), name))
    }

    pub fn matches_key(&self, key: &Key) -> bool {
        (self.namespace.is_none() || self.namespace == key.namespace)
            && self.name.as_ref().is_none_or(|name| *name == key.name)
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.matches_key(&object.key)
            && self.selector.matches(&object.labels)
            && self.fields.iter().all(|(path, value)| object.values_at(path).contains(value))
    }

    /// True only if this matches all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.name.is_none() || self.name == other.name)
            && other.selector.implies(&self.selector)
            && self.fields.iter().all(|field| other.fields.contains(field))
    }

    pub fn validate(&self) -> Result<(), String> {
        self.namespace.iter().chain(&self.name).try_for_each(|text| Key::validate_segment(text))?;
        self.selector.validate()
    }
}
