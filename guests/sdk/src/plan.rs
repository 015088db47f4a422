//! What a call returns: writes, events, a note, gauges and a time to run again.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Account, Gauge, HasStatus, Key, Labels, ObjectRef, Resource, Result, Sample, Timestamp};

/// A write's place in its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WriteId(pub u32);

/// What should be true. Plan the same writes every time: one that would change nothing is not sent.
///
/// ```
/// # use kubewright_sdk::prelude::*;
/// # const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment");
/// let web = DEPLOYMENT.at(Key::namespaced("shop", "web"));
/// let mut plan = Plan::new();
/// let scaled = plan.write(Write::merge_patch(web, json!({"spec": {"replicas": 2}})));
/// plan.event(Event::normal("Scaled", "Scale", "scaled to 2").after(scaled));
/// assert_eq!(plan.events[0].after, Some(scaled));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// Independent writes run concurrently; writes to one object run in this order.
    pub writes: Vec<Write>,
    /// The Events to send.
    pub events: Vec<Event>,
    /// This subject's note. A plan with none withdraws the last.
    pub note: Option<Note>,
    /// When to run again, if nothing wakes the subject before.
    pub requeue: Option<Timestamp>,
    /// This subject's shares of the module's gauges. A plan with none withdraws the last.
    pub gauges: Vec<Sample>,
}

impl Plan {
    /// A plan to do nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a write.
    pub fn write(&mut self, write: Write) -> WriteId {
        self.writes.push(write);
        WriteId(self.writes.len() as u32 - 1)
    }

    /// The ids of the writes so far, in their order.
    ///
    /// ```
    /// # use kubewright_sdk::prelude::*;
    /// # let node = |name: &str| Kind::new("v1", "Node").at(Key::cluster(name));
    /// let mut plan = Plan::new();
    /// plan.writes.extend([Write::delete(node("a")), Write::delete(node("b"))]);
    /// let last = Write::delete(node("c")).after(plan.write_ids());
    /// assert_eq!(last.after.len(), 2);
    /// ```
    pub fn write_ids(&self) -> impl Iterator<Item = WriteId> + use<> {
        (0..self.writes.len() as u32).map(WriteId)
    }

    /// Adds an Event.
    pub fn event(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Publishes this subject's note, 64 KiB at most, for [`Cluster::notes`](crate::Cluster::notes).
    pub fn publish_note<K: Into<String>, V: Into<String>>(
        &mut self,
        body: Value,
        labels: impl IntoIterator<Item = (K, V)>,
    ) {
        let labels = labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        self.note = Some(Note { body, labels });
    }

    /// Gives this subject's share of the series with these labels. The description must have the gauge.
    pub fn set_gauge(&mut self, gauge: Gauge, labels: &[(&str, &str)], value: impl Into<f64>) {
        crate::gauge::link();
        let labels = labels.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        self.gauges.push(Sample { gauge, labels, value: value.into() });
    }

    /// Gives the time from which a series of a [`Gauge::age`] counts.
    pub fn set_age(&mut self, gauge: Gauge, labels: &[(&str, &str)], since: Timestamp) {
        self.set_gauge(gauge, labels, since.as_millis() as f64 / 1000.0);
    }

    /// Runs this subject again at that time. The earliest call counts.
    pub fn requeue_at(&mut self, time: Timestamp) {
        self.requeue = Some(self.requeue.map_or(time, |earlier| earlier.min(time)));
    }
}

impl FromIterator<Write> for Plan {
    fn from_iter<I: IntoIterator<Item = Write>>(writes: I) -> Self {
        Self { writes: writes.into_iter().collect(), ..Self::default() }
    }
}

/// What one subject tells the module's other reconcilers. It is held in the host's memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Note {
    /// Read back as the field `note`.
    pub body: Value,
    /// For [`Query::matching`](crate::Query::matching).
    pub labels: Labels,
}

/// What a [`Write`] does.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Operation {
    /// See [`Write::apply`].
    Apply(Value),
    /// See [`Write::merge_patch`].
    MergePatch(Value),
    /// See [`Write::json_patch`].
    JsonPatch(Value),
    /// See [`Write::create`].
    Create(Value),
    /// See [`Write::delete`].
    Delete,
}

/// Which of a module's waiting writes go first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Goes last, and is dropped and planned again if the subject's inputs change before it starts.
    Background,
    /// The default.
    #[default]
    Normal,
    /// Goes first.
    Urgent,
}

