//! The objects that a read found. A long list that is read again and again is kept, with its answers, and brought up
//! to date from the changes since the last read. So it costs what has changed, and nothing under the kind's lock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kubewright_model::object::{Key, Object, Projection, ValueCounts};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Each change that waits keeps versions of an object alive. With more than this, the list is made anew.
const MAX_CHANGES: usize = 256;

/// In key order.
type Objects = Arc<Vec<Arc<Object>>>;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub objects: Objects,
    members: Option<Arc<Members>>,
}

/// All that they keep is charged to the budget of the module whose read made them.
#[derive(Debug)]
pub struct Members {
    projection: Projection,
    budget: Arc<Semaphore>,
    changes: Mutex<Vec<Change>>,
    answers: Mutex<(Answers, OwnedSemaphorePermit)>,
}

#[derive(Debug)]
struct Change {
    object: Arc<Object>,
    /// If false, it has left the result.
    stays: bool,
    share: OwnedSemaphorePermit,
}

#[derive(Debug, Default)]
struct Answers {
    objects: Objects,
    list: Option<List>,
    counts: Option<ValueCounts>,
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
            self.objects = members.with_answers(|answers, share| {
                let changes = std::mem::take(&mut *members.changes.lock());
                for change in changes {
                    answers.change(change.object, change.stays, &members.projection);
                    share.merge(change.share);
                }
                answers.objects.clone()
            });
        }
        self
    }

    pub fn find(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.binary_search_by(|object| object.key.cmp(key)).ok().map(|index| &self.objects[index])
    }

    /// A JSON array. The projection must be that of the lookup.
    pub fn render(&self, projection: &Projection) -> Arc<str> {
        self.with_answers(|answers| {
            let List { text, .. } = answers.list.get_or_insert_with(|| List::of(&self.objects, projection));
            ["[", text.trim_end_matches(','), "]"].concat().into()
        })
    }

    /// The counts of the values in that array, as a JSON object.
    pub fn count_values(
        &self,
        projection: &Projection,
        among: Option<&BTreeSet<String>>,
    ) -> serde_json::Result<String> {
        let count = || ValueCounts::of(self.objects.iter().map(|object| projection.render(object)));
        self.with_answers(|Answers { counts, .. }| {
            let known = counts.take().map_or_else(count, Ok)?;
            counts.insert(known).to_json(among)
        })
    }

    fn with_answers<T>(&self, answer: impl Fn(&mut Answers) -> T) -> T {
        // Another read may have moved the kept answers on, and these must show the very versions of this snapshot.
        let from_kept = |kept: &mut Answers, _: &mut _| Arc::ptr_eq(&kept.objects, &self.objects).then(|| answer(kept));
        let kept = self.members.as_ref().and_then(|members| members.with_answers(from_kept));
        kept.unwrap_or_else(|| answer(&mut Answers::default()))
    }
}

impl Members {
    /// `None` if they do not fit the budget.
    pub fn new(objects: &Objects, projection: &Projection, budget: &Arc<Semaphore>) -> Option<Arc<Self>> {
        let answers = Answers { objects: objects.clone(), ..Answers::default() };
        let share = take(budget, answers.bytes())?;
        let (projection, budget, answers) = (projection.clone(), budget.clone(), Mutex::new((answers, share)));
        Some(Arc::new(Self { projection, budget, changes: Mutex::default(), answers }))
    }

    /// Takes in what an object was in the result, and what it is now. `None` if they can no longer be kept.
    pub fn note(&self, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) -> Option<()> {
        let mut changes = self.changes.lock();
        let share = take(&self.budget, old.into_iter().chain(new).map(|it| it.size()).sum())?;
        changes.push(Change { object: new.or(old)?.clone(), stays: new.is_some(), share });
        (changes.len() < MAX_CHANGES).then_some(())
    }

    fn with_answers<T>(&self, action: impl FnOnce(&mut Answers, &mut OwnedSemaphorePermit) -> T) -> T {
        let (answers, share) = &mut *self.answers.lock();
        let result = action(answers, share);
        match take(&self.budget, answers.bytes().saturating_sub(share.num_permits())) {
            Some(more) => share.merge(more),
            None => (answers.list, answers.counts) = (None, None),
        }
        drop(share.split(share.num_permits().saturating_sub(answers.bytes())));
        result
    }
}

fn take(budget: &Arc<Semaphore>, bytes: usize) -> Option<OwnedSemaphorePermit> {
    budget.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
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
        let members = Members::new(&Objects::default(), &projection, &Arc::new(Semaphore::new(1 << 20))).unwrap();
        let (mut objects, mut earlier) = (BTreeMap::new(), Vec::new());
        for step in 0..500 {
            let expected: Vec<_> = objects.values().map(|object: &Arc<Object>| projection.render(object)).collect();
            // The snapshot of the step before must still give what it gave then.
            earlier.insert(0, (Snapshot::of(members.clone()).caught_up(), expected));
            earlier.truncate(random.usize(1..=2));
            for (snapshot, expected) in &earlier {
                assert_eq!(*snapshot.render(&projection), format!("[{}]", expected.join(",")));
                let counts = snapshot.count_values(&projection, None).unwrap();
                assert_eq!(counts, ValueCounts::of(expected).unwrap().to_json(None).unwrap());
            }

            for _ in 0..random.usize(..3) {
                let (object, stays) = (object(random.u8(..12), json!([step % 17, step % 3])), random.u8(..3) > 0);
                members.note(Some(&object), stays.then_some(&object)).unwrap();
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
        let objects = Objects::new(vec![object(0, json!(text))]);
        let members = [(); 2].map(|()| Members::new(&objects, &projection, &budget).unwrap());
        for members in [&members[0], &members[0], &members[1]] {
            let snapshot = Snapshot::of(members.clone()).caught_up();
            assert_eq!(*snapshot.render(&projection), json!([{"data": text}]).to_string());
            assert_eq!(snapshot.count_values(&projection, None).unwrap(), json!({&text: 1}).to_string());
        }
        let kept = members.each_ref().map(|members| members.answers.lock().0.bytes());
        assert!(kept[0] > 2 * text.len() && kept[1] < text.len());
        assert_eq!(kept[0] + kept[1], BUDGET - budget.available_permits());
        // The versions that wait for the next read count too, and so does a list that nobody has rendered.
        assert_eq!(members[0].note(None, objects.first()), None);
        assert!(Members::new(&vec![objects[0].clone(); BUDGET].into(), &projection, &budget).is_none());
        drop(members);
        assert_eq!(budget.available_permits(), BUDGET);
    }
}
