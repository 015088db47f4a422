//! Checks the writes of a plan to one object.
//!
//! The first write is pinned to the version that is checked here, and each later one to the result of the one before.
//! Any of them may fail, so a grant counts only while its selector matches every state that the object may reach.

use std::collections::HashSet;
use std::fmt::Display;

use kubewright_model::contract::{Grant, Operation, Verb, Write};
use kubewright_model::object::{Key, Labels, Object, ServedKind};
use serde::Deserialize;
use serde_json::Value;

use super::bounds::{Bounds, Resource};
use super::coverage::Coverage;
use super::effect::{Obstacle, check_change, check_creation, relabellings};
use super::{Denial, Permissions};

/// Takes the writes to one object, in the order of the plan.
pub struct WriteCheck<'a>(Vec<ObjectCheck<'a>>);

/// What may have become of the object so far, under one set of grants.
struct ObjectCheck<'a> {
    bounds: Bounds<'a>,
    kind: &'a ServedKind,
    seen: Option<&'a Object>,
    may_exist: bool,
    may_be_absent: bool,
    /// Filled by the first write that needs a close look.
    field_check: Option<FieldCheck<'a>>,
    before: Option<Value>,
}

struct FieldCheck<'a> {
    /// The grants whose selectors have matched all along.
    standing: Vec<&'a Grant>,
    guarded_labels: HashSet<&'a str>,
    /// The managers and subresources that have been applied.
    applied: HashSet<(Option<&'a str>, Option<&'a str>)>,
}

impl Permissions {
    /// Refuses a write that no state of its target would permit, before the host looks that up.
    pub fn attempt(&self, kind: &ServedKind, write: &Write) -> Result<(), Denial> {
        self.impersonate(write.account.as_ref())?;
        let (verb, other) = (verb_of(write, true), verb_of(write, false));
        if self.third_party && kind.plural == "events" && matches!(kind.kind.group(), "" | "events.k8s.io") {
            return Err(refusal(kind, write, verb, "a third party sends Events only as a plan's events"));
        }
        if write.subresource.as_deref() == Some("proxy") {
            return Err(refusal(kind, write, verb, "that is no write to an object"));
        }
        let allows = |bounds: &Bounds| {
            [verb, other].into_iter().any(|verb| bounds.for_write(verb, kind, write).next().is_some())
        };
        match self.bounds().find(|bounds| !allows(bounds)) {
            Some(bounds) => Err(bounds.deny(action(kind, write, verb), "it")),
            None => Ok(()),
        }
    }

    /// Whether an apply may be sent as a creation without a look at its target. If the target exists, the server's
    /// refusal tells of it, so the module must be allowed to read and patch it whatever it holds.
    pub fn may_create_unseen(&self, kind: &ServedKind, write: &Write) -> bool {
        let is_open = |bounds: Bounds| {
            [Verb::Read, Verb::Patch].into_iter().all(|verb| bounds.for_write(verb, kind, write).any(is_unbounded))
        };
        self.bounds().filter(|bounds| bounds.is_strict).all(is_open) && self.writes_to(kind, None).next(write).is_ok()
    }

    /// `seen` is the object that the first write will be pinned to. Each write must have passed [`Self::attempt`],
    /// and have its final field manager.
    pub fn writes_to<'a>(&'a self, kind: &'a ServedKind, seen: Option<&'a Object>) -> WriteCheck<'a> {
        let (may_exist, may_be_absent) = (seen.is_some(), seen.is_none());
        let object =
            |bounds| ObjectCheck { bounds, kind, seen, may_exist, may_be_absent, field_check: None, before: None };
        WriteCheck(self.bounds().map(object).collect())
    }
}

impl<'a> WriteCheck<'a> {
    pub fn next(&mut self, write: &'a Write) -> Result<(), Denial> {
        // The grants go first, so that what a module asks for is tried only on objects that it may write.
        self.0.iter_mut().rev().try_for_each(|object| object.next(write))
    }
}

impl<'a> Bounds<'a> {
    fn for_write<'b>(self, verb: Verb, kind: &'b ServedKind, write: &'b Write) -> impl Iterator<Item = &'a Grant> {
        let grants = self.allowing(verb, Resource::of(kind, write.subresource.as_deref()), write.account.is_some());
        grants.filter(|grant| grant.reaches_key(&write.target.key))
    }
}

impl<'a> ObjectCheck<'a> {
    fn next(&mut self, write: &'a Write) -> Result<(), Denial> {
        let (if_present, if_absent) = (verb_of(write, true), verb_of(write, false));
        let creates = if_absent == Verb::Create;
        if creates && (self.may_be_absent || if_present == Verb::Create) {
            self.check(Verb::Create, write)?;
        }
        if !creates || (self.may_exist && if_present != Verb::Create) {
            self.check(if_present, write)?;
        }
        self.may_exist |= creates;
        // An object that is being deleted goes with its last finalizer.
        self.may_be_absent |= if_present == Verb::Delete || self.seen.is_some_and(|seen| seen.deleting);
        if let (Some(field_check), Operation::Apply(_)) = (&mut self.field_check, &write.operation) {
            field_check.applied.insert((write.field_manager.as_deref(), write.subresource.as_deref()));
        }
        Ok(())
    }

