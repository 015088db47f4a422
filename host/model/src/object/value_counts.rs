//! How often each string, number and boolean occurs in some JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

#[derive(Debug, Default)]
pub struct ValueCounts(BTreeMap<String, u64>);

impl ValueCounts {
    /// One text at a time, so that no tree of a whole list is built.
    pub fn of(texts: impl IntoIterator<Item = impl AsRef<str>>) -> serde_json::Result<Self> {
        let mut counts = Self::default();
        texts.into_iter().try_for_each(|json| counts.add(json.as_ref()))?;
        Ok(counts)
    }

    pub fn add(&mut self, json: &str) -> serde_json::Result<()> {
        for value in scalars(json)? {
            *self.0.entry(value).or_default() += 1;
        }
        Ok(())
    }

    /// Takes back what the same text added.
    pub fn remove(&mut self, json: &str) -> serde_json::Result<()> {
        for value in scalars(json)? {
            match self.0.get_mut(&value) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.0.remove(&value),
            }
        }
        Ok(())
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.0.keys().map(|value| value.len() + 2 * size_of::<(String, u64)>()).sum()
    }

    /// A JSON object: of all values, or of those `among` and the most frequent of the others.
    pub fn to_json(&self, among: Option<&BTreeSet<String>>) -> serde_json::Result<String> {
        let Some(among) = among else { return serde_json::to_string(&self.0) };
        let mut chosen: BTreeMap<_, _> = among.iter().filter_map(|value| self.0.get_key_value(value)).collect();
        let mut top = None;
        for (value, count) in &self.0 {
            if top.is_none_or(|(_, most)| count > most) && !among.contains(value) {
                top = Some((value, count));
            }
        }
        chosen.extend(top);
        serde_json::to_string(&chosen)
    }
}

fn scalars(json: &str) -> serde_json::Result<Vec<String>> {
    let (mut pending, mut found) = (vec![crate::json::parse(json)?], Vec::new());
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.into_values()),
            Value::String(text) => found.push(text),
            Value::Number(_) | Value::Bool(_) => found.push(value.to_string()),
            Value::Null => {}
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_count_by_their_text_and_keys_and_nulls_do_not() {
        let counts = ValueCounts::of([r#"{"a": ["x\"", 1, {"b": "1"}]}"#, r#"{"a": null}"#, r#"{"a": [true, "x\""]}"#]);
        assert_eq!(counts.unwrap().to_json(None).unwrap(), r#"{"1":2,"true":1,"x\"":2}"#);
    }

    #[test]
    fn a_choice_of_values_comes_with_the_most_frequent_other() {
        let counts = ValueCounts::of([r#"["a", "b", "b", "b", "c", "c", "d", "d"]"#]).unwrap();
        let among = ["b", "absent"].map(String::from).into();
        assert_eq!(counts.to_json(Some(&among)).unwrap(), r#"{"b":3,"c":2}"#);
    }

    #[test]
    fn what_cannot_be_read_is_an_error_and_not_nothing() {
        assert!(ValueCounts::of(["1".into(), "[".repeat(200) + &"]".repeat(200)]).is_err());
    }
}
