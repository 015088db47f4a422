//! The PriorityClass on the pod template, where it outlives the controller.

use kubewright_sdk::name::shorten;
use kubewright_sdk::prelude::*;

use super::template::Template;
use super::{Change, PATIENCE, Pass};
use crate::marks::{ORIGINAL_CLASS, REVERTS, STAMPED_CLASS, YIELDED_CLASS};
use crate::priority_class::PriorityClass;
use crate::report::Reason;

const LABEL_VALUE_BYTES: usize = 63;

pub fn stamp(name: &str, class: &PriorityClass, pass: &mut Pass) -> Option<Change> {
    let workload = pass.workload;
    let template = &workload.spec.template;
    if !workload.has_template() {
        return None;
    }
    if workload.has_operator() {
        pass.reasons.extend((template.spec.priority_class_name != name).then_some(Reason::OperatorOwned));
        return None;
    }
    if template.spec.priority.is_some_and(|priority| priority != class.value)
        || template.spec.preemption_policy.as_ref().is_some_and(|policy| policy != class.preemption_policy())
    {
        pass.reasons.insert(Reason::TemplatePinsPriority);
        return None;
    }

    let short_name = shorten(name, LABEL_VALUE_BYTES);
    let last = workload.label(STAMPED_CLASS).or(workload.label(YIELDED_CLASS));
    let renamed = last.is_some_and(|last| last != short_name);
    if template.spec.priority_class_name == name {
        let forget = || workload.relabel([REVERTS, STAMPED_CLASS, YIELDED_CLASS].map(|key| (key, None)));
        return renamed.then(|| Change { patch: forget(), events: Vec::new() });
    }

    let undone = workload.label(STAMPED_CLASS) == Some(&short_name);
    let reverts = if renamed { 0 } else { workload.number(REVERTS).unwrap_or(0).saturating_add(undone.into()) };
    let yields = reverts >= PATIENCE;
    let mut patch = workload.relabel([
        (REVERTS, (reverts > 0).then(|| reverts.to_string())),
        (STAMPED_CLASS, (!yields).then(|| short_name.clone())),
        (YIELDED_CLASS, yields.then(|| short_name.clone())),
    ]);
    if yields {
        pass.reasons.insert(Reason::Overridden);
        return (patch != json!({})).then_some(Change { patch, events: Vec::new() });
    }
    patch["spec"]["template"] = json!({
        "metadata": {"annotations": {ORIGINAL_CLASS: authors_class(template), STAMPED_CLASS: name}},
        "spec": {"priorityClassName": name},
    });
    let message = format!("Set PriorityClass {name} on the pod template, which replaces the pods");
    let mut events = vec![Event::normal("PriorityStamped", "Stamp", message)];
    if class.preempts_unclassed_pods() && last.is_none() && workload.replicas() > 0 {
        let message = format!(
            "The new pods have priority {}. If the cluster is full, they preempt pods of lower priority, which \
             includes those in no Tier",
            class.value
        );
        events.push(Event::warning("MayPreempt", "Stamp", message));
    }
    Some(Change { patch, events })
}

pub fn put_back(pass: &mut Pass) {
    let template = &pass.workload.spec.template;
    let is_stamped = [ORIGINAL_CLASS, STAMPED_CLASS].iter().any(|key| template.metadata.annotations.contains_key(*key));
    if is_stamped && pass.workload.has_template() {
        let template = json!({
            "metadata": {"annotations": {ORIGINAL_CLASS: null, STAMPED_CLASS: null}},
            "spec": {"priorityClassName": Some(authors_class(template)).filter(|name| !name.is_empty())},
        });
        pass.write(Write::merge_patch(&pass.workload.at, json!({"spec": {"template": template}})));
    }
}

/// The class that the author last asked for: the one that was saved, unless the author has replaced the stamp.
fn authors_class(template: &Template) -> &str {
    let (annotations, current) = (&template.metadata.annotations, &template.spec.priority_class_name);
    let replaced = annotations.get(STAMPED_CLASS).is_some_and(|stamped| stamped != current);
    annotations.get(ORIGINAL_CLASS).filter(|_| !replaced).unwrap_or(current)
}
