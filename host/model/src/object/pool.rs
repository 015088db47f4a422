//! Holds each value once, for the parts that thousands of objects have alike.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

pub struct Pool<T: ?Sized> {
    values: HashSet<Arc<T>>,
    /// Roughly the memory that a value takes.
    bytes: fn(&T) -> usize,
    /// What was in use at the last clearing, and what has been added since.
    kept_bytes: usize,
    added_bytes: usize,
}

impl<T: ?Sized + Eq + Hash> Pool<T> {
    pub fn new(bytes: fn(&T) -> usize) -> Self {
        Self { values: HashSet::new(), bytes, kept_bytes: 0, added_bytes: 0 }
    }

    pub fn get(&self, value: &T) -> Option<Arc<T>> {
        self.values.get(value).cloned()
    }

    /// Unused values are cleared out whenever the pool has doubled, which costs a constant for each that is added.
    pub fn add(&mut self, value: Arc<T>) -> Arc<T> {
        if self.added_bytes > self.kept_bytes {
            self.values.retain(|held| Arc::strong_count(held) > 1);
            (self.kept_bytes, self.added_bytes) = (self.values.iter().map(|held| (self.bytes)(held)).sum(), 0);
        }
        self.added_bytes += (self.bytes)(&value);
        self.values.insert(value.clone());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_held_once_and_not_long_after_its_last_use() {
        let mut pool = Pool::new(str::len);
        let used = pool.add("in use".into());
        (0..1000).for_each(|number| drop(pool.add(format!("{number:06}").into())));
        assert!(Arc::ptr_eq(&used, &pool.get("in use").unwrap()));
        assert!(pool.values.len() <= 3, "{}", pool.values.len());
    }
}
