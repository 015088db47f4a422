//! An object's `managedFields`. They are half of its bytes, and nearly all of that is field sets, which are the same
//! for most objects that one client wrote. So each set is held once.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Fields;

static SETS: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);

pub struct ManagedFields {
    /// The JSON with the sets cut out.
    rest: Box<str>,
    /// Each with its place in `rest`.
    sets: Box<[(usize, Arc<str>)]>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow, rename = "fieldsV1")]
    set: Option<&'a RawValue>,
}

impl ManagedFields {
    pub fn new(json: &str) -> Self {
        // Anything but a list of entries is kept in one piece.
        let entries: Vec<Entry> = serde_json::from_str(json).unwrap_or_default();
        let (mut rest, mut sets, mut done) = (String::new(), Vec::with_capacity(entries.len()), 0);
        for set in entries.iter().filter_map(|entry| entry.set).map(RawValue::get) {
            let start = set.as_ptr().addr() - json.as_ptr().addr();
            rest += &json[done..start];
            sets.push((rest.len(), SETS.lock().share(set)));
            done = start + set.len();
        }
        Self { rest: [&rest, &json[done..]].concat().into(), sets: sets.into() }
    }

    pub fn push_to(&self, json: &mut String) {
        let mut done = 0;
        for (place, set) in &self.sets {
            json.extend([&self.rest[done..*place], set]);
            done = *place;
        }
        json.push_str(&self.rest[done..]);
    }

    /// The entries of those who have applied to `status`, or else to the main resource.
    pub fn applied(&self, status: bool) -> Vec<String> {
        let mut json = String::new();
        self.push_to(&mut json);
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
        self.rest.len() + self.sets.iter().map(|(_, set)| set.len()).sum::<usize>()
    }
}

#[derive(Default)]
struct Pool {
    sets: HashSet<Arc<str>>,
    /// What was in use at the last clearing, and what has been added since.
    kept_bytes: usize,
    added_bytes: usize,
}

impl Pool {
    /// Unused sets are cleared out whenever the pool has doubled, which costs a constant for each set that is added.
    fn share(&mut self, set: &str) -> Arc<str> {
        if let Some(known) = self.sets.get(set) {
            return known.clone();
        }
        if self.added_bytes > self.kept_bytes {
            self.sets.retain(|set| Arc::strong_count(set) > 1);
            (self.kept_bytes, self.added_bytes) = (self.sets.iter().map(|set| set.len()).sum(), 0);
        }
        let set = Arc::<str>::from(set);
        self.added_bytes += set.len();
        self.sets.insert(set.clone());
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_comes_back_to_the_byte() {
        let usual =
            r#"[{"manager":"é", "fieldsV1": {"f:a":{}},"time":"t"},{},{"fieldsV1":null},{"fieldsV1":{"f:a":{}}}]"#;
        for json in
            [usual, "[]", "null", "[1]", r#"[[{"a":1}]]"#, r#"{"fieldsV1":{}}"#, r#"[{"fieldsV1":1,"fieldsV1":2}]"#]
        {
            let (held, mut again) = (ManagedFields::new(json), String::new());
            held.push_to(&mut again);
            assert_eq!((&*again, held.size()), (json, json.len()));
        }
    }

    #[test]
    fn a_set_is_held_once_and_not_long_after_its_last_use() {
        let mut pool = Pool::default();
        let used = pool.share("in use");
        (0..1000).for_each(|number| drop(pool.share(&format!("{number:06}"))));
        assert!(Arc::ptr_eq(&used, &pool.share("in use")));
        assert!(pool.sets.len() <= 3, "{}", pool.sets.len());
    }
}
