//! An object's JSON split into fields, in one pass and without copying.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// A JSON string, borrowed unless it has escapes.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Text<'_> {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

/// The fields of a JSON object, with their values unparsed.
#[derive(Default, Serialize, Deserialize)]
pub struct Fields<'a>(#[serde(borrow)] pub(super) BTreeMap<Text<'a>, &'a RawValue>);

impl<'a> Fields<'a> {
    /// `None` if it is missing or null.
    pub fn get<T: Deserialize<'a>>(&self, name: &str) -> serde_json::Result<Option<T>> {
        self.0.get(name).map_or(Ok(None), |raw| serde_json::from_str(raw.get()))
    }

    pub(super) fn texts(self) -> impl Iterator<Item = (Text<'a>, &'a str)> {
        self.0.into_iter().map(|(name, value)| (name, value.get()))
    }
}

/// A JSON object with these strings set in the mapping at a path. All else is copied as text.
pub fn with_strings(json: &str, path: &[&str], strings: &[(&str, &str)]) -> serde_json::Result<Box<RawValue>> {
    let fields: Fields = serde_json::from_str(json)?;
    let added: Vec<_> = match path.split_first() {
        Some((key, rest)) => vec![(*key, with_strings(fields.0.get(*key).map_or("{}", |it| it.get()), rest, strings)?)],
        None => strings.iter().map(|(key, text)| Ok((*key, to_raw_value(text)?))).collect::<serde_json::Result<_>>()?,
    };
    let mut fields = fields.0;
    fields.extend(added.iter().map(|(key, value)| (Text((*key).into()), &**value)));
    to_raw_value(&fields)
}

#[derive(Default)]
pub struct Parts<'a> {
    pub metadata: Fields<'a>,
    /// The fields beside `metadata`.
    pub others: Fields<'a>,
}

impl<'de: 'a, 'a> Deserialize<'de> for Parts<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Parts<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<Text>()? {
            if key.0 == "metadata" {
                self.metadata = map.next_value()?;
            } else {
                self.others.0.insert(key, map.next_value()?);
            }
        }
        Ok(self)
    }
}
