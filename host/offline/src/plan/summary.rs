//! A plan in a few lines: objects that fare alike share one.

use std::collections::BTreeMap;
use std::fmt;

use anstyle::Style;
use kubewright_model::object::{Key, Path, changed_paths};
use kubewright_model::text::printable;
use serde_json::Value;

use super::result::PlanResult;
use crate::diff::Mark;

/// A line names so many objects, and so many fields.
const MAX_NAMES: usize = 3;

pub struct Summary<'a>(pub &'a PlanResult);

impl fmt::Display for Summary<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (PlanResult { changes, events, unchanged, .. }, bold) = (self.0, Style::new().bold());
        let mut warnings = BTreeMap::<_, Vec<_>>::new();
        for event in events.iter().filter(|event| event.severity == "Warning") {
            warnings.entry((&event.reason, &event.regarding.kind.kind)).or_default().push(&event.regarding.key);
        }
        if !changes.is_empty() || !warnings.is_empty() {
            writeln!(out, "{bold}Summary:{bold:#}")?;
        }
        for mark in [Mark::Removed, Mark::Added, Mark::Changed] {
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            for change in changes.iter().filter(|change| change.mark == mark) {
                groups.entry((&change.target.kind.kind, &change.brief)).or_default().push(&change.target.key);
            }
            for ((kind, fields), keys) in groups {
                let (style, line) = (mark.style(), printable(&format!("{kind} {}{fields}", names(keys))));
                writeln!(out, "  {style}{} {line}{style:#}", mark.sign())?;
            }
        }
        for ((reason, kind), keys) in warnings {
            writeln!(out, "  {}", printable(&format!("# Warning {reason}: {kind} {}", names(keys))))?;
        }
        if changes.is_empty() {
            return writeln!(out, "{bold}No changes:{bold:#} {unchanged} unchanged.");
        }
        let count = |mark| changes.iter().filter(|change| change.mark == mark).count();
        let [added, changed, removed] = [Mark::Added, Mark::Changed, Mark::Removed].map(count);
        writeln!(
            out,
            "{bold}Plan:{bold:#} {added} to create, {changed} to change, {removed} to delete, {unchanged} unchanged."
        )
    }
}

fn names(mut keys: Vec<&Key>) -> String {
    keys.dedup();
    some_of(keys.iter().map(ToString::to_string).collect())
}

fn some_of(mut items: Vec<String>) -> String {
    let more = items.split_off(MAX_NAMES.min(items.len())).len();
    items.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

/// Of values, only the numbers and switches directly in a spec are shown. Text may be a secret.
pub fn changed_fields(before: &Value, after: &Value) -> String {
    let is_plain = |value: &Value| value.is_number() || value.is_boolean();
    let mut fields: Vec<_> = (changed_paths(before, after).into_iter())
        .map(|Path(path)| match &path[..] {
            [top, ..] if top == "status" => (3, top.clone()),
            [top, key] if top == "spec" && is_plain(&before[top][key]) && is_plain(&after[top][key]) => {
                (0, format!("{} {} → {}", Path(path.clone()), before[top][key], after[top][key]))
            }
            _ => (
                1 + usize::from(path.first().is_some_and(|it| it == "metadata")),
                Path(path.into_iter().take(2).collect()).to_string(),
            ),
        })
        .collect();
    fields.sort();
    fields.dedup();
    format!(": {}", some_of(fields.into_iter().map(|(_, field)| field).collect()))
}
