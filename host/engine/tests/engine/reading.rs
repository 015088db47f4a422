//! Reads are the subscriptions.

use std::collections::BTreeMap;

use kubewright_engine::RunnerConfig;
use kubewright_model::contract::{Ask, Collection, Grant, Query};
use kubewright_model::core_kinds::LAST_APPLIED;
use kubewright_model::object::{Filter, Kind, Path, Projection};
use kubewright_offline::testing::{Faults, FnGuest};
use serde_json::{Value, json};

use crate::world::{Log, World, config_map, config_maps, each, pass, plan, singleton, start_on};

/// Notes `data.a` of the ConfigMap `input` at each call, or the read's error.
fn reader() -> (FnGuest, Log<Value>) {
    let (log, note) = Log::new();
    let guest = FnGuest::new("reader", vec![singleton("one")], move |call| {
        let note = note.clone();
        async move {
            let (filter, projection) =
                (Filter::key(&config_map("input").key), Projection::new([Path::new(&["data", "a"])]));
            let read =
                call.ask(Ask::Get(Query { filter, projection, ..Query::new(Collection::Objects(config_maps())) }));
            note(read.await.map_or_else(|_| json!("failed"), |object| object["data"]["a"].clone()));
            plan([])
        }
    });
    (guest, log)
}

#[tokio::test(start_paused = true)]
async fn a_subject_runs_when_and_only_when_what_it_read_changes() {
    let (world, (guest, seen)) = (World::new(), reader());
    let _runner = world.start(guest).await;
    for (name, data) in [
        ("other", json!({"a": "0"})),
        ("input", json!({"a": "1"})),
        ("input", json!({"b": "2"})),
        ("input", json!({"a": "3"})),
    ] {
        pass(100).await;
        world.put(&config_map(name), json!({"data": data})).await;
    }
    pass(1).await;
    world.delete(&config_map("input")).await;
    pass(1).await;
    assert_eq!(seen.take(), [json!(null), json!("1"), json!("3"), json!(null)]);
}

