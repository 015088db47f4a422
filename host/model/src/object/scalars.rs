//! Finding the values at a path, without building a tree.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::Text;

/// The strings, numbers and booleans at a path in the value that `json` begins with.
pub(super) fn scalars_at(path: &[String], json: &str) -> Vec<String> {
    let mut found = Vec::new();
    let walked = Scalars { path, found: &mut found }.deserialize(&mut serde_json::Deserializer::from_str(json));
    walked.map(|()| found).unwrap_or_default()
}

/// Collects them in one pass.
struct Scalars<'a> {
    path: &'a [String],
    found: &'a mut Vec<String>,
}

impl Scalars<'_> {
    fn add<E>(self, scalar: impl ToString) -> Result<(), E> {
        self.found.extend(self.path.is_empty().then(|| scalar.to_string()));
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Scalars<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Scalars<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Text(key)) = map.next_key()? {
            match self.path.split_first() {
                Some((first, path)) if *first == key => map.next_value_seed(Scalars { path, found: self.found })?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Scalars { path: self.path, found: self.found })?.is_some() {}
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.add(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.add(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.add(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.add(Value::from(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        self.add(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_followed_as_deep_as_any_json_is_read_and_no_deeper() {
        let nested = |depth| format!(r#"{{"a":{}1{}}}"#, "[".repeat(depth), "]".repeat(depth));
        assert_eq!(scalars_at(&["a".into()], &nested(100)), ["1"]);
        assert_eq!(scalars_at(&["a".into()], &nested(100_000)), [""; 0]);
    }
}
