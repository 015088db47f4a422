//! Answers one call's questions, and remembers what it asked and saw.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use futures::future::OptionFuture;
use kubewright_model::cluster::{ApiError, Scope};
use kubewright_model::contract::{Answer, Ask, Collection, Consistency, Query, ReadError, Reads, count_in_list};
use kubewright_model::object::{Account, Filter, Kind, Object, ServedKind};
use kubewright_model::text::one_line;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::OwnedMutexGuard;

use super::Environment;
use super::secrecy::reads_secret_values;
use super::seen::SeenObjects;
use crate::cache::{Charge, KindCache, Listener, Lookup, Quota, Reading, Shape, Snapshot, Subscription};
use crate::check::{Part, PermittedRead};
use crate::retry::attempting;
use crate::schedule::{IgnoringOwnWrites, Waker};

/// How many of a call's denials are kept for its report.
const MAX_DENIALS: usize = 8;
/// More than a recording may hold. A guest can drop each answer and ask again, so its memory limit is no bound.
const MAX_TRANSCRIPT_BYTES: usize = 64 << 20;
/// What the cache keeps for a lookup beyond its query, roughly.
const LOOKUP_BYTES: usize = 512;

/// What a query gives.
#[derive(Clone, Copy, PartialEq)]
enum Form<'a> {
    Object,
    List,
    ValueCounts { among: Option<&'a BTreeSet<String>> },
}

pub struct Reader {
    pub environment: Arc<Environment>,
    /// Whose turn `take-turn` takes. A call that writes nothing takes none.
    reconciler: Option<usize>,
    /// For any change, and for those that the call's own writes do not make.
    listeners: Option<[Arc<dyn Listener>; 2]>,
    /// Its plan's writes will be sent, and not only reported.
    pub will_write: bool,
    /// How often a request to the server may be sent. A run that fails is repeated as a whole, and needs only one.
    pub attempts: usize,
    pub subscriptions: Mutex<Vec<Subscription>>,
    pub read_log: Mutex<ReadLog>,
}

/// What a call's reads saw, and what went wrong with them.
#[derive(Default)]
pub struct ReadLog {
    pub seen: SeenObjects,
    pub turn: Option<OwnedMutexGuard<()>>,
    /// Reads outside the module's permissions.
    pub denials: Vec<String>,
    /// A read failed or was behind, and no subscription will tell when it would work.
    pub needs_retry: bool,
    /// The reconciler whose notes were asked for and are not ready.
    pub awaited_notes: Option<usize>,
    /// It asked for a Secret's values, or for notes that may hold some.
    pub may_hold_secrets: bool,
    /// The reconcilers whose notes were asked for.
    pub notes_read: BTreeSet<usize>,
    /// Why a read of the cluster got no answer.
    pub outage: Option<String>,
    /// Kept only for an observer.
    pub transcript: Vec<(Ask, Answer)>,
    transcript_bytes: usize,
    /// For what live reads brought, which no watch holds.
    charges: Vec<Charge>,
}

impl Reader {
    /// For a call that nothing follows from: it wakes nobody, and takes no turn.
    pub fn new(environment: Arc<Environment>, attempts: usize) -> Arc<Self> {
        let (reconciler, listeners, subscriptions, read_log) = Default::default();
        Arc::new(Self { environment, reconciler, listeners, will_write: false, attempts, subscriptions, read_log })
    }

    pub fn of_run(environment: Arc<Environment>, waker: Waker, will_write: bool) -> Arc<Self> {
        let (reconciler, waker, (subscriptions, read_log)) =
            (Some(waker.subject.reconciler), Arc::new(waker), Default::default());
        let listeners = Some([waker.clone() as Arc<dyn Listener>, Arc::new(IgnoringOwnWrites(waker))]);
        Arc::new(Self { environment, reconciler, listeners, will_write, attempts: 1, subscriptions, read_log })
    }

