//! An object's labels, packed, because there is one set for every cached object and selectors scan thousands.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde::Deserialize;

use super::pool::Pool;

static SETS: LazyLock<Mutex<Pool<Labels>>> = LazyLock::new(|| Pool::new(Labels::bytes).into());

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Labels {
    /// Each key, and then its value.
    text: Box<str>,
    /// Ordered by the key's length first, so that a lookup compares little text.
    spans: Box<[Span]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Span {
    key: usize,
    value: usize,
    end: usize,
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        let order = |it: &Span| (it.value - it.key).cmp(&key.len()).then_with(|| self.text[it.key..it.value].cmp(key));
        let Span { value, end, .. } = self.spans[self.spans.binary_search_by(order).ok()?];
        Some(&self.text[value..end])
    }

    /// The one copy for all objects that have these labels, as a workload's pods do.
    pub(super) fn shared(self) -> Arc<Self> {
        let mut pool = SETS.lock();
        pool.get(&self).unwrap_or_else(|| pool.add(self.into()))
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.text.len() + size_of_val(&*self.spans)
    }
}

impl<T: AsRef<str>> From<BTreeMap<T, T>> for Labels {
    fn from(labels: BTreeMap<T, T>) -> Self {
        let mut labels: Vec<_> = labels.iter().map(|(key, value)| (key.as_ref(), value.as_ref())).collect();
        labels.sort_unstable_by_key(|(key, _)| (key.len(), *key));
        let mut text = String::with_capacity(labels.iter().map(|(key, value)| key.len() + value.len()).sum());
        let span = |&(key, value): &(&str, &str)| {
            let start = text.len();
            text.extend([key, value]);
            Span { key: start, value: start + key.len(), end: text.len() }
        };
        Self { spans: labels.iter().map(span).collect(), text: text.into() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_key_finds_its_own_value_and_no_other() {
        let given = json!({"b": "a", "aa": "", "ab": "b", "é": "ü", "": "empty", "zzz": "aa"});
        let labels = Labels::deserialize(&given).unwrap();
        for key in ["b", "aa", "ab", "é", "", "zzz", "a", "ba", "zz"] {
            assert_eq!(labels.get(key), given[key].as_str(), "{key}");
        }
    }
}
