//! The result of gathering: the objects to write, and what a failure keeps from being pruned.

use std::collections::BTreeMap;

use kubewright_sdk::prelude::*;

use crate::identity::ObjectId;

#[derive(Default)]
pub struct Desired {
    pub wanted: BTreeMap<ObjectId, Wanted>,
    holds: BTreeMap<Option<String>, Vec<Hold>>,
}

pub struct Wanted {
    pub target: ObjectRef,
    /// With `additionalMetadata`, and no stamps yet.
    pub object: Value,
    pub tenant: Option<String>,
    pub section: usize,
    pub origin: Origin,
}

/// The item, by its index in its section, that produced an object.
#[derive(Clone, Copy)]
pub enum Origin {
    Copy(usize),
    Raw(usize),
    /// With the position of the document.
    Generator(usize, usize),
}

impl Origin {
    /// What the replica records. It has no index, so reordering items changes nothing.
    pub fn stamp(self) -> &'static str {
        match self {
            Self::Copy(_) => "copy",
            Self::Raw(_) => "raw",
            Self::Generator(..) => "generator",
        }
    }

    pub fn in_status(self, section: usize) -> String {
        match self {
            Self::Copy(_) => "replica".into(),
            Self::Raw(index) => format!("{section}/raw-{index}"),
            Self::Generator(index, document) => format!("{section}/generator-{index}-{document}"),
        }
    }
}

/// The replicas that a failed item may have produced. An absent field matches all.
#[derive(Default)]
pub struct Hold {
    pub namespace: Option<String>,
    pub origin: Option<&'static str>,
    pub kind: Option<String>,
    pub name: Option<String>,
}

impl Hold {
    pub fn everything_in(namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..Self::default() }
    }

    fn covers(&self, id: &ObjectId, origin: Option<&str>) -> bool {
        self.origin.zip(origin).is_none_or(|(held, actual)| held == actual)
            && self.kind.as_ref().is_none_or(|kind| *kind == id.kind.kind)
            && self.name.as_ref().is_none_or(|name| *name == id.key.name)
    }
}

impl Desired {
    /// Of two items for one object the later wins. A generator, or a round for another tenant, fills in its fields
    /// beside the earlier ones instead, which is how one object collects an entry for each tenant.
    pub fn want(&mut self, mut wanted: Wanted) {
        let id = ObjectId::of(&wanted.target);
        if let Some(mut earlier) = self.wanted.remove(&id)
            && earlier.target == wanted.target
            && (matches!(wanted.origin, Origin::Generator(..)) || earlier.tenant != wanted.tenant)
        {
            overlay(&mut earlier.object, wanted.object);
            wanted.object = earlier.object;
        }
        self.wanted.insert(id, wanted);
    }

    pub fn hold(&mut self, hold: Hold) {
        self.holds.entry(hold.namespace.clone()).or_default().push(hold);
    }

    /// Failure is not absence. `origin` is the replica's stamp, which Capsule's replicas lack.
    pub fn is_held(&self, id: &ObjectId, origin: Option<&str>) -> bool {
        let covered = |holds: &Vec<Hold>| holds.iter().any(|hold| hold.covers(id, origin));
        match &id.key.namespace {
            None => self.holds.values().any(covered),
            namespace => [namespace, &None].into_iter().filter_map(|place| self.holds.get(place)).any(covered),
        }
    }
}

/// Merges maps at every depth; anything else is replaced.
pub fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.into_iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
        }
        (base, top) => *base = top,
    }
}
