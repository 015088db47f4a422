//! The counts of a list's values, made from the last ones so that only the objects that changed are read again.

use std::collections::HashMap;
use std::sync::Arc;

use crate::object::{Object, Projection, ValueCounts};

#[derive(Debug, Default)]
pub struct Tally {
    counts: ValueCounts,
    /// By address.
    counted: HashMap<usize, Arc<Object>>,
}

impl Tally {
    /// A JSON object. The projection must be the same each time.
    pub fn update(&mut self, objects: &[Arc<Object>], projection: &Projection) -> Arc<str> {
        let mut earlier = std::mem::replace(&mut self.counted, HashMap::with_capacity(objects.len()));
        for object in objects {
            let address = Arc::as_ptr(object).addr();
            if earlier.remove(&address).is_none() {
                self.counts.add(&projection.render(object));
            }
            self.counted.insert(address, object.clone());
        }
        earlier.values().for_each(|gone| self.counts.remove(&projection.render(gone)));
        self.counts.to_json()
    }
}
