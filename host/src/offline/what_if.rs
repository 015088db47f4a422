//! Mishaps that `plan` can stage. They change Nodes as Kubernetes would; what follows is up to the modules.

use anyhow::{Context, Result};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::server::SimulatedCluster;
use crate::cluster::{Cluster, Mutation};
use crate::contract::Operation;
use crate::object::{Key, Kind};

/// How long a lost node has been silent, which is past any usual grace period.
const SILENCE: SignedDuration = SignedDuration::from_mins(10);

/// Makes a Node as the node controller leaves it when its kubelet stops reporting.
pub async fn lose_node(cluster: &SimulatedCluster, name: &str) -> Result<()> {
    let since = format!("{:.0}", cluster.now().checked_sub(SILENCE)?);
    let ready =
        json!({"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown", "lastTransitionTime": since});
    patch_node(
        cluster,
        name,
        Some("status"),
        |node| json!({"status": {"conditions": replace(&node["status"]["conditions"], "type", &[ready])}}),
    )
    .await?;
    let taints =
        ["NoSchedule", "NoExecute"].map(|effect| json!({"key": "node.kubernetes.io/unreachable", "effect": effect}));
    patch_node(
        cluster,
        name,
        None,
        |node| json!({"spec": {"taints": replace(&node["spec"]["taints"], "key", &taints)}}),
    )
    .await
}

/// Makes a Node as `kubectl cordon` leaves it.
pub async fn cordon(cluster: &SimulatedCluster, name: &str) -> Result<()> {
    let taint = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
    patch_node(
        cluster,
        name,
        None,
        |node| json!({"spec": {"unschedulable": true, "taints": replace(&node["spec"]["taints"], "key", &[taint])}}),
    )
    .await
}

async fn patch_node(
    cluster: &SimulatedCluster,
    name: &str,
    subresource: Option<&str>,
    patch: impl FnOnce(&Value) -> Value,
) -> Result<()> {
    Key::validate_segment(name).map_err(anyhow::Error::msg)?;
    let (nodes, key) = (cluster.resolve(&Kind::new("v1", "Node"))?, Key::new(None, name));
    let node = cluster.get(&nodes, &key, None).await?.with_context(|| format!("there is no Node {name:?}"))?;
    let mutation = Mutation::new(nodes, key, Operation::MergePatch(patch(&node.to_value()?)));
    cluster.write(&Mutation { subresource: subresource.map(Into::into), ..mutation }).await?;
    Ok(())
}

/// The list with `new` in place of the elements that have the same `key`.
fn replace(list: &Value, key: &str, new: &[Value]) -> Value {
    let others = list.as_array().into_iter().flatten().filter(|old| new.iter().all(|new| new[key] != old[key]));
    others.chain(new).cloned().collect()
}