    fn check(&mut self, verb: Verb, write: &'a Write) -> Result<(), Denial> {
        let Self { bounds, kind, seen, .. } = *self;
        if !bounds.is_strict && bounds.for_write(verb, kind, write).any(is_unbounded) {
            return Ok(());
        }
        let field_check =
            self.field_check.get_or_insert_with(|| FieldCheck::new(bounds, kind, &write.target.key, seen));
        let checked = match (&write.operation, verb) {
            (Operation::Apply(body) | Operation::Create(body), Verb::Create) => {
                field_check.create(bounds, kind, write, body, self.may_be_absent)
            }
            _ => {
                self.before = self.before.take().or_else(|| seen.map_or(Some(Value::Null), |it| it.to_value().ok()));
                let before = self.before.as_ref().ok_or(Fault::Unknowable("the object is nested too deeply"));
                before.and_then(|before| field_check.change(bounds, kind, write, verb, before))
            }
        };
        let action = || action(kind, write, verb);
        checked.map_err(|fault| match fault {
            Fault::Unselected if bounds.for_write(verb, kind, write).next().is_none() => bounds.deny(action(), "it"),
            Fault::Unselected => bounds.deny(action(), "its labels, both before and after"),
            Fault::Effect(Obstacle::Field(path)) => bounds.deny(action(), path.brief()),
            Fault::Effect(Obstacle::Applied(path)) => bounds
                .deny(action(), format_args!("all of {}, as an apply needs; a patch can change a part", path.brief())),
            Fault::Effect(Obstacle::Copy) => refusal(kind, write, verb, "the host does not follow a copy or a move"),
            Fault::Unknowable(cause) => refusal(kind, write, verb, cause),
        })
    }
}

enum Fault {
    Unselected,
    Effect(Obstacle),
    Unknowable(&'static str),
}

impl<'a> FieldCheck<'a> {
    fn new(bounds: Bounds<'a>, kind: &ServedKind, key: &Key, seen: Option<&Object>) -> Self {
        let mut standing: Vec<_> =
            bounds.concerning(kind.kind.group(), &kind.plural).filter(|grant| grant.reaches_key(key)).collect();
        // Also the labels of grants that do not match now: setting one could bring the object under them.
        let guarded_labels = standing.iter().flat_map(|grant| &grant.selector.0).map(|it| it.key.as_str()).collect();
        standing.retain(|grant| seen.is_none_or(|seen| grant.selector.matches(&seen.labels)));
        Self { standing, guarded_labels, applied: HashSet::new() }
    }

    fn create(
        &mut self,
        bounds: Bounds<'a>,
        kind: &ServedKind,
        write: &Write,
        body: &Value,
        takes_effect: bool,
    ) -> Result<(), Fault> {
        let labels = Option::<Labels>::deserialize(&body["metadata"]["labels"]);
        let labels = labels.map_err(|_| Fault::Unknowable("its labels are not all strings"))?.unwrap_or_default();
        let grants: Vec<_> =
            bounds.for_write(Verb::Create, kind, write).filter(|grant| grant.selector.matches(&labels)).collect();
        if grants.is_empty() {
            return Err(Fault::Unselected);
        }
        self.standing.retain(|grant| !takes_effect || grant.selector.matches(&labels));
        // A new object needs the labels that its grant selects.
        let free_labels =
            self.guarded_labels.iter().copied().filter(|key| grants.iter().any(|it| it.selects_by(key))).collect();
        let coverage = Coverage {
            grants,
            strict: bounds.is_strict,
            subresource: None,
            guarded_labels: &HashSet::new(),
            free_labels,
        };
        check_creation(body, &|path| coverage.covers(path)).map_err(Fault::Effect)
    }

    fn change(
        &mut self,
        bounds: Bounds<'a>,
        kind: &ServedKind,
        write: &Write,
        verb: Verb,
        before: &Value,
    ) -> Result<(), Fault> {
        let subresource = write.subresource.as_deref();
        let is_apply = matches!(write.operation, Operation::Apply(_));
        if is_apply && self.applied.contains(&(write.field_manager.as_deref(), subresource)) {
            return Err(Fault::Unknowable("the host cannot tell what a second apply by one manager would remove"));
        }
        let mut free_labels = HashSet::new();
        let mut changed_labels = HashSet::new();
        for (key, value) in relabellings(write, before) {
            let Some(&key) = self.guarded_labels.get(&*key) else { continue };
            self.standing.retain(|grant| grant.selector.0.iter().all(|it| it.key != key || it.admits(value)));
            // An apply has to restate the labels that it holds.
            let restated = value.is_some() && before["metadata"]["labels"][key].as_str() == value;
            if restated { &mut free_labels } else { &mut changed_labels }.insert(key);
        }
        free_labels.retain(|key| !changed_labels.contains(key));

        let allows =
            |grant: &&Grant| bounds.allows(grant, verb, Resource::of(kind, subresource), write.account.is_some());
        let grants: Vec<_> = self.standing.iter().copied().filter(allows).collect();
        if grants.is_empty() {
            return Err(Fault::Unselected);
        }
        let coverage = Coverage {
            grants,
            strict: bounds.is_strict,
            subresource,
            guarded_labels: &self.guarded_labels,
            free_labels,
        };
        check_change(write, before, &|path| coverage.covers(path)).map_err(Fault::Effect)
    }
}

fn is_unbounded(grant: &Grant) -> bool {
    grant.selector.is_empty() && grant.fields.is_none()
}

fn verb_of(write: &Write, exists: bool) -> Verb {
    match write.operation {
        Operation::Create(_) => Verb::Create,
        Operation::Apply(_) if !exists && write.subresource.is_none() => Verb::Create,
        Operation::Apply(_) | Operation::MergePatch(_) | Operation::JsonPatch(_) => Verb::Patch,
        Operation::Delete => Verb::Delete,
    }
}

fn action(kind: &ServedKind, write: &Write, verb: Verb) -> impl Display {
    let verb = format!("{verb:?}").to_lowercase();
    format!("{verb} {} {}", Resource::of(kind, write.subresource.as_deref()), write.target.key)
}

fn refusal(kind: &ServedKind, write: &Write, verb: Verb, cause: &str) -> Denial {
    Denial(format!("the module may not {}: {cause}", action(kind, write, verb)))
}
