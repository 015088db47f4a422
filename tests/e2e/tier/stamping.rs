//! The class, the stamps on pods and the budget.

use kubewright_tests::{eventually, eventually_eq};
use serde_json::{Value, json};

use super::cluster::{Cluster, p, pod_spec, priority_class, tier, workload};

pub fn scenario_01_opting_in_makes_the_class_and_one_rollout(cluster: &Cluster) {
    let scene = cluster.scene("opt-in");
    let mut web = scene.web(2);
    web["spec"]["strategy"] = json!({"type": "Recreate"});
    scene.api.apply(&web);
    scene.expect_costs(&["none", "none"]);
    scene.expect_event("Deployment", "UnknownTier");

    scene.add_tier();
    assert_eq!((scene.classes.field(scene.name, "/value"), scene.class()), (json!(500), json!(scene.name)));
    assert_eq!(scene.tiers.field(scene.name, "/status/appliedWorkloadCount"), 1);
    let priorities = || scene.pods.list().iter().map(|pod| pod["spec"]["priority"].clone()).collect::<Vec<_>>();
    eventually_eq("the pods' priorities", priorities, [500, 500]);
    scene.expect_costs(&["500", "500"]);
    assert_eq!((scene.replica_sets.list().len(), scene.budgets.list().len()), (2, 0));
    scene.expect_event("Deployment", "PriorityStamped");
    scene.expect_event("Tier", "PriorityClassCreated");
}

pub fn scenario_02_an_existing_class_is_kept(cluster: &Cluster) {
    let scene = cluster.scene("existing");
    let class = scene.api.create(&priority_class(scene.name, 7));
    scene.add_tier();
    scene.edit_tier(json!({"priorityValue": 900}));
    assert_eq!(scene.classes.get(scene.name), Some(class));
    assert_eq!(scene.tiers.condition(scene.name, "Ready")["status"], "True");
}

pub fn scenario_03_a_class_that_would_be_refused_disables_nothing_else(cluster: &Cluster) {
    let scene = cluster.scene("too-high");
    let template = scene.api.apply(&scene.web(8))["spec"]["template"].take();
    let mut refused = tier(scene.name);
    refused["spec"]["priorityValue"] = json!(2_000_000_000);
    refused["spec"]["disruption"] = json!({"pdbMinAvailable": 1});
    scene.api.apply(&refused);
    scene.set_ready("n1", "Unknown");
    scene.expect_replicas(6);
    scene.expect_reason("Ready", "InvalidPriorityClass");
    assert_eq!(scene.deployments.field("web", "/spec/template"), template);
    assert_eq!(scene.budget("/spec/minAvailable"), 1);
}

pub fn scenario_04_tolerations_and_cost_change_on_live_pods_and_are_put_back(cluster: &Cluster) {
    let scene = cluster.scene("live-pods");
    scene.start(2);
    let names = scene.pods.names();
    scene.run_pod(&names[0], "n1");
    let seconds = || -> Vec<Value> {
        let tolerations =
            scene.pods.list().into_iter().flat_map(|pod| pod["spec"]["tolerations"].as_array().cloned().unwrap());
        tolerations.map(|toleration| toleration["tolerationSeconds"].clone()).collect()
    };

    scene.edit_tier(json!({"reschedule": {"fastTolerationSeconds": 0}, "deletionCostBase": 900}));
    eventually_eq("tolerations", seconds, [0; 4]);
    scene.expect_costs(&["900", "900"]);
    scene.edit_tier(json!({"reschedule": null}));
    eventually_eq("tolerations", seconds, [300; 4]);
    assert_eq!((scene.pods.names(), scene.replica_sets.list().len()), (names, 1));
}

