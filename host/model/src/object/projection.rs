//! Cutting an object down to the fields that a read asks for, without building a tree.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, LazyLock};

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Object, Path, Text};

/// Longer paths are cut here, which keeps more and bounds the recursion.
const MAX_DEPTH: usize = 32;
/// Room for most projected objects.
const USUAL_BYTES: usize = 512;

/// A set of fields. Cloning, comparing and hashing it cost nothing, since every read does all three.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Path>", into = "Vec<Path>")]
pub struct Projection {
    hash: u64,
    root: Arc<Node>,
    wants_managed_fields: bool,
}

impl PartialEq for Projection {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Hash for Projection {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.hash);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Node {
    Whole,
    /// In the order of [`rank`].
    Fields(Vec<(String, Node)>),
}

/// By length first, so that a search compares little text.
fn rank(key: &str) -> (usize, &str) {
    (key.len(), key)
}

fn find<'a>(fields: &'a [(String, Node)], key: &str) -> Option<&'a Node> {
    fields.binary_search_by_key(&rank(key), |(key, _)| rank(key)).ok().map(|place| &fields[place].1)
}

impl Projection {
    pub fn new(paths: impl IntoIterator<Item = Path>) -> Self {
        let (mut root, mut wants_managed_fields) = (Node::Fields(Vec::new()), false);
        let mut paths = Vec::from_iter(paths);
        paths.sort_unstable_by(|left, right| left.0.iter().map(|it| rank(it)).cmp(right.0.iter().map(|it| rank(it))));
        for Path(path) in paths {
            wants_managed_fields |= path.get(..2).is_some_and(|start| start == ["metadata", "managedFields"]);
            root.insert(path.into_iter().take(MAX_DEPTH));
        }
        Self::of(root, wants_managed_fields)
    }

    /// Everything but `managedFields`.
    pub fn whole() -> Self {
        Self::of(Node::Whole, false)
    }

    fn of(root: Node, wants_managed_fields: bool) -> Self {
        Self { hash: secret_hash((&root, wants_managed_fields)), root: Arc::new(root), wants_managed_fields }
    }

    /// Equal for equal projections, within one process.
    pub(super) fn id(&self) -> u64 {
        self.hash
    }

    /// Whether it has a clone.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.root) > 1
    }

    /// The fields, none of them below another but for `metadata.managedFields`. The whole object is the empty path.
    pub fn paths(&self) -> Vec<Path> {
        let mut paths = BTreeSet::new();
        self.root.collect(&mut Vec::new(), &mut paths);
        let managed_fields = Path::new(&["metadata", "managedFields"]);
        if self.wants_managed_fields && !paths.iter().any(|path| managed_fields.contains(path)) {
            paths.insert(managed_fields);
        }
        paths.into_iter().collect()
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.root.bytes()
    }

    pub fn render(&self, object: &Object) -> String {
        let json = if self.wants_managed_fields { Cow::Owned(object.full_json()) } else { object.json().into() };
        let Node::Fields(fields) = &*self.root else { return json.into_owned() };
        if fields.is_empty() {
            return "{}".into();
        }
        let mut out = String::with_capacity(USUAL_BYTES);
        let result = match find(fields, "metadata").filter(|_| fields.len() == 1 && !self.wants_managed_fields) {
            // The rest of the object, which is most of it, need not be scanned.
            Some(metadata) => {
                out.push_str(r#"{"metadata":"#);
                Cut { node: metadata, out: &mut out }
                    .deserialize(&mut serde_json::Deserializer::from_str(object.json_from_metadata()))
                    .map(|()| out.push('}'))
            }
            None => Cut { node: &self.root, out: &mut out }.deserialize(&mut serde_json::Deserializer::from_str(&json)),
        };
        // The JSON is valid, so only lists nested past serde's limit fail.
        if result.is_ok() { out } else { "{}".into() }
    }
}

/// Its key never leaves the process, so nobody can make two values collide.
pub fn secret_hash(value: impl Hash) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(value)
}

impl From<Vec<Path>> for Projection {
    fn from(paths: Vec<Path>) -> Self {
        Self::new(paths)
    }
}

impl From<Projection> for Vec<Path> {
    fn from(projection: Projection) -> Self {
        projection.paths()
    }
}

impl Node {
    fn bytes(&self) -> usize {
        let Self::Fields(fields) = self else { return 0 };
        fields.iter().map(|(key, node)| size_of::<(String, Self)>() + key.len() + node.bytes()).sum()
    }

