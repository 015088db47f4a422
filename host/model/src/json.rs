//! JSON from outside the host, which may hold the one key that serde_json reserves.
//!
//! Its [`Value`] takes that key to mean that a string holds further JSON, so what was checked would not be what is
//! sent. Its `RawValue` refuses the key, so one user's object would fail the watch of its whole kind.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

const RESERVED_KEY: &str = "$serde_json::private::RawValue";
/// serde_json refuses this many levels.
const MAX_DEPTH: usize = 128;

/// Refuses the reserved key, so that no tree in the host holds it.
pub fn parse(json: impl AsRef<[u8]>) -> serde_json::Result<Value> {
    // Checking the whole text at once is far quicker than checking each string in it.
    serde_json::from_str(str::from_utf8(json.as_ref()).map_err(Error::custom)?).map(|Tree(value)| value)
}

/// Renames the reserved key in an API server's JSON. Raw fields, such as a ControllerRevision's `data`, keep the
/// escapes that their writer chose.
pub fn without_reserved_key(json: String) -> String {
    static ANY_SPELLING: LazyLock<Regex> = LazyLock::new(|| {
        let spelling = |byte: u8| format!(r"(?:\x{byte:02x}|\\u00(?i:{byte:02x}))");
        let key: String = RESERVED_KEY.bytes().map(spelling).collect();
        Regex::new(&format!(r#"(?-u)([{{,]\s*"){key}("\s*:)"#)).expect("the pattern is fixed")
    });
    if json.contains(RESERVED_KEY) || json.contains(r"\u00") {
        ANY_SPELLING
            .replace_all(&json, |found: &regex::Captures| [&found[1], "_", RESERVED_KEY, &found[2]].concat())
            .into()
    } else {
        json
    }
}

pub fn check_key<E: Error>(key: &str) -> Result<(), E> {
    if key == RESERVED_KEY { Err(E::custom(format!("the key {RESERVED_KEY:?} is reserved"))) } else { Ok(()) }
}

/// Fails where [`parse`] would fail on its text.
pub fn check(value: &Value) -> serde_json::Result<()> {
    fn walk(value: &Value, depth: usize) -> serde_json::Result<()> {
        match value {
            Value::Array(_) | Value::Object(_) if depth >= MAX_DEPTH => Err(Error::custom("it is nested too deeply")),
            Value::Array(items) => items.iter().try_for_each(|item| walk(item, depth + 1)),
            Value::Object(map) => {
                map.iter().try_for_each(|(key, it)| check_key(key).and_then(|()| walk(it, depth + 1)))
            }
            _ => Ok(()),
        }
    }
    walk(value, 1)
}

struct Tree(Value);

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder).map(Self)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(Tree(value)) = access.next_element()? {
            list.push(value);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some((key, Tree(value))) = access.next_entry::<String, _>()? {
            check_key(&key)?;
            map.insert(key, value);
        }
        Ok(map.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_survives_a_round_trip() {
        let json = r#"{"a":[null,true,-1,18446744073709551615,0.21291890726713458,"$serde_json::private::RawValue"]}"#;
        assert_eq!(parse(json).unwrap().to_string(), json);
    }

    #[test]
    fn a_tree_passes_the_check_if_its_text_can_be_parsed() {
        let nested = |depth| (0..depth).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
        let trees = [nested(MAX_DEPTH - 1), nested(MAX_DEPTH), serde_json::json!([{RESERVED_KEY: 1}])];
        assert_eq!(trees.each_ref().map(|tree| check(tree).is_ok()), [true, false, false]);
        assert_eq!(trees.map(|tree| parse(tree.to_string()).is_ok()), [true, false, false]);
    }

    #[test]
    fn only_the_key_is_renamed_and_not_text_that_quotes_it() {
        let object = |key: &str| serde_json::json!({key: [RESERVED_KEY, format!("\"{RESERVED_KEY}\":")]}).to_string();
        assert_eq!(without_reserved_key(object(RESERVED_KEY)), object(&format!("_{RESERVED_KEY}")));
        let longer_key = object(&format!(",\"{RESERVED_KEY}"));
        assert_eq!(without_reserved_key(longer_key.clone()), longer_key);
    }

    #[test]
    fn the_key_is_renamed_however_it_is_spelt() {
        let object = |key: &str| format!(r#"{{ "{key}" : 1, "b": {{"c":"\u003c","{key}":2}}}}"#);
        for (letter, escape) in [("$", r"\u0024"), (":", r"\u003A"), ("l", r"\u006c")] {
            let spelt = object(&RESERVED_KEY.replace(letter, escape));
            assert_eq!(without_reserved_key(spelt), object(&format!("_{RESERVED_KEY}")));
        }
    }

    #[test]
    fn json_inside_a_string_is_refused_however_its_key_is_spelt() {
        for key in [RESERVED_KEY, &RESERVED_KEY.replace('$', r"\u0024")] {
            let json = format!(r#"[{{"{key}": "[1]"}}]"#);
            assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), serde_json::json!([[1]]));
            assert!(parse(json).unwrap_err().to_string().contains("is reserved"));
        }
    }
}
