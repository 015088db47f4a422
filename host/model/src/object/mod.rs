//! Kubernetes objects as the host holds them: compact JSON, with only the metadata parsed that routing needs.

mod filter;
mod identity;
mod labels;
mod managed_fields;
mod parts;
mod path;
mod pool;
mod projection;
mod scalars;
mod selector;
mod value_counts;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use filter::Filter;
pub use identity::{Account, Key, Kind, ObjectRef, ServedKind};
pub use labels::Labels;
use managed_fields::ManagedFields;
use parking_lot::Mutex;
use parts::Text;
pub use parts::{Fields, Parts, with_strings};
pub use path::{Path, changed_paths};
pub use projection::{Projection, secret_hash};
use scalars::scalars_at;
pub use selector::{Operator, Requirement, Selector};
use serde::de::Error as _;
use serde_json::Value;
use serde_json::value::to_raw_value;
pub use value_counts::ValueCounts;

const METADATA_OPENING: &str = r#"{"metadata":{"#;

/// How many fingerprints an object keeps. A kind is seldom read with more projections.
const KEPT_FINGERPRINTS: usize = 32;

/// One version of one object.
pub struct Object {
    pub key: Key,
    pub uid: String,
    /// The resourceVersion, or 0 if the server's is not a number.
    pub version: u64,
    pub labels: Arc<Labels>,
    /// It has a deletionTimestamp.
    pub deleting: bool,
    /// Begins with [`METADATA_OPENING`].
    json: Box<str>,
    /// Kept apart because it is half of the bytes and few reads want it.
    managed_fields: Option<ManagedFields>,
    /// Each with the ID of its projection.
    fingerprints: Mutex<Box<[(u64, u64)]>>,
}

impl Object {
    /// Parses an object as a server sends it. The items of a list lack their kind, so it is given.
    pub fn parse(kind: &Kind, json: &str) -> serde_json::Result<Self> {
        Self::assemble(kind, serde_json::from_str(json)?)
    }

