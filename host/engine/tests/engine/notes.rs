//! Notes between a module's reconcilers.

use std::time::Duration;

use kubewright_engine::cache::{Lookup, Reading, Shape};
use kubewright_model::contract::{Ask, CallError, Collection, Consistency, Note, Plan, Query, ReadError};
use kubewright_model::object::{Filter, Kind, Object, Path, Projection};
use kubewright_offline::testing::{Call, FnGuest};
use serde_json::json;

use crate::world::{World, apply, config_map, each, pass, plan, singleton};

fn noting() -> Result<Plan, CallError> {
    Ok(Plan { note: Some(Note { value: json!(1), labels: [].into() }), ..Plan::default() })
}

async fn count(call: &Call, reconciler: &str, consistency: Consistency) -> Result<Plan, CallError> {
    let notes = call.ask(Ask::List(Query { consistency, ..Query::new(Collection::Notes(reconciler.into())) })).await?;
    let count = notes.as_array().unwrap().len().to_string();
    plan([apply(config_map(&call.request.reconciler), json!({"data": {"count": count}}))])
}

#[tokio::test(start_paused = true)]
async fn a_reader_waits_until_every_subject_has_run_whether_it_tracks_them_or_not() {
    for consistency in [Consistency::Tracked, Consistency::Untracked] {
        let world = World::new();
        for name in ["a", "b"] {
            world.put(&config_map(name), json!({"metadata": {"labels": {"part": ""}}})).await;
        }
        let guest = FnGuest::new("sum", vec![singleton("total"), each("parts", "part")], move |call| async move {
            if call.request.reconciler == "total" {
                return count(&call, "parts", consistency).await;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
            noting()
        });
        let _runner = world.start(guest).await;
        pass(2).await;
        assert_eq!(world.get(&config_map("total")).await["data"]["count"], "2", "{consistency:?}");
        assert_eq!((world.written(), world.event_reasons()), (vec!["total".into()], vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn reconcilers_that_wait_for_each_others_notes_are_reported_and_do_not_hang() {
    for awaited in [["a", "b"], ["b", "a"]] {
        let world = World::new();
        let reconcilers = vec![each("a", "part"), each("b", "part")];
        world.put(&config_map("part"), json!({"metadata": {"labels": {"part": ""}}})).await;
        let guest = FnGuest::new("circle", reconcilers, move |call| async move {
            count(&call, awaited[usize::from(call.request.reconciler == "b")], Consistency::Tracked).await
        });
        let runner = world.start(guest).await;
        pass(5).await;
        let note = world.cluster.events()[0]["note"].to_string();
        assert!(note.contains("which are not ready until"), "{note}");
        assert!(runner.has_run_every_subject() && runner.status().problems.is_empty());
        for name in ["a", "b"] {
            assert_eq!(world.get(&config_map(name)).await["data"]["count"], "0");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn indexes_on_notes_are_swept_and_the_notes_are_not() {
    let (engine, kind) = (World::new().engine().await, Kind::new("kubewright.dev/v1", "Note"));
    let (notes, key) =
        (engine.cache.in_memory(kind.clone(), ReadError::Unavailable("closed".into())), config_map("a").key);
    notes.set(&key, Some(Object::from_value(&kind, &json!({"metadata": key})).unwrap()));
    notes.open();
    for field in 0..100 {
        let filter = Filter { fields: vec![(Path::new(&[&field.to_string()]), "x".into())], ..Filter::default() };
        let lookup = Lookup::new(filter, Shape::Projected(Projection::whole()));
        let (watch_budget, subscriptions) = (&tokio::sync::Semaphore::new(0).into(), &Default::default());
        notes
            .read(
                &lookup,
                Reading { listener: None, about_to_label: None, answer_budget: None, watch_budget, subscriptions },
            )
            .await
            .unwrap();
    }
    assert_eq!(notes.usage().indexes, 100);
    pass(3600).await;
    assert_eq!((notes.usage().indexes, notes.usage().objects), (0, 1));
}
