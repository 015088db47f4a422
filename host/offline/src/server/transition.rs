//! What one write makes of one object.

use kubewright_model::cluster::{ApiError, Mutation, Precondition};
use kubewright_model::contract::{Operation, Packed};
use serde_json::{Value, json};

use super::builtin;
use super::fields::{self, Shape};
use super::ownership::{self, Manager};
use super::schema::{self, Finding, Flaw};
use super::store::unreadable;

/// The metadata that only the server sets.
const SERVER_METADATA: [&str; 7] =
    ["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp"];

/// Fields of Kubernetes' own kinds that cannot change.
const IMMUTABLE: [(&str, &str); 7] = [
    ("ClusterRoleBinding", "/roleRef"),
    ("DaemonSet", "/spec/selector"),
    ("Deployment", "/spec/selector"),
    ("PriorityClass", "/value"),
    ("RoleBinding", "/roleRef"),
    ("Secret", "/type"),
    ("StatefulSet", "/spec/selector"),
];

/// One write, with all that decides its result.
pub struct Transition<'a> {
    pub mutation: &'a Mutation,
    pub schema: Option<&'a Value>,
    pub now: &'a str,
}

/// Gives an object its defaults, and lists what its CRD has against it. Fails if it is malformed.
pub fn conform(object: &mut Value, schema: Option<&Value>) -> anyhow::Result<Vec<Finding>> {
    builtin::conform(object)?;
    Ok(schema.map(|schema| schema::conform(object, schema)).unwrap_or_default())
}

