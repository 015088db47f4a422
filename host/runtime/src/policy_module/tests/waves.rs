use serde_json::json;
use tokio::time::Instant;

use super::module::BUILTINS;
use super::world::{SUBJECTS, World, name, pass};

async fn waiting_subject(world: &World) -> String {
    world.with("image", "v1").await.pop_first().unwrap()
}

#[tokio::test(start_paused = true)]
async fn changes_go_out_in_three_waves_with_a_pause_after_each() {
    let (world, _host) = World::settled(SUBJECTS).await;
    world.release(json!({"image": "v2"})).await;
    for (progress, count) in [("Wave 1/3", 2), ("Wave 2/3", 12)] {
        world.expect_progress(progress).await;
        pass(4900).await;
        assert_eq!(world.with("image", "v2").await.len(), count);
        assert!(world.expect("RollingOut").await.contains(&progress.to_lowercase()));
    }
    world.expect("Current").await;
    let ended = Instant::now();
    assert_eq!(world.with("image", "v2").await.len(), SUBJECTS);
    world.expect_progress("Complete").await;
    assert_eq!((ended.elapsed().as_secs(), world.outcomes().await), (5, vec![json!("Complete"); 2]));
}

#[tokio::test(start_paused = true)]
async fn ten_changes_or_no_pause_make_one_wave_and_no_change_makes_none() {
    for (subjects, spec, waves) in [
        (10, json!({"settings": {"image": "v2"}}), 1),
        (SUBJECTS, json!({"settings": {"image": "v2"}, "rollout": {"pause": "0s"}}), 1),
        (SUBJECTS, json!({"source": "builtin:two"}), 0),
    ] {
        let (world, _host) = World::settled(subjects).await;
        let began = Instant::now();
        world.patch(json!({"spec": spec})).await;
        world.expect("Current").await;
        assert_eq!((began.elapsed().as_secs(), world.written().len()), (0, subjects * waves));
        pass(100).await;
        assert_eq!(world.cluster.events().iter().filter(|event| event["reason"] == "RollingOut").count(), waves);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subject_whose_inputs_change_goes_at_once_and_others_do_not() {
    let (world, host) = World::settled(SUBJECTS).await;
    world.patch(json!({"spec": {"settings": {"image": "v2"}, "rollout": {"pause": "1h"}}})).await;
    world.expect_progress("Wave 1/3").await;
    pass(1000).await;
    for index in 0..SUBJECTS {
        world.annotate(&name(index), json!({"unrelated": "noise"})).await;
    }
    world.annotate(&waiting_subject(&world).await, json!({"input": "1"})).await;
    world.create("late", json!({"managed": ""})).await;
    pass(200).await;
    assert_eq!((world.with("output", "1").await.len(), world.with("image", "v2").await.len()), (1, 4));

    drop(host);
    world.annotate(&waiting_subject(&world).await, json!({"input": "1"})).await;
    let _host = world.host().await;
    pass(500).await;
    assert_eq!((world.with("output", "1").await.len(), world.with("image", "v2").await.len()), (2, 5));
}

#[tokio::test(start_paused = true)]
async fn a_module_that_always_has_something_to_write_has_waves_too() {
    let world = World::new(SUBJECTS, json!({"image": "v1", "wrong": "clock"})).await;
    let _host = world.host().await;
    pass(3000).await;
    world.release(json!({"image": "v2", "wrong": "clock"})).await;
    world.expect_progress("Wave 1/3").await;
    pass(4000).await;
    assert_eq!(world.with("image", "v2").await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_version_that_does_harm_is_rolled_back_from_its_first_wave() {
    let (world, _host) = World::settled(SUBJECTS).await;
    let once_written = |wrong| json!({"image": "v2", "wrong": wrong, "once": "written"});
    for (settings, cause) in [
        (json!({"image": "broken"}), "is no longer Available (and 1 more)"),
        (once_written("trap"), "it trapped"),
        (once_written("error"), "it failed"),
        (once_written("refused"), "the server refuses"),
        (once_written("flap"), "never settles"),
    ] {
        world.release(settings.clone()).await;
        let message = world.expect("RolledBack").await;
        assert!(message.contains(cause), "{message}");
        pass(60_000).await;
        assert_eq!((world.written().len(), world.with("image", "v1").await.len()), (2, SUBJECTS), "{cause}");
        let object = world.object().await;
        assert_eq!(
            (&object["spec"]["settings"], &object["status"]["running"]["settings"]),
            (&settings, &json!({"image": "v1"}))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn it_goes_back_until_one_pause_after_the_last_wave_and_no_later() {
    for (delay, outcome) in [(3000, "RolledBack"), (5500, "Complete")] {
        let (world, _host) = World::settled(3).await;
        world.release(json!({"image": "v2"})).await;
        world.expect("Current").await;
        pass(delay).await;
        world.annotate(&name(0), json!({"down": ""})).await;
        pass(20_000).await;
        assert_eq!(world.outcomes().await[0], outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn trouble_that_passes_or_is_not_the_versions_rolls_nothing_back() {
    let (world, host) = World::settled(SUBJECTS).await;
    world.annotate(&name(0), json!({"down": ""})).await;
    pass(2000).await;
    world.release(json!({"image": "v2"})).await;
    world.expect_progress("Wave 1/3").await;
    pass(500).await;
    let changed = world.with("image", "v2").await.pop_last().unwrap();
    world.annotate(&changed, json!({"down": ""})).await;
    world.annotate(&name(1), json!({"wrong": "trap"})).await;
    pass(2000).await;
    // The object cannot recover while the server is away, and takes a moment afterwards.
    host.set_reachable(false);
    pass(60_000).await;
    host.set_reachable(true);
    pass(1500).await;
    world.annotate(&changed, json!({"down": null})).await;
    world.expect_progress("Wave 2/3").await;
    host.set_reachable(false);
    pass(20_000).await;
    host.set_reachable(true);
    world.expect_progress("Complete").await;
    assert!(world.with("image", "v2").await.len() >= SUBJECTS - 1);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_fails_one_request_in_five_holds_up_no_verdict() {
    fastrand::seed(1);
    for (image, outcome, left) in [("v2", "Complete", "v2"), ("broken", "RolledBack", "v1")] {
        let (world, host) = World::settled(SUBJECTS).await;
        host.set_loss(0.1);
        let settings = json!({"image": image, "liveReads": 2});
        world.patch(json!({"spec": {"settings": settings, "rollout": {"pause": "30s"}}})).await;
        pass(150_000).await;
        assert_eq!(world.outcomes().await, [outcome, "Complete"]);
        assert_eq!(world.with("image", left).await.len(), SUBJECTS);
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_does_not_excuse_an_error_from_before_it() {
    let (world, host) = World::settled(3).await;
    let settings = json!({"image": "v2", "wrong": "error", "once": "written", "on": [name(0)], "liveReads": 1});
    world.patch(json!({"spec": {"settings": settings}})).await;
    world.expect_progress("Verifying").await;
    pass(1000).await;
    host.set_reachable(false);
    pass(30_000).await;
    host.set_reachable(true);
    assert!(world.expect("RolledBack").await.contains("it failed"));
}

#[tokio::test(start_paused = true)]
async fn after_a_failed_write_a_condition_that_the_module_reports_has_longer_to_recover() {
    for (writes, down_for, outcome) in
        [("status", 20_000, "Complete"), ("status", 50_000, "RolledBack"), ("", 20_000, "RolledBack")]
    {
        let (world, host) = World::settled(3).await;
        world.release(json!({"image": "v2", "wrong": writes, "millis": 100})).await;
        world.expect_progress("Verifying").await;
        world.annotate(&name(0), json!({"input": "1", "down": ""})).await;
        pass(50).await;
        host.set_reachable(false);
        pass(200).await;
        host.set_reachable(true);
        pass(down_for).await;
        world.annotate(&name(0), json!({"down": null})).await;
        pass(5000).await;
        assert_eq!(world.outcomes().await, [outcome, "Complete"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subject_that_would_settle_under_neither_version_rolls_nothing_back() {
    let (world, _host) = World::settled(3).await;
    world.release(json!({"image": "v1", "millis": 2})).await;
    world.expect_progress("Verifying").await;
    world.annotate(&name(0), json!({"wrong": "flap"})).await;
    pass(10_000).await;
    assert!(world.cluster.events().iter().any(|event| event["reason"] == "NotSettling"));
    assert_eq!(world.outcomes().await, ["Complete", "Complete"]);
}

#[tokio::test(start_paused = true)]
async fn an_edit_during_the_waves_goes_back_unless_it_is_to_the_same_version() {
    let (world, _host) = World::settled(SUBJECTS).await;
    world.patch(json!({"spec": {"settings": {"image": "v2"}, "rollout": {"pause": "1h"}}})).await;
    world.expect_progress("Wave 1/3").await;
    pass(1000).await;
    world.release(json!({"image": "v3", "wrong": "trap"})).await;
    world.expect("TrialFailed").await;
    pass(1000).await;
    assert_eq!(world.with("image", "v1").await.len(), SUBJECTS);
    assert_eq!(world.outcomes().await, ["TrialFailed", "Superseded", "Complete"]);

    world.written();
    world.release(json!({"image": "broken"})).await;
    world.expect_progress("Wave 1/3").await;
    pass(2000).await;
    world.patch(json!({"spec": {"rollout": {"pause": "1s"}}})).await;
    world.expect("RolledBack").await;
    pass(60_000).await;
    assert_eq!((world.written().len(), world.outcomes().await.len()), (2, 4));
}

#[tokio::test(start_paused = true)]
async fn up_to_date_is_never_said_of_the_version_before() {
    let (world, _host) = World::settled(3).await;
    for image in ["v2", "v3", "v4"] {
        world.release(json!({"image": image})).await;
        world.expect("Current").await;
        assert_eq!(world.with("image", image).await.len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subject_that_holds_up_its_wave_hides_no_harm_to_the_others() {
    let (world, _host) = World::settled(SUBJECTS).await;
    world.release(json!({"image": "v2"})).await;
    world.expect_progress("Wave 1/3").await;
    pass(1000).await;
    world.annotate(&waiting_subject(&world).await, json!({"wrong": "hang"})).await;
    pass(100_000).await;
    world.expect("RollingOut").await;
    world.annotate(&world.with("image", "v2").await.pop_first().unwrap(), json!({"down": ""})).await;
    assert!(world.expect("RolledBack").await.contains("is no longer Available"));
}

#[tokio::test(start_paused = true)]
async fn a_version_that_a_new_host_cannot_load_is_not_taken_for_verified() {
    let (world, host) = World::settled(3).await;
    world.patch(json!({"spec": {"source": "builtin:two", "settings": {"image": "broken"}}})).await;
    world.expect_progress("Verifying").await;
    drop(host);
    let _host = world.host_with(&BUILTINS[..1], false).await;
    pass(20_000).await;
    assert_eq!((world.outcomes().await[0].clone(), world.with("image", "v1").await.len()), (json!("Superseded"), 3));
}