/// One write. The host pins it to the target as this call read it; if that has changed, the subject is planned again.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "a write does nothing until it is added to a plan"]
#[non_exhaustive]
pub struct Write {
    /// The object to write.
    pub target: ObjectRef,
    /// What to do to it.
    pub operation: Operation,
    /// See [`Write::subresource()`].
    pub subresource: Option<String>,
    /// See [`Write::field_manager()`].
    pub field_manager: Option<String>,
    /// See [`Write::force()`].
    pub force: bool,
    /// See [`Write::priority()`].
    pub priority: Priority,
    /// See [`Write::as_account`].
    pub account: Option<Account>,
    /// See [`Write::require_uid`].
    pub required_uid: Option<String>,
    /// See [`Write::after()`].
    pub after: Vec<WriteId>,
    /// See [`Write::after_end()`].
    pub after_end: Vec<WriteId>,
}

impl Write {
    /// A write with every option at its default.
    pub fn new(target: impl Into<ObjectRef>, operation: Operation) -> Self {
        Self {
            target: target.into(),
            operation,
            subresource: None,
            field_manager: None,
            force: false,
            priority: Priority::Normal,
            account: None,
            required_uid: None,
            after: Vec::new(),
            after_end: Vec::new(),
        }
    }

    /// Server-side apply; creates the object if it is absent. The host fills in the kind, name and namespace.
    pub fn apply(target: impl Into<ObjectRef>, object: Value) -> Self {
        Self::new(target, Operation::Apply(object))
    }

    /// [`apply`](Self::apply) for a typed object. Build it afresh: one that was read would claim all of its fields.
    pub fn apply_object<T: Resource + Serialize>(key: impl Into<Key>, object: &T) -> Result<Self> {
        Ok(Self::apply(T::at(key), serde_json::to_value(object)?))
    }

    /// RFC 7386 merge patch of an existing object.
    pub fn merge_patch(target: impl Into<ObjectRef>, patch: Value) -> Self {
        Self::new(target, Operation::MergePatch(patch))
    }

    /// RFC 6902 JSON patch of an existing object.
    pub fn json_patch(target: impl Into<ObjectRef>, patch: Value) -> Self {
        Self::new(target, Operation::JsonPatch(patch))
    }

    /// Creates the object unless it exists.
    pub fn create(target: impl Into<ObjectRef>, object: Value) -> Self {
        Self::new(target, Operation::Create(object))
    }

    /// Deletes the object unless it is absent or already being deleted.
    pub fn delete(target: impl Into<ObjectRef>) -> Self {
        Self::new(target, Operation::Delete)
    }

    /// A forced apply of the status subresource. Fields that this module set before and now leaves out are removed.
    /// It must spell out the CRD's defaults.
    pub fn status(target: impl Into<ObjectRef>, status: Value) -> Self {
        Self::apply(target, Value::from_iter([("status", status)])).subresource("status").force()
    }

    /// [`status`](Self::status) with the kind's own type. Fields that are `None` are left out.
    pub fn status_of<T: HasStatus>(key: impl Into<Key>, status: &T::Status) -> Result<Self> {
        let mut status = serde_json::to_value(status)?;
        drop_nulls(&mut status);
        Ok(Self::status(T::at(key), status))
    }

    /// A merge patch of the status subresource. It replaces lists whoever wrote them, and `null` removes a field.
    pub fn merge_status(target: impl Into<ObjectRef>, status: Value) -> Self {
        Self::merge_patch(target, Value::from_iter([("status", status)])).subresource("status")
    }

    /// Adds a finalizer to those that this call read, unless it is there. Put writes that need cleaning up
    /// [`after`](Self::after()) it.
    ///
    /// ```
    /// # use kubewright_sdk::{prelude::*, Operation};
    /// # let target = Kind::new("v1", "Node").at(Key::cluster("a"));
    /// let write = Write::add_finalizer(&target, &["theirs".into()], "ours").unwrap();
    /// assert_eq!(write.operation, Operation::MergePatch(json!({"metadata": {"finalizers": ["theirs", "ours"]}})));
    /// assert_eq!(Write::add_finalizer(&target, &["ours".into()], "ours"), None);
    /// ```
    pub fn add_finalizer(target: impl Into<ObjectRef>, current: &[String], finalizer: &str) -> Option<Self> {
        let missing = !current.iter().any(|held| held == finalizer);
        missing.then(|| Self::finalizers(target, current.iter().map(String::as_str).chain([finalizer]).collect()))
    }

