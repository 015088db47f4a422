//! The module of these tests. For each labelled Deployment it copies the annotation `input` to `output`, and sets
//! `image` from its settings. Its other settings each add a wrong.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kubewright_model::contract::{
    Ask, CallError, Collection, Consistency, Guest, Note, Operation, Plan, Query, Reconciler, Write,
};
use kubewright_model::object::{Filter, Key, Kind, ObjectRef};
use kubewright_offline::testing::{Call, FnGuest};
use serde_json::{Value, json};

use crate::load::Compiler;
use crate::source::{Builtin, Fetched};

const fn builtin(name: &'static str, digest: &'static str) -> Builtin {
    Builtin { name, bytes: name.as_bytes(), digest }
}

/// `wide` takes every Deployment, labelled or not, `needy` also has a kind that is not served, and `denied` one
/// that it may not list.
pub static BUILTINS: &[Builtin] = &[
    builtin("one", "sha256:1111111111111111111111111111111111111111111111111111111111111111"),
    builtin("two", "sha256:2222222222222222222222222222222222222222222222222222222222222222"),
    builtin("wide", "sha256:3333333333333333333333333333333333333333333333333333333333333333"),
    builtin("needy", "sha256:4444444444444444444444444444444444444444444444444444444444444444"),
    builtin("denied", "sha256:5555555555555555555555555555555555555555555555555555555555555555"),
];

/// A custom section. A component that ends with it deletes each of its subjects.
pub const WIPER: &[u8] = b"\x00\x06\x05wiper";

pub fn deployments() -> Kind {
    Kind::new("apps/v1", "Deployment")
}

pub struct Closures;

#[async_trait]
impl Compiler for Closures {
    async fn compile(&self, fetched: &Fetched) -> anyhow::Result<Arc<dyn Guest>> {
        let reconciler =
            |name: &str, subject| Reconciler { name: name.into(), subject, selectors: Vec::new(), serial: false };
        let mut reconcilers = vec![reconciler("apps", Some(deployments())), reconciler("census", None)];
        match &fetched.bytes[..] {
            b"wide" => {}
            b"needy" => reconcilers.push(reconciler("widgets", Some(Kind::new("acme.example/v1", "Widget")))),
            b"denied" => reconcilers.push(reconciler("nodes", Some(Kind::new("v1", "Node")))),
            _ => reconcilers[0].selectors.push("managed".parse().map_err(anyhow::Error::msg)?),
        }
        let is_wiper = fetched.bytes.ends_with(WIPER);
        let mut guest = FnGuest::new("app", reconcilers, move |mut call| {
            if is_wiper {
                call.request.settings = json!({"wrong": "delete"}).into();
            }
            reconcile(call)
        });
        guest.description.permissions[0].resources.extend(["deployments/scale".into(), "deployments/status".into()]);
        if &fetched.bytes[..] == b"denied" {
            guest.description.permissions[0].resources = vec!["deployments".into()];
        }
        Ok(Arc::new(guest))
    }
}

async fn reconcile(call: Call) -> Result<Plan, CallError> {
    let (settings, key) = (call.request.settings.clone(), call.request.subject.clone());
    if call.request.reconciler != "apps" {
        return Ok(Plan { note: Some(Note { value: settings["note"].clone(), labels: [].into() }), ..Plan::default() });
    }
    let object = call.get(&deployments(), &key).await?;
    if object.is_null() {
        return Ok(Plan::default());
    }
    tokio::time::sleep(Duration::from_millis(settings["millis"].as_u64().unwrap_or(1))).await;
    let (annotations, note) =
        (&object["metadata"]["annotations"], call.list(Collection::Notes("census".into()), "").await?);
    for _ in 0..settings["liveReads"].as_u64().unwrap_or(0) {
        let query = Query { consistency: Consistency::Live, ..Query::new(Collection::Objects(deployments())) };
        call.ask(Ask::Get(Query { filter: Filter::key(&key), ..query })).await?;
    }
    let is_written = annotations["image"] == settings["image"];
    // A wrong is for the subjects in `on`, or for all. `once` delays it until the version's first write has landed.
    let applies = settings["on"].as_array().is_none_or(|names| names.contains(&json!(key.name)))
        && (settings["once"] != "written" || is_written);
    let wrong = match (note[0]["note"].as_str(), annotations["wrong"].as_str()) {
        (Some(wrong), _) | (_, Some(wrong)) => wrong,
        _ if applies => settings["wrong"].as_str().unwrap_or_default(),
        _ => "",
    };

    let target = ObjectRef { kind: deployments(), key };
    let patch = |body: Value| Write::new(target.clone(), Operation::MergePatch(body));
    let annotate = |annotations: Value| patch(json!({"metadata": {"annotations": annotations}}));
    let mut writes = vec![annotate(json!({"output": annotations["input"], "image": settings["image"]}))];
    match wrong {
        "trap" => return Err(CallError::Trapped("told to".into())),
        "error" => return Err(CallError::Failed("told to".into())),
        "hang" => std::future::pending().await,
        "status" => {
            let status = json!({"status": {"replicas": settings["millis"]}});
            writes.push(Write { subresource: Some("status".into()), ..patch(status) });
        }
        "idle" => writes.clear(),
        "delete" => writes = vec![Write::new(target.clone(), Operation::Delete)],
        "zero" => writes.push(patch(json!({"spec": {"replicas": 0}}))),
        "refused" => writes = vec![annotate(json!({"huge": "x".repeat(2 << 20)}))],
        "flap" => writes.push(annotate(json!({"flip": if annotations["flip"] == "a" { "b" } else { "a" }}))),
        "clock" => writes.push(annotate(json!({"seen": call.request.now.as_second().to_string()}))),
        "namespace" => {
            let namespace = ObjectRef { kind: Kind::new("v1", "Namespace"), key: Key::new(None, "spare") };
            writes.push(Write::new(namespace, Operation::Delete));
        }
        _ => {}
    }
    Ok(Plan { writes, ..Plan::default() })
}
