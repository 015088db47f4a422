//! Paths to fields.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::text::cut;

/// The way to a field. Lists are transparent: a path that meets one goes on in each element.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Path(pub Vec<String>);

impl Path {
    pub fn new(segments: &[&str]) -> Self {
        Self(segments.iter().map(|&segment| segment.to_owned()).collect())
    }

    /// Whether `other` is this field or one below it.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    /// For a message: a guest can make a path as long as it likes.
    pub fn brief(&self) -> String {
        let text = if self.0.is_empty() { "the whole object".into() } else { self.to_string() };
        cut(&text, 200).to_owned()
    }
}

/// `spec.replicas`, or `metadata.labels["app.kubernetes.io/name"]`.
impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, segment) in self.0.iter().enumerate() {
            if segment.is_empty() || !segment.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
                write!(formatter, "[{segment:?}]")?;
            } else {
                write!(formatter, "{}{segment}", if index == 0 { "" } else { "." })?;
            }
        }
        Ok(())
    }
}

/// The fields that differ between two objects. A list is one field, and a missing map is an empty one.
pub fn changed_paths(before: &Value, after: &Value) -> Vec<Path> {
    fn walk(before: &Value, after: &Value, path: &mut Vec<String>, changed: &mut Vec<Path>) {
        if before == after {
            return;
        }
        let (empty, found_before) = (Map::new(), changed.len());
        let [old, new] = [before, after].map(|side| if side.is_null() { Some(&empty) } else { side.as_object() });
        if let (Some(old), Some(new)) = (old, new) {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                path.push(key.clone());
                walk(&before[key], &after[key], path, changed);
                path.pop();
            }
        }
        if changed.len() == found_before {
            changed.push(Path(path.clone()));
        }
    }
    let mut changed = Vec::new();
    walk(before, after, &mut Vec::new(), &mut changed);
    changed
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn changes_are_named_down_to_the_key() {
        let before = json!({"metadata": {}, "spec": {"replicas": 1, "ports": [1]}});
        let after = json!({"metadata": {"labels": {"a.io/b": "c"}}, "spec": {"replicas": 1, "ports": [2], "x": {}}});
        let changed: Vec<_> = changed_paths(&before, &after).iter().map(Path::to_string).collect();
        assert_eq!(changed, [r#"metadata.labels["a.io/b"]"#, "spec.ports", "spec.x"]);
    }
}
