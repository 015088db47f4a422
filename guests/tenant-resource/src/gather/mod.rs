//! What the spec wants: every object, for every target, as it is to be written.

mod desired;
mod generators;
mod kinds;
mod merge;
mod owners;
mod placeholders;
mod platform;
mod sanitise;
mod sources;
mod target;

use std::rc::Rc;

use kubewright_sdk::prelude::*;

pub use desired::{Desired, Round, Wanted, of_rounds};
pub use merge::overlay;
pub use sanitise::remove_marks;
pub use sources::selects;
pub use target::Origin;

use crate::api::spec::{Reference, Scope, Section};
use crate::identity::GroupKind;
use crate::outcome::Outcome;
use crate::pass::Pass;
use crate::problem::Problem;
use desired::Hold;
use generators::Generators;
use owners::Owners;
use sources::{Found, Purpose, Sources};
use target::Target;

/// Where in the spec an object comes from, and whom it is for.
#[derive(Clone, Copy)]
struct Place<'a> {
    section: &'a Section,
    section_index: usize,
    target: Target<'a>,
    origin: Origin,
}

struct Gatherer<'a> {
    pass: &'a Pass<'a>,
    outcome: &'a mut Outcome,
    desired: Desired,
    sources: Sources,
    owners: Owners,
}

pub fn gather(pass: &Pass, outcome: &mut Outcome) -> Desired {
    let mut gatherer =
        Gatherer { pass, outcome, desired: Desired::default(), sources: Sources::default(), owners: Owners::default() };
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
            for (index, reference) in section.namespaced_items.iter().enumerate().filter(|_| target.namespace.is_some())
            {
                self.copy(place(Origin::Copy(index)), reference);
            }
            for (index, item) in section.raw_items.iter().enumerate() {
                self.add(place(Origin::Raw(index)), placeholders::fill_fields(item, target));
            }
            if !section.generators.is_empty() {
                self.generate(place(Origin::Generator(0, 0)), &mut generators);
            }
        }
    }

    fn targets(&mut self, index: usize, section: &Section) -> Vec<Target<'a>> {
        let tenancy = &self.pass.tenancy;
        match self.pass.resource.spec.scope {
            Scope::None => vec![Target { tenant: None, namespace: None }],
            Scope::Tenant => {
                // A template would read a status that is in doubt, and a shared object would lose that tenant's part.
                if !tenancy.doubts.is_empty() {
                    self.desired.hold(None, Hold { is_copy: false, unreported: None });
                }
                tenancy.certain_tenants().map(|name| Target { tenant: Some(name), namespace: None }).collect()
            }
            Scope::Namespace | Scope::Cluster => match section.namespace_selector.clone().unwrap_or_default().compile()
            {
                Ok(selector) => (tenancy.members().filter(|(_, member)| selector.matches(&member.labels)))
                    .map(|(tenant, member)| Target { tenant, namespace: Some(&member.name) })
                    .collect(),
                Err(error) => {
                    let message = format!("resources[{index}].namespaceSelector: {error}");
                    self.outcome.fail(Problem::new("InvalidSpec", message));
                    self.desired.hold(None, Hold { is_copy: !section.namespaced_items.is_empty(), unreported: None });
                    Vec::new()
                }
            },
        }
    }

    fn copy(&mut self, place: Place, reference: &Reference) {
        match self.read(place, reference, Purpose::Copy) {
            Ok(found) => {
                let is_elsewhere = |object: &&Value| object["metadata"]["namespace"].as_str() != place.target.namespace;
                found.objects.iter().filter(is_elsewhere).for_each(|object| self.add(place, object.clone()));
                self.desired.seek(place.target.namespace, found);
            }
            Err(problem) => self.fail(place, problem),
        }
    }

    fn generate(&mut self, first: Place, generators: &mut Generators) {
        let mut context = json!({});
        for (position, entry) in first.section.context.resources.iter().enumerate() {
            let found = match self.read(first, &entry.reference, Purpose::Context) {
                Ok(found) => found,
                Err(problem) => return self.fail(first, problem.at(format!("context.resources[{position}]"))),
            };
            self.desired.read_context(first.target.namespace);
            if !found.objects.is_empty() {
                let key = entry.index.clone().filter(|key| !key.is_empty()).unwrap_or_else(|| position.to_string());
                context[key] = found.objects.clone().into();
            }
        }
        for (index, documents) in generators.render(self.pass, first.target, context).into_iter().enumerate() {
            let place = |position| Place { origin: Origin::Generator(index, position), ..first };
            match documents {
                Ok(objects) => objects.into_iter().enumerate().for_each(|(at, object)| self.add(place(at), object)),
                Err(problem) => self.fail(place(0), problem),
            }
        }
    }

    fn read(&mut self, place: Place, reference: &Reference, purpose: Purpose) -> Result<Rc<Found>, Problem> {
        let found = self.sources.read(self.pass, reference, place.target, purpose)?;
        match found.missing_namespace.clone() {
            // Some tenants may simply have no such namespace.
            Some(problem) if reference.namespace.as_ref().is_some_and(|text| text.contains("{{")) => {
                let unreported = Some(problem.at(place.origin.in_spec(place.section_index)));
                self.desired.hold(place.target.namespace, Hold { is_copy: place.origin.is_copy(), unreported });
            }
            Some(problem) => self.fail(place, problem),
            None => {}
        }
        Ok(found)
    }

    fn hold(&mut self, place: Place) {
        self.desired.hold(place.target.namespace, Hold { is_copy: place.origin.is_copy(), unreported: None });
    }

    fn fail(&mut self, place: Place, problem: Problem) {
        self.hold(place);
        self.outcome.fail(problem.at(place.origin.in_spec(place.section_index)));
    }

    fn refuse(&mut self, place: Place, target: ObjectRef, problem: Problem) {
        self.outcome.refuse(target, place.target.tenant_name(), place.origin.in_status(place.section_index), problem);
    }

    fn add(&mut self, place: Place, mut object: Value) {
        let target = match identify(&object, place.target) {
            Ok(target) => target,
            Err(problem) => return self.fail(place, problem),
        };
        // No such replica was ever made, so this holds nothing back.
        if sanitise::is_account_token(&GroupKind::of(&target.kind), &object) && place.origin.is_copy() {
            return self.refuse(place, target, token_refusal());
        }
        match self.admit(&target, &mut object) {
            Ok(target) if self.pass.tenancy.is_terminating(&target.key) => {}
            Ok(target) => {
                let additional = &place.section.additional_metadata;
                for (field, entries) in [("labels", &additional.labels), ("annotations", &additional.annotations)] {
                    for (key, value) in entries {
                        let [key, value] = [key, value].map(|text| placeholders::fill(text, place.target));
                        object["metadata"][field][key] = value.into();
                    }
                }
                self.desired.want(Wanted {
                    target,
                    object,
                    tenant: place.target.tenant.map(Into::into),
                    round: place.target.namespace.map(Into::into),
                    section: place.section_index,
                    origin: place.origin,
                    is_merged: false,
                    parts: [(place.origin.stamp(), 1)].into(),
                });
            }
            Err(problem) => {
                self.hold(place);
                self.refuse(place, target, problem);
            }
        }
    }

    /// Where the object goes, if this resource may write it. It is made fit for that place.
    fn admit(&mut self, target: &ObjectRef, object: &mut Value) -> Result<ObjectRef, Problem> {
        let namespaced = self.sources.kinds.is_namespaced(self.pass, &target.kind)?;
        if sanitise::is_account_token(&GroupKind::of(&target.kind), object) {
            return Err(token_refusal());
        }
        if namespaced && target.key.namespace.is_none() {
            return Err(Problem::new("InvalidItem", "in this scope, it needs a metadata.namespace"));
        }
        let key = Key { namespace: target.key.namespace.clone().filter(|_| namespaced), ..target.key.clone() };
        sanitise::for_writing(object);
        self.owners.retain_sound(self.pass, object, key.namespace.as_deref())?;
        Ok(target.kind.at(key))
    }

    /// A source is never written to, whichever item names it.
    fn spare_sources(&mut self) {
        for id in self.sources.copied() {
            let Some(wanted) = self.desired.wanted.remove(id).filter(|it| !it.origin.is_copy()) else { continue };
            let problem = Problem::new("ItemRefused", "it is a source of namespacedItems, and is not overwritten");
            let origin = wanted.origin.in_status(wanted.section);
            self.desired.hold(wanted.round.as_deref(), Hold { is_copy: false, unreported: None });
            self.outcome.refuse(wanted.target, wanted.tenant.as_deref().unwrap_or_default(), origin, problem);
        }
    }
}

