//! An object's `managedFields`. They are half of its bytes, and but for their times they are the same for most objects
//! that one client wrote. So the text is cut at each time, and each piece is held once.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Fields;
use super::pool::Pool;

static PIECES: LazyLock<Mutex<Pool<str>>> = LazyLock::new(|| Pool::new(str::len).into());

pub struct ManagedFields(Box<[Arc<str>]>);

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    time: Option<&'a RawValue>,
}

impl ManagedFields {
    pub fn new(json: &str) -> Self {
        // Anything but a list of entries is kept in one piece.
        let entries: Vec<Entry> = serde_json::from_str(json).unwrap_or_default();
        let (mut pieces, mut done) = (Vec::with_capacity(2 * entries.len() + 1), 0);
        for time in entries.iter().filter_map(|entry| entry.time).map(RawValue::get) {
            let start = time.as_ptr().addr() - json.as_ptr().addr();
            pieces.extend([&json[done..start], time]);
            done = start + time.len();
        }
        pieces.push(&json[done..]);
        let mut pool = PIECES.lock();
        Self(pieces.iter().map(|&piece| pool.get(piece).unwrap_or_else(|| pool.add(piece.into()))).collect())
    }

    pub fn push_to(&self, json: &mut String) {
        json.extend(self.0.iter().map(|piece| &**piece));
    }

    /// The entries of those who have applied to `status`, or else to the main resource.
    pub fn applied(&self, status: bool) -> Vec<String> {
        let json = self.0.concat();
        let is_wanted = |entry: &&str| {
            let entry: Fields = serde_json::from_str(entry).unwrap_or_default();
            let is = |name, value| entry.get::<&str>(name).is_ok_and(|it| it == Some(value));
            is("operation", "Apply") && is("subresource", "status") == status
        };
        let entries: Vec<&RawValue> = serde_json::from_str(&json).unwrap_or_default();
        entries.into_iter().map(RawValue::get).filter(is_wanted).map(str::to_owned).collect()
    }

    /// The length of the JSON.
    pub fn size(&self) -> usize {
        self.0.iter().map(|piece| piece.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_comes_back_to_the_byte() {
        let usual =
            r#"[{"manager":"é", "fieldsV1": {"f:a":{}},"time":"t"},{},{"fieldsV1":null},{"fieldsV1":{"f:a":{}}}]"#;
        let odd = ["[]", "null", "[1]", r#"[[{"a":1}]]"#, r#"{"fieldsV1":{}}"#, r#"[{"fieldsV1":1,"fieldsV1":2}]"#];
        let times = [r#"[{"time":"t"},{"time":null},{"time":"u","fieldsV1":{}}]"#, r#"[{"time":1,"time":2}]"#];
        for json in [usual].into_iter().chain(odd).chain(times) {
            let (held, mut again) = (ManagedFields::new(json), String::new());
            held.push_to(&mut again);
            assert_eq!((&*again, held.size()), (json, json.len()));
        }
    }

    #[test]
    fn only_the_times_are_held_for_each_version() {
        let at = |time| ManagedFields::new(&format!(r#"[{{"manager":"m","time":"{time}","fieldsV1":{{}}}}]"#));
        let (first, second) = (at(1), at(2));
        let shared = first.0.iter().zip(&second.0).map(|(first, second)| Arc::ptr_eq(first, second));
        assert_eq!(Vec::from_iter(shared), [true, false, true]);
    }
}