#[tokio::test(start_paused = true)]
async fn a_long_list_is_right_after_each_change_and_after_many_that_wake_nobody() {
    let (world, (seen, note)) = (World::new(), Log::new());
    let guest = FnGuest::new("lister", vec![singleton("one")], move |call| {
        let note = note.clone();
        async move {
            let projection = Projection::new([Path::new(&["data", "a"])]);
            let mut query = Query { projection, ..Query::new(Collection::Objects(config_maps())) };
            query.filter.selector = "listed".parse().unwrap();
            note(call.ask(Ask::List(query)).await?);
            plan([])
        }
    });
    let (mut random, mut expected) = (fastrand::Rng::with_seed(1), BTreeMap::new());
    let mut put = async |index: usize, a: Option<usize>| {
        let data = json!({"a": a.map(|it| it.to_string())});
        let labels = json!({"listed": a.map(|_| "")});
        world.put(&config_map(&format!("{index:03}")), json!({"metadata": {"labels": labels}, "data": data})).await;
        expected.remove(&index);
        expected.extend(a.map(|_| (index, json!({"data": data}))));
        Value::from_iter(expected.values().cloned())
    };
    for index in 0..200 {
        put(index, Some(0)).await;
    }
    let _runner = world.start(guest).await;
    for step in 1..=40 {
        let expected = put(random.usize(..200), (step % 4 != 0).then_some(step)).await;
        for unread in 0..if step % 10 == 0 { 300 } else { 0 } {
            world.put(&config_map("100"), json!({"data": {"b": unread.to_string()}})).await;
        }
        pass(2).await;
        assert_eq!(seen.take().pop(), Some(expected), "{step}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_can_only_be_listed_is_polled_and_never_fails() {
    for code in [405, 403] {
        let (world, (guest, seen)) = (World::new(), reader());
        world.network.set_faults(Faults { watch_refusal: Some(code), ..Faults::default() });
        world.put(&config_map("input"), json!({"data": {"a": "1"}})).await;
        let _runner = world.start(guest).await;
        pass(300).await;
        world.put(&config_map("input"), json!({"data": {"a": "2"}})).await;
        pass(16).await;
        assert_eq!(seen.take(), ["1", "2"], "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_list_that_fails_is_an_error_and_not_absence() {
    let (world, (guest, seen)) = (World::new(), reader());
    world.put(&config_map("input"), json!({"data": {"a": "1"}})).await;
    let engine = world.engine().await;
    world.network.set_faults(Faults { failure: 1.0, ..Faults::default() });
    let _runner = start_on(&engine, RunnerConfig::trusting(guest.into_module()));
    pass(100).await;
    world.network.set_faults(Faults::default());
    pass(10).await;
    assert_eq!(seen.take(), ["failed", "1"]);
}

#[tokio::test(start_paused = true)]
async fn a_subject_that_is_granted_by_name_outlives_the_other_modules_watch_that_held_it() {
    let (world, web) = (World::new(), config_map("web"));
    world.put(&web, json!({"metadata": {"labels": {"tier": "gold"}}})).await;
    let engine = world.engine().await;
    let labelled = FnGuest::new("labelled", vec![each("maps", "tier")], async |_| plan([]));
    let _labelled = start_on(&engine, RunnerConfig::trusting(labelled.into_module()));
    pass(1).await;

    let (seen, note) = Log::new();
    let mut named = FnGuest::new("named", vec![each("maps", "")], move |call| {
        let note = note.clone();
        async move {
            note(call.get(&config_maps(), &call.request.subject).await?["data"]["n"].clone());
            plan([])
        }
    });
    let permission = &mut named.description.permissions[0];
    (permission.namespaces, permission.names) = (Some(vec!["default".into()]), Some(vec!["web".into()]));
    let _named = start_on(&engine, RunnerConfig::trusting(named.into_module()));
    pass(1).await;
    world.put(&web, json!({"metadata": {"labels": {"tier": null}}})).await;
    pass(100).await;
    world.put(&web, json!({"data": {"n": "later"}})).await;
    pass(1).await;
    assert_eq!(seen.take().last().unwrap(), "later");
}

#[tokio::test(start_paused = true)]
async fn a_missing_kind_is_reported_unless_the_module_only_integrates_with_it() {
    let crd = |kind| json!({"spec": {"group": "acme.example", "names": {"kind": kind}}});
    for (crds, reported) in [(vec![], true), (vec![crd("Widget")], true), (vec![crd("Other")], false)] {
        let mut widgets = each("widgets", "");
        widgets.subject = Some(Kind::new("acme.example/v1", "Widget"));
        let mut guest = FnGuest::new("acme", vec![widgets], async |_| plan([]));
        guest.description.crds = crds;
        let runner = World::new().start(guest).await;
        pass(1).await;
        assert_eq!(runner.status().unlisted.contains_key("widgets"), reported);
        assert!(runner.has_run_every_subject());
    }
}

#[tokio::test(start_paused = true)]
async fn modules_that_share_a_long_list_each_see_what_their_own_grants_show() {
    let world = World::new();
    for index in 0..200 {
        let annotations = json!({"open": "a", LAST_APPLIED: "b"});
        world.put(&config_map(&index.to_string()), json!({"metadata": {"annotations": annotations}})).await;
    }
    let (engine, mut runners) = (world.engine().await, Vec::new());
    let annotations = || vec![Path::new(&["metadata", "annotations"])];
    for is_limited in [false, false, true, false, true] {
        let (seen, note) = Log::new();
        let guest = FnGuest::new("lister", vec![singleton("one")], move |call| {
            let (note, projection) = (note.clone(), Projection::new(annotations()));
            async move {
                let query = Query { projection, ..Query::new(Collection::Objects(config_maps())) };
                note(call.ask(Ask::List(query)).await?.to_string().matches(LAST_APPLIED).count());
                plan([])
            }
        });
        let mut config = RunnerConfig::trusting(guest.into_module());
        let limited = Grant { fields: Some(annotations()), ..config.permissions.asked[0].clone() };
        config.permissions.granted = is_limited.then(|| vec![limited]);
        runners.push(start_on(&engine, config));
        pass(1).await;
        assert_eq!(seen.take(), [if is_limited { 0 } else { 200 }]);
    }
}
