//! Reading the objects that a reference names, within the tenant and the account's rights.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use kubewright_sdk::prelude::*;

use super::{Target, placeholders, sanitise};
use crate::api::spec::Reference;
use crate::identity::{GroupKind, ObjectId};
use crate::pass::Pass;
use crate::report::Problem;
use crate::stamps;

pub const OUTSIDE_TENANT: &str = "SourceOutsideTenant";

/// Discovery, asked once for each kind.
#[derive(Default)]
pub struct Kinds(BTreeMap<Kind, Result<bool, Problem>>);

impl Kinds {
    /// The scope of a kind that the resource may use.
    pub fn is_namespaced(&mut self, pass: &Pass, kind: &Kind) -> Result<bool, Problem> {
        self.0.entry(kind.clone()).or_insert_with(|| check_kind(pass, kind)).clone()
    }
}

fn check_kind(pass: &Pass, kind: &Kind) -> Result<bool, Problem> {
    let Kind { api_version, kind: name } = kind;
    let Some(served) = pass.cluster.served(kind)? else {
        return Err(Problem::new("UnknownKind", format!("the server has no kind {name} in {api_version}")));
    };
    if !served.namespaced && !pass.owner.is_global() {
        return Err(Problem::new(
            "ItemRefused",
            format!("kind {name} is cluster-scoped, which a TenantResource may not use"),
        ));
    }
    if !pass.may_use(&GroupKind::of(kind)) {
        let setting = if pass.owner.is_global() { "globalKinds" } else { "allowedKinds" };
        let message =
            format!("kind {name} is not allowed: it needs spec.serviceAccount, or a place in the setting {setting}");
        return Err(Problem::new("ItemRefused", message));
    }
    Ok(served.namespaced)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Copy,
    Context,
}

/// A reference with its defaults and placeholders filled in.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Lookup {
    purpose: Purpose,
    kind: Kind,
    namespace: Option<String>,
    name: Option<String>,
    /// As JSON, which has an order.
    selector: String,
}

impl Lookup {
    fn new(pass: &Pass, reference: &Reference, target: Target, purpose: Purpose) -> Self {
        let fill = |text: &Option<String>| {
            text.as_ref().map(|text| placeholders::fill(text, target)).filter(|text| !text.is_empty())
        };
        let default_namespace = match purpose {
            Purpose::Copy => pass.owner.key.namespace.as_deref(),
            Purpose::Context => target.namespace,
        };
        Self {
            purpose,
            kind: Kind::dynamic(reference.api_version.clone().unwrap_or_default(), &reference.kind),
            namespace: fill(&reference.namespace).or(default_namespace.map(Into::into)),
            name: fill(&reference.name),
            selector: placeholders::fill_value(&json!(reference.selector.clone().unwrap_or_default()), target)
                .to_string(),
        }
    }

    fn selector(&self) -> Result<Selector, Problem> {
        let written: LabelSelector = serde_json::from_str(&self.selector).unwrap_or_default();
        written.compile().map_err(|error| Problem::new("InvalidSpec", format!("selector: {error}")))
    }
}

/// The answers so far. Most references mean the same for every target.
#[derive(Default)]
pub struct Sources {
    answers: BTreeMap<Lookup, Result<Rc<[Value]>, Problem>>,
    copied: BTreeSet<ObjectId>,
}

impl Sources {
    /// The sanitised objects that a reference names.
    pub fn read(
        &mut self,
        pass: &Pass,
        kinds: &mut Kinds,
        reference: &Reference,
        target: Target,
        purpose: Purpose,
    ) -> Result<Rc<[Value]>, Problem> {
        let entry = self.answers.entry(Lookup::new(pass, reference, target, purpose));
        let answer = entry.or_insert_with_key(|lookup| {
            let objects = fetch(pass, kinds, lookup)?;
            if purpose == Purpose::Copy {
                let keys = objects.iter().filter_map(|object| Key::deserialize(&object["metadata"]).ok());
                self.copied.extend(keys.map(|key| ObjectId::of(&lookup.kind.at(key))));
            }
            Ok(objects.into())
        });
        match (answer.clone()?, &reference.name) {
            (objects, Some(name)) if objects.is_empty() && !reference.optional => {
                let name = placeholders::fill(name, target);
                Err(Problem::new(
                    "SourceMissing",
                    format!("{} {name} was not found, and is not optional", reference.kind),
                ))
            }
            (objects, _) => Ok(objects),
        }
    }

    /// The sources of `namespacedItems`.
    pub fn copied(&self) -> &BTreeSet<ObjectId> {
        &self.copied
    }
}

fn fetch(pass: &Pass, kinds: &mut Kinds, lookup: &Lookup) -> Result<Vec<Value>, Problem> {
    if lookup.kind.api_version.is_empty() {
        return Err(Problem::new("InvalidSpec", "apiVersion is missing"));
    }
    if let Some(home) = &pass.owner.key.namespace {
        let namespace = lookup.namespace.as_ref().unwrap_or(home);
        if !pass.tenancy.has_member(namespace) {
            return Err(Problem::new(OUTSIDE_TENANT, format!("namespace {namespace} is not in this tenant")));
        }
    }
    kinds.is_namespaced(pass, &lookup.kind)?;

    let mut query = pass.cluster.query(&lookup.kind).as_account(pass.account.clone());
    if let Some(namespace) = lookup.namespace.as_ref().or(pass.owner.key.namespace.as_ref()) {
        query = query.in_namespace(namespace);
    }
    query = match &lookup.name {
        Some(name) => query.named(name),
        None => query.matching(lookup.selector()?),
    };
    // Copying a replica would let two resources keep a deleted Secret alive. A template may read the replicas of
    // others, but its own would feed it for ever.
    query = query.matching(match lookup.purpose {
        Purpose::Copy => Selector::missing(stamps::OWNER),
        Purpose::Context => Selector::none_of(stamps::OWNER, [&pass.owner.digest]),
    });

    let kind = GroupKind::of(&lookup.kind);
    let mut objects: Vec<Value> = query.list()?;
    objects.iter_mut().for_each(sanitise::for_reading);
    match lookup.purpose {
        Purpose::Copy => objects.iter_mut().for_each(|object| sanitise::for_copying(&kind, object)),
        Purpose::Context => objects.retain(|object| !sanitise::is_account_token(&kind, object)),
    }
    Ok(objects)
}

/// Whether `namespacedItems` names this object, going by the spec alone. In doubt, it does.
pub fn selects(pass: &Pass, id: &ObjectId, labels: &Labels) -> bool {
    let target =
        Target { tenant: labels.get(stamps::TENANT).map(String::as_str), namespace: id.key.namespace.as_deref() };
    let references = pass.spec().resources.iter().flat_map(|section| &section.namespaced_items);
    references.map(|reference| Lookup::new(pass, reference, target, Purpose::Copy)).any(|lookup| {
        lookup.kind.kind == id.kind.kind
            && lookup.namespace.as_ref().is_none_or(|_| lookup.namespace == id.key.namespace)
            && match &lookup.name {
                Some(name) => *name == id.key.name,
                None => lookup.selector().ok().is_none_or(|selector| selector.matches(labels)),
            }
    })
}
