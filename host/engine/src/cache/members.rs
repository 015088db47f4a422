//! The objects that a read found. A long list that is read again and again is kept, with its answers, and brought up
//! to date from the changes since the last read. So it costs what has changed, and nothing under the kind's lock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kubewright_model::object::{Key, Object, Projection, ValueCounts};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Each change that waits keeps a version of an object alive. With more than this, the list is made anew.
const MAX_CHANGES: usize = 256;

/// In key order.
type Objects = Arc<Vec<Arc<Object>>>;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub objects: Objects,
    members: Option<Arc<Members>>,
}

#[derive(Debug)]
pub struct Members {
    projection: Projection,
    /// Each object that came or changed (true), or that left.
    changes: Mutex<Vec<(Arc<Object>, bool)>>,
    answers: Mutex<Answers>,
    /// They did not fit the budget, so their view must let go of them.
    given_up: AtomicBool,
}

#[derive(Debug, Default)]
struct Answers {
    objects: Objects,
    list: Option<List>,
    counts: Option<ValueCounts>,
    /// Their bytes, out of the budget of the module that read last.
    share: Option<OwnedSemaphorePermit>,
}

/// The projected objects, each followed by a comma.
#[derive(Debug, Default)]
struct List {
    text: String,
    lengths: Vec<usize>,
}

impl Snapshot {
    pub fn new(objects: Vec<Arc<Object>>) -> Self {
        Self { objects: objects.into(), members: None }
    }

    /// From objects in any order, some perhaps twice.
    pub fn sorted(objects: impl Iterator<Item = Arc<Object>>) -> Self {
        Self::new(BTreeMap::from_iter(objects.map(|object| (object.key.clone(), object))).into_values().collect())
    }

    /// Its objects come with [`Self::caught_up`].
    pub(super) fn of(members: Arc<Members>) -> Self {
        Self { objects: Objects::default(), members: Some(members) }
    }

    pub fn caught_up(mut self) -> Self {
        if let Some(members) = &self.members {
            let mut answers = members.answers.lock();
            let changes = std::mem::take(&mut *members.changes.lock());
            changes.into_iter().for_each(|(object, stays)| answers.change(object, stays, &members.projection));
            self.objects = answers.objects.clone();
        }
        self
    }

    pub fn find(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.binary_search_by(|object| object.key.cmp(key)).ok().map(|index| &self.objects[index])
    }

    /// A JSON array. The projection must be that of the lookup. What is kept for the next read comes out of `budget`.
    pub fn render(&self, projection: &Projection, budget: &Arc<Semaphore>) -> Arc<str> {
        self.with_answers(budget, |answers| {
            let List { text, .. } = answers.list.get_or_insert_with(|| List::of(&self.objects, projection));
            ["[", text.trim_end_matches(','), "]"].concat().into()
        })
    }

    /// The counts of the values in that array, as a JSON object.
    pub fn count_values(
        &self,
        projection: &Projection,
        among: Option<&BTreeSet<String>>,
        budget: &Arc<Semaphore>,
    ) -> serde_json::Result<String> {
        let count = || ValueCounts::of(self.objects.iter().map(|object| projection.render(object)));
        self.with_answers(budget, |Answers { counts, .. }| {
            let known = counts.take().map_or_else(count, Ok)?;
            counts.insert(known).to_json(among)
        })
    }

    fn with_answers<T>(&self, budget: &Arc<Semaphore>, answer: impl FnOnce(&mut Answers) -> T) -> T {
        // Another read may have moved the kept answers on, and these must show the very versions of this snapshot.
        let kept = self.members.as_ref().map(|members| members.answers.lock());
        let Some(mut kept) = kept.filter(|kept| Arc::ptr_eq(&kept.objects, &self.objects)) else {
            return answer(&mut Answers::default());
        };
        let answer = answer(&mut kept);
        kept.share = None;
        kept.share = budget.clone().try_acquire_many_owned(kept.bytes().try_into().unwrap_or(u32::MAX)).ok();
        if kept.share.is_none() {
            (kept.list, kept.counts) = (None, None);
            self.members.iter().for_each(|members| members.given_up.store(true, Ordering::Relaxed));
        }
        answer
    }
}

impl Members {
    pub fn new(objects: Vec<Arc<Object>>, projection: Projection) -> Arc<Self> {
        let answers = Mutex::new(Answers { objects: objects.into(), ..Answers::default() });
        Arc::new(Self { projection, changes: Mutex::default(), answers, given_up: false.into() })
    }

    pub fn is_given_up(&self) -> bool {
        self.given_up.load(Ordering::Relaxed)
    }

    /// Returns false if they are no longer worth keeping.
    pub fn note(&self, object: &Arc<Object>, stays: bool) -> bool {
        let mut changes = self.changes.lock();
        changes.push((object.clone(), stays));
        changes.len() < MAX_CHANGES
    }
}

