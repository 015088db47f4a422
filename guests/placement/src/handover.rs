//! Turns a Placement's decisions into its new pages without a gap.
//!
//! Consumers evict from a cluster that is in no decision, however briefly. So an object gives up a cluster that stays
//! selected only after the cluster's new home lists it. Where objects wait for each other in a circle, one of them
//! lists both its old and its new clusters for a moment, or, if that would be over 100, a spare object holds some.
//! Every prefix of the writes is safe, so a crash between two of them is too.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::prelude::*;
use kubewright_sdk::{OwnerReference, WriteId};

use crate::api::{
    DECISION, Decision, Entry, GROUP_INDEX_LABEL, GROUP_NAME_LABEL, MAX_ENTRIES, PLACEMENT, PLACEMENT_LABEL,
    PlacementMetadata,
};
use crate::groups::{Page, page_name};
use crate::listing::Line;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Create,
    Update,
    Delete,
}

/// A write that people are told of.
pub struct Change {
    pub action: Action,
    pub decision: ObjectRef,
    pub write: WriteId,
}

/// Adds the writes to the plan.
pub fn plan(
    plan: &mut Plan,
    cluster: &Cluster,
    placement: &PlacementMetadata,
    own: &[Decision],
    pages: &[Page],
) -> Result<Vec<Change>> {
    let mut unclaimed: BTreeMap<&str, &Decision> =
        own.iter().map(|decision| (&*decision.metadata.name, decision)).collect();
    let old: Vec<_> = pages.iter().map(|page| unclaimed.remove(&*page.name)).collect();
    let mut handover = Handover {
        plan,
        cluster,
        placement,
        pages,
        arriving: arrivals(pages, &old),
        old,
        filled: vec![None; pages.len()],
        spares: Vec::new(),
        last_number: pages.len(),
        changes: Vec::new(),
    };
    handover.write_pages()?;
    for (name, decision) in unclaimed {
        let write = handover.delete(name, handover.destinations(Some(decision)));
        handover.report(Action::Delete, name, write);
    }
    for (name, destination) in std::mem::take(&mut handover.spares) {
        handover.delete(&name, [destination].into());
    }
    Ok(handover.changes)
}

/// The page of each selected cluster that the page does not list yet.
fn arrivals<'a>(pages: &'a [Page], old: &[Option<&Decision>]) -> BTreeMap<&'a str, usize> {
    let mut arriving = BTreeMap::new();
    for (index, page) in pages.iter().enumerate().filter(|(index, page)| !lists(old[*index], &page.lines)) {
        let listed: BTreeSet<&str> = entries(old[index]).iter().map(|entry| &*entry.cluster_name).collect();
        let names = page.lines.iter().map(|line| line.candidate.name());
        arriving.extend(names.filter(|name| !listed.contains(name)).map(|name| (name, index)));
    }
    arriving
}

fn entries(decision: Option<&Decision>) -> &[Entry] {
    decision.map_or(&[], Decision::entries)
}

fn lists(decision: Option<&Decision>, lines: &[Line]) -> bool {
    let entries = entries(decision);
    entries.len() == lines.len() && lines.iter().zip(entries).all(|(line, entry)| line.is(entry))
}

struct Handover<'a> {
    plan: &'a mut Plan,
    cluster: &'a Cluster,
    placement: &'a PlacementMetadata,
    pages: &'a [Page<'a>],
    /// By page: the own decision of that name.
    old: Vec<Option<&'a Decision>>,
    arriving: BTreeMap<&'a str, usize>,
    /// By page: the write after which it lists all of its clusters.
    filled: Vec<Option<WriteId>>,
    /// Each spare object, and the page whose clusters it holds.
    spares: Vec<(String, usize)>,
    /// The highest number that a page or a spare has.
    last_number: usize,
    changes: Vec<Change>,
}

/// What a page's final write waits for.
struct Waiting {
    /// Pages that must be filled.
    destinations: BTreeSet<usize>,
    /// Writes that stand in for that.
    stand_ins: Vec<WriteId>,
}