    /// The same, for an object that was split as the text around it was parsed.
    pub fn assemble(kind: &Kind, parts: Parts) -> serde_json::Result<Self> {
        let (api_version, kind) = (to_raw_value(&kind.api_version)?, to_raw_value(&kind.kind)?);
        let Parts { mut metadata, mut others } = parts;
        others.0.extend([(Text("apiVersion".into()), &*api_version), (Text("kind".into()), &*kind)]);
        let managed_fields = metadata.0.remove("managedFields").map(|json| ManagedFields::new(json.get()));
        let name = metadata.get("name")?.ok_or_else(|| serde_json::Error::missing_field("metadata.name"))?;
        let namespace = metadata.get::<String>("namespace")?.filter(|namespace| !namespace.is_empty());
        let version = metadata.get::<Text>("resourceVersion")?.and_then(|version| version.0.parse().ok());
        let (head, tail) = (serde_json::to_string(&metadata)?, serde_json::to_string(&others)?);
        Ok(Self {
            key: Key { namespace, name },
            uid: metadata.get("uid")?.unwrap_or_default(),
            version: version.unwrap_or(0),
            labels: metadata.get::<BTreeMap<Text, Text>>("labels")?.map(Labels::from).unwrap_or_default().shared(),
            deleting: metadata.get::<Text>("deletionTimestamp")?.is_some(),
            json: [METADATA_OPENING, &head[1..], ",", &tail[1..]].concat().into(),
            managed_fields,
            fingerprints: Mutex::default(),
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
        const KEY: &str = r#""managedFields":"#;
        let Some(managed) = &self.managed_fields else { return self.json.to_string() };
        let mut json = String::with_capacity(self.size() + KEY.len() + ",".len());
        json.extend([METADATA_OPENING, KEY]);
        managed.push_to(&mut json);
        json.extend([",", &self.json[METADATA_OPENING.len()..]]);
        json
    }

    /// The object with `managedFields`. Fails only on nesting deeper than 128.
    pub fn to_value(&self) -> serde_json::Result<Value> {
        crate::json::parse(self.full_json())
    }

    /// Only these fields. The rest, which is usually most of the object, is skipped and not built into a tree.
    pub fn projected(&self, paths: impl IntoIterator<Item = Path>) -> serde_json::Result<Value> {
        crate::json::parse(Projection::new(paths).render(self))
    }

    /// The bytes of its JSON.
    pub fn size(&self) -> usize {
        self.json.len() + self.managed_fields.as_ref().map_or(0, ManagedFields::size)
    }

    /// Whether this is known to be the same version as `other`.
    pub fn is_version_of(&self, other: &Self) -> bool {
        self.version == other.version && self.uid == other.uid && self.key == other.key
    }

    /// Compares the content too, because a restored etcd gives out versions a second time.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.is_version_of(other) && self.json == other.json
    }

    /// The strings, numbers and booleans at a path, as text.
    pub fn values_at(&self, path: &Path) -> Vec<String> {
        match path.0.split_first() {
            Some((first, rest)) if first == "metadata" && rest.first().is_some_and(|it| it == "managedFields") => {
                scalars_at(&path.0, &self.full_json())
            }
            Some((first, rest)) if first == "metadata" => scalars_at(rest, self.json_from_metadata()),
            _ => scalars_at(&path.0, &self.json),
        }
    }

    /// A hash of what the projection shows. It is kept, so a version is scanned when it comes and not when it goes.
    pub fn fingerprint(&self, projection: &Projection) -> u64 {
        let mut kept = self.fingerprints.lock();
        if let Some((_, known)) = kept.iter().find(|(id, _)| *id == projection.id()) {
            return *known;
        }
        let fingerprint = secret_hash(projection.render(self));
        *kept = [(projection.id(), fingerprint)].iter().chain(&*kept).take(KEPT_FINGERPRINTS).copied().collect();
        fingerprint
    }

    /// Whether they differ in what a write to the main resource (or else to `status`) can own, or in who has applied it.
    pub fn drifts_from(&self, other: &Self, status: bool) -> bool {
        let appliers = |it: &Self| it.managed_fields.as_ref().map(|all| all.applied(status)).unwrap_or_default();
        self.ownable(status) != other.ownable(status) || appliers(self) != appliers(other)
    }

    fn ownable(&self, status: bool) -> [Vec<(Text<'_>, &str)>; 2] {
        let Parts { metadata, others } = serde_json::from_str(&self.json).unwrap_or_default();
        [
            metadata.texts().filter(|(name, _)| !status && name.0 != "resourceVersion").collect(),
            others.texts().filter(|(name, _)| (name.0 == "status") == status).collect(),
        ]
    }
}

/// Leaves the content out, which may be a Secret's.
impl std::fmt::Debug for Object {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}@{}", self.key, self.version)
    }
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
    fn values_are_found_through_lists_and_as_text() {
        let metadata = json!({"name": "a", "ownerReferences": [{"uid": "1"}, {}, {"uid": "\"2"}],
                              "managedFields": [{"manager": "m"}]});
        let spec = json!({"all": [[1.5, true], null, {"below": 1}, "x"], "name": "b"});
        let object = Object::from_value(&Kind::new("v1", "Pod"), &json!({"metadata": metadata, "spec": spec})).unwrap();
        let at = |path: &[&str]| object.values_at(&Path::new(path));
        assert_eq!(at(&["metadata", "ownerReferences", "uid"]), ["1", "\"2"]);
        assert_eq!(at(&["metadata", "managedFields", "manager"]), ["m"]);
        assert_eq!(at(&["spec", "all"]), ["1.5", "true", "x"]);
        for nothing in [&[][..], &["metadata"], &["spec"], &["spec", "name", "below"], &["absent"]] {
            assert!(at(nothing).is_empty(), "{nothing:?}");
        }
    }

    #[test]
    fn drift_is_a_change_of_the_written_part_or_of_who_applied_it() {
        let version = |change: Value| {
            let mut value = json!({"metadata": {"name": "a", "resourceVersion": "1"}, "spec": 1, "status": 1});
            json_patch::merge(&mut value, &change);
            Object::from_value(&Kind::new("v1", "Pod"), &value).unwrap()
        };
        let owner = |entry: Value| json!({"metadata": {"managedFields": [entry]}});
        for (change, of_main_and_status) in [
            (json!({"metadata": {"resourceVersion": "2"}}), [false, false]),
            (json!({"metadata": {"labels": {"a": "b"}}}), [true, false]),
            (json!({"spec": 2}), [true, false]),
            (json!({"status": null}), [false, true]),
            (owner(json!({"operation": "Update", "fieldsV1": {}})), [false, false]),
            (owner(json!({"operation": "Apply", "fieldsV1": {}})), [true, false]),
            (owner(json!({"operation": "Apply", "subresource": "status"})), [false, true]),
        ] {
            let drifts = [false, true].map(|status| version(change.clone()).drifts_from(&version(json!({})), status));
            assert_eq!(drifts, of_main_and_status, "{change}");
        }
    }

    #[test]
    fn an_object_without_a_name_is_an_error() {
        for json in ["[]", "{}", r#"{"metadata":{}}"#, r#"{"metadata":{"name":1}}"#] {
            assert!(Object::parse(&Kind::new("v1", "Pod"), json).is_err(), "{json}");
        }
    }
}
