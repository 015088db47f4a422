//! The objects that a read found. A long list that is read again and again is kept, and so is each object's projection.
//! The next read renders and counts only what has changed, and does that outside the kind's lock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use kubewright_model::object::{Key, Object, ValueCounts};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Each change to a kept list takes time under the kind's lock. After this many with no read, it is given up.
const MAX_CHANGES: usize = 256;

/// A rendering, which is there while it fits the budget, and that budget.
type KeptRendering = (Arc<Mutex<Option<(Rendering, OwnedSemaphorePermit)>>>, Arc<Semaphore>);

#[derive(Clone, Default)]
pub struct Snapshot {
    /// In key order.
    pub objects: Arc<Vec<Arc<Object>>>,
    kept: Option<KeptRendering>,
}

/// A view's result, which follows its changes. It is charged to the budget of the module that read it last.
pub struct Members {
    pub snapshot: Snapshot,
    changes: usize,
    _share: OwnedSemaphorePermit,
}

#[derive(Default)]
struct Rendering {
    /// In key order. Weak, so that it keeps no old version alive.
    texts: Vec<(Weak<Object>, Box<str>)>,
    /// Of the values in those texts, once a read has asked for them.
    counts: Option<ValueCounts>,
}

impl Snapshot {
    pub fn new(objects: Vec<Arc<Object>>) -> Self {
        Self { objects: objects.into(), kept: None }
    }

    /// From objects in any order, some perhaps twice.
    pub fn sorted(objects: impl Iterator<Item = Arc<Object>>) -> Self {
        Self::new(BTreeMap::from_iter(objects.map(|object| (object.key.clone(), object))).into_values().collect())
    }

    pub fn find(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.binary_search_by(|object| object.key.cmp(key)).ok().map(|index| &self.objects[index])
    }

    /// A JSON array. For a snapshot from the cache, `render` must give the lookup's projection.
    pub fn list(&self, render: impl Fn(&Object) -> String) -> String {
        match &self.kept {
            Some(kept) => self.answer(kept, render, |it| array(it.texts.iter().map(|(_, json)| json))),
            None => array(self.objects.iter().map(|object| render(object))),
        }
    }

    /// The counts of the values in that array, as a JSON object.
    pub fn count_values(
        &self,
        render: impl Fn(&Object) -> String,
        among: Option<&BTreeSet<String>>,
    ) -> serde_json::Result<String> {
        let Some(kept) = &self.kept else {
            return ValueCounts::of(self.objects.iter().map(|object| render(object)))?.to_json(among);
        };
        self.answer(kept, render, |Rendering { texts, counts }| {
            let known = counts.take().map_or_else(|| ValueCounts::of(texts.iter().map(|(_, json)| json)), Ok)?;
            counts.insert(known).to_json(among)
        })
    }

    fn answer<T>(
        &self,
        (kept, budget): &KeptRendering,
        render: impl Fn(&Object) -> String,
        answer: impl FnOnce(&mut Rendering) -> T,
    ) -> T {
        let mut kept = kept.lock();
        let mut rendering = kept.take().map(|(last, _)| last).unwrap_or_default().follow(&self.objects, render);
        let result = answer(&mut rendering);
        *kept = take(budget, rendering.bytes()).map(|share| (rendering, share));
        result
    }
}

impl Members {
    /// `None` if they do not fit the budget.
    pub fn keep(snapshot: &mut Snapshot, budget: &Arc<Semaphore>) -> Option<Box<Self>> {
        let share = take(budget, (snapshot.objects.len() + MAX_CHANGES) * size_of::<Arc<Object>>())?;
        snapshot.kept = Some((snapshot.kept.take().map(|(kept, _)| kept).unwrap_or_default(), budget.clone()));
        Some(Box::new(Self { snapshot: snapshot.clone(), changes: 0, _share: share }))
    }

    /// Sets or removes one member, and says whether they are still worth keeping.
    pub fn change(&mut self, key: &Key, new: Option<&Arc<Object>>) -> bool {
        let objects = Arc::make_mut(&mut self.snapshot.objects);
        let place = objects.binary_search_by(|held| held.key.cmp(key));
        objects.splice(place.map_or_else(|place| place..place, |place| place..place + 1), new.cloned());
        self.changes += 1;
        self.changes < MAX_CHANGES
    }
}

fn array(items: impl Iterator<Item = impl AsRef<str>>) -> String {
    let mut json = String::from("[");
    items.enumerate().for_each(|(index, item)| json.extend([if index == 0 { "" } else { "," }, item.as_ref()]));
    json + "]"
}

fn take(budget: &Arc<Semaphore>, bytes: usize) -> Option<OwnedSemaphorePermit> {
    budget.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
}