fn token_refusal() -> Problem {
    Problem::new("ItemRefused", "a Secret of type kubernetes.io/service-account-token is never replicated")
}

/// The object's kind and name, in the target's namespace. A template may have put a Secret's content in any of
/// these, so a bad one is not quoted.
fn identify(object: &Value, target: Target) -> Result<ObjectRef, Problem> {
    let invalid = |cause: String| Problem::new("InvalidItem", cause);
    let text = |path: &[&str], allowed: fn(char) -> bool| match path
        .iter()
        .fold(object, |parent, name| &parent[name])
        .as_str()
    {
        None | Some("") => Err(invalid(format!("the object has no {}", path.join(".")))),
        Some(text) if text.len() <= 253 && text.chars().all(allowed) && !text.starts_with("..") && text != "." => {
            Ok(text)
        }
        Some(_) => Err(invalid(format!("the object's {} is malformed", path.join(".")))),
    };
    let kind = Kind::dynamic(
        text(&["apiVersion"], |letter| letter.is_ascii_alphanumeric() || "./-".contains(letter))?,
        text(&["kind"], |letter| letter.is_ascii_alphanumeric())?,
    );
    let name = text(&["metadata", "name"], |letter| !letter.is_control() && !"/%".contains(letter))?;
    for field in ["labels", "annotations"] {
        let entries = &object["metadata"][field];
        if !entries.is_null() && !entries.is_object() {
            return Err(invalid(format!("the object's metadata.{field} is not a map")));
        }
    }
    let own_namespace =
        || text(&["metadata", "namespace"], |letter| letter.is_ascii_alphanumeric() || letter == '-').ok();
    Ok(kind.at(Key { namespace: target.namespace.or_else(own_namespace).map(Into::into), name: name.into() }))
}