impl Handover<'_> {
    fn write_pages(&mut self) -> Result<()> {
        let waiting =
            |old: &Option<&Decision>| Waiting { destinations: self.destinations(*old), stand_ins: Vec::new() };
        let mut pending: BTreeMap<usize, Waiting> = self.old.iter().map(waiting).enumerate().collect();
        while let Some(&first) = pending.keys().next() {
            // Following what pages wait for leads to one that is free, or round a circle.
            let (mut page, mut visited) = (first, BTreeSet::new());
            let blocker = loop {
                let blocker = pending[&page]
                    .destinations
                    .iter()
                    .copied()
                    .find(|other| self.filled[*other].is_none() && pending.contains_key(other));
                match blocker {
                    Some(next) if visited.insert(page) => page = next,
                    _ => break blocker,
                }
            };
            let Some(mut waiting) = pending.remove(&page) else { break };
            match blocker {
                Some(next) => {
                    self.break_circle(page, next, &mut waiting)?;
                    pending.insert(page, waiting);
                }
                None => self.write_page(page, waiting)?,
            }
        }
        Ok(())
    }

    /// The pages that are still to receive clusters of this object.
    fn destinations(&self, decision: Option<&Decision>) -> BTreeSet<usize> {
        entries(decision).iter().filter_map(|entry| self.destination(entry)).collect()
    }

    fn destination(&self, entry: &Entry) -> Option<usize> {
        self.arriving.get(&*entry.cluster_name).copied()
    }

    fn once_filled(&self, pages: BTreeSet<usize>) -> Vec<WriteId> {
        pages.into_iter().filter_map(|page| self.filled[page]).collect()
    }

    fn break_circle(&mut self, index: usize, next: usize, waiting: &mut Waiting) -> Result<()> {
        let page = &self.pages[index];
        let leaving = entries(self.old[index]).iter().filter(|entry| self.destination(entry).is_some());
        if page.lines.len() + leaving.clone().count() <= MAX_ENTRIES {
            let both = page.lines.iter().map(Line::entry).chain(leaving.cloned()).collect();
            let write = self.list(&page.name, both, Vec::new());
            self.filled[index] = Some(write);
            waiting.stand_ins.push(write);
            return Ok(());
        }
        let held = leaving.filter(|entry| self.destination(entry) == Some(next)).cloned().collect();
        let name = self.spare_name()?;
        let created = self.create(&name, &self.pages[next]);
        waiting.stand_ins.push(self.list(&name, held, vec![created]));
        waiting.destinations.remove(&next);
        self.spares.push((name, next));
        Ok(())
    }

    fn spare_name(&mut self) -> Result<String> {
        loop {
            self.last_number += 1;
            let name = page_name(&self.placement.name, self.last_number);
            if self.find(&name)?.is_none() {
                return Ok(name);
            }
        }
    }

    fn write_page(&mut self, index: usize, waiting: Waiting) -> Result<()> {
        let page = &self.pages[index];
        // An object that has the name but not the label is taken over.
        let stray = if self.old[index].is_none() { self.find(&page.name)? } else { None };
        let existing = self.old[index].or(stray.as_ref());
        let mut last = None;
        if existing.is_none() {
            let write = self.create(&page.name, page);
            last = self.report(Action::Create, &page.name, write);
        }
        if !lists(existing, &page.lines) {
            let after =
                [self.once_filled(waiting.destinations), waiting.stand_ins, last.into_iter().collect()].concat();
            let write = self.list(&page.name, page.lines.iter().map(Line::entry).collect(), after);
            last = self.report(Action::Update, &page.name, write);
        }
        if let Some(patch) = existing.and_then(|decision| self.repair(decision, page)) {
            last = Some(self.plan.write(Write::merge_patch(self.target(&page.name), patch).after(last)));
        }
        self.filled[index] = self.filled[index].or(last);
        Ok(())
    }

    /// The patch that restores our labels and owner reference, if one is needed. Other labels stay.
    fn repair(&self, decision: &Decision, page: &Page) -> Option<Value> {
        let labels = self.labels(page);
        let ours = self.owner();
        let before = &decision.metadata.owner_references;
        // A reference to an earlier Placement of this name is replaced; another controller's is respected.
        let others = before.iter().filter(|owner| !(owner.is(&PLACEMENT) && owner.name == ours.name));
        let is_controlled = others.clone().any(|owner| owner.controller)
            || before.iter().any(|owner| owner.controller && owner.uid == ours.uid);
        if !is_controlled {
            let owners: Vec<_> = others.chain([&ours]).collect();
            return Some(json!({"metadata": {"labels": labels, "ownerReferences": owners}}));
        }
        let is_labelled = labels.iter().all(|(key, value)| decision.metadata.labels.get(key) == Some(value));
        (!is_labelled).then(|| json!({"metadata": {"labels": labels}}))
    }

    fn labels(&self, page: &Page) -> Labels {
        Labels::from([
            (PLACEMENT_LABEL.into(), self.placement.name.clone()),
            (GROUP_NAME_LABEL.into(), page.group_name.into()),
            (GROUP_INDEX_LABEL.into(), page.group_index.to_string()),
        ])
    }

    fn owner(&self) -> OwnerReference {
        OwnerReference::controller(&PLACEMENT, &self.placement.name, &self.placement.uid)
    }

    fn target(&self, name: &str) -> ObjectRef {
        DECISION.at(Key::namespaced(&self.placement.namespace, name))
    }

    fn find(&self, name: &str) -> Result<Option<Decision>, ReadError> {
        self.cluster.query(&DECISION).at(&self.target(name).key).untracked().get()
    }

    fn create(&mut self, name: &str, page: &Page) -> WriteId {
        let object = json!({"metadata": {"labels": self.labels(page), "ownerReferences": [self.owner()]}});
        self.plan.write(Write::create(self.target(name), object))
    }

    fn list(&mut self, name: &str, entries: Vec<Entry>, after: Vec<WriteId>) -> WriteId {
        self.plan.write(Write::merge_status(self.target(name), json!({"decisions": entries})).after(after))
    }

    fn delete(&mut self, name: &str, destinations: BTreeSet<usize>) -> WriteId {
        self.plan.write(Write::delete(self.target(name)).after(self.once_filled(destinations)))
    }

    fn report(&mut self, action: Action, name: &str, write: WriteId) -> Option<WriteId> {
        self.changes.push(Change { action, decision: self.target(name), write });
        Some(write)
    }
}
