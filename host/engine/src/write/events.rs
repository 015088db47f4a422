//! Sends Events, each once. An Event's name comes from its key, so a restarted host finds the ones already sent.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kubewright_model::backoff::Backoff;
use kubewright_model::cluster::{ApiError, Mutation, Precondition};
use kubewright_model::contract::{Event, Operation, Priority};
use kubewright_model::object::{Account, Key, ObjectRef, ServedKind};
use kubewright_model::text::cut;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Writer;
use super::gate::Place;
use super::stamp::short_hash;
use crate::work::WorkGuard;

const CONCURRENCY: usize = 4;
const ATTEMPTS: usize = 4;
/// The API server's limits.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_WORD_BYTES: usize = 128;
/// How many of a subject's ended Events are remembered, so that their return is counted.
const REMEMBERED: usize = 64;
/// How many names a subject's failed runs may pile up.
const MAX_ADDED: usize = 256;
/// A plan can hold any number of Events that are lost. All are counted, and one in this time is logged.
const WARNING_INTERVAL: Duration = Duration::from_secs(1);
/// How long a runner that stops goes on sending the Events that it has queued.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// An event that is due.
pub struct Occurrence<'a> {
    pub event: &'a Event,
    /// Each with its UID, if that is known.
    pub regarding: (&'a ObjectRef, Option<String>),
    pub related: Option<(&'a ObjectRef, Option<String>)>,
    pub account: Option<Account>,
}

/// The names of one subject's Events.
#[derive(Default)]
pub struct EventMemory {
    current: HashSet<String>,
    ended: HashSet<String>,
    /// The names that failed runs have added to those of the last plan.
    added: usize,
}

impl EventMemory {
    /// The names that need no sending. A subject that fails in new words each time starts afresh now and then.
    fn begin(&mut self, complete: bool, due: usize) -> HashSet<String> {
        self.added += due;
        if complete || self.added > MAX_ADDED {
            self.added = 0;
            return std::mem::take(&mut self.current);
        }
        self.current.clone()
    }
}

pub struct EventSender {
    module: String,
    queue: mpsc::Sender<Job>,
    losses: Arc<Losses>,
    unsent: TaskTracker,
}

/// Reports the Events that never reach the server.
struct Losses {
    label: String,
    count: Counter,
    logged_at: Mutex<Option<Instant>>,
}

impl Losses {
    fn report(&self, key: &Key, cause: &str) {
        self.count.inc();
        let mut logged_at = self.logged_at.lock();
        if logged_at.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            tracing::warn!(module = self.label, "cannot send the Event {key}: {}", cause.escape_debug());
            *logged_at = Some(Instant::now());
        }
    }
}