    /// Paths must come in order.
    fn insert(&mut self, mut path: impl Iterator<Item = String>) {
        match (self, path.next()) {
            (Self::Whole, _) => {}
            (node, None) => *node = Self::Whole,
            (Self::Fields(fields), Some(key)) => {
                if fields.last().is_none_or(|(last, _)| *last != key) {
                    fields.push((key, Self::Fields(Vec::new())));
                }
                if let Some((_, last)) = fields.last_mut() {
                    last.insert(path);
                }
            }
        }
    }

    fn collect(&self, path: &mut Vec<String>, paths: &mut BTreeSet<Path>) {
        let Self::Fields(fields) = self else {
            paths.insert(Path(path.clone()));
            return;
        };
        for (key, node) in fields {
            path.push(key.clone());
            node.collect(path, paths);
            path.pop();
        }
    }
}

/// Copies the wanted part of one JSON value to `out`.
struct Cut<'a> {
    node: &'a Node,
    out: &'a mut String,
}

impl Cut<'_> {
    fn separate(&mut self) {
        if !self.out.ends_with(['{', '[']) {
            self.out.push(',');
        }
    }

    /// A path that goes on below a scalar finds nothing.
    fn nothing<E>(self) -> Result<(), E> {
        self.out.push_str("null");
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Cut<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.node {
            Node::Whole => <&RawValue>::deserialize(deserializer).map(|raw| self.out.push_str(raw.get())),
            Node::Fields(_) => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Cut<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let Node::Fields(fields) = self.node else { return Ok(()) };
        self.out.push('{');
        while let Some(Text(key)) = map.next_key()? {
            let Some(node) = find(fields, &key) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            self.separate();
            match key {
                // Borrowed means that it had no escapes.
                Cow::Borrowed(key) => self.out.extend(["\"", key, "\":"]),
                Cow::Owned(key) => self.out.extend([&serde_json::Value::String(key).to_string(), ":"]),
            }
            map.next_value_seed(Cut { node, out: self.out })?;
        }
        self.out.push('}');
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.out.push('[');
        while items.next_element_seed(Cut { node: self.node, out: self.out })?.is_some() {
            self.out.push(',');
        }
        if self.out.ends_with(',') {
            self.out.pop();
        }
        self.out.push(']');
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.nothing()
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        self.nothing()
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        self.nothing()
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        self.nothing()
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        self.nothing()
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        self.nothing()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::object::Kind;

    fn project(paths: &[&[&str]]) -> Value {
        let node = json!({
            "metadata": {"name": "n", "labels": {"a\"b": "1", "c": "2"}, "managedFields": [{"manager": "m"}]},
            "status": {"conditions": [{"type": "Ready", "beat": 1}, {"beat": 2}], "phase": "Up", "none": []},
        });
        let projection = Projection::new(paths.iter().map(|path| Path::new(path)));
        assert_eq!(Projection::new(projection.paths()), projection);
        serde_json::from_str(&projection.render(&Object::from_value(&Kind::new("v1", "Node"), &node).unwrap())).unwrap()
    }

    #[test]
    fn paths_go_through_lists_and_stop_at_scalars() {
        assert_eq!(
            project(&[&["status", "conditions", "type"], &["status", "phase", "x"], &["status", "none", "x"]]),
            json!({"status": {"conditions": [{"type": "Ready"}, {}], "phase": null, "none": []}})
        );
        assert_eq!(project(&[&["metadata", "labels", "a\"b"]]), json!({"metadata": {"labels": {"a\"b": "1"}}}));
    }

    #[test]
    fn the_example_in_the_wit_holds() {
        let object = json!({"metadata": {"name": "n"}, "a": [{"b": 1, "c": 2}, {"c": 3}, 4]});
        let object = Object::from_value(&Kind::new("v1", "Node"), &object).unwrap();
        assert_eq!(Projection::new([Path::new(&["a", "b"])]).render(&object), r#"{"a":[{"b":1},{},null]}"#);
    }

    #[test]
    fn managed_fields_come_only_when_named() {
        assert!(project(&[&["metadata"]])["metadata"]["managedFields"].is_null());
        assert_eq!(project(&[&[], &["metadata", "managedFields"]])["metadata"]["managedFields"][0]["manager"], "m");
    }
}
