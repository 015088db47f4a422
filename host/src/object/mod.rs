//! Kubernetes objects as the host holds them: compact JSON, with only the metadata parsed that routing needs.

mod filter;
mod identity;
mod path;
mod projection;
mod selector;

use std::collections::BTreeMap;

pub use filter::Filter;
pub use identity::{Account, Key, Kind, ObjectRef, ServedKind};
pub use path::{Path, changed_paths};
pub use projection::Projection;
pub use selector::{Labels, Operator, Requirement, Selector};
use serde::de::{DeserializeOwned, Error as _};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

type Fields<'a> = BTreeMap<String, &'a RawValue>;

const METADATA_OPENING: &str = r#"{"metadata":{"#;

/// One version of one object.
pub struct Object {
    pub key: Key,
    pub uid: String,
    /// The resourceVersion, or 0 if the server's is not a number.
    pub version: u64,
    pub labels: Labels,
    /// It has a deletionTimestamp.
    pub deleting: bool,
    /// Begins with [`METADATA_OPENING`].
    json: Box<str>,
    /// Kept apart because it is half of the bytes and few reads want it.
    managed_fields: Option<Box<RawValue>>,
}

impl Object {
    /// Parses an object as a server sends it. The items of a list lack their kind, so it is given.
    pub fn parse(kind: &Kind, json: &str) -> serde_json::Result<Self> {
        let (api_version, kind) = (to_raw_value(&kind.api_version)?, to_raw_value(&kind.kind)?);
        let mut fields: Fields = serde_json::from_str(json)?;
        fields.insert("apiVersion".into(), &api_version);
        fields.insert("kind".into(), &kind);
        let metadata = fields.remove("metadata").ok_or_else(|| serde_json::Error::missing_field("metadata"))?;
        let mut metadata: Fields = serde_json::from_str(metadata.get())?;
        let managed_fields = metadata.remove("managedFields").map(RawValue::to_owned);
        let name = field(&metadata, "name")?.ok_or_else(|| serde_json::Error::missing_field("name"))?;
        let namespace = field::<String>(&metadata, "namespace")?.filter(|namespace| !namespace.is_empty());
        let version = field::<String>(&metadata, "resourceVersion")?.and_then(|version| version.parse().ok());
        let (head, tail) = (serde_json::to_string(&metadata)?, serde_json::to_string(&fields)?);
        Ok(Self {
            key: Key { namespace, name },
            uid: field(&metadata, "uid")?.unwrap_or_default(),
            version: version.unwrap_or(0),
            labels: field(&metadata, "labels")?.unwrap_or_default(),
            deleting: field::<String>(&metadata, "deletionTimestamp")?.is_some(),
            json: [METADATA_OPENING, &head[1..], ",", &tail[1..]].concat().into(),
            managed_fields,
        })
    }

    pub fn from_value(kind: &Kind, value: &Value) -> serde_json::Result<Self> {
        Self::parse(kind, &value.to_string())
    }

    /// The object without `managedFields`.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// The value of `metadata`, and all that follows it.
    fn json_from_metadata(&self) -> &str {
        &self.json[METADATA_OPENING.len() - 1..]
    }

    /// The object with `managedFields`.
    pub fn full_json(&self) -> String {
        match &self.managed_fields {
            Some(managed) => {
                let rest = &self.json[METADATA_OPENING.len()..];
                [METADATA_OPENING, r#""managedFields":"#, managed.get(), ",", rest].concat()
            }
            None => self.json.to_string(),
        }
    }

    /// The object with `managedFields`. Fails only on nesting deeper than 128.
    pub fn to_value(&self) -> serde_json::Result<Value> {
        serde_json::from_str(&self.full_json())
    }

    /// The bytes of JSON held.
    pub fn size(&self) -> usize {
        self.json.len() + self.managed_fields.as_ref().map_or(0, |managed| managed.get().len())
    }

    /// Whether this is known to be the same version as `other`.
    pub fn is_version_of(&self, other: &Self) -> bool {
        self.version == other.version && self.uid == other.uid && self.key == other.key
    }

    /// The strings, numbers and booleans at a path, as text.
    pub fn values_at(&self, path: &Path) -> Vec<String> {
        let projected = Projection::new([path.clone()]).render(self);
        serde_json::from_str(&projected).map(|value| path.scalars_in(&value)).unwrap_or_default()
    }
}

/// Leaves the content out, which may be a Secret's.
impl std::fmt::Debug for Object {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}@{}", self.key, self.version)
    }
}

fn field<T: DeserializeOwned>(fields: &Fields, name: &str) -> serde_json::Result<Option<T>> {
    fields.get(name).map_or(Ok(None), |raw| serde_json::from_str(raw.get()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn managed_fields_are_held_apart_and_the_kind_is_filled_in() {
        let sent = json!({"metadata": {"name": "a", "resourceVersion": "7", "managedFields": [{}]}, "data": {}});
        let object = Object::from_value(&Kind::new("v1", "ConfigMap"), &sent).unwrap();
        assert_eq!(object.version, 7);
        assert!(!object.json().contains("managedFields"));
        let whole = object.to_value().unwrap();
        assert_eq!((&whole["metadata"], &whole["kind"]), (&sent["metadata"], &json!("ConfigMap")));
    }

    #[test]
    fn an_object_without_a_name_is_an_error() {
        for json in ["[]", "{}", r#"{"metadata":{}}"#, r#"{"metadata":{"name":1}}"#] {
            assert!(Object::parse(&Kind::new("v1", "Pod"), json).is_err(), "{json}");
        }
    }
}