struct Job {
    /// Its body is text, which takes a fifth of a tree's memory while thousands wait.
    creation: Mutation,
    time: Timestamp,
    novelty: Novelty,
    /// Why it is lost if it is dropped now. Every way to lose an Event ends in that drop.
    loss: Option<String>,
    losses: Arc<Losses>,
    _guards: (WorkGuard, TaskTrackerToken),
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(cause) = &self.loss {
            self.losses.report(&self.creation.key, cause);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Novelty {
    New,
    /// New to this process; an earlier one may have sent it.
    Unknown,
    /// It ended and has come back.
    Returned,
}

impl EventSender {
    /// The future does the sending, and ends soon after the writer has been told to stop. `label` is the module's name
    /// in logs. `dropped` counts the Events that are lost, as are those that find `room` others waiting.
    pub fn new(
        module: &str,
        label: &str,
        room: usize,
        dropped: Counter,
        writer: Arc<Writer>,
    ) -> (Self, impl Future<Output = ()> + Send + use<>) {
        let (queue, mut jobs) = mpsc::channel(room);
        let losses = Arc::new(Losses { label: label.to_owned(), count: dropped, logged_at: Mutex::default() });
        let unsent = TaskTracker::new();
        unsent.close();
        let sender = Self { module: module.to_owned(), queue, losses, unsent: unsent.clone() };
        let work = async move {
            let jobs = futures::stream::poll_fn(move |context| jobs.poll_recv(context));
            let flushed = async {
                writer.stopping.cancelled().await;
                tokio::time::timeout(FLUSH_TIMEOUT, unsent.wait()).await.ok();
            };
            tokio::select! {
                () = jobs.for_each_concurrent(CONCURRENCY, |job| deliver(&writer, job)) => {}
                () = flushed => {}
            }
        };
        (sender, work)
    }

    /// Sends those that the subject's last plan did not hold. With `complete` false they add to that plan's.
    pub fn send(&self, due: &[Occurrence], complete: bool, memory: &mut EventMemory, now: Timestamp, busy: &WorkGuard) {
        let previous = memory.begin(complete, due.len());
        for Occurrence { event, regarding, related, account } in due {
            let once = event.key.as_ref().or(event.after.is_none().then_some(&event.message));
            let key = once.cloned().unwrap_or_else(|| fastrand::u64(..).to_string());
            let name = event_name(&regarding.0.key.name, &json!([self.module, regarding, event.reason, key]));
            if once.is_some() && (!memory.current.insert(name.clone()) || previous.contains(&name)) {
                continue;
            }
            let novelty = match once {
                None => Novelty::New,
                Some(_) if memory.ended.remove(&name) => Novelty::Returned,
                Some(_) => Novelty::Unknown,
            };
            let key = Key::new(Some(regarding.0.key.namespace.as_deref().unwrap_or("default")), &name);
            let body = json!({
                "apiVersion": "events.k8s.io/v1",
                "kind": "Event",
                "metadata": key,
                "eventTime": micro_time(now),
                "type": event.severity,
                "reason": cut(&event.reason, MAX_WORD_BYTES),
                "action": cut(if event.action.is_empty() { &event.reason } else { &event.action }, MAX_WORD_BYTES),
                "note": cut(&event.message, MAX_NOTE_BYTES),
                "regarding": reference(regarding),
                "related": related.as_ref().map(reference),
                "reportingController": event.reporter.clone().unwrap_or_else(|| format!("kubewright.dev/{}", self.module)),
                "reportingInstance": "kubewright",
            });
            let kind = Arc::new(ServedKind::well_known("events.k8s.io/v1", "Event", "events", true));
            let job = Job {
                creation: Mutation { account: account.clone(), ..Mutation::new(kind, key, Operation::Create(body)) },
                time: now,
                novelty,
                loss: Some("the module stopped first".into()),
                losses: self.losses.clone(),
                _guards: (busy.clone(), self.unsent.token()),
            };
            if let Err(TrySendError::Full(mut job)) = self.queue.try_send(job) {
                job.loss = Some(format!("{} others are waiting", self.queue.max_capacity()));
                memory.current.remove(&name);
            }
        }
        if memory.ended.len() > REMEMBERED {
            memory.ended.clear();
        }
        memory.ended.extend(previous.difference(&memory.current).take(REMEMBERED).cloned());
    }
}

/// An Event's name must be a DNS subdomain, which the name of what it regards need not be.
fn event_name(object: &str, identity: &Value) -> String {
    let plain: String = object
        .chars()
        .take(200)
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
        .collect();
    format!("{}.{}", plain.trim_matches('-'), &short_hash(&identity.to_string())[..16]).trim_start_matches('.').into()
}

fn reference((object, uid): &(&ObjectRef, Option<String>)) -> Value {
    let mut reference = json!(object);
    if let Some(uid) = uid {
        reference["uid"] = json!(uid);
    }
    reference
}

fn micro_time(time: Timestamp) -> String {
    format!("{time:.6}")
}

/// Not `attempting`, which would take the wait behind the writes for a slow failure and give up.
async fn deliver(writer: &Writer, mut job: Job) {
    let (mut backoff, mut attempts) = (Backoff::default(), 0);
    job.loss = loop {
        attempts += 1;
        match try_to_deliver(writer, &job).await {
            Err(error) if error.is_transient() && attempts < ATTEMPTS => tokio::time::sleep(backoff.next_delay()).await,
            // Its namespace is going, or another replica has sent it.
            Err(error) if matches!(error.code, 404 | 409) || error.message.contains("being terminated") => break None,
            Err(error) => break Some(error.message),
            Ok(()) => break None,
        }
    };
}

async fn try_to_deliver(writer: &Writer, Job { creation, time, novelty, .. }: &Job) -> Result<(), ApiError> {
    let existing = match novelty {
        Novelty::New => None,
        // Without the right to read Events, the create below finds out.
        _ => writer.cluster.get(&creation.kind, &creation.key, creation.account.as_ref()).await.unwrap_or(None),
    };
    let mut mutation = Mutation { precondition: Precondition::as_seen(existing.as_ref()), ..creation.clone() };
    match &existing {
        None => {}
        Some(_) if *novelty == Novelty::Unknown => return Ok(()),
        Some(existing) => {
            let count = existing.to_value().unwrap_or_default()["series"]["count"].as_u64().unwrap_or(1);
            let series = json!({"count": count.saturating_add(1), "lastObservedTime": micro_time(*time)});
            mutation.operation = Operation::MergePatch(json!({"series": series})).pack();
        }
    }
    let (place, never) = (Place::new(Priority::Background, None), CancellationToken::new());
    let send = async { writer.request(writer.permit(place, &never).await?, &mutation).await };
    let not_sent = || Err(ApiError::new(400, "NotSent", "this replica no longer writes for the module"));
    send.await.unwrap_or_else(not_sent).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_in_new_words_do_not_pile_up() {
        let mut memory = EventMemory::default();
        for run in 0..10 * MAX_ADDED {
            let known = memory.begin(false, 1);
            assert!(run == 0 || known.contains(&(run - 1).to_string()));
            memory.current.insert(run.to_string());
            assert!(memory.current.len() <= MAX_ADDED + 1);
        }
    }
}