impl Transition<'_> {
    /// The object after the write, or `None` if it is gone. The store stamps uid, version and generation.
    pub fn run(&self, live: Option<&Value>) -> Result<Option<Value>, ApiError> {
        self.check_preconditions(live)?;
        let Mutation { kind, key, operation, .. } = self.mutation;
        let mut blank =
            json!({"apiVersion": kind.kind.api_version, "kind": kind.kind.kind, "metadata": {"name": key.name}});
        if let Some(namespace) = &key.namespace {
            blank["metadata"]["namespace"] = namespace.as_str().into();
        }
        let before = live.unwrap_or(&blank);
        let after = match operation.unpack().map_err(unreadable)? {
            Operation::Delete => return Ok(delete(before.clone(), self.now)),
            Operation::Apply(body) => self.apply(before, body)?,
            Operation::Create(body) => body,
            Operation::MergePatch(patch) => {
                let mut after = before.clone();
                json_patch::merge(&mut after, &patch);
                after
            }
            Operation::JsonPatch(patch) => {
                let mut after = before.clone();
                json_patch::patch(&mut after, &patch).map_err(|error| self.invalid(error))?;
                after
            }
        };
        let mut after = self.confine(before, after)?;
        self.validate(live, &mut after)?;
        if !matches!(operation, Packed::Apply(_)) {
            ownership::update(before, &mut after, self.manager(), Shape::Root(self.schema));
        }
        let is_released =
            !after["metadata"]["deletionTimestamp"].is_null() && after["metadata"]["finalizers"].is_null();
        Ok((!is_released).then_some(after))
    }

    fn check_preconditions(&self, live: Option<&Value>) -> Result<(), ApiError> {
        let Mutation { kind, operation, precondition, subresource, .. } = self.mutation;
        if let Some(name) = subresource.as_ref().filter(|name| *name != "status" || !kind.has_subresource(name)) {
            let (code, reason) = if kind.has_subresource(name) { (405, "MethodNotAllowed") } else { (404, "NotFound") };
            return Err(self.refusal(code, reason, format!("has no subresource {name:?} in a simulated cluster")));
        }
        let creates = matches!(operation, Packed::Apply(_) | Packed::Create(_)) && subresource.is_none();
        match (live.map(|live| &live["metadata"]), precondition) {
            (None, Precondition::None | Precondition::Absent) if creates => Ok(()),
            (None, _) => Err(self.refusal(404, "NotFound", "not found")),
            (Some(_), _) if matches!(operation, Packed::Create(_)) => {
                Err(self.refusal(409, "AlreadyExists", "already exists"))
            }
            (Some(_), Precondition::None) => Ok(()),
            (Some(metadata), Precondition::Version { uid, version })
                if metadata["uid"] == *uid && metadata["resourceVersion"] == version.to_string().as_str() =>
            {
                Ok(())
            }
            (Some(_), _) => Err(self.refusal(409, "Conflict", "has been modified")),
        }
    }

    fn apply(&self, before: &Value, mut body: Value) -> Result<Value, ApiError> {
        if let Some(map) = body.as_object_mut() {
            map.retain(|field, _| matches!(field.as_str(), "apiVersion" | "kind") || self.may_write(field));
        }
        if self.schema.is_none() {
            builtin::drop_nulls(&mut body);
        }
        ownership::apply(before, &body, self.manager(), self.mutation.force, Shape::Root(self.schema))
            .map_err(|message| ApiError { field_conflict: true, ..ApiError::new(409, "Conflict", message) })
    }

    /// Whether this write reaches a top-level field: `/status` reaches only the status, and the object all else.
    fn may_write(&self, field: &str) -> bool {
        !self.mutation.kind.has_subresource("status") || (field == "status") == self.mutation.subresource.is_some()
    }

    /// Takes back the changes that are not this write's to make.
    fn confine(&self, before: &Value, mut after: Value) -> Result<Value, ApiError> {
        if !after["metadata"].is_object() {
            return Err(self.invalid("metadata must be a mapping"));
        }
        for field in ["uid", "resourceVersion"].into_iter().filter(|field| !before["metadata"][field].is_null()) {
            if after["metadata"].get(field).is_some_and(|given| *given != before["metadata"][field]) {
                return Err(self.refusal(409, "Conflict", "has been modified"));
            }
        }
        let owners = after["metadata"].as_object_mut().and_then(|metadata| metadata.remove("managedFields"));
        let fields: Vec<String> =
            [before, &after].into_iter().flat_map(Value::as_object).flat_map(|map| map.keys().cloned()).collect();
        for field in fields
            .iter()
            .map(String::as_str)
            .filter(|field| matches!(*field, "apiVersion" | "kind") || !self.may_write(field))
        {
            fields::copy(before, &mut after, field);
        }
        if let Some(metadata) = after["metadata"].as_object_mut() {
            metadata.remove("managedFields");
            metadata.extend(owners.map(|owners| ("managedFields".into(), owners)));
        }
        for field in SERVER_METADATA {
            fields::copy(&before["metadata"], &mut after["metadata"], field);
        }
        Ok(after)
    }

    fn validate(&self, live: Option<&Value>, after: &mut Value) -> Result<(), ApiError> {
        let findings = conform(after, self.schema).map_err(|error| self.invalid(error))?;
        // As on a real server, what was wrong before does not stand in the way of a change to something else.
        let old_findings = || live.and_then(|live| conform(&mut live.clone(), self.schema).ok()).unwrap_or_default();
        if let Some(new) =
            findings.iter().find(|finding| finding.flaw != Flaw::Unknown && !old_findings().contains(finding))
        {
            return Err(self.invalid(&new.message));
        }
        let Some(live) = live.filter(|_| self.schema.is_none()) else { return Ok(()) };
        let sealed = ["/data", "/binaryData", "/immutable"].into_iter().filter(|_| live["immutable"] == true);
        let immutable = IMMUTABLE.iter().filter(|(kind, _)| live["kind"] == *kind).map(|(_, pointer)| *pointer);
        match immutable
            .chain(sealed)
            .find(|pointer| live.pointer(pointer).is_some_and(|old| Some(old) != after.pointer(pointer)))
        {
            Some(pointer) => Err(self.invalid(format!("{}: field is immutable", pointer[1..].replace('/', ".")))),
            None => Ok(()),
        }
    }

    fn manager(&self) -> Manager<'_> {
        Manager { name: &self.mutation.field_manager, subresource: self.mutation.subresource.as_deref() }
    }

    fn invalid(&self, cause: impl std::fmt::Display) -> ApiError {
        self.refusal(422, "Invalid", format!("is invalid: {cause}"))
    }

    fn refusal(&self, code: u16, reason: &str, predicate: impl std::fmt::Display) -> ApiError {
        ApiError::new(
            code,
            reason,
            format!("{} {:?} {predicate}", self.mutation.kind.resource(), self.mutation.key.name),
        )
    }
}

/// An object with finalizers stays, marked as being deleted.
fn delete(mut object: Value, now: &str) -> Option<Value> {
    object["metadata"]["finalizers"].as_array().filter(|finalizers| !finalizers.is_empty())?;
    builtin::or_default(&mut object["metadata"]["deletionTimestamp"], now.into());
    Some(object)
}