impl Answers {
    fn change(&mut self, object: Arc<Object>, stays: bool, projection: &Projection) {
        let objects = Arc::make_mut(&mut self.objects);
        let place = objects.binary_search_by(|held| held.key.cmp(&object.key));
        let replaced = place.map_or_else(|place| place..place, |place| place..place + 1);
        let new = stays.then(|| projection.render(&object));
        let old = objects.splice(replaced.clone(), stays.then_some(object)).next();
        if let Some(counts) = &mut self.counts {
            let removed = old.map_or(Ok(()), |old| counts.remove(&projection.render(&old)));
            // Counting anew gives the error to the reader.
            if removed.and_then(|()| new.iter().try_for_each(|json| counts.add(json))).is_err() {
                self.counts = None;
            }
        }
        if let Some(List { text, lengths }) = &mut self.list {
            let (start, new) = (lengths[..replaced.start].iter().sum::<usize>(), new.map(|json| json + ","));
            let length: usize = lengths.splice(replaced, new.as_ref().map(String::len)).sum();
            text.replace_range(start..start + length, new.as_deref().unwrap_or_default());
        }
    }

    /// Roughly.
    fn bytes(&self) -> usize {
        let list = self.list.as_ref().map_or(0, |list| list.text.len() + size_of_val(&list.lengths[..]));
        let counts = self.counts.as_ref().map_or(0, ValueCounts::bytes);
        size_of_val(&self.objects[..]) + list + counts
    }
}

impl List {
    fn of(objects: &[Arc<Object>], projection: &Projection) -> Self {
        let mut list = Self::default();
        for object in objects {
            let start = list.text.len();
            projection.render_into(object, &mut list.text);
            list.text.push(',');
            list.lengths.push(list.text.len() - start);
        }
        list
    }
}

#[cfg(test)]
mod tests {
    use kubewright_model::object::{Kind, Path};
    use serde_json::{Value, json};

    use super::*;

    fn object(name: u8, data: Value) -> Arc<Object> {
        let object = json!({"metadata": {"name": name.to_string()}, "data": data});
        Object::from_value(&Kind::new("v1", "Node"), &object).unwrap().into()
    }

    #[test]
    fn any_series_of_changes_gives_what_rendering_and_counting_afresh_do() {
        let (mut random, projection) = (fastrand::Rng::with_seed(1), Projection::new([Path::new(&["data"])]));
        let (members, budget) = (Members::new(Vec::new(), projection.clone()), Arc::new(Semaphore::new(1 << 20)));
        let (mut objects, mut earlier) = (BTreeMap::new(), Vec::new());
        for step in 0..500 {
            let expected: Vec<_> = objects.values().map(|object: &Arc<Object>| projection.render(object)).collect();
            // The snapshot of the step before must still give what it gave then.
            earlier.insert(0, (Snapshot::of(members.clone()).caught_up(), expected));
            earlier.truncate(random.usize(1..=2));
            for (snapshot, expected) in &earlier {
                assert_eq!(*snapshot.render(&projection, &budget), format!("[{}]", expected.join(",")));
                let counts = snapshot.count_values(&projection, None, &budget).unwrap();
                assert_eq!(counts, ValueCounts::of(expected).unwrap().to_json(None).unwrap());
            }

            for _ in 0..random.usize(..3) {
                let (object, stays) = (object(random.u8(..12), json!([step % 17, step % 3])), random.u8(..3) > 0);
                assert!(members.note(&object, stays));
                objects.remove(&object.key);
                objects.extend(stays.then(|| (object.key.clone(), object)));
            }
        }
    }

    #[test]
    fn answers_are_kept_within_a_budget_and_are_the_same_past_it() {
        const BUDGET: usize = 3000;
        let (text, projection) = ("x".repeat(1000), Projection::new([Path::new(&["data"])]));
        let budget = Arc::new(Semaphore::new(BUDGET));
        let members = [(); 2].map(|()| Members::new(vec![object(0, json!(text))], projection.clone()));
        for members in [&members[0], &members[0], &members[1]] {
            let snapshot = Snapshot::of(members.clone()).caught_up();
            assert_eq!(*snapshot.render(&projection, &budget), json!([{"data": text}]).to_string());
            assert_eq!(snapshot.count_values(&projection, None, &budget).unwrap(), json!({&text: 1}).to_string());
        }
        let kept = members[0].answers.lock().bytes();
        assert!(kept > 2 * text.len());
        assert_eq!(kept, BUDGET - budget.available_permits());
        assert_eq!(members.each_ref().map(|it| it.is_given_up()), [false, true]);
        drop(members);
        assert_eq!(budget.available_permits(), BUDGET);
    }
}
