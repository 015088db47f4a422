//! Reading a field as one path. Each call derives a type's paths and sends them to the host, which for a small field
//! costs more than its bytes do.

use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};
use serde_json::value::RawValue;

/// For `deserialize_with`, on a field of which the type needs nearly all.
pub fn whole<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    serde_json::from_str(<&RawValue>::deserialize(deserializer)?.get()).map_err(D::Error::custom)
}