pub fn scenario_05_a_daemonset_gets_class_and_cost_and_a_job_nothing(cluster: &Cluster) {
    let scene = cluster.scene("kinds");
    scene.start(3);
    let mut agent = workload("DaemonSet", scene.name, "agent");
    agent["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    scene.api.apply(&agent);
    let mut job = workload("Job", scene.name, "once");
    job["apiVersion"] = json!("batch/v1");
    job["spec"] = json!({"template": {"spec": pod_spec()}});
    job["spec"]["template"]["spec"]["restartPolicy"] = json!("Never");
    scene.api.apply(&job);
    scene.edit_tier(json!({"disruption": {"pdbMinAvailable": 1}, "reschedule": {"fastTolerationSeconds": 5}}));
    scene.set_ready("n1", "Unknown");

    scene.expect_replicas(2);
    scene.expect_costs(&["500", "500", "500", "500", "500", "500", "500", "none"]);
    eventually_eq("the count", || scene.tiers.field(scene.name, "/status/appliedWorkloadCount"), 2);
    let daemon_sets = scene.api.objects("apps/v1", "DaemonSet").within(scene.name);
    eventually_eq("the class", || daemon_sets.field("agent", "/spec/template/spec/priorityClassName"), scene.name);
    let agents = json!(scene.pods.labelled("app=agent").list().iter().map(|pod| &pod["spec"]).collect::<Vec<_>>());
    assert!(!agents.to_string().contains("tolerationSeconds"));
    assert_eq!((scene.budgets.names(), scene.writes_to("jobs")), (vec!["tier-deployment-web".to_owned()], vec![]));
    daemon_sets.delete("agent");
}

pub fn the_longest_names_are_accepted_in_all_that_is_derived_from_them(cluster: &Cluster) {
    let scene = cluster.scene("longest-names-that-a-tier-and-its-namespace-can-have-at-all-six");
    scene.add_tier();
    let class = format!("{0}.{0}.{0}.{1}", "c".repeat(63), "c".repeat(61));
    scene.edit_tier(json!({"priorityClassName": class, "disruption": {"pdbMinAvailable": 1}}));
    // Wherever the name is cut, a dot is near.
    let name = "w.".repeat(126) + "w";
    let mut long = scene.web(3);
    long["metadata"]["name"] = json!(name);
    scene.api.apply(&long);
    scene.set_ready("n1", "Unknown");
    eventually_eq("replicas", || scene.deployments.field(&name, "/spec/replicas"), 2);
    eventually_eq("the class", || scene.deployments.field(&name, "/spec/template/spec/priorityClassName"), class);
    eventually_eq("budgets", || scene.budgets.list().len(), 1);
    eventually("an Event", || scene.api.events("Deployment", &name).iter().any(|event| event["reason"] == "Shed"));
}

pub fn scenario_21_the_budget_is_repaired_and_gives_way_to_another(cluster: &Cluster) {
    let scene = cluster.scene("budget");
    scene.start(3);
    scene.edit_tier(json!({"disruption": {"pdbMinAvailable": "50%"}}));
    eventually_eq("Kubernetes' own count", || scene.budget("/status/desiredHealthy"), 2);

    let drift = json!({"metadata": {"labels": null}, "spec": {"minAvailable": null, "maxUnavailable": 1}});
    scene.budgets.patch("tier-deployment-web", drift);
    eventually_eq("the repair", || scene.budget("/spec/minAvailable"), "50%");
    assert_eq!(scene.budget("/metadata/labels")[p("applied-tier")], scene.name);

    cluster.plane.kubectl(["create", "pdb", "theirs", "--selector=app=web", "--max-unavailable=1", "-n", scene.name]);
    scene.expect_reason("WorkloadsSkipped", "ForeignBudget");
    eventually_eq("budgets", || scene.budgets.names(), ["theirs"]);
    scene.budgets.delete("theirs");
    eventually_eq("our budget", || scene.budget("/spec/minAvailable"), "50%");

    scene.deployments.delete("web");
    eventually("the garbage collector to take it", || scene.budgets.list().is_empty());
}
