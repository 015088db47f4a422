//! Timers, events and the repair of decisions.

use kubewright_sdk::Source;
use kubewright_sdk::prelude::*;
use placement::api::*;

use crate::hub::{Hub, cel, key, object};

fn tainted(hub: &mut Hub, effect: &str) {
    let taint = json!({"key": "t", "effect": effect, "timeAdded": hub.0.now});
    hub.cluster("a", json!({"spec": {"taints": [taint]}}));
}

fn tolerating(seconds: i64) -> Value {
    json!({"tolerations": [{"key": "t", "operator": "Exists", "tolerationSeconds": seconds}]})
}

#[test]
fn a_cluster_leaves_when_its_toleration_ends() {
    let mut hub = Hub::with_clusters([""; 0]);
    tainted(&mut hub, "NoSelect");
    hub.place(tolerating(30));
    let end = hub.0.now + Duration::from_secs(30);
    assert_eq!((hub.selected().len(), hub.0.next_requeue()), (1, Some(end)));
    hub.0.now = end;
    hub.settle();
    assert_eq!(hub.decisions()[0]["status"], json!({"decisions": []}));
    assert_eq!(hub.status()["numberOfSelectedClusters"], 0);
}

#[test]
fn toleration_seconds_apply_to_no_select_if_new_and_never_overflow() {
    for (seconds, selected) in [(i64::MIN, 0), (0, 0), (1, 1), (10_000_000_000, 1), (i64::MAX, 1)] {
        let mut hub = Hub::with_clusters([""; 0]);
        tainted(&mut hub, "NoSelectIfNew");
        hub.place(tolerating(seconds));
        assert_eq!(hub.selected().len(), selected, "{seconds}");
    }
}

#[test]
fn foreign_labels_stay_and_a_lost_owner_returns() {
    let mut hub = Hub::with_clusters(["a"]);
    hub.place(json!({}));
    let owners = hub.decisions()[0]["metadata"]["ownerReferences"].clone();
    let damage = json!({"labels": {"team": "x", GROUP_INDEX_LABEL: "7"}, "ownerReferences": null});
    hub.0.patch(&DECISION, &key("p-decision-1"), json!({"metadata": damage}));
    hub.settle();
    let metadata = &hub.decisions()[0]["metadata"];
    assert_eq!(
        metadata["labels"],
        json!({"team": "x", PLACEMENT_LABEL: "p", GROUP_INDEX_LABEL: "0", GROUP_NAME_LABEL: ""})
    );
    assert_eq!(metadata["ownerReferences"], owners);
}

#[test]
fn an_unlabelled_object_with_a_decisions_name_is_reused() {
    let mut hub = Hub::with_clusters(["a"]);
    let fields = json!({"metadata": {"uid": "kept"}, "status": {"decisions": [{"clusterName": "gone", "reason": ""}]}});
    hub.0.add(object(&DECISION, &key("p-decision-1"), fields));
    hub.place(json!({}));
    assert_eq!((hub.selected(), &hub.decisions()[0]["metadata"]["uid"]), (vec!["a".into()], &json!("kept")));
}

#[test]
fn conditions_of_other_types_are_kept_and_a_placement_being_deleted_is_left_alone() {
    let mut hub = Hub::with_clusters(["a"]);
    hub.declare("p", json!({}));
    hub.0.patch(&PLACEMENT, &key("p"), json!({"status": {"conditions": [{"type": "Other", "status": "True"}]}}));
    hub.settle();
    let types: Vec<_> = (0..3).map(|index| hub.status()["conditions"][index]["type"].clone()).collect();
    assert_eq!(types, ["Other", "PlacementMisconfigured", "PlacementSatisfied"]);
    hub.0.patch(&PLACEMENT, &key("p"), json!({"metadata": {"finalizers": ["x"], "deletionTimestamp": hub.0.now}}));
    hub.cluster("b", json!({}));
    assert_eq!(hub.settle(), []);
}

#[test]
fn events_are_ocms() {
    let mut hub = Hub::with_clusters(["a", "b"]);
    hub.place(json!({"numberOfClusters": 1}));
    let sent: Vec<_> = hub.0.events.iter().map(|event| [&event.reason, &event.action, &event.message]).collect();
    assert_eq!(
        sent,
        [
            [
                "DecisionCreate",
                "DecisionCreated",
                "Decision p-decision-1 is created with placement p in namespace apps"
            ],
            [
                "DecisionUpdate",
                "DecisionUpdated",
                "Decision p-decision-1 is updated with placement p in namespace apps"
            ],
            ["ScoreUpdate", "ScoreUpdated", "a:100 b:100 "],
        ]
    );
    let related = Some(DECISION.at(key("p-decision-1")));
    assert!(
        hub.0
            .events
            .iter()
            .all(|event| event.related == related && event.reporter.as_deref() == Some("placement-controller"))
    );
}

#[test]
fn a_long_list_of_scores_is_cut() {
    let mut hub = Hub::with_clusters((100..300).map(|number| format!("cl{number}")));
    hub.place(json!({"numberOfClusters": 1}));
    let message = &hub.events("ScoreUpdate")[0].message;
    assert!(message.len() == 1006 && message.ends_with("cl199:100 ......"), "{message}");
}

#[test]
fn cel_reads_only_the_scores_of_the_clusters_that_it_judges_or_spells_out() {
    let mut hub = Hub::with_clusters([""; 0]);
    for (name, zone, usage) in [("a", "x", 1), ("b", "y", 1), ("c", "y", 0), ("other", "z", 7)] {
        hub.labelled(name, json!({"zone": zone}));
        hub.usage(name, usage);
    }
    let in_zones = |test: &str| {
        let predicate = |zone| cel(&format!("managedCluster.metadata.labels.zone == '{zone}' && {test}"))[0].take();
        json!({"predicates": [predicate("x"), predicate("y")]})
    };
    hub.0.fail_reads(|read| {
        let may_include_other = read.namespaces.as_ref().is_none_or(|all| all.iter().any(|name| name == "other"));
        (read.source == Source::Objects(SCORE) && may_include_other).then(|| ReadError::Denied("too wide".into()))
    });
    for name in ["'usage'", "'us' + 'age'"] {
        hub.place(in_zones(&format!("managedCluster.scores({name})[0].value == 1")));
        assert_eq!(hub.selected(), ["a", "b"], "{name}");
    }
    hub.0.heal();
    let others = "dyn({'metadata': {'name': 'other'}}).scores('usage')[0].value";
    hub.place(in_zones(&format!("managedCluster.scores('usage')[0].value + {others} == 7")));
    assert_eq!(hub.selected(), ["c"]);
}
