//! Notices a subject that keeps rewriting an object: it disagrees with itself, or with another writer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kubewright_model::backoff::Backoff;
use kubewright_model::contract::{Packed, Write};
use kubewright_model::core_kinds::STAMP_PREFIX;
use kubewright_model::object::{Object, ObjectRef, Path, changed_paths, secret_hash};
use serde_json::Value;
use tokio::time::Instant;

use crate::check::module_behind;

/// Rewrites in a row, with no outside cause, before a subject is slowed down.
const TOLERATED: u32 = 10;
/// A pause this long, beyond any that was imposed, ends a streak.
const CALM: Duration = Duration::from_secs(10);

/// A write that was made, with its target before and after.
pub type Made<'a> = (&'a Write<Packed>, Option<&'a Arc<Object>>, Option<&'a Arc<Object>>);

#[derive(Default)]
pub struct Flapping {
    /// For each target of the last writing run: the version that it left, and a hash of what it sent.
    last: HashMap<u64, (Option<u64>, u64)>,
    streak: u32,
    calm_at: Option<Instant>,
    backoff: Backoff,
}

impl Flapping {
    /// Whether the last run that wrote anything wrote this object.
    pub fn wrote(&self, object: &ObjectRef) -> bool {
        self.last.contains_key(&secret_hash(object))
    }

    /// If the subject is to be slowed down: for how long, and why.
    pub fn observe(&mut self, module: &str, outside_cause: bool, made: &[Made]) -> Option<(Duration, String)> {
        if outside_cause || self.calm_at.is_some_and(|calm| calm < Instant::now()) {
            *self = Self::default();
        }
        if made.is_empty() {
            return None;
        }
        let previous = std::mem::take(&mut self.last);
        let mut repeated = None;
        for change @ (write, before, after) in made {
            let (target, sent) = (secret_hash(&write.target), secret_hash(&write.operation));
            // Nobody else has touched it since, or somebody has undone the very same write.
            let repeats = |&(left, last_sent): &(_, _)| left == before.map(|it| it.version) || last_sent == sent;
            if repeated.is_none() && previous.get(&target).is_some_and(repeats) {
                repeated = Some(change);
            }
            self.last.insert(target, (after.map(|after| after.version), sent));
        }
        self.streak = if repeated.is_some() { self.streak.saturating_add(1) } else { 0 };
        let flip = repeated.filter(|_| self.streak >= TOLERATED).map(|change| (self.backoff.next_delay(), change));
        self.calm_at = Some(Instant::now() + CALM + flip.map_or(Duration::ZERO, |(delay, _)| delay));
        flip.map(|(delay, change)| (delay, format!("it never settles: {}", describe(module, change))))
    }
}

fn describe(module: &str, (Write { target, field_manager, .. }, before, after): &Made) -> String {
    let [before, after] = [before, after].map(|side| side.and_then(|it| it.to_value().ok()));
    let change = before.zip(after).and_then(|(before, after)| Some((flipped_field(&before, &after)?, before, after)));
    let Some((path, before, after)) = change else { return format!("it keeps writing {target}") };
    let Some(manager) = loser(&before, &after, &path, field_manager.as_deref()) else {
        return format!("it keeps changing {path} of {target}");
    };
    // The manager of a trusted module is its name, unless it chooses another.
    let rival = module_behind(&manager).map_or_else(|| format!("{manager:?}"), |name| format!("the module {name}"));
    format!("the module {module} and {rival} keep changing {path} of {target} in turn")
}

/// The manager, other than the writer, whose hold on a field a write has changed.
fn loser(before: &Value, after: &Value, path: &Path, writer: Option<&str>) -> Option<String> {
    let owners = |object: &Value| -> Vec<(Value, Value)> {
        let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let owned = |entry: &Value| path.0.iter().fold(&entry["fieldsV1"], |set, key| &set[format!("f:{key}")]).clone();
        entries.map(|entry| (entry["manager"].clone(), owned(entry))).filter(|(_, owned)| !owned.is_null()).collect()
    };
    let remaining = owners(after);
    let mut losers = owners(before).into_iter().filter(|owner| !remaining.contains(owner));
    losers.find_map(|(manager, _)| manager.as_str().filter(|it| Some(*it) != writer).map(str::to_owned))
}

fn flipped_field(before: &Value, after: &Value) -> Option<Path> {
    let is_bookkeeping = |path: &Path| match path.0.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["metadata", "resourceVersion" | "generation" | "managedFields"] => true,
        ["metadata", "annotations", key] => key.starts_with(STAMP_PREFIX),
        _ => false,
    };
    changed_paths(before, after).into_iter().find(|path| !is_bookkeeping(path))
}

#[cfg(test)]
mod tests {
    use kubewright_model::contract::Operation;
    use kubewright_model::object::{Key, Kind};
    use serde_json::json;

    use super::*;

    /// Writes a new value each time. `gap` versions by others lie between one write and the next.
    fn first_flip(outside_cause: bool, gap: u64) -> Option<(u64, (Duration, String))> {
        let kind = Kind::new("v1", "Node");
        let at = |version: u64| {
            let value =
                json!({"metadata": {"name": "a", "resourceVersion": version.to_string()}, "spec": {"n": version}});
            Arc::new(Object::from_value(&kind, &value).unwrap())
        };
        let mut flapping = Flapping::default();
        (0..50).find_map(|run| {
            let target = ObjectRef { kind: kind.clone(), key: Key::new(None, "a") };
            let (write, version) =
                (Write::new(target, Operation::MergePatch(json!({"n": run}))).pack(), run * (1 + gap));
            Some(run).zip(flapping.observe("m", outside_cause, &[(&write, Some(&at(version)), Some(&at(version + 1)))]))
        })
    }

    #[test]
    fn rewriting_ones_own_result_is_slowed_and_names_the_field() {
        let (run, (_, why)) = first_flip(false, 0).unwrap();
        assert_eq!((run, &*why), (TOLERATED.into(), "it never settles: it keeps changing spec.n of Node a"));
    }

    #[test]
    fn following_changing_inputs_is_not_flapping() {
        assert!(first_flip(true, 0).is_none());
        assert!(first_flip(false, 1).is_none());
    }
}
