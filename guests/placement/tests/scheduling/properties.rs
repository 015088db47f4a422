//! Seeded random hubs, and what must hold on every one.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fastrand::Rng;
use itertools::Itertools;
use kubewright_sdk::prelude::*;
use kubewright_sdk::{Consistency, WriteId};
use placement::Scheduler;
use placement::api::*;

use crate::hub::{Hub, RECONCILER, by_usage, entries, key, names};

const KEYS: [&str; 2] = ["zone", "rack"];

fn random_cluster(rng: &mut Rng, hub: &mut Hub, name: &str) {
    hub.labelled(name, json!({"zone": rng.u8(..3).min(rng.u8(..4)).to_string(), "rack": rng.u8(..4).to_string()}));
    hub.usage(name, rng.i64(-100..=100));
}

fn random_hub(rng: &mut Rng, size: usize) -> Hub {
    let mut hub = Hub::with_clusters([""; 0]);
    (0..size).for_each(|number| random_cluster(rng, &mut hub, &format!("c{number}")));
    hub
}

fn random_groups(rng: &mut Rng) -> Value {
    let named = (0..rng.usize(..3)).map(|index| {
        let labels = json!({KEYS[rng.usize(..2)]: rng.u8(..3).to_string()});
        json!({"groupName": format!("g{index}"), "groupClusterSelector": {"labelSelector": {"matchLabels": labels}}})
    });
    let named: Vec<_> = named.collect();
    let sizes = [json!("100%"), json!("100%"), json!("28%"), json!(100), json!(rng.u8(7..150))];
    json!({"groupStrategy": {"decisionGroups": named, "clustersPerDecisionGroup": rng.choice(sizes)}})
}

fn random_spec(rng: &mut Rng, size: usize) -> Value {
    let mut policy = by_usage();
    policy["mode"] = json!(rng.choice(["Exact", "Additive"]));
    json!({
        "numberOfClusters": rng.bool().then(|| rng.usize(..size + 10)),
        "sortBy": rng.choice(["ClusterName", "Score"]),
        "scoreRateLimit": "0s",
        "prioritizerPolicy": policy,
        "decisionStrategy": random_groups(rng),
    })
}

fn assert_within_limit(hub: &Hub, seed: u64) {
    assert!(hub.decisions().iter().all(|decision| entries(decision).len() <= MAX_ENTRIES), "seed {seed}");
}

#[test]
fn counts_add_up_and_each_cluster_is_listed_once_in_objects_of_100_at_most() {
    for seed in 0..25 {
        let rng = &mut Rng::with_seed(seed);
        let size = rng.usize(..260);
        let (mut hub, spec) = (random_hub(rng, size), random_spec(rng, size));
        let expected = spec["numberOfClusters"].as_u64().map_or(size, |wanted| size.min(wanted as usize));
        hub.place(spec);
        assert_within_limit(&hub, seed);
        assert!(hub.selected().len() == expected && hub.selected().iter().all_unique(), "seed {seed}");
        let status: PlacementStatus = serde_json::from_value(hub.status()).unwrap();
        let grouped: i32 = status.decision_groups.iter().map(|group| group.cluster_count).sum();
        assert_eq!([status.number_of_selected_clusters.unwrap_or(0), grouped], [expected as i32; 2], "seed {seed}");
        let listed = status.decision_groups.iter().flat_map(|group| &group.decisions).map(|name| json!(name));
        assert!(listed.eq(hub.decisions().iter().map(|decision| decision["metadata"]["name"].clone())), "seed {seed}");
    }
}

/// Makes one pass. Tells whether it wrote, and whether its own writes to the decisions would wake it.
fn pass(hub: &mut Hub) -> (bool, bool) {
    let follows = Rc::new(Cell::new(false));
    let noted = follows.clone();
    hub.0.fail_reads(move |read| {
        let is_of_own_decisions = read.selector.keys().eq([PLACEMENT_LABEL]);
        noted.set(noted.get() || (is_of_own_decisions && read.consistency == Consistency::Tracked));
        None
    });
    let writes = hub.0.step::<Scheduler>(RECONCILER, &key("p")).unwrap();
    hub.0.heal();
    (!writes.is_empty(), follows.get())
}

