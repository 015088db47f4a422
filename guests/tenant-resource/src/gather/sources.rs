//! Reading the objects that a reference names, within the tenant and the account's rights.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use kubewright_sdk::prelude::*;
use kubewright_sdk::{LabelSelectorRequirement, Query};

use super::kinds::Kinds;
use super::placeholders::{fill_reference, has_unknown};
use super::target::Target;
use super::{platform, sanitise};
use crate::api::spec::Reference;
use crate::identity::{GroupKind, ObjectId, Owner};
use crate::pass::Pass;
use crate::problem::Problem;
use crate::stamps;
use crate::tenancy::read_namespace;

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
    /// The parts of its selector, in a form that has an order.
    labels: Labels,
    expressions: Vec<(String, String, Vec<String>)>,
}

impl Lookup {
    fn new(pass: &Pass, reference: &Reference, target: Target, purpose: Purpose) -> Self {
        let fill = |text: &String| fill_reference(text, target);
        let fill_optional = |text: &Option<String>| text.as_ref().map(fill).filter(|it| !it.is_empty());
        let default_namespace = match purpose {
            Purpose::Copy => pass.owner.key.namespace.as_deref(),
            Purpose::Context => target.namespace,
        };
        let labels = reference.selector.iter().flat_map(|selector| &selector.match_labels);
        let expressions = reference.selector.iter().flat_map(|selector| &selector.match_expressions);
        Self {
            purpose,
            kind: Kind::dynamic(reference.api_version.clone().unwrap_or_default(), &reference.kind),
            namespace: fill_optional(&reference.namespace).or(default_namespace.map(Into::into)),
            name: fill_optional(&reference.name),
            labels: labels.map(|(key, value)| (fill(key), fill(value))).collect(),
            expressions: expressions
                .map(|it| (fill(&it.key), fill(&it.operator), it.values.iter().map(fill).collect()))
                .collect(),
        }
    }

    fn selector(&self) -> Result<Selector, Problem> {
        let requirement = |(key, operator, values)| LabelSelectorRequirement { key, operator, values };
        let match_expressions = self.expressions.iter().cloned().map(requirement).collect();
        let written = LabelSelector { match_labels: self.labels.clone(), match_expressions };
        written.compile().map_err(|error| Problem::new("InvalidSpec", format!("selector: {error}")))
    }

    /// Erasing a misspelt placeholder must not turn one namespace, or one object, into all of them.
    fn check_width(&self, reference: &Reference) -> Result<(), Problem> {
        let fields = [("namespace", &reference.namespace, &self.namespace), ("name", &reference.name, &self.name)];
        for (field, written, filled) in fields {
            if self.purpose == Purpose::Copy && filled.is_none() && written.as_deref().is_some_and(has_unknown) {
                let message = format!("{field}: the placeholders are {{{{ namespace }}}} and {{{{ tenant.name }}}}");
                return Err(Problem::new("InvalidSpec", message));
            }
        }
        Ok(())
    }
}

/// The answer to a reference.
pub struct Found {
    /// Sanitised.
    pub objects: Vec<Value>,
    /// It names a namespace that does not exist, so finding nothing is no sign that the sources have gone.
    pub missing_namespace: Option<Problem>,
    kind: GroupKind,
    name: Option<String>,
    selector: Selector,
}

impl Found {
    pub fn would_select(&self, id: &ObjectId, labels: &Labels) -> bool {
        self.kind == id.kind
            && self.name.as_ref().map_or_else(|| self.selector.matches(labels), |it| *it == id.key.name)
    }

    /// Labels cannot tell, since a copy loses some.
    pub fn may_lack(&self, id: &ObjectId) -> bool {
        self.kind == id.kind && (self.name.is_none() || self.objects.is_empty())
    }
}

/// The answers so far. Most references mean the same for every target.
#[derive(Default)]
pub struct Sources {
    pub kinds: Kinds,
    answers: BTreeMap<Lookup, Result<Rc<Found>, Problem>>,
    copied: BTreeSet<ObjectId>,
}

impl Sources {
    pub fn read(
        &mut self,
        pass: &Pass,
        reference: &Reference,
        target: Target,
        purpose: Purpose,
    ) -> Result<Rc<Found>, Problem> {
        let lookup = Lookup::new(pass, reference, target, purpose);
        lookup.check_width(reference)?;
        let answer = self.answers.entry(lookup).or_insert_with_key(|lookup| {
            let found = fetch(pass, &mut self.kinds, lookup)?;
            if purpose == Purpose::Copy {
                let keys = found.objects.iter().filter_map(|object| Key::deserialize(&object["metadata"]).ok());
                self.copied.extend(keys.map(|key| ObjectId::of(&lookup.kind.at(key))));
            }
            Ok(Rc::new(found))
        });
        let found = answer.clone()?;
        match &found.name {
            Some(name) if found.objects.is_empty() && !reference.optional => {
                let message = format!("{} {name} was not found, and is not optional", reference.kind);
                Err(Problem::new("SourceMissing", message))
            }
            _ => Ok(found),
        }
    }

