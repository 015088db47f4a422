//! What the spec wants: every object, for every target, as it is to be written.

mod desired;
mod generators;
mod placeholders;
mod sanitise;
mod sources;

use kubewright_sdk::prelude::*;

pub use desired::{Desired, Origin, Wanted, overlay};
pub use sanitise::remove_marks;
pub use sources::selects;

use crate::api::spec::{Scope, Section};
use crate::identity::GroupKind;
use crate::pass::Pass;
use crate::report::{Problem, Report};
use desired::Hold;
use generators::Generators;
use sources::{Kinds, Purpose, Sources};

/// One round of a section: a namespace of a tenant or, in the wider scopes, less.
#[derive(Clone, Copy)]
struct Target<'a> {
    tenant: Option<&'a str>,
    namespace: Option<&'a str>,
}

impl Target<'_> {
    fn tenant_name(&self) -> &str {
        self.tenant.unwrap_or("None")
    }
}

/// Where in the spec an object comes from, and whom it is for.
struct Place<'a> {
    section: &'a Section,
    section_index: usize,
    target: Target<'a>,
    origin: Origin,
}

impl Place<'_> {
    fn problem(&self, problem: Problem) -> Problem {
        let item = match self.origin {
            Origin::Copy(index) => format!("namespacedItems[{index}]"),
            Origin::Raw(index) => format!("rawItems[{index}]"),
            Origin::Generator(index, _) => format!("generators[{index}]"),
        };
        Problem { message: format!("resources[{}].{item}: {}", self.section_index, problem.message), ..problem }
    }

    /// Spares what this item may have produced for this target before.
    fn hold(&self, kind: Option<&str>, name: Option<&str>) -> Hold {
        Hold {
            namespace: self.target.namespace.map(Into::into),
            origin: Some(self.origin.stamp()),
            kind: kind.map(Into::into),
            name: name.map(Into::into),
        }
    }
}

struct Gatherer<'a> {
    pass: &'a Pass<'a>,
    report: &'a mut Report,
    desired: Desired,
    kinds: Kinds,
    sources: Sources,
}

pub fn gather(pass: &Pass, report: &mut Report) -> Desired {
    let mut gatherer =
        Gatherer { pass, report, desired: Desired::default(), kinds: Kinds::default(), sources: Sources::default() };
    for (index, section) in pass.spec().resources.iter().enumerate() {
        gatherer.section(index, section);
    }
    gatherer.spare_sources();
    gatherer.desired
}

impl<'a> Gatherer<'a> {
    fn section(&mut self, section_index: usize, section: &'a Section) {
        let mut generators = Generators::new(section);
        for target in self.targets(section_index, section) {
            let place = |origin| Place { section, section_index, target, origin };
            if target.namespace.is_some() {
                (0..section.namespaced_items.len()).for_each(|index| self.copy(&place(Origin::Copy(index)), index));
            }
            for (index, item) in section.raw_items.iter().enumerate() {
                self.add(&place(Origin::Raw(index)), placeholders::fill_fields(item, target));
            }
            let rendered = generators.render(self.pass, target, &mut self.kinds, &mut self.sources);
            for (index, documents) in rendered.into_iter().enumerate() {
                match documents {
                    Ok(documents) => (documents.into_iter().enumerate())
                        .for_each(|(position, object)| self.add(&place(Origin::Generator(index, position)), object)),
                    Err(problem) => {
                        let place = place(Origin::Generator(index, 0));
                        self.desired.hold(place.hold(None, None));
                        self.report.fail(place.problem(problem));
                    }
                }
            }
        }
    }

