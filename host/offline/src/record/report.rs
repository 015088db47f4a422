//! A call as text for people. It never shows a Secret's value, even if the recording has it.

use anstyle::Style;
use anyhow::Result;
use kubewright_model::contract::{Ask, Collection, Consistency, Event, Operation, Plan, Query, Write};
use kubewright_model::object::Projection;
use kubewright_model::text::printable;
use serde_json::{Map, Value, json};

use super::{Ending, Fate, RecordedRead, Recording, Replay};
use crate::diff::Diff;
use crate::yaml::yaml;

/// Lines shown of one answer. `-o json` has them all.
const ANSWER_LINES: usize = 30;
/// A read with more fields shows only their count.
const FIELDS_NAMED: usize = 6;

/// Indented lines, each safe to show on a terminal.
#[derive(Default)]
struct Page(String);

impl Page {
    fn heading(&mut self, title: &str) {
        let bold = Style::new().bold();
        self.0 += &format!("{bold}{}{bold:#}\n", printable(title));
    }

    fn text(&mut self, depth: usize, text: &str) {
        for line in text.lines() {
            self.0 += &format!("{}{}\n", "  ".repeat(depth), printable(line));
        }
    }

    fn section(&mut self, title: &str, text: &str) {
        if !text.is_empty() {
            self.heading(title);
            self.text(1, text);
        }
    }

    fn read(&mut self, read: &RecordedRead) {
        self.text(1, &describe_ask(&read.ask));
        let answer = match &read.answer {
            Ok(json) => match kubewright_model::json::parse(json.get()) {
                Ok(Value::Null) => "(none)".to_owned(),
                Ok(value) => yaml(&value),
                Err(_) => json.get().to_owned(),
            },
            Err(error) => format!("(failed: {error})"),
        };
        answer.lines().take(ANSWER_LINES).for_each(|line| self.text(2, line));
        if let hidden @ 1.. = answer.lines().skip(ANSWER_LINES).count() {
            self.text(2, &format!("({hidden} more lines)"));
        }
    }

    fn plan(&mut self, plan: &Plan, fates: &[Fate]) {
        if *plan == Plan::default() {
            self.text(1, "(nothing)");
        }
        for (index, write) in plan.writes.iter().enumerate() {
            let fate = fates.get(index);
            let remark = fate.map_or_else(String::new, |fate| format!(" ({})", describe_fate(fate)));
            self.text(1, &format!("{}. {}{remark}", index + 1, describe_write(write)));
            body(write).filter(|_| fate != Some(&Fate::Unneeded)).iter().for_each(|body| self.text(3, &yaml(body)));
        }
        plan.events.iter().for_each(|event| self.text(1, &describe_event(event)));
        if let Some(note) = &plan.note {
            self.text(1, "publish a note");
            self.text(3, &yaml(&note.value));
        }
        plan.gauges.iter().for_each(|it| self.text(1, &format!("set the gauge {} to {}", it.series, it.value)));
        plan.requeue_at.iter().for_each(|time| self.text(1, &format!("run again at {time}")));
    }
}

/// Who ran, why, what it read and what came of it.
pub fn describe_call(call: &Recording) -> Result<String> {
    let call = &redacted(call)?;
    let Recording { module, request, .. } = call;
    let mut page = Page::default();
    let (name, version, reconciler) = (&module.name, &module.version, &request.reconciler);
    page.heading(&format!("{name} {version}, reconciler {reconciler}, subject {}", request.subject));
    page.text(1, &format!("source:   {}\ntime:     {}", module.source, request.now));
    page.text(1, &format!("trigger:  {}\nsettings: {}", call.trigger, request.settings));
    for failed in &request.failed_writes {
        page.text(1, &format!("retrying: {}: {}", failed.target, failed.message));
    }
    page.heading("Reads");
    let (unreached, made): (Vec<_>, Vec<_>) = call.reads.iter().partition(|read| read.unreached);
    made.iter().for_each(|read| page.read(read));
    if !unreached.is_empty() {
        page.heading("Reads that it did not reach, answered just afterwards");
        unreached.iter().for_each(|read| page.read(read));
    }
    match &call.result {
        Ending::Plan(plan) => {
            page.heading("Plan");
            page.plan(plan, &call.writes);
        }
        Ending::Error(error) => page.section("Error", error),
    }
    page.section("Refused by the host", call.refusal.as_deref().unwrap_or_default());
    Ok(page.0 + &describe_log(&call.log))
}

/// How a replay compares with the call that was recorded.
pub fn describe_replay(recorded: &Recording, replay: &Replay) -> Result<String> {
    let (before, after) = (redacted(recorded)?, redacted(&replay.call)?);
    let verdict = match (replay.is_same, replay.has_hidden_values) {
        (true, false) => "is the same, byte for byte.\n".to_owned(),
        (true, true) => "is the same, apart from Secret values, which were not recorded.\n".to_owned(),
        (false, _) if before.result == after.result => "differs in Secret values, which -o json shows.\n".to_owned(),
        (false, _) => format!("differs.\n{}", describe_difference(&before.result, &after.result)),
    };
    let log = if after.log == before.log { "" } else { &after.log };
    Ok(format!("Replayed: the result {verdict}{}", describe_log(log)))
}