    /// The sources of `namespacedItems`.
    pub fn copied(&self) -> &BTreeSet<ObjectId> {
        &self.copied
    }
}

fn fetch(pass: &Pass, kinds: &mut Kinds, lookup: &Lookup) -> Result<Found, Problem> {
    if lookup.kind.api_version.is_empty() {
        return Err(Problem::new("InvalidSpec", "apiVersion is missing"));
    }
    let namespace = lookup.namespace.as_ref().or(pass.owner.key.namespace.as_ref());
    if let Some(namespace) = namespace.filter(|it| !pass.owner.is_global() && !pass.tenancy.has_member(it)) {
        return Err(Problem::new("SourceOutsideTenant", format!("namespace {namespace} is not in this tenant")));
    }
    let is_namespaced = kinds.is_namespaced(pass, &lookup.kind)?;
    let namespace = namespace.filter(|_| is_namespaced);

    let mut query = pass.cluster.query(&lookup.kind).as_account(pass.account.clone());
    if let Some(namespace) = namespace {
        query = query.in_namespace(namespace);
    }
    let (kind, mut selector) = (GroupKind::of(&lookup.kind), Selector::everything());
    match &lookup.name {
        Some(name) => query = query.named(name),
        None => selector = lookup.selector()?,
    }
    let mut objects: Vec<Value> =
        query.clone().matching(&selector).matching(no_replicas(pass, lookup.purpose, namespace.is_none())).list()?;
    // What a resource has released, it is about to take up again.
    objects.retain(|object| object["metadata"]["labels"][stamps::RELEASED] != pass.owner.digest);
    match lookup.purpose {
        Purpose::Copy if lookup.name.is_none() => objects.retain(|it| !platform::is_skipped(&kind, it, &selector)),
        Purpose::Copy if objects.is_empty() => refuse_replica(pass, query, namespace.is_none())?,
        Purpose::Copy => {}
        Purpose::Context => objects.retain(|object| !sanitise::is_account_token(&kind, object)),
    }
    objects.iter_mut().for_each(sanitise::for_reading);
    if lookup.purpose == Purpose::Copy {
        objects.iter_mut().for_each(|object| sanitise::for_copying(&kind, object));
    }

    let mut missing_namespace = None;
    if let Some(name) = namespace.filter(|name| objects.is_empty() && !pass.tenancy.has_member(name))
        && read_namespace(pass.cluster, name)?.is_none()
    {
        missing_namespace = Some(Problem::new("SourceMissing", format!("namespace {name} does not exist")));
    }
    Ok(Found { objects, missing_namespace, kind, name: lookup.name.clone(), selector })
}

/// Copying a replica would let two resources keep a deleted Secret alive. A template may read the replicas of others,
/// but its own would feed it for ever.
///
/// For copies it is the same for all resources, so that the host can join their watches into one that no replica is in.
fn no_replicas(pass: &Pass, purpose: Purpose, is_everywhere: bool) -> Selector {
    match purpose {
        Purpose::Context => Selector::none_of(stamps::OWNER, [&pass.owner.digest]),
        Purpose::Copy if is_everywhere => Selector::missing(stamps::OWNER)
            .and(Selector::missing(stamps::RELEASED))
            .and(Selector::none_of(stamps::CREATED_BY, [stamps::REPLICATIONS])),
        Purpose::Copy => Selector::missing(stamps::OWNER),
    }
}

/// For a named source that was not found among the objects that are no replicas.
fn refuse_replica(pass: &Pass, named: Query, is_everywhere: bool) -> Result<(), Problem> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }

    let mut query = named.matching(Selector::exists(stamps::OWNER));
    if is_everywhere {
        query = query.matching(Selector::none_of(stamps::OWNER, [&pass.owner.digest]));
    }
    let Some(Object { metadata }) = query.list()?.into_iter().next() else { return Ok(()) };
    let owner = metadata.annotation(stamps::OWNER).and_then(Owner::parse);
    let owner = owner.map_or("another resource".into(), |owner| owner.to_string());
    let message = format!("{} is a replica of {owner}, and a replica cannot be a source", metadata.key());
    Err(Problem::new("SourceIsReplica", message))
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
