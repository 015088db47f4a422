//! Plans are checked whole, and their writes are guarded and ordered.

use std::time::Duration;

use kubewright_engine::RunnerConfig;
use kubewright_engine::write::Fence;
use kubewright_model::contract::{
    Collection, Consistency, Dependency, Event, Operation, Plan, Priority, Query, Severity, Write,
};
use kubewright_model::object::{Path, Projection};
use kubewright_offline::testing::{Faults, FnGuest};
use serde_json::json;
use tokio::time::Instant;

use crate::world::{Log, World, apply, config_map, config_maps, each, object, pass, plan, singleton, start_on};

#[tokio::test(start_paused = true)]
async fn a_write_that_was_planned_from_an_old_version_does_not_land_and_is_planned_again_in_silence() {
    let world = World::new();
    world.put(&config_map("a"), json!({"data": {"text": "old"}})).await;
    let guest = FnGuest::new("shout", vec![each("maps", "")], async |call| {
        let text =
            call.get(&config_maps(), &call.request.subject).await?["data"]["text"].as_str().unwrap().to_uppercase();
        pass(2).await;
        plan([Write::new(config_map("a"), Operation::MergePatch(json!({"data": {"text": text}})))])
    });
    let _runner = world.start(guest).await;
    pass(1).await;
    world.put(&config_map("a"), json!({"data": {"text": "new"}})).await;
    pass(10).await;
    assert_eq!(world.get(&config_map("a")).await["data"]["text"], "NEW");
    assert_eq!(world.event_reasons(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_planned_from_a_count_of_old_values_does_not_land() {
    let world = World::new();
    world.put(&config_map("a"), json!({"data": {"text": "old"}})).await;
    let guest = FnGuest::new("count", vec![singleton("one")], async |call| {
        let (projection, consistency) = (Projection::new([Path::new(&["data", "text"])]), Consistency::Untracked);
        let query = Query { projection, consistency, ..Query::new(Collection::Objects(config_maps())) };
        let counts = call.count_values(query).await?;
        pass(2).await;
        plan([Write::new(config_map("a"), Operation::MergePatch(json!({"data": {"counts": counts}})))])
    });
    let _runner = world.start(guest).await;
    pass(1).await;
    world.put(&config_map("a"), json!({"data": {"text": "new"}})).await;
    pass(10).await;
    assert_eq!(world.get(&config_map("a")).await["data"]["counts"], r#"{"new":1}"#);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_holds_back_only_what_needs_it_and_the_next_call_is_told() {
    let (world, (told, note)) = (World::new(), Log::new());
    let guest = FnGuest::new("ordered", vec![singleton("one")], move |call| {
        note(Vec::from_iter(call.request.failed_writes.iter().map(|failed| failed.code)));
        let after = |name, needs_success| Write {
            dependencies: vec![Dependency { write: 0, needs_success }],
            ..apply(config_map(name), json!({"data": {"a": "b"}}))
        };
        let first = Write::new(config_map("missing"), Operation::MergePatch(json!({"data": {"a": "b"}})));
        std::future::ready(plan([first, after("dependent", true), after("later", false)]))
    });
    let _runner = world.start(guest).await;
    pass(60).await;
    assert_eq!((world.written(), &told.take()[..2]), (vec!["later".into()], &[vec![], vec![404]][..]));
    world.put(&config_map("missing"), json!({})).await;
    pass(60).await;
    assert_eq!((world.written(), told.take().pop()), (vec!["missing".into(), "dependent".into()], Some(vec![])));
}

#[tokio::test(start_paused = true)]
async fn one_write_outside_the_permissions_refuses_the_whole_plan() {
    let world = World::new();
    let mut guest = FnGuest::new("greedy", vec![singleton("one")], async |_| {
        plan(
            [config_map("allowed"), object("v1", "Secret", Some("default"), "s")]
                .map(|it| apply(it, json!({"data": {"a": ""}}))),
        )
    });
    guest.description.permissions[0].resources = vec!["configmaps".into()];
    let runner = world.start(guest).await;
    pass(60).await;
    assert_eq!(world.written(), [""; 0]);
    assert!(runner.status().problems.values().any(|it| it.contains("may not patch secrets")));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_before_a_lease_is_held_or_after_it_runs_out() {
    let (world, fence) = (World::new(), Fence::closed());
    let guest = FnGuest::new("led", vec![singleton("one")], async |_| {
        plan([apply(config_map("a"), json!({"data": {"a": "b"}}))])
    });
    let config = RunnerConfig { fence: fence.clone(), ..RunnerConfig::trusting(guest.into_module()) };
    let runner = start_on(&world.engine().await, config);
    pass(60).await;
    assert_eq!((world.written().len(), runner.status().differences.len()), (0, 1));
    fence.open_until(Instant::now() + Duration::from_secs(10));
    pass(11).await;
    assert_eq!(world.written(), ["a"]);
    world.delete(&config_map("a")).await;
    pass(60).await;
    assert_eq!(world.written(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_lets_the_write_in_flight_land_and_starts_no_other() {
    for priority in [Priority::Urgent, Priority::Normal, Priority::Background] {
        let world = World::new();
        let guest = FnGuest::new("busy", vec![singleton("one")], move |_| async move {
            let write = |index: usize| apply(config_map(&index.to_string()), json!({"data": {"a": "b"}}));
            plan((0..5).map(|index| Write { priority, ..write(index) }))
        });
        let mut config = RunnerConfig::trusting(guest.into_module());
        (config.limits.concurrent_writes, config.limits.concurrent_urgent_writes) = (1, 1);
        world.network.set_faults(Faults { delay: Duration::from_secs(1), ..Faults::default() });
        let runner = start_on(&world.engine().await, config);
        while runner.write_load().in_flight == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        runner.stop().await;
        assert!(world.get(&config_map("0")).await.is_object());
        pass(60).await;
        assert_eq!(world.written(), ["0"], "{priority:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_for_each_of_thousands_of_objects_is_sent() {
    let world = World::new();
    let guest = FnGuest::new("news", vec![singleton("one")], async |_| {
        let event = |index: usize| Event {
            regarding: Some(config_map(&index.to_string())),
            ..Event::new(Severity::Normal, "Seen", "Look", "it was seen".to_owned())
        };
        Ok(Plan { events: (0..5000).map(event).collect(), ..Plan::default() })
    });
    let _runner = world.start(guest).await;
    pass(60).await;
    assert_eq!(world.event_reasons().len(), 5000);
}
