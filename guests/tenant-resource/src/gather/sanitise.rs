//! Taking out of an object what belongs to the original, to the server or to another tool.

use kubewright_sdk::prelude::*;

use crate::identity::GroupKind;
use crate::stamps;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Prefixes of the labels and annotations by which GitOps tools would claim a copy, and then prune it.
const TRACKING: &[&str] = &[
    "app.kubernetes.io/instance",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/compare-options",
    "argocd.argoproj.io/hook",
    "argocd.argoproj.io/installation-id",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/sync-",
    "argocd.argoproj.io/tracking-id",
    "config.k8s.io/owning-inventory",
    "helm.sh/hook",
    "helm.sh/resource-policy",
    "helm.toolkit.fluxcd.io/",
    "kapp.k14s.io/",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
];

/// Prefixes of what would make another replicator spread the copy further, or take it for its own.
const OTHER_REPLICATORS: &[&str] = &[
    "accurate.cybozu.com/",
    "clustersecret.io/",
    "generate.kyverno.io/",
    "hnc.x-k8s.io/",
    "kubed.appscode.com/",
    "propagate.hnc.x-k8s.io/",
    "reconcile.external-secrets.io/",
    "reflector.v1.k8s.emberstack.com/",
    "replicator.v1.mittwald.de/",
    "secretgen.carvel.dev/",
];

/// Prefixes of what controllers, Capsule's included, record about the original.
const BOOKKEEPING: &[&str] = &[
    "batch.kubernetes.io/job-tracking",
    "capsule.clastix.io/managed-by",
    "projectcapsule.dev/tenant",
    stamps::TENANT,
    stamps::MANAGED_BY,
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/",
];

/// The token controller deletes a copy of one, which would loop and spread a credential.
pub fn is_account_token(kind: &GroupKind, object: &Value) -> bool {
    kind.is_core("Secret") && object["type"] == "kubernetes.io/service-account-token"
}

/// For any object that is read from the cluster.
pub fn for_reading(object: &mut Value) {
    remove(object, &[], &["status"]);
    keep_metadata(object, &["name", "namespace", "labels", "annotations"]);
    remove_marks(object, |key, _| key == LAST_APPLIED || key.starts_with(stamps::APPLIED_PREFIX));
}

/// For a source, after [`for_reading`].
pub fn for_copying(kind: &GroupKind, object: &mut Value) {
    remove_marks(object, |key, value| {
        TRACKING.iter().chain(OTHER_REPLICATORS).chain(BOOKKEEPING).any(|prefix| key.starts_with(prefix))
            || (key == "app.kubernetes.io/managed-by" && value == "Helm")
    });
    match (kind.group.as_str(), kind.kind.as_str()) {
        ("", "Service") => {
            if object["spec"]["clusterIP"] != "None" {
                remove(object, &["spec"], &["clusterIP", "clusterIPs"]);
            }
            remove(object, &["spec"], &["healthCheckNodePort"]);
            let ports = field(object, &["spec", "ports"]).and_then(Value::as_array_mut);
            ports.into_iter().flatten().for_each(|port| remove(port, &[], &["nodePort"]));
        }
        ("batch", "Job") if object["spec"]["manualSelector"] != true => {
            remove(object, &["spec"], &["selector"]);
            for labels in [&["metadata", "labels"][..], &["spec", "template", "metadata", "labels"]] {
                remove(object, labels, &["controller-uid", "batch.kubernetes.io/controller-uid"]);
            }
        }
        ("", "PersistentVolumeClaim") => remove(object, &["spec"], &["volumeName"]),
        ("", "Pod") => remove(object, &["spec"], &["nodeName", "ephemeralContainers"]),
        ("", "ServiceAccount") => remove(object, &[], &["secrets"]),
        _ => {}
    }
}

/// For every object that is to be applied, whatever produced it.
pub fn for_writing(object: &mut Value) {
    remove(object, &[], &["status"]);
    keep_metadata(object, &["labels", "annotations", "ownerReferences", "finalizers"]);
    remove_marks(object, |key, _| key.starts_with(stamps::APPLIED_PREFIX));
    remove_nulls(object);
}

fn keep_metadata(object: &mut Value, kept: &[&str]) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|field, _| kept.contains(&field.as_str()));
    }
}

fn field<'a>(object: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    path.iter().try_fold(object, |parent, name| parent.get_mut(name))
}

fn remove(object: &mut Value, path: &[&str], unwanted: &[&str]) {
    if let Some(Value::Object(fields)) = field(object, path) {
        fields.retain(|field, _| !unwanted.contains(&field.as_str()));
    }
}

/// Removes labels and annotations.
pub fn remove_marks(object: &mut Value, unwanted: impl Fn(&str, &Value) -> bool) {
    for name in ["labels", "annotations"] {
        if let Some(Value::Object(marks)) = field(object, &["metadata", name]) {
            marks.retain(|key, value| !unwanted(key, value));
        }
    }
}

/// The server drops a null field, such as the `creationTimestamp` of a pod template, so it would never look applied.
fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}