    /// Removes these finalizers from those that this call read, if any of them is there.
    pub fn remove_finalizers(target: impl Into<ObjectRef>, current: &[String], finalizers: &[&str]) -> Option<Self> {
        let kept: Vec<_> = current.iter().map(String::as_str).filter(|held| !finalizers.contains(held)).collect();
        (kept.len() < current.len()).then(|| Self::finalizers(target, kept))
    }

    /// Sets the whole list, which is safe because the host pins the resourceVersion that was read.
    pub fn finalizers(target: impl Into<ObjectRef>, finalizers: Vec<&str>) -> Self {
        let finalizers = Some(finalizers).filter(|list| !list.is_empty());
        Self::merge_patch(target, json!({"metadata": {"finalizers": finalizers}}))
    }

    /// Writes to a subresource.
    pub fn subresource(self, name: impl Into<String>) -> Self {
        Self { subresource: Some(name.into()), ..self }
    }

    /// The field manager, 128 bytes at most. The default is the module's name.
    pub fn field_manager(self, name: impl Into<String>) -> Self {
        Self { field_manager: Some(name.into()), ..self }
    }

    /// Lets an apply take fields that other managers own.
    pub fn force(self) -> Self {
        Self { force: true, ..self }
    }

    /// Sets its place among the module's waiting writes.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Writes as this account. `None` writes as the host.
    pub fn as_account(self, account: impl Into<Option<Account>>) -> Self {
        Self { account: account.into(), ..self }
    }

    /// Fails unless the target has this UID.
    pub fn require_uid(self, uid: impl Into<String>) -> Self {
        Self { required_uid: Some(uid.into()), ..self }
    }

    /// Runs only once these earlier writes have succeeded: an id, an `Option` or a `Vec` of them.
    pub fn after(mut self, earlier: impl IntoIterator<Item = WriteId>) -> Self {
        self.after.extend(earlier);
        self
    }

    /// Runs once these earlier writes have ended, whatever came of them.
    pub fn after_end(mut self, earlier: impl IntoIterator<Item = WriteId>) -> Self {
        self.after_end.extend(earlier);
        self
    }
}

/// The server drops them, so an apply that has one never looks done.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

impl IntoIterator for WriteId {
    type Item = Self;
    type IntoIter = std::iter::Once<Self>;

    fn into_iter(self) -> Self::IntoIter {
        std::iter::once(self)
    }
}

/// An Event's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// All is as it should be.
    Normal,
    /// Someone should look.
    Warning,
}

/// A Kubernetes Event. While consecutive plans of a subject hold the same one, it is sent once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "an event does nothing until it is added to a plan"]
#[non_exhaustive]
pub struct Event {
    /// Its type.
    pub severity: Severity,
    /// Why, in UpperCamelCase.
    pub reason: String,
    /// What was done or tried, in UpperCamelCase.
    pub action: String,
    /// For people; cut to 1 kB.
    pub message: String,
    /// See [`Event::regarding()`].
    pub regarding: Option<ObjectRef>,
    /// See [`Event::related()`].
    pub related: Option<ObjectRef>,
    /// See [`Event::reporter()`].
    pub reporter: Option<String>,
    /// See [`Event::key()`].
    pub key: Option<String>,
    /// See [`Event::after()`].
    pub after: Option<WriteId>,
}

impl Event {
    /// An Event of type Normal.
    pub fn normal(reason: impl Into<String>, action: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Normal,
            reason: reason.into(),
            action: action.into(),
            message: message.into(),
            regarding: None,
            related: None,
            reporter: None,
            key: None,
            after: None,
        }
    }

    /// An Event of type Warning.
    pub fn warning(reason: impl Into<String>, action: impl Into<String>, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::normal(reason, action, message) }
    }

    /// The object that it is about. The default is the subject.
    pub fn regarding(self, object: impl Into<ObjectRef>) -> Self {
        Self { regarding: Some(object.into()), ..self }
    }

    /// A second object that it concerns.
    pub fn related(self, object: impl Into<ObjectRef>) -> Self {
        Self { related: Some(object.into()), ..self }
    }

    /// The reporting controller. The default is `kubewright.dev/<module>`.
    pub fn reporter(self, name: impl Into<String>) -> Self {
        Self { reporter: Some(name.into()), ..self }
    }

    /// What makes it a repeat, with its reason and object. The default is the message.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Sends it only if this write was needed and succeeded.
    pub fn after(self, write: WriteId) -> Self {
        Self { after: Some(write), ..self }
    }
}
