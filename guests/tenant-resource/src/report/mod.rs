//! Telling users what happened: status, and Events.
//!
//! A plan cannot know how its writes will go, so the status that says "in place" waits for them to succeed. If some
//! failed last time, a status that says so goes first. Neither changes while the failure lasts, restarts included.

mod failure;
mod item;
mod status;

use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::WriteId;
use kubewright_sdk::prelude::*;

pub use failure::explain_failure;
pub use item::{Item, State};
pub use status::Shape;

use crate::api::status::Entry;
use crate::identity::ObjectId;
use crate::pass::Pass;
use item::Outlook;

const MAX_EVENTS: usize = 20;
const NAMESPACES_NAMED: usize = 3;

/// Something that a user has to know. The message never holds the contents of an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// The reason of its Event.
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    fn event(&self) -> Event {
        Event::warning(self.reason, "Replicate", &self.message)
    }
}

impl From<ReadError> for Problem {
    fn from(error: ReadError) -> Self {
        let reason = if matches!(error, ReadError::Denied(_)) { "Forbidden" } else { "ReadFailed" };
        Self::new(reason, error.to_string())
    }
}

#[derive(Default)]
pub struct Report {
    items: BTreeMap<ObjectId, Item>,
    /// Entries of the last status that could not be checked.
    kept: Vec<Entry>,
    /// What concerns no one object, and makes the resource not Ready.
    failures: BTreeSet<Problem>,
    warnings: BTreeSet<Problem>,
}

impl Report {
    pub fn fail(&mut self, problem: Problem) {
        self.failures.insert(problem);
    }

    pub fn warn(&mut self, problem: Problem) {
        self.warnings.insert(problem);
    }

    pub fn keep(&mut self, entry: &Entry, problem: Problem) {
        self.kept.push(entry.clone());
        self.fail(problem);
    }

    /// An object that is not written at all.
    pub fn refuse(&mut self, target: ObjectRef, tenant: &str, origin: String, problem: Problem) {
        self.add(Item { tenant: tenant.into(), origin, state: State::Failed(problem), ..Item::new(target, None) });
    }

    pub fn add(&mut self, mut item: Item) {
        let id = ObjectId::of(&item.target);
        if let Some(Item { state: State::Failed(refusal), tenant, origin, .. }) = self.items.remove(&id) {
            match item.state {
                State::Held => (item.state, item.tenant, item.origin) = (State::Failed(refusal), tenant, origin),
                State::Failed(ref problem) if *problem == refusal => {}
                _ => self.fail(Problem { message: format!("{}: {}", item.target, refusal.message), ..refusal }),
            }
        }
        self.items.insert(id, item);
    }

    pub fn writes(&self) -> Vec<WriteId> {
        self.items.values().flat_map(|item| item.writes.last().copied()).collect()
    }

    /// Whether nothing is left to clean up once the writes have succeeded.
    pub fn leaves_nothing(&self) -> bool {
        self.failures.is_empty()
            && self.items.values().all(|item| matches!(item.state, State::Removed | State::Abandoned(_)))
    }

    /// For a resource that writes nothing for now.
    pub fn paused(pass: &Pass, obstacle: Option<Problem>, plan: &mut Plan) {
        plan.events.extend(obstacle.as_ref().map(Problem::event));
        if let Some(status) = status::paused(pass, obstacle) {
            plan.write(Write::merge_status(pass.owner.reference(), status));
        }
    }

    /// Plans the Events.
    pub fn announce(&self, plan: &mut Plan) {
        let problems = self.problems(Outlook::AsLastTime);
        plan.events
            .extend(problems.iter().take(MAX_EVENTS).chain(self.warnings.iter().take(MAX_EVENTS)).map(Problem::event));
    }

    /// Plans the Events and the status.
    pub fn publish(&mut self, pass: &Pass, plan: &mut Plan) {
        self.warnings.extend(pass.tenancy.impostors.iter().cloned());
        self.announce(plan);
        let write = |outlook| Write::merge_status(pass.owner.reference(), status::full(self, pass, outlook));
        if self.items.values().any(Item::is_retried) {
            let others = self.items.values().filter(|item| !item.is_retried());
            plan.write(write(Outlook::AsLastTime).after(others.flat_map(|item| item.writes.last().copied())));
        }
        plan.write(write(Outlook::Success).after(self.writes()));
    }

    /// Every problem, with one for an item that fails alike in many namespaces.
    fn problems(&self, outlook: Outlook) -> Vec<Problem> {
        let mut alike: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for (id, item) in &self.items {
            if let Some(problem) = item.problem(outlook) {
                alike.entry((&id.kind.kind, &id.key.name, problem)).or_default().extend(id.key.namespace.as_deref());
            }
        }
        let grouped = alike.into_iter().map(|((kind, name, problem), namespaces)| {
            let place = match namespaces.split_at_checked(NAMESPACES_NAMED) {
                _ if namespaces.is_empty() => String::new(),
                Some((named, more @ [_, ..])) => format!(" in {} and {} more", named.join(", "), more.len()),
                _ => format!(" in {}", namespaces.join(", ")),
            };
            Problem::new(problem.reason, format!("{kind} {name}{place}: {}", problem.message))
        });
        self.failures.iter().cloned().chain(grouped).collect()
    }
}