    fn targets(&mut self, index: usize, section: &Section) -> Vec<Target<'a>> {
        let tenancy = &self.pass.tenancy;
        match self.pass.resource.spec.scope {
            Scope::None => vec![Target { tenant: None, namespace: None }],
            Scope::Tenant => {
                tenancy.tenants.keys().map(|name| Target { tenant: Some(name), namespace: None }).collect()
            }
            Scope::Namespace => match section.namespace_selector.clone().unwrap_or_default().compile() {
                Ok(selector) => (tenancy.tenants.iter())
                    .flat_map(|(tenant, members)| members.iter().map(move |member| (tenant, member)))
                    .filter(|(_, member)| selector.matches(&member.labels))
                    .map(|(tenant, member)| Target { tenant: Some(tenant), namespace: Some(&member.name) })
                    .collect(),
                Err(error) => {
                    self.report
                        .fail(Problem::new("InvalidSpec", format!("resources[{index}].namespaceSelector: {error}")));
                    tenancy.namespaces().for_each(|namespace| self.desired.hold(Hold::everything_in(namespace)));
                    Vec::new()
                }
            },
        }
    }

    fn copy(&mut self, place: &Place, index: usize) {
        let reference = &place.section.namespaced_items[index];
        match self.sources.read(self.pass, &mut self.kinds, reference, place.target, Purpose::Copy) {
            Ok(objects) => {
                let elsewhere =
                    objects.iter().filter(|object| object["metadata"]["namespace"].as_str() != place.target.namespace);
                elsewhere.for_each(|object| self.add(place, object.clone()));
            }
            Err(problem) => {
                // That a source is not the tenant's is an answer, not a failure to get one: its copies go.
                if problem.reason != sources::OUTSIDE_TENANT {
                    let name = reference.name.as_ref().map(|name| placeholders::fill(name, place.target));
                    self.desired.hold(place.hold(Some(&reference.kind), name.as_deref()));
                }
                self.report.fail(place.problem(problem));
            }
        }
    }

    fn add(&mut self, place: &Place, mut object: Value) {
        let target = match identify(&object, place.target) {
            Ok(target) => target,
            Err(problem) => {
                self.desired.hold(place.hold(None, None));
                return self.report.fail(place.problem(problem));
            }
        };
        match self.admit(&target, &object) {
            Ok(target) if self.pass.tenancy.is_terminating(&target.key) => {}
            Ok(target) => {
                sanitise::for_writing(&mut object);
                let additional = &place.section.additional_metadata;
                for (field, entries) in [("labels", &additional.labels), ("annotations", &additional.annotations)] {
                    for (key, value) in entries {
                        let (key, value) =
                            (placeholders::fill(key, place.target), placeholders::fill(value, place.target));
                        object["metadata"][field][key] = value.into();
                    }
                }
                let tenant = place.target.tenant.map(Into::into);
                self.desired.want(Wanted {
                    target,
                    object,
                    tenant,
                    section: place.section_index,
                    origin: place.origin,
                });
            }
            Err(problem) => {
                self.desired.hold(Hold { origin: None, ..place.hold(Some(&target.kind.kind), Some(&target.key.name)) });
                let origin = place.origin.in_status(place.section_index);
                self.report.refuse(target, place.target.tenant_name(), origin, problem);
            }
        }
    }

    /// Where the object goes, if this resource may write it.
    fn admit(&mut self, target: &ObjectRef, object: &Value) -> Result<ObjectRef, Problem> {
        let namespaced = self.kinds.is_namespaced(self.pass, &target.kind)?;
        if sanitise::is_account_token(&GroupKind::of(&target.kind), object) {
            return Err(Problem::new(
                "ItemRefused",
                "a Secret of type kubernetes.io/service-account-token is never replicated",
            ));
        }
        if namespaced && target.key.namespace.is_none() {
            return Err(Problem::new("InvalidItem", "in this scope, it needs a metadata.namespace"));
        }
        Ok(target.kind.at(Key { namespace: target.key.namespace.clone().filter(|_| namespaced), ..target.key.clone() }))
    }

    /// A source is never written to, whichever item names it.
    fn spare_sources(&mut self) {
        for id in self.sources.copied() {
            let Some(wanted) = self.desired.wanted.remove(id) else { continue };
            if !matches!(wanted.origin, Origin::Copy(_)) {
                let problem = Problem::new("ItemRefused", "it is a source of namespacedItems, and is not overwritten");
                let origin = wanted.origin.in_status(wanted.section);
                self.report.refuse(wanted.target, wanted.tenant.as_deref().unwrap_or_default(), origin, problem);
            }
        }
    }
}

/// The object's kind and name, in the target's namespace. A template may have put a Secret's content in any of
/// these, so a bad one is not quoted.
fn identify(object: &Value, target: Target) -> Result<ObjectRef, Problem> {
    let invalid = |cause: String| Problem::new("InvalidItem", cause);
    let text = |pointer: &str, allowed: fn(char) -> bool| {
        let field = pointer[1..].replace('/', ".");
        match object.pointer(pointer).and_then(Value::as_str) {
            None | Some("") => Err(invalid(format!("the object has no {field}"))),
            Some(text) if text.len() <= 253 && text.chars().all(allowed) && !text.starts_with("..") && text != "." => {
                Ok(text)
            }
            Some(_) => Err(invalid(format!("the object's {field} is malformed"))),
        }
    };
    let kind = Kind::dynamic(
        text("/apiVersion", |letter| letter.is_ascii_alphanumeric() || "./-".contains(letter))?,
        text("/kind", |letter| letter.is_ascii_alphanumeric())?,
    );
    let name = text("/metadata/name", |letter| !letter.is_control() && !"/%".contains(letter))?;
    for field in ["labels", "annotations"] {
        let entries = &object["metadata"][field];
        if !entries.is_null() && !entries.is_object() {
            return Err(invalid(format!("the object's metadata.{field} is not a map")));
        }
    }
    let own_namespace = || text("/metadata/namespace", |letter| letter.is_ascii_alphanumeric() || letter == '-').ok();
    Ok(kind.at(Key { namespace: target.namespace.or_else(own_namespace).map(Into::into), name: name.into() }))
}
