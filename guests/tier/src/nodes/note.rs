//! What `nodes` tells the workloads. Each part is read by itself, so that a change to another wakes nobody.

use std::collections::BTreeMap;

use kubewright_sdk::prelude::*;
use kubewright_sdk::{NotedFailure, Path};

use super::member::State;
use super::window::{Shortage, Totals, Window};
use super::{RECONCILER, Survey};
use crate::Settings;
use crate::constraints::Constraints;
use crate::ledger::is_default;

// A note has room for 64 KiB: the counts, and two lists of names.
const COUNTS_BYTES: usize = 30 * 1024;
const NAME_LIST_BYTES: usize = 16 * 1024;

/// The parts of the note that were asked for.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Note {
    /// By the id of their constraints.
    counts: BTreeMap<String, Reading>,
    lost: Vec<String>,
    cordoned: Vec<String>,
}

impl Note {
    fn read(paths: impl IntoIterator<Item = impl Into<Path>>, cluster: &Cluster) -> Result<Self> {
        #[derive(Deserialize)]
        struct Outcome {
            note: Option<Note>,
        }

        let outcome: Option<Outcome> = cluster.notes(RECONCILER).named(RECONCILER).project(paths).get()?;
        outcome.and_then(|outcome| outcome.note).context("the state of the Nodes could not be worked out")
    }
}

/// The count of one set of constraints.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    #[serde(skip_serializing_if = "is_default")]
    pub shortage: Shortage,
    /// Whether a drain may be under way during the shortage, even of a node that is offset.
    #[serde(skip_serializing_if = "is_default")]
    pub draining: bool,
    #[serde(skip_serializing_if = "is_default")]
    current: Totals,
    /// Names the nodes that are out, if any are.
    #[serde(skip_serializing_if = "is_default")]
    cause: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    window: Window,
}

impl Reading {
    fn of(constraints: &Constraints, survey: &Survey) -> Self {
        let (count, shortage) = (&survey.counts[constraints], survey.shortage(constraints));
        let is_cordoned = count.tally.entries.iter().any(|entry| entry.state == State::Cordoned);
        let current = count.window.current;
        Self {
            shortage,
            draining: shortage.cordon || (shortage.nodes > 0 && is_cordoned),
            current,
            cause: (!is_default(&current)).then(|| survey.outages([constraints]).describe()),
            window: if is_default(&shortage) { Window::default() } else { count.window.clone() },
        }
    }
}

/// A workload's view of its count.
pub struct Gauge<'a> {
    constraints: Constraints,
    id: String,
    request: &'a Request<Settings>,
    cluster: &'a Cluster,
}

impl<'a> Gauge<'a> {
    pub fn new(constraints: Constraints, request: &'a Request<Settings>, cluster: &'a Cluster) -> Self {
        Self { id: constraints.id(), constraints, request, cluster }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Only `shortage` and `draining`.
    pub fn read(&self, plan: &mut Plan) -> Result<Reading> {
        self.read_fields(&["shortage", "draining"], plan)
    }

    /// The shortage without the debounce.
    pub fn current(&self, plan: &mut Plan) -> Result<Shortage> {
        Ok(self.read_fields(&["current"], plan)?.current.into())
    }

    pub fn cause(&self, plan: &mut Plan) -> Result<String> {
        Ok(self.read_fields(&["cause"], plan)?.cause.unwrap_or_else(|| "no node is lost or cordoned".to_owned()))
    }

    fn read_fields(&self, fields: &[&str], plan: &mut Plan) -> Result<Reading> {
        let paths = fields.iter().map(|field| Path::from(["note", "counts", &self.id, field]));
        if let Some(reading) = Note::read(paths, self.cluster)?.counts.remove(&self.id) {
            return Ok(reading);
        }
        // The constraints are too new for the note, or it has no room for them.
        let survey = Survey::take(&[self.constraints.clone()].into(), self.request, self.cluster)?;
        survey.set_timer(plan);
        Ok(Reading::of(&self.constraints, &survey))
    }
}

/// Nodes that are out, offset or not, sorted. In an outage of hundreds, the list is cut short.
#[derive(Default)]
pub struct NodeNames(Vec<String>);

impl NodeNames {
    pub fn lost(cluster: &Cluster) -> Result<Self> {
        Ok(Self(Note::read(["note.lost"], cluster)?.lost))
    }

    pub fn lost_or_cordoned(cluster: &Cluster) -> Result<Self> {
        let Note { lost, cordoned, .. } = Note::read(["note.lost", "note.cordoned"], cluster)?;
        let mut names = [lost, cordoned].concat();
        names.sort();
        Ok(Self(names))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn includes(&self, node: &str) -> bool {
        self.0.binary_search_by(|name| name.as_str().cmp(node)).is_ok()
    }
}

pub fn compose(survey: &Survey) -> Value {
    let any_node = Constraints::any_node();
    let names = |state| -> Vec<_> {
        let entries = survey.counts[&any_node].tally.entries.iter().filter(|entry| entry.state == state);
        let names = entries.map(|entry| survey.roster.members[entry.member].name());
        names.take_while(within(NAME_LIST_BYTES)).collect()
    };
    let readings = [&any_node].into_iter().chain(survey.counts.keys());
    let readings = readings.map(|constraints| (&survey.counts[constraints].id, Reading::of(constraints, survey)));
    let counts: BTreeMap<_, _> = readings.take_while(within(COUNTS_BYTES)).collect();
    json!({"counts": counts, "lost": names(State::Lost), "cordoned": names(State::Cordoned)})
}

/// Holds for as many items as fit into this much JSON.
fn within<T: Serialize>(limit: usize) -> impl FnMut(&T) -> bool {
    let mut bytes = 0;
    move |item| {
        bytes += json!(item).to_string().len() + ",".len();
        bytes <= limit
    }
}

/// While the ledger cannot be written, the note has newer windows. Without them, each try would restart the delay.
pub fn unstored_windows(request: &Request<Settings>, cluster: &Cluster) -> Result<BTreeMap<String, Window>> {
    #[derive(Deserialize)]
    struct Outcome {
        #[serde(default)]
        failures: Vec<NotedFailure>,
    }

    let is_failing = if request.reconciler == RECONCILER {
        !request.failed_writes.is_empty()
    } else {
        let outcome = cluster.notes(RECONCILER).named(RECONCILER).project(["failures.kind"]).get::<Outcome>()?;
        outcome.is_some_and(|outcome| !outcome.failures.is_empty())
    };
    if !is_failing {
        return Ok(BTreeMap::new());
    }
    let Note { counts, .. } = Note::read(["note.counts"], cluster).unwrap_or_default();
    Ok(counts.into_iter().map(|(id, reading)| (id, reading.window)).collect())
}