#[test]
fn a_pass_that_asks_for_no_other_leaves_nothing_to_do() {
    let mut saved = 0;
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let mut hub = random_hub(rng, 8);
        for _ in 0..8 {
            let mut spec = random_spec(rng, 8);
            spec["scoreRateLimit"] = json!(rng.choice(["0s", "1m", "1m"]));
            let (name, effect) = (format!("c{}", rng.u8(..10)), rng.choice(["NoSelect", "NoSelectIfNew"]));
            let change = rng.u8(..5);
            match change {
                0 => hub.cluster(&name, json!({"spec": {"taints": [{"key": "t", "effect": effect}]}})),
                1 => spec["numberOfClusters"] = json!(-1),
                2 => hub.0.fail_writes(|write| (write.target.kind == DECISION).then_some((500, "InternalError"))),
                _ => random_cluster(rng, &mut hub, &name),
            }
            hub.declare("p", spec);
            let mut last = pass(&mut hub);
            if change == 2 {
                // The host retries a refused write.
                last = pass(&mut hub);
            }
            while last.1 {
                last = pass(&mut hub);
            }
            assert_eq!(hub.plan().writes, [], "seed {seed}");
            saved += usize::from(last.0);
        }
    }
    assert!(saved > 20, "only {saved} passes that wrote were the last");
}

/// Carries out the plan in a random order that the host could choose, looking at the hub after each write.
fn run_in_any_order(rng: &mut Rng, hub: &mut Hub, plan: &Plan, stop_after: usize, mut check: impl FnMut(&Hub)) {
    let mut waiting: BTreeSet<usize> = (0..plan.writes.len()).collect();
    for _ in 0..stop_after.min(plan.writes.len()) {
        let is_ready = |index: &usize| {
            let write = &plan.writes[*index];
            write.after.iter().all(|WriteId(earlier)| !waiting.contains(&(*earlier as usize)))
                && waiting.range(..index).all(|earlier| plan.writes[*earlier].target != write.target)
        };
        let index = rng.choice(waiting.iter().copied().filter(is_ready).collect::<Vec<_>>()).unwrap();
        waiting.remove(&index);
        let mut alone = plan.writes[index].clone();
        alone.after.clear();
        hub.0.apply(&Plan::from_iter([alone]));
        check(hub);
    }
}

#[test]
fn a_cluster_that_stays_is_never_absent_in_any_order_of_writes_even_across_a_crash() {
    let mut spares = 0;
    for seed in 0..25 {
        let rng = &mut Rng::with_seed(seed);
        let size = rng.usize(20..330);
        let mut hub = random_hub(rng, size);
        let mut spec = random_spec(rng, size);
        spec["prioritizerPolicy"] = by_usage();
        hub.place(spec.clone());
        for _ in 0..rng.usize(1..40) {
            let name = format!("c{}", rng.usize(..size + 20));
            random_cluster(rng, &mut hub, &name);
        }
        if rng.bool() {
            spec["decisionStrategy"] = random_groups(rng);
        }
        hub.declare("p", spec);
        let mut undisturbed = hub.clone();
        undisturbed.settle();
        let staying = &BTreeSet::from_iter(hub.selected()) & &BTreeSet::from_iter(undisturbed.selected());

        for stop_after in [rng.usize(..8), usize::MAX] {
            let plan = hub.plan();
            let is_created =
                |delete: &&Write| plan.writes.iter().filter(|write| write.target == delete.target).count() > 1;
            spares += plan
                .writes
                .iter()
                .filter(|write| write.operation == kubewright_sdk::Operation::Delete)
                .filter(is_created)
                .count();
            run_in_any_order(rng, &mut hub, &plan, stop_after, |hub| {
                assert!(staying.is_subset(&hub.selected().into_iter().collect()), "seed {seed}");
                assert_within_limit(hub, seed);
            });
        }
        let layout = |hub: &Hub| {
            hub.decisions().iter().map(|each| (each["metadata"]["labels"].clone(), names(each))).collect_vec()
        };
        assert_eq!(layout(&hub), layout(&undisturbed), "seed {seed}");
    }
    assert!(spares > 0, "no seed made full objects swap clusters");
}

