//! Which views read from which watches. All of it is synchronous, under the kind's lock.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kubewright_model::contract::ReadError;
use kubewright_model::object::{Account, Filter, Key, Labels, Object, Projection, ServedKind};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::cache::index::{IndexKey, Place, Transition, ViewIndex, shrink};
use crate::cache::store::Store;
use crate::cache::view::{Form, Lookup, Shape, View, ViewId};
use crate::cache::{Charge, Notice, ObjectState, Quota, Reading, Snapshot};

/// An unused watch runs on for this long, so that a swap or a subject's next call needs no new list.
const LINGER: Duration = Duration::from_secs(30);

/// After this long a widened watch that RBAC refused is tried again, since the rights may have grown.
const RETRY_WIDENING: Duration = Duration::from_secs(600);

/// After this long a watch that passed its quota is tried again, since there may be less to hold.
const RETRY_OVERFLOW: Duration = Duration::from_secs(300);

pub type WatchId = u64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Syncing,
    Synced,
    Failed(ReadError),
    /// It has held nothing since this time, because its objects would pass this quota.
    OverQuota(Quota, Instant),
}

/// What must happen before a read can be answered.
pub enum Wait {
    ForSync,
    ForIndex(WatchId, IndexKey),
}

#[derive(Default)]
pub struct Watch {
    pub filter: Filter,
    pub account: Option<Account>,
    pub status: Status,
    pub store: Store,
    /// Set if it was widened beyond the read that started it: the most bytes that it may hold, whoever reads it.
    pub ceiling: Option<usize>,
    pub broken_since: Option<Instant>,
    pub task: Option<(AbortOnDropHandle<()>, OwnedSemaphorePermit)>,
    /// To the first third party that read it. It is empty while there are trusted views.
    charge: Option<Charge>,
    trusted_views: usize,
    views: ViewIndex,
    last_used: Option<Instant>,
}

impl Watch {
    pub fn is_synced(&self) -> bool {
        self.status == Status::Synced
    }

    fn is_over_quota(&self) -> bool {
        matches!(self.status, Status::OverQuota(..))
    }

    /// The charge that its objects count against now.
    pub fn payer(&self) -> Option<&Charge> {
        self.charge.as_ref().filter(|_| self.trusted_views == 0)
    }

    pub fn max_bytes(&self) -> usize {
        let allowance = self.payer().map(|charge| charge.quota.room() + charge.bytes());
        allowance.into_iter().chain(self.ceiling).min().unwrap_or(usize::MAX)
    }

    /// Brings its charge up to date, and says whether that and its ceiling hold its objects.
    fn fits(&mut self) -> bool {
        let held = self.store.objects_and_bytes().1;
        let charged = if self.trusted_views == 0 { held } else { 0 };
        self.ceiling.is_none_or(|most| held <= most) && self.charge.as_mut().is_none_or(|charge| charge.resize(charged))
    }

    /// Whether a trusted read of this filter would free a third party of the charge for more than that read needs.
    fn would_be_freed_by(&self, filter: &Filter) -> bool {
        self.payer().is_some() && self.filter != filter.watchable()
    }

    fn covers(&self, filter: &Filter, account: &Option<Account>) -> bool {
        self.account == *account && self.filter.covers(filter)
    }
}

pub struct State {
    kind: Arc<ServedKind>,
    pub watches: BTreeMap<WatchId, Watch>,
    views: HashMap<ViewId, View>,
    view_ids: HashMap<Arc<Form>, BTreeMap<Place, ViewId>>,
    /// Forms that differ in their selectors often have the same one.
    projections: HashSet<Projection>,
    last_id: u64,
    /// Who was refused a widened watch, and when. Their rights may reach as far as the reads and no further.
    pub refused_widening: HashMap<Option<Account>, Instant>,
    pub closed: bool,
}