    pub fn reading(&self, consistency: Consistency) -> Reading<'_> {
        let listener = self.listeners.as_ref().and_then(|[any, others]| match consistency {
            Consistency::Tracked => Some(any),
            Consistency::IgnoringOwnWrites => Some(others),
            Consistency::Untracked | Consistency::Live => None,
        });
        let (watch_budget, answer_budget) =
            (&self.environment.budgets.watches, Some(&self.environment.budgets.answers));
        Reading { listener, about_to_label: None, watch_budget, answer_budget, subscriptions: &self.subscriptions }
    }

    pub async fn take_turn(&self) {
        let Some(reconciler) = self.reconciler else { return };
        if self.read_log.lock().turn.is_some() {
            return;
        }
        let turn = self.environment.turns[reconciler].clone().lock_owned().await;
        self.read_log.lock().turn = Some(turn);
    }

    /// Reads from the host's watches, or, where the host's own rights fall short, from those of the lookup's account.
    pub async fn cached(
        &self,
        kind_cache: &Arc<KindCache>,
        mut lookup: Lookup,
        reading: Reading<'_>,
    ) -> Result<Snapshot, ReadError> {
        let account = lookup.account.take();
        // Once the host has been refused this kind, each further try would leave another refused watch retrying.
        let account_first = account.is_some() && kind_cache.is_refused_to_host(&lookup.filter);
        let [first, second] = if account_first { [&account, &None] } else { [&None, &account] };
        (lookup.account, lookup.quota) = (first.clone(), self.environment.budgets.quota.clone());
        let result = match kind_cache.read(&lookup, reading).await {
            Err(ReadError::Denied(refusal)) if account.is_some() => {
                lookup.account = second.clone();
                let result = kind_cache.read(&lookup, reading).await;
                // Of two refusals the account's is the one to mend.
                result.map_err(|error| if account_first { ReadError::Denied(refusal) } else { error })
            }
            result => result,
        };
        if let Err(ReadError::Denied(cause)) = &result {
            if cause.contains(Quota::NAME) {
                self.deny(cause.clone());
            }
            let (resource, cause) = (kind_cache.kind().resource(), one_line(cause));
            self.environment.log_refusal_once(format!("cannot watch {resource}: {cause}"));
        }
        result
    }

    /// The part of the query that may be read. The query's account, or the module's, must exist.
    pub async fn permit(
        &self,
        kind: &ServedKind,
        query: &mut Query,
        reading: Reading<'_>,
    ) -> Result<PermittedRead, ReadError> {
        let Environment { engine, permissions, .. } = &*self.environment;
        if !kind.namespaced {
            (query.filter.namespace, query.filter.namespaces) = (None, None);
        }
        query.filter.validate().map_err(ReadError::Invalid)?;
        let permitted = permissions.read(kind, query).map_err(|denial| self.deny(denial.0))?;
        query.account = query.account.take().or_else(|| permissions.account.clone());
        if let Some(account) = &query.account {
            engine.accounts.require_account(account, reading).await?;
            for Part { filter, .. } in &permitted.parts {
                let access = engine.accounts.require_access(account, kind, filter, self.attempts).await;
                access.inspect_err(|_| self.retry_later())?;
            }
        }
        Ok(permitted)
    }

    fn deny(&self, cause: String) -> ReadError {
        let denials = &mut self.read_log.lock().denials;
        if denials.len() < MAX_DENIALS && !denials.contains(&cause) {
            denials.push(cause.clone());
        }
        ReadError::Denied(cause)
    }

    /// A read takes the host's memory until its subject runs again, so the limits on one call do not bound it.
    fn hold(&self, query: &Query, lookups: usize) -> Result<(), ReadError> {
        if !self.environment.permissions.third_party {
            return Ok(());
        }
        let bytes = ((query.bytes() + LOOKUP_BYTES) * lookups).try_into().unwrap_or(u32::MAX);
        let share = self.environment.budgets.reads.clone().try_acquire_many_owned(bytes).map_err(|_| {
            self.retry_later();
            self.deny("the reads of all the module's subjects have passed its plan size limit".into())
        })?;
        self.subscriptions.lock().push(Subscription::holding(share));
        Ok(())
    }

    pub(super) fn retry_later(&self) {
        self.read_log.lock().needs_retry = true;
    }

    async fn query(&self, query: Query, form: Form<'_>) -> Answer {
        let has_read_secrets = &self.environment.has_read_secrets;
        let is_of_notes = matches!(query.from, Collection::Notes(_));
        if reads_secret_values(&query) || (is_of_notes && has_read_secrets.load(Ordering::Relaxed)) {
            has_read_secrets.store(true, Ordering::Relaxed);
            self.read_log.lock().may_hold_secrets = true;
        }
        let tracked = query.consistency.is_tracked();
        self.look_up(query, form).await.inspect_err(|error| {
            if !is_of_notes && let ReadError::Unavailable(cause) = error {
                self.read_log.lock().outage = Some(cause.clone());
            }
            // A denial may come from the limit on watches, whose end nothing announces.
            let unannounced =
                matches!(error, ReadError::Denied(_)) && self.environment.budgets.watches.available_permits() == 0;
            if unannounced || !tracked {
                self.retry_later();
            }
        })
    }

    async fn look_up(&self, mut query: Query, form: Form<'_>) -> Answer {
        let reading = self.reading(query.consistency);
        let (snapshot, permitted) = match query.from.clone() {
            Collection::Notes(reconciler) => {
                let permitted = PermittedRead::all_of(&query);
                (self.notes(&reconciler, query).await?, permitted)
            }
            Collection::Objects(kind) => self.objects(&kind, &mut query, form == Form::Object, reading).await?,
        };
        let render = |object: &Object| permitted.render(object);
        match form {
            Form::Object => Ok(snapshot.objects.first().map_or_else(|| "null".into(), |object| render(object))),
            Form::List => Ok(snapshot.list(render)),
            Form::ValueCounts { among } => snapshot.count_values(render, among).map_err(ReadError::uncountable),
        }
    }

    async fn notes(&self, reconciler: &str, query: Query) -> Result<Snapshot, ReadError> {
        self.hold(&query, 1)?;
        let (index, notes) = self.environment.notes.of(reconciler)?;
        self.read_log.lock().notes_read.insert(index);
        // Even an untracked read must hear when the notes are ready, or nothing would run its subject again.
        let reading = self.reading(if notes.is_open() { query.consistency } else { Consistency::Tracked });
        let lookup = Lookup::new(query.filter, Shape::Projected(query.projection));
        notes.read(&lookup, reading).await.inspect_err(|_| self.read_log.lock().awaited_notes = Some(index))
    }

    async fn objects(
        &self,
        kind: &Kind,
        query: &mut Query,
        single: bool,
        reading: Reading<'_>,
    ) -> Result<(Snapshot, PermittedRead), ReadError> {
        let kind_cache = self.environment.engine.cache.kind_cache(kind, reading)?;
        let namespaced = kind_cache.kind().namespaced;
        if single && query.filter.only_key(namespaced).is_none() {
            let needs = if namespaced { "a namespace and a name" } else { "a name" };
            return Err(ReadError::Invalid(format!("getting a {} needs {needs}", kind.kind)));
        }
        let permitted = self.permit(kind_cache.kind(), query, reading).await?;
        self.hold(query, permitted.parts.len())?;
        let mut parts = Vec::new();
        for Part { filter, projection, .. } in &permitted.parts {
            let lookup = Lookup::new(filter.clone(), Shape::Projected(projection.clone()));
            let snapshot = match query.consistency {
                Consistency::Live => self.live(&kind_cache, filter, query.account.as_ref()).await?,
                _ => self.cached(&kind_cache, Lookup { account: query.account.clone(), ..lookup }, reading).await?,
            };
            self.read_log.lock().seen.record(kind, filter, snapshot.clone())?;
            parts.push(snapshot);
        }
        let snapshot = match &parts[..] {
            // Others share the cache's rendering of it.
            [only] if permitted.plain().is_some() => only.clone(),
            parts => Snapshot::sorted(parts.iter().flat_map(|part| part.objects.iter().cloned())),
        };
        Ok((snapshot, permitted))
    }

    async fn live(
        &self,
        kind_cache: &KindCache,
        filter: &Filter,
        account: Option<&Account>,
    ) -> Result<Snapshot, ReadError> {
        let (cluster, kind) = (&self.environment.engine.cluster, kind_cache.kind());
        let quota = self.environment.budgets.quota.as_ref();
        let refuse = |quota: &Quota| self.deny(quota.refusal(&format!("a live read of {}", kind.resource())));
        let objects = match filter.only_key(kind.namespaced) {
            Some(key) => {
                Vec::from_iter(attempting(self.attempts, || cluster.get(kind, &key, account)).await?.map(Arc::new))
            }
            None => {
                let _one_list = OptionFuture::from(quota.map(Quota::begin_list)).await;
                let max_bytes = quota.map_or(usize::MAX, Quota::room);
                let scope = Scope { max_bytes, ..Scope::new(kind.clone(), filter, account.cloned()) };
                match (attempting(self.attempts, || cluster.list(&scope)).await, quota) {
                    (Err(error), Some(quota)) if error == ApiError::too_large() => return Err(refuse(quota)),
                    (listing, _) => listing?.objects,
                }
            }
        };
        if let Some(quota) = quota {
            let mut charge = quota.charge();
            if !charge.resize(objects.iter().map(|object| object.size()).sum()) {
                return Err(refuse(quota));
            }
            self.read_log.lock().charges.push(charge);
        }
        Ok(Snapshot::sorted(objects.into_iter().filter(|object| filter.matches(object))))
    }

    async fn answer(&self, ask: Ask) -> Answer {
        let Environment { engine, name, .. } = &*self.environment;
        match ask {
            Ask::Get(query) => self.query(query, Form::Object).await,
            Ask::List(query) => self.query(query, Form::List).await,
            Ask::Discover { group, kind } => {
                let catalog = engine.cache.discover(&kind, self.reading(Consistency::Tracked))?;
                let served = catalog
                    .named(&kind)
                    .iter()
                    .filter(|it| group.as_ref().is_none_or(|group| group == it.kind.group()));
                let served: Vec<_> = served.collect();
                match group.and_then(|group| catalog.unreadable_in(&group)) {
                    Some(error) if served.is_empty() => Err(error),
                    _ => json(&served),
                }
            }
            Ask::HostNamespace => json(&engine.facts.namespace),
            Ask::HostWorkload => json(&engine.facts.workload),
            Ask::WebhookRegistered => {
                let listener = self.reading(Consistency::Tracked).listener;
                self.subscriptions.lock().extend(listener.map(|it| engine.webhook_changed.subscribe(name, it)));
                json(&engine.webhooks.lock().contains(name))
            }
            Ask::TakeTurn => json(&self.take_turn().await),
        }
    }
}

fn json(value: &impl Serialize) -> Answer {
    serde_json::to_string(value).map_err(|error| ReadError::Unavailable(error.to_string()))
}

#[async_trait]
impl Reads for Reader {
    async fn ask(&self, ask: Ask) -> Answer {
        let asked = self.environment.keeps_transcripts.then(|| ask.clone());
        let answer = self.answer(ask).await;
        let mut read_log = self.read_log.lock();
        if let Some(ask) = asked
            && read_log.transcript_bytes <= MAX_TRANSCRIPT_BYTES
        {
            read_log.transcript_bytes +=
                answer.as_ref().map_or_else(|error| error.to_string().len(), |json| json.len());
            read_log.transcript.push((ask, answer.clone()));
        }
        answer
    }

    async fn count_values(&self, query: Query, among: Option<&BTreeSet<String>>) -> Answer {
        if self.environment.keeps_transcripts {
            return count_in_list(&self.ask(Ask::List(query)).await?, among);
        }
        self.query(query, Form::ValueCounts { among }).await
    }
}
