//! Checks what a mutation changes in the object of a request.

use std::collections::HashSet;

use kubewright_model::contract::Verb;
use kubewright_model::object::Path;
use serde_json::{Map, Value};

use super::admit::{Target, labels_of};
use super::coverage::Coverage;
use super::effect::Covers;
use super::{Denial, Permissions};

/// With these a mutation could make the request one for another object.
const IDENTITY: [&str; 6] =
    ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid", "/metadata/resourceVersion"];

impl Permissions {
    /// Checks that the module may turn the whole object of `request` into `mutated`.
    pub fn mutation(&self, request: &Value, mutated: &Value) -> Result<(), Denial> {
        let object = &request["object"];
        let target = Target::of(request).filter(|_| object.is_object());
        let target = target.ok_or_else(|| Denial("the request has no object to mutate".into()))?;
        let action = format!("mutate {}", target.resource);
        if let Some(pointer) = IDENTITY.iter().find(|pointer| object.pointer(pointer) != mutated.pointer(pointer)) {
            return Err(Denial(format!(
                "the module may not {action}: {} cannot change",
                pointer[1..].replace('/', ".")
            )));
        }
        let labels = labels_of(mutated);
        for bounds in self.bounds() {
            let mut grants = target.grants(bounds, Verb::Mutate);
            grants.retain(|grant| grant.selector.matches(&labels));
            if grants.is_empty() {
                return Err(bounds.deny(action, "its labels, both before and after"));
            }
            if !bounds.is_strict && grants.iter().any(|grant| grant.selector.is_empty() && grant.fields.is_none()) {
                continue;
            }
            // Setting a label that any grant selects by could bring the object under that grant.
            let selecting = bounds.concerning(target.resource.group, target.resource.plural);
            let guarded_labels = selecting.flat_map(|grant| &grant.selector.0).map(|it| it.key.as_str()).collect();
            let coverage = Coverage {
                grants,
                strict: bounds.is_strict,
                subresource: target.resource.subresource,
                guarded_labels: &guarded_labels,
                free_labels: HashSet::new(),
            };
            check_difference(&mut Vec::new(), object, mutated, &|path| coverage.covers(path))
                .map_err(|path| bounds.deny(&action, path.brief()))?;
        }
        Ok(())
    }
}

/// Fails with the first field that differs and is not covered. A list whose length differs is one field.
fn check_difference<'a>(
    path: &mut Vec<&'a str>,
    before: &'a Value,
    after: &'a Value,
    covers: Covers,
) -> Result<(), Path> {
    if before == after || covers(path) {
        return Ok(());
    }
    match (before, after) {
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).try_for_each(|(old, new)| check_difference(path, old, new, covers))
        }
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let keys = |side: &'a Value| side.as_object().into_iter().flat_map(Map::keys);
            let added = keys(after).filter(|key| before.get(key).is_none());
            let mut differing = keys(before).chain(added).filter(|key| before[key] != after[key]).peekable();
            // An empty map can mean something, so adding or removing one changes the field itself.
            differing.peek().ok_or_else(|| Path::new(path))?;
            for key in differing {
                path.push(key);
                check_difference(path, &before[key], &after[key], covers)?;
                path.pop();
            }
            Ok(())
        }
        _ => Err(Path::new(path)),
    }
}