impl State {
    pub fn new(kind: Arc<ServedKind>) -> Self {
        let (watches, views, view_ids, projections, refused_widening) = Default::default();
        Self { kind, watches, views, view_ids, projections, last_id: 0, refused_widening, closed: false }
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// What each watch holds of an object.
    pub fn copies(&self, key: &Key) -> impl Iterator<Item = &Arc<Object>> {
        self.watches.values().filter(|watch| watch.filter.matches_key(key)).filter_map(|watch| watch.store.get(key))
    }

    /// The copy of this very version that a watch already holds, if any, so that overlapping watches cost no memory.
    pub fn shared(&self, object: &Arc<Object>) -> Arc<Object> {
        let held = self.copies(&object.key).find(|held| held.version != 0 && held.is_same_as(object));
        held.unwrap_or(object).clone()
    }

    /// Holds the lookup's view, with no listener yet.
    pub fn subscribe(&mut self, lookup: &Lookup) -> (ViewId, u64) {
        let (subscriber, (mut form, place)) = (self.next_id(), Form::of(lookup));
        if let Shape::Projected(projection) = &mut form.rest.shape {
            match self.projections.get(projection) {
                Some(known) => projection.clone_from(known),
                None => drop(self.projections.insert(projection.clone())),
            }
        }
        let ids = self.view_ids.entry(Arc::new(form));
        let form = ids.key().clone();
        let id = *ids.or_default().entry(place).or_insert(subscriber);
        self.views.entry(id).or_insert_with(|| View::new(form, place)).subscribers.push((subscriber, None));
        (id, subscriber)
    }

    pub fn unsubscribe(&mut self, id: ViewId, subscriber: u64) {
        let Some(view) = self.views.get_mut(&id) else { return };
        view.position_of(subscriber).map(|position| view.subscribers.remove(position));
        match view.subscribers.len() {
            0 => shrink(&mut self.view_ids, &view.form, |ids| ids.remove(&view.place).is_some() && ids.is_empty()),
            // Nobody is charged for spare room, and most views have two subscribers only while their subject runs.
            left if view.subscribers.capacity() > 3 * left => return view.subscribers.shrink_to_fit(),
            _ => return,
        }
        self.detach(id);
        self.views.remove(&id);
    }

    /// The view's watch, choosing one among those running if it has none.
    pub fn bind_to_running(&mut self, id: ViewId, lookup: &Lookup, about_to_label: Option<&Labels>) -> Option<WatchId> {
        let view = self.views.get(&id)?;
        if view.watch.is_some() && !view.borrowed {
            return view.watch;
        }
        let Lookup { filter, account, quota, .. } = lookup;
        let key = filter.only_key(self.kind.namespaced);
        let holds_it =
            |it: &Watch| it.account == *account && key.as_ref().is_some_and(|key| it.store.get(key).is_some());
        // Only the first read may guess. If it has to be made again, the guess may have been wrong.
        let written = key.as_ref().zip(about_to_label).filter(|_| view.subscribers.len() == 1);
        let will_hold_it = |it: &Watch| {
            let selects = |(key, labels)| it.filter.matches_key(key) && it.filter.selector.matches(labels);
            it.account == *account && written.is_some_and(selects)
        };
        match view.watch {
            Some(watch) if self.watches.get(&watch).is_some_and(holds_it) => return Some(watch),
            Some(watch) => self.unborrow(watch, key.as_ref()?),
            None => {}
        }
        // Lower is better. A wider watch that is refused says nothing of a narrower one.
        let rank = |watch: &Watch| match (&watch.status, watch.covers(filter, account)) {
            _ if quota.is_none() && watch.would_be_freed_by(filter) => None,
            (Status::Synced, true) => Some((0, false)),
            (Status::OverQuota(full, _), _) if quota.as_ref() != Some(full) || watch.filter != filter.watchable() => {
                None
            }
            (Status::Synced, false) if holds_it(watch) => Some((1, true)),
            (Status::Synced, false) if will_hold_it(watch) => Some((2, true)),
            (Status::Failed(ReadError::Denied(_)), true) if watch.filter.namespace != filter.namespace => None,
            (Status::Failed(ReadError::Denied(_)), true) if watch.filter.name != filter.name => None,
            (_, true) => Some((3, false)),
            (_, false) => None,
        };
        // Among equals the newest wins, since widening makes it the widest.
        let ranked = self.watches.iter().rev().filter_map(|(id, watch)| Some((rank(watch)?, *id)));
        let ((_, borrowed), watch) = ranked.min_by_key(|(rank, _)| *rank)?;
        self.attach(id, watch, borrowed);
        Some(watch)
    }

    pub fn attach(&mut self, id: ViewId, to: WatchId, borrowed: bool) {
        let (Some(view), Some(watch)) = (self.views.get_mut(&id), self.watches.get_mut(&to)) else { return };
        watch.views.add(id, view);
        match (&view.form.rest.quota, &mut watch.charge) {
            (None, _) => watch.trusted_views += 1,
            (Some(quota), None) if watch.task.is_some() => watch.charge = Some(quota.charge()),
            // A new version's limit takes the place of the old one's.
            (Some(quota), Some(charge)) if quota.kept == charge.quota.kept => charge.quota = quota.clone(),
            (Some(_), _) => {}
        }
        (view.watch, view.borrowed) = (Some(to), borrowed);
    }

    fn detach(&mut self, id: ViewId) {
        let Some(view) = self.views.get_mut(&id) else { return };
        if let Some(watch) = view.watch.take().and_then(|watch| self.watches.get_mut(&watch)) {
            watch.views.remove(id, view);
            watch.trusted_views -= usize::from(view.form.rest.quota.is_none());
            watch.last_used = Some(Instant::now());
        }
        view.members = None;
    }

    /// Tells the views that borrowed an object from a watch that the watch does not have it.
    pub fn unborrow(&mut self, watch: WatchId, key: &Key) {
        for id in self.watches.get(&watch).map(|watch| watch.views.of_key(key)).unwrap_or_default() {
            if let Some(view) = self.views.get(&id).filter(|view| view.borrowed) {
                view.notify(Notice::Unwatched { kind: &self.kind.kind, key });
                self.detach(id);
            }
        }
    }

    pub fn wait_before_answer(&self, view: ViewId) -> Option<Wait> {
        let View { watch: Some(id), form, .. } = self.views.get(&view)? else { return None };
        let watch = self.watches.get(id)?;
        match (&watch.status, &form.index_key) {
            (Status::Syncing, _) => Some(Wait::ForSync),
            (Status::Synced, key @ IndexKey::Field(_)) if !watch.store.has_index(key) => {
                Some(Wait::ForIndex(*id, key.clone()))
            }
            _ => None,
        }
    }

    /// Gives the view's result, and has the subscriber told of all that follows, after a failure too.
    pub fn answer(
        &mut self,
        watch: Result<WatchId, ReadError>,
        (view, subscriber): (ViewId, u64),
        filter: &Filter,
        reading: Reading<'_>,
    ) -> Result<Snapshot, ReadError> {
        let unsynced = || ReadError::Unavailable(format!("the watch on {} has not synced", self.kind.resource()));
        let view = self.views.get_mut(&view).ok_or_else(unsynced)?;
        if let Some(position) = view.position_of(subscriber) {
            view.subscribers[position].1 = reading.listener.cloned();
        }
        let Watch { status, store, .. } = self.watches.get_mut(&watch?).ok_or_else(unsynced)?;
        match status {
            Status::Syncing => Err(unsynced()),
            Status::Failed(error) => Err(error.clone()),
            Status::OverQuota(quota, _) => {
                Err(ReadError::Denied(quota.refusal(&format!("watching {}", self.kind.resource()))))
            }
            Status::Synced => Ok(view.snapshot(reading.answer_budget, || store.select(filter, self.kind.namespaced))),
        }
    }

    /// Changes a watch's objects, and tells the views whose results that changed.
    pub fn update<T: IntoIterator<Item = Transition>>(&mut self, id: WatchId, change: impl FnOnce(&mut Store) -> T) {
        let Some(watch) = self.watches.get_mut(&id).filter(|watch| !watch.is_over_quota()) else { return };
        let transitions = change(&mut watch.store);
        if !watch.fits() {
            return self.overflow(id);
        }
        if !watch.is_synced() {
            return;
        }
        for mut transition in transitions {
            let Some(object) = transition.new.clone().or_else(|| transition.old.clone()) else { continue };
            if transition.new.is_none() {
                self.unborrow(id, &object.key);
            }
            let Some(watch) = self.watches.get(&id) else { return };
            let state = ObjectState::of(transition.old.as_deref(), transition.new.as_deref());
            for (view, sides) in watch.views.concerned(&object.key, &mut transition) {
                let Some(view) = self.views.get_mut(&view) else { continue };
                if let Some(present) = view.change(&transition, sides) {
                    view.notify(Notice::Object { kind: &self.kind.kind, key: &object.key, present, state });
                }
            }
        }
    }

    /// Empties and stops a watch whose objects do not fit. Its payer's reads are denied, and others start anew.
    pub fn overflow(&mut self, id: WatchId) {
        let Some(watch) = self.watches.get_mut(&id) else { return };
        if watch.ceiling.is_some() {
            // The narrow reads that it was widened from may well fit.
            self.refused_widening.insert(watch.account.clone(), Instant::now());
            return self.remove_watch(id);
        }
        let Some(quota) = watch.payer().map(|charge| charge.quota.clone()) else { return };
        (watch.store, watch.charge) = Default::default();
        // It keeps its permit, so that the limit on watches bounds these too.
        if let Some((task, _)) = &watch.task {
            task.abort();
        }
        watch.status = Status::OverQuota(quota, Instant::now());
        self.reset_views(id, "a watch passed its module's cacheSize", |_| true);
    }

    pub fn set_status(&mut self, id: WatchId, status: Status) {
        let Some(watch) = self.watches.get_mut(&id).filter(|watch| !watch.is_over_quota()) else { return };
        let before = std::mem::replace(&mut watch.status, status.clone());
        let same_failure = |error: &ReadError| matches!(&before, Status::Failed(old) if std::mem::discriminant(old) == std::mem::discriminant(error));
        match &status {
            Status::Failed(error) if same_failure(error) => {}
            Status::Failed(_) => self.reset_views(id, "a watch failed", |view| view.borrowed),
            _ if before != status => self.reset_views(id, "a watch synced", |_| false),
            _ => {}
        }
    }

    pub fn remove_watch(&mut self, id: WatchId) {
        self.reset_views(id, "a watch was closed", |_| true);
        self.watches.remove(&id);
    }

    fn reset_views(&mut self, watch: WatchId, cause: &'static str, detaches: impl Fn(&View) -> bool) {
        for id in self.watches.get(&watch).map(|watch| watch.views.all()).unwrap_or_default() {
            let Some(view) = self.views.get_mut(&id) else { continue };
            view.notify(Notice::Reset(cause));
            view.members = None;
            if detaches(view) {
                self.detach(id);
            }
        }
    }

    /// Moves views to wider watches, and stops the watches that have been unused for a while.
    pub fn sweep(&mut self) {
        let synced = || self.watches.iter().filter(|(_, watch)| watch.is_synced());
        let wider = |narrow: &Watch| {
            synced()
                .filter(|(_, it)| narrow.trusted_views == 0 || !it.would_be_freed_by(&narrow.filter))
                .find(|(_, it)| it.covers(&narrow.filter, &narrow.account) && !narrow.filter.covers(&it.filter))
        };
        let moves: Vec<_> = synced().filter_map(|(id, watch)| Some((*id, *wider(watch)?.0))).collect();
        moves.into_iter().for_each(|(narrow, wide)| self.merge(narrow, wide));

        let is_due = |it: &Watch| matches!(it.status, Status::OverQuota(_, since) if since.elapsed() >= RETRY_OVERFLOW);
        for id in Vec::from_iter(self.watches.iter().filter(|(_, watch)| is_due(watch)).map(|(id, _)| *id)) {
            self.remove_watch(id);
        }
        self.projections.retain(Projection::is_shared);
        self.refused_widening.retain(|_, refused| refused.elapsed() < RETRY_WIDENING);
        // One with no task is filled by the host, and could not be listed again.
        let lingers = |watch: &Watch| watch.last_used.is_some_and(|time| time.elapsed() < LINGER);
        self.watches.retain(|_, watch| watch.task.is_none() || !watch.views.is_empty() || lingers(watch));
        for watch in self.watches.values_mut() {
            watch.store.sweep(|index_key| watch.views.uses(index_key));
        }
    }

    /// Merges only while both agree, so that no reader steps back in time and none needs waking.
    fn merge(&mut self, narrow: WatchId, wide: WatchId) {
        let Some((filter, views)) = self.watches.get(&narrow).map(|it| (it.filter.clone(), it.views.all())) else {
            return;
        };
        let mut contents = |id| Some(self.watches.get_mut(&id)?.store.select(&filter, self.kind.namespaced));
        let (Some(ours), Some(theirs)) = (contents(narrow), contents(wide)) else { return };
        if ours.len() != theirs.len() || ours.iter().zip(&theirs).any(|(ours, theirs)| !ours.is_version_of(theirs)) {
            return;
        }
        for id in views {
            let borrowed = self.views.get(&id).is_some_and(|view| view.borrowed);
            self.detach(id);
            self.attach(id, wide, borrowed);
        }
        self.watches.remove(&narrow);
    }
}