fn redacted(call: &Recording) -> Result<Recording> {
    let mut call = call.clone();
    call.redact().map(|()| call)
}

/// What the guest printed, if anything.
fn describe_log(log: &str) -> String {
    let mut page = Page::default();
    page.section("Log", log.trim_start_matches('\n'));
    page.0
}

/// What differs between two results.
fn describe_difference(before: &Ending, after: &Ending) -> String {
    let diff = Diff::between(&outline(before), &outline(after));
    if !diff.is_empty() {
        return diff.to_string();
    }
    // It is something that the outline leaves out, such as the order of writes.
    let whole = |ending| Map::from_iter([("result".to_owned(), json!(ending))]);
    Diff::between(&whole(before), &whole(after)).to_string()
}

/// A result under keys that say what each part does, so that a diff of two reads well.
fn outline(ending: &Ending) -> Map<String, Value> {
    let plan = match ending {
        Ending::Plan(plan) => plan,
        Ending::Error(error) => return Map::from_iter([("error".to_owned(), json!(error))]),
    };
    let mut parts = Map::new();
    for write in &plan.writes {
        let mut title = describe_write(write);
        while parts.contains_key(&title) {
            title += ", again";
        }
        parts.insert(title, body(write).unwrap_or_else(|| json!({})));
    }
    let events: Vec<_> = plan.events.iter().map(describe_event).collect();
    let rest = [("events", json!(events)), ("note", json!(plan.note)), ("run again at", json!(plan.requeue_at))];
    let present = rest.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([]));
    parts.extend(present.map(|(title, value)| (title.to_owned(), value)));
    parts
}

pub(super) fn describe_ask(ask: &Ask) -> String {
    match ask {
        Ask::Get(query) => format!("get {}", describe_query(query)),
        Ask::List(query) => format!("list {}", describe_query(query)),
        Ask::Discover { group: Some(group), kind } => format!("discover {kind} in the group {group:?}"),
        Ask::Discover { group: None, kind } => format!("discover {kind}"),
        Ask::HostNamespace => "get the host's namespace".into(),
        Ask::HostWorkload => "get the host's workload".into(),
        Ask::WebhookRegistered => "check whether the webhook is registered".into(),
        Ask::TakeTurn => "take the turn".into(),
    }
}

fn describe_query(Query { from, filter, projection, consistency, account }: &Query) -> String {
    let mut words = vec![match from {
        Collection::Objects(kind) => kind.kind.clone(),
        Collection::Notes(reconciler) => format!("notes of {reconciler}"),
    }];
    words.extend(filter.name.clone());
    words.extend(filter.namespace.iter().map(|namespace| format!("in {namespace}")));
    words.extend(filter.namespaces.iter().map(|namespaces| format!("in {} namespaces", namespaces.len())));
    words.extend((!filter.selector.is_empty()).then(|| format!("with labels {}", filter.selector)));
    words.extend(filter.fields.iter().map(|(path, value)| format!("where {path} = {value}")));
    words.extend(account.iter().map(|account| format!("as {account}")));
    if *projection != Projection::whole() {
        let paths: Vec<_> = projection.paths().iter().map(ToString::to_string).collect();
        let fields = if paths.len() > FIELDS_NAMED { format!("{} fields", paths.len()) } else { paths.join(", ") };
        words.push(format!("[{fields}]"));
    }
    words.extend(match consistency {
        Consistency::Tracked => None,
        Consistency::IgnoringOwnWrites => Some("(ignoring its own writes)".into()),
        Consistency::Untracked => Some("(untracked)".into()),
        Consistency::Live => Some("(live)".into()),
    });
    words.join(" ")
}

fn describe_write(write: &Write) -> String {
    let part = write.subresource.as_ref().map_or_else(String::new, |name| format!("the {name} of "));
    let mut words = vec![format!("{} {part}{}", write.operation.name(), write.target)];
    words.extend(write.account.iter().map(|account| format!("as {account}")));
    if !write.dependencies.is_empty() {
        let earlier: Vec<_> = write.dependencies.iter().map(|it| it.write.saturating_add(1).to_string()).collect();
        words.push(format!("after {}", earlier.join(", ")));
    }
    words.join(" ")
}

fn describe_fate(fate: &Fate) -> String {
    match fate {
        Fate::Made => "made".into(),
        Fate::Unneeded => "already so".into(),
        Fate::Withheld => "needed".into(),
        Fate::Stale => "not made: the object had changed".into(),
        Fate::Skipped => "skipped".into(),
        Fate::Failed(message) => format!("failed: {message}"),
    }
}

fn body(write: &Write) -> Option<Value> {
    match &write.operation {
        Operation::Apply(body) | Operation::MergePatch(body) | Operation::Create(body) => Some(body.clone()),
        Operation::JsonPatch(patch) => Some(json!(patch)),
        Operation::Delete => None,
    }
}

fn describe_event(event: &Event) -> String {
    let about = event.regarding.as_ref().map_or_else(String::new, |object| format!(" on {object}"));
    let after = event.after.map_or_else(String::new, |write| format!(" if {} is written", write.saturating_add(1)));
    format!("event {:?} {}{about}{after}: {}", event.severity, event.reason, event.message)
}