impl Rendering {
    /// That of other objects, made from this one. Counts that fail are dropped, and counting anew gives the error.
    fn follow(self, objects: &[Arc<Object>], render: impl Fn(&Object) -> String) -> Self {
        let (mut last, mut counts) = (self.texts.into_iter().peekable(), self.counts);
        let mut texts = Vec::with_capacity(objects.len());
        for object in objects {
            let is_it = |(held, _): &(Weak<Object>, _)| std::ptr::eq(held.as_ptr(), &**object);
            let is_passed = |(held, _): &(Weak<Object>, _)| held.upgrade().is_none_or(|held| held.key <= object.key);
            while let Some((_, json)) = last.next_if(|text| !is_it(text) && is_passed(text)) {
                counts.take_if(|counts| counts.remove(&json).is_err());
            }
            texts.push(last.next_if(is_it).unwrap_or_else(|| {
                let json = render(object);
                counts.take_if(|counts| counts.add(&json).is_err());
                (Arc::downgrade(object), json.as_str().into())
            }));
        }
        counts.take_if(|counts| last.any(|(_, json)| counts.remove(&json).is_err()));
        Self { texts, counts }
    }

    /// Roughly.
    fn bytes(&self) -> usize {
        let texts = self.texts.iter().map(|(_, json)| size_of::<Object>() + json.len());
        texts.sum::<usize>() + self.counts.as_ref().map_or(0, ValueCounts::bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use kubewright_model::object::{Kind, Path, Projection};
    use serde_json::{Value, json};

    use super::*;

    fn object(name: u8, data: Value) -> Arc<Object> {
        let object = json!({"metadata": {"name": name.to_string()}, "data": data});
        Object::from_value(&Kind::new("v1", "Node"), &object).unwrap().into()
    }

    fn render(object: &Object) -> String {
        Projection::new([Path::new(&["data"])]).render(object)
    }

    fn keep(objects: Vec<Arc<Object>>, budget: &Arc<Semaphore>) -> Option<Box<Members>> {
        Members::keep(&mut Snapshot::new(objects), budget)
    }

    #[test]
    fn any_series_of_changes_gives_what_rendering_and_counting_afresh_do() {
        let (mut random, budget) = (fastrand::Rng::with_seed(1), Arc::new(Semaphore::new(1 << 20)));
        let mut members = keep(Vec::new(), &budget).unwrap();
        let (mut objects, mut earlier) = (BTreeMap::new(), Vec::new());
        for step in 0..500 {
            let expected: Vec<_> = objects.values().map(|object: &Arc<Object>| render(object)).collect();
            // The snapshot of the step before must still give what it gave then.
            earlier.insert(0, (members.snapshot.clone(), expected));
            earlier.truncate(random.usize(1..=2));
            for (snapshot, expected) in &earlier {
                assert_eq!(snapshot.list(render), format!("[{}]", expected.join(",")));
                let counts = snapshot.count_values(render, None).unwrap();
                assert_eq!(counts, ValueCounts::of(expected).unwrap().to_json(None).unwrap());
            }
            earlier.truncate(random.usize(..=1));

            for _ in 0..random.usize(..3) {
                let (object, stays) = (object(random.u8(..12), json!([step % 17, step % 3])), random.u8(..3) > 0);
                members.change(&object.key, stays.then_some(&object));
                objects.remove(&object.key);
                objects.extend(stays.then(|| (object.key.clone(), object)));
            }
        }
    }

    #[test]
    fn only_what_has_changed_is_rendered_again_and_no_old_version_is_held() {
        let objects = Vec::from_iter((0..10).map(|name| object(name, json!(0))));
        let (old, new) = (Arc::downgrade(&objects[4]), object(4, json!(1)));
        let (mut members, rendered) = (keep(objects, &Arc::new(Semaphore::new(1 << 20))).unwrap(), Cell::new(0));
        let counting = |object: &Object| {
            rendered.set(rendered.get() + 1);
            render(object)
        };
        members.snapshot.list(counting);
        members.change(&new.key, Some(&new));
        assert_eq!(old.strong_count(), 0);
        assert_eq!(members.snapshot.count_values(counting, None).unwrap(), r#"{"0":9,"1":1}"#);
        assert_eq!(rendered.get(), 11);
        assert_eq!((1..).find(|_| !members.change(&new.key, None)), Some(MAX_CHANGES - 1));
    }

    #[test]
    fn answers_are_kept_within_a_budget_and_are_the_same_past_it() {
        const BUDGET: usize = 30_000;
        let (text, budget) = ("x".repeat(10_000), Arc::new(Semaphore::new(BUDGET)));
        let objects = vec![object(0, json!(text))];
        let members = [(); 2].map(|()| keep(objects.clone(), &budget).unwrap());
        let unrendered = budget.available_permits();
        for Members { snapshot, .. } in [&*members[0], &members[0], &members[1]] {
            assert_eq!(snapshot.list(render), json!([{"data": text}]).to_string());
            assert_eq!(snapshot.count_values(render, None).unwrap(), json!({&text: 1}).to_string());
        }
        let bytes = |it: &Members| it.snapshot.kept.as_ref()?.0.lock().as_ref().map(|(kept, _)| kept.bytes());
        assert!(bytes(&members[0]) > Some(2 * text.len()) && bytes(&members[1]).is_none());
        assert_eq!(bytes(&members[0]), Some(unrendered - budget.available_permits()));
        // A list that nobody has rendered counts too.
        assert!(keep(vec![objects[0].clone(); BUDGET], &budget).is_none());
        drop(members);
        assert_eq!(budget.available_permits(), BUDGET);
    }
}
