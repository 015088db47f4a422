//! How often each string, number and boolean occurs in some JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

#[derive(Debug, Default)]
pub struct ValueCounts(BTreeMap<String, u64>);

impl ValueCounts {
    pub fn of(json: &str) -> Self {
        let mut counts = Self::default();
        counts.add(json);
        counts
    }

    pub fn add(&mut self, json: &str) {
        for value in scalars(json) {
            *self.0.entry(value).or_default() += 1;
        }
    }

    /// Takes back what the same text added.
    pub fn remove(&mut self, json: &str) {
        for value in scalars(json) {
            match self.0.get_mut(&value) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.0.remove(&value),
            }
        }
    }

    pub fn to_json(&self) -> Arc<str> {
        serde_json::to_string(&self.0).unwrap_or_default().into()
    }
}

fn scalars(json: &str) -> Vec<String> {
    let (mut pending, mut found) = (Vec::from_iter(serde_json::from_str(json).ok()), Vec::new());
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.into_values()),
            Value::String(text) => found.push(text),
            Value::Number(_) | Value::Bool(_) => found.push(value.to_string()),
            Value::Null => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_count_by_their_text_and_keys_and_nulls_do_not() {
        let counts = ValueCounts::of(r#"[{"a": ["x\"", 1, {"b": "1"}]}, {"a": null}, {"a": [true, "x\""]}]"#);
        assert_eq!(&*counts.to_json(), r#"{"1":2,"true":1,"x\"":2}"#);
    }
}