/// The greatest skew over the last of the keys, within any domain of the earlier ones.
fn skew(hub: &Hub, keys: &[&str]) -> usize {
    let selected = hub.selected();
    let mut counts = BTreeMap::<Vec<String>, BTreeMap<String, usize>>::new();
    for cluster in hub.0.list(&CLUSTER) {
        let is_selected = selected.iter().any(|name| cluster["metadata"]["name"] == *name);
        let mut values = keys.iter().map(|key| cluster["metadata"]["labels"][key].to_string()).collect_vec();
        let domain = values.pop().unwrap();
        *counts.entry(values).or_default().entry(domain).or_default() += usize::from(is_selected);
    }
    let skews = counts.values().filter_map(|family| family.values().minmax().into_option());
    skews.map(|(fewest, most)| most - fewest).max().unwrap_or(0)
}

#[test]
fn strict_constraints_hold_when_clusters_are_chosen_and_evict_none_later() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let size = rng.usize(1..25);
        let (mut hub, mut spec) = (random_hub(rng, size), random_spec(rng, size));
        let terms = KEYS[..rng.usize(1..=2)].iter().map(|key| (*key, rng.usize(1..4), rng.bool())).collect_vec();
        let constraints = terms.iter().map(|(key, max_skew, strict)| {
            let when = if *strict { "DoNotSchedule" } else { "ScheduleAnyway" };
            json!({"topologyKey": key, "topologyKeyType": "Label", "maxSkew": max_skew, "whenUnsatisfiable": when})
        });
        spec["spreadPolicy"] = json!({"spreadConstraints": constraints.collect_vec()});
        let spread = json!({"scoreCoordinate": {"builtIn": "Spread"}, "weight": rng.i8(-1..3)});
        spec["prioritizerPolicy"]["configurations"].as_array_mut().unwrap().push(spread);
        let wanted = spec["numberOfClusters"].as_u64().map_or(size, |wanted| size.min(wanted as usize));
        hub.place(spec);
        for (depth, (_, max_skew, strict)) in terms.iter().enumerate() {
            assert!(!strict || skew(&hub, &KEYS[..=depth]) <= *max_skew, "seed {seed}");
        }
        let is_strict = terms.iter().any(|(_, _, strict)| *strict);
        assert!(hub.selected().len() == wanted || is_strict, "seed {seed}");

        // Clusters move between domains, and to new ones. With equal scores, none has a claim to another's place.
        (0..size).for_each(|number| hub.usage(&format!("c{number}"), 0));
        hub.settle();
        for _ in 0..2 {
            let before = BTreeSet::from_iter(hub.selected());
            let labels = json!({"zone": rng.u8(..6).to_string(), "rack": rng.u8(..6).to_string()});
            hub.labelled(&format!("c{}", rng.usize(..size + 3)), labels);
            hub.settle();
            assert!(before.is_subset(&hub.selected().into_iter().collect()), "seed {seed}");
        }
    }
}

#[test]
fn the_order_of_clusters_sets_and_predicates_makes_no_difference() {
    for seed in 0..25 {
        let rng = &mut Rng::with_seed(seed);
        let mut objects = random_hub(rng, 12).0.objects();
        let mut spec = random_spec(rng, 12);
        spec["prioritizerPolicy"] = by_usage();
        let mut predicates = ["0", "1"]
            .map(|zone| json!({"requiredClusterSelector": {"labelSelector": {"matchLabels": {"zone": zone}}}}));
        let mut sets = ["main", "unbound"];
        let outcomes = (0..2).map(|_| {
            rng.shuffle(&mut objects);
            predicates.reverse();
            sets.reverse();
            (spec["predicates"], spec["clusterSets"]) = (json!(predicates), json!(sets));
            let mut hub = Hub::empty();
            hub.declare("p", spec.clone());
            // Settling after each object makes the order of arrival real.
            for object in &objects {
                hub.0.add(object.clone());
                hub.settle();
            }
            (hub.selected(), hub.listed("score"), hub.status()["decisionGroups"].clone())
        });
        assert!(outcomes.collect_vec().iter().all_equal(), "seed {seed}");
    }
}
