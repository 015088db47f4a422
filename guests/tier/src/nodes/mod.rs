//! Turns the Nodes and their history into the shortage that the other reconcilers act on.

mod node;
mod window;

use kubewright_sdk::merge_patch_between;
use kubewright_sdk::prelude::*;
use serde::de::{DeserializeOwned, IgnoredAny};

pub use self::node::Node;
use self::node::State;
pub use self::window::Shortage;
use self::window::{Totals, Window};
use crate::ledger::{self, Ledger};
use crate::report::name_some;
use crate::{Settings, kinds, marks};

pub const RECONCILER: &str = "nodes";
/// Two lists of names this long fit into a note.
const NAME_LIST_BYTES: usize = 24 * 1024;

/// The nodes that are out now, sorted. In an outage of thousands, the lists are cut short.
#[derive(Default, Serialize, Deserialize)]
pub struct Outages {
    pub lost: Vec<String>,
    pub cordoned: Vec<String>,
    /// Whether more than half of the nodes are lost.
    pub mass: bool,
}

impl Outages {
    pub fn read(cluster: &Cluster) -> Result<Self> {
        read_part("outages", cluster)
    }

    pub fn includes(&self, node: &str) -> bool {
        [&self.lost, &self.cordoned].iter().any(|names| names.binary_search_by(|name| name.as_str().cmp(node)).is_ok())
    }

    pub fn describe(&self) -> String {
        let states = [("lost", &self.lost), ("cordoned", &self.cordoned)].into_iter();
        let parts = states.filter(|(_, names)| !names.is_empty());
        let parts: Vec<_> = parts.map(|(state, names)| format!("{state}: {}", name_some(names))).collect();
        if parts.is_empty() { "no node is lost or cordoned".to_owned() } else { parts.join("; ") }
    }
}

impl Shortage {
    pub fn read(cluster: &Cluster) -> Result<Self> {
        read_part("shortage", cluster)
    }
}

/// When the degraded window opened, if it is open.
pub fn degraded_since(cluster: &Cluster) -> Result<Option<Timestamp>> {
    if Shortage::read(cluster)?.nodes == 0 {
        return Ok(None);
    }
    Ok(read_part::<Window>("window", cluster)?.opened_at)
}

/// Reads one part of the note, so that a change to another wakes nobody.
fn read_part<T: DeserializeOwned>(part: &str, cluster: &Cluster) -> Result<T> {
    let entry: Option<Value> = cluster.notes(RECONCILER).named(RECONCILER).project([["note", part]]).get()?;
    let value = entry.as_ref().and_then(|entry| entry["note"].get(part));
    Ok(T::deserialize(value.context("the state of the Nodes could not be worked out")?)?)
}

pub fn reconcile(request: &Request<Settings>, cluster: &Cluster) -> Result<Plan> {
    let Request { settings, now, .. } = request;
    let (now, grace) = (*now, settings.loss_grace);
    let nodes: Vec<Node> = Node::query(cluster).list()?;
    let key = settings.ledger(cluster);
    let ledger: Option<Ledger> = cluster.get(&kinds::CONFIG_MAP, &key)?;

    let mut entries = Labels::from([(ledger::FORMAT.to_owned(), ledger::CURRENT_FORMAT.to_owned())]);
    let mut deadlines = Vec::new();
    let mut states = Vec::new();
    for node in &nodes {
        let history = node.observe(ledger.as_ref().and_then(|ledger| ledger.entry(&node.metadata.uid)), now);
        states.push((node.metadata.name.as_str(), node.state(&history, grace, now)));
        deadlines.extend(node.lost_at(&history, grace));
        entries.insert(node.metadata.uid.clone(), json!(history).to_string());
    }
    let (totals, outages) = sum_up(&states);
    let mut window = last_window(request, ledger.as_ref(), cluster)?;
    window.advance(totals, settings.restore_delay, now);
    entries.insert(ledger::WINDOW.to_owned(), json!(window).to_string());

    let mut plan = Plan::new();
    let target = kinds::CONFIG_MAP.at(key);
    let write = match ledger {
        Some(Ledger { mut data }) => {
            data.remove(ledger::RESIZERS);
            let changes = (data != entries).then(|| merge_patch_between(&json!(data), &json!(entries)));
            changes.map(|changes| Write::merge_patch(target, json!({"data": changes})))
        }
        None => (!nodes.is_empty()).then(|| Write::create(target, json!({"data": entries}))),
    };
    // The note waits for this write, and shedding waits for the note.
    plan.writes.extend(write.map(|write| write.priority(Priority::Urgent)));
    for deadline in deadlines.into_iter().chain(window.deadlines()).filter(|deadline| *deadline > now) {
        plan.requeue_at(deadline);
    }
    plan.publish_note(json!({"shortage": window.shortage(now), "outages": outages, "window": window}), Labels::new());
    Ok(plan)
}

fn sum_up(states: &[(&str, State)]) -> (Totals, Outages) {
    let names = |wanted| states.iter().filter(move |(_, state)| *state == wanted).map(|(name, _)| *name);
    let count = |state| names(state).count() as u32;
    let list = |state| {
        let mut bytes = 0;
        let fits = move |name: &&str| {
            bytes += name.len() + r#""","#.len();
            bytes <= NAME_LIST_BYTES
        };
        names(state).take_while(fits).map(str::to_owned).collect()
    };
    let totals = Totals { lost: count(State::Lost), cordoned: count(State::Cordoned) };
    let members = states.len() as u32 - count(State::Ignored) - count(State::Joining);
    (totals, Outages { lost: list(State::Lost), cordoned: list(State::Cordoned), mass: totals.lost * 2 > members })
}

fn last_window(request: &Request<Settings>, ledger: Option<&Ledger>, cluster: &Cluster) -> Result<Window> {
    // While the ledger cannot be written, the last note is newer. Without it the delay would start again at each try.
    let remembered = if request.failed_writes.is_empty() { None } else { read_part("window", cluster).ok() };
    if let Some(window) = remembered.or_else(|| ledger?.entry(ledger::WINDOW)) {
        return Ok(window);
    }
    // Only what was shed before the history was lost could be restored too early. On a new install nothing is.
    for kind in [kinds::DEPLOYMENT, kinds::STATEFUL_SET] {
        let shed = cluster.query(&kind).matching(Selector::exists(marks::APPLIED_REPLICAS)).project(["metadata.name"]);
        if !shed.live().list::<IgnoredAny>()?.is_empty() {
            return Ok(Window::rebuilt(Some(request.now + request.settings.restore_delay)));
        }
    }
    Ok(Window::rebuilt(None))
}
