use futures::FutureExt;
use kubewright_model::object::{Kind, Object};

use super::*;
use crate::schedule::Pause;

fn queue_of(name: &str) -> (Queue, SubjectId, WorkCount) {
    let work = WorkCount { engine: tokio::sync::watch::Sender::new(0), module: Default::default() };
    let (queue, key) = (Queue::new(vec![false], work.clone(), CancellationToken::new()), Key::new(None, name));
    queue.set_member(0, 0, &key, true);
    (queue, SubjectId { reconciler: 0, key }, work)
}

fn resume(timer: Option<(Duration, Trigger)>, pause: Pause) -> Next {
    let timer = timer.map(|(delay, trigger)| (delay, Cause { outside: trigger == Trigger::Timer, trigger }));
    Next::Resume { timer, pause }
}

fn object(name: &str) -> ObjectRef {
    ObjectRef { kind: Kind::new("v1", "Node"), key: Key::new(None, name) }
}

#[tokio::test(start_paused = true)]
async fn wakes_during_a_run_become_one_further_run() {
    let (queue, subject, work) = queue_of("a");
    let ticket = queue.next().await;
    (0..3).for_each(|_| queue.wake(&subject, Trigger::Changed(object("input").into())));
    assert!(queue.next().now_or_never().is_none() && ticket.superseded.is_cancelled());
    queue.finish(&subject, resume(None, Pause::default()), &HashSet::new(), || drop(ticket));
    assert_eq!(queue.next().await.cause.trigger, Trigger::Changed(object("input").into()));
    queue.finish(&subject, resume(None, Pause::default()), &HashSet::new(), || ());
    assert!(queue.next().now_or_never().is_none());
    assert_eq!(work.module.get(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_subject_that_leaves_runs_until_it_succeeds_and_is_then_forgotten() {
    let (queue, subject, _) = queue_of("a");
    queue.set_member(0, 0, &subject.key, false);
    queue.next().await;
    let retry = resume(Some((Duration::ZERO, Trigger::Retry)), Pause::default());
    assert_eq!(queue.finish(&subject, retry, &HashSet::new(), || ()), None);
    queue.next().await;
    let resync = resume(Some((Duration::from_secs(60), Trigger::Timer)), Pause::default());
    assert_eq!(queue.finish(&subject, resync, &HashSet::new(), || ()), Some(()));
    assert_eq!(queue.subject_count(), 0);
}

#[tokio::test(start_paused = true)]
async fn after_a_swap_a_subject_that_changed_passes_the_settled_ones() {
    let (old, _, work) = queue_of("a");
    ["b", "c", "d", "e"].iter().for_each(|name| old.set_member(0, 0, &Key::new(None, name), true));
    for _ in ["a", "b", "c", "d", "e"] {
        old.finish(&old.next().await.subject, resume(None, Pause::default()), &HashSet::new(), || ());
    }
    let change = |name| old.wake(&SubjectId { reconciler: 0, key: Key::new(None, name) }, Trigger::Timer);
    change("e");
    let new = std::sync::Arc::new(Queue::new(vec![false], work, CancellationToken::new()));
    old.hand_over(&new, vec![Some(0)]);
    change("d");

    let mut order = String::new();
    while old.relieved().now_or_never().is_none() {
        order += &new.next().await.subject.key.name;
    }
    assert_eq!(order, "eadbc");
    assert!(new.next().now_or_never().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_resting_subject_stays_busy_and_runs_when_its_rest_ends() {
    let (queue, subject, work) = queue_of("a");
    for (rest, runs) in [(Duration::from_millis(1), true), (Duration::from_secs(3600), false)] {
        queue.next().await;
        queue.finish(&subject, resume(None, Pause { any: rest, ..Pause::default() }), &HashSet::new(), || ());
        queue.wake(&subject, Trigger::Changed(object("input").into()));
        assert_eq!((work.module.get(), queue.depth()), (1, 1));
        assert!(runs || queue.next().now_or_never().is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn a_held_subject_wakes_for_outside_causes_only() {
    let (queue, subject, _) = queue_of("a");
    queue.next().await;
    queue.set_targets(&subject, [object("output")].iter());
    queue.wake(&subject, Trigger::Changed(object("output").into()));
    queue.finish(
        &subject,
        resume(None, Pause { own: Duration::from_secs(3600), ..Pause::default() }),
        &HashSet::new(),
        || (),
    );
    assert!(queue.next().now_or_never().is_none());
    queue.wake(&subject, Trigger::Changed(object("input").into()));
    assert!(queue.next().now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_change_does_not_wait_for_a_timer_and_is_not_taken_for_it() {
    let (queue, subject, work) = queue_of("a");
    queue.next().await;
    queue.set_targets(&subject, [object("output")].iter());
    let hourly = || resume(Some((Duration::from_secs(3600), Trigger::Timer)), Pause::default());
    queue.finish(&subject, hourly(), &HashSet::new(), || ());
    assert_eq!((work.module.get(), queue.depth()), (0, 0));
    queue.wake(&subject, Trigger::Changed(object("output").into()));
    let cause = queue.next().now_or_never().unwrap().cause;
    assert_eq!(cause, Cause { trigger: Trigger::Changed(object("output").into()), outside: false });
    queue.finish(&subject, hourly(), &HashSet::new(), || ());
    let started = Instant::now();
    assert_eq!((queue.next().await.cause.trigger, started.elapsed().as_secs()), (Trigger::Timer, 3600));
}

#[tokio::test(start_paused = true)]
async fn changes_that_may_be_a_runs_own_do_not_pile_up() {
    let (queue, subject, _) = queue_of("a");
    let state = |version: u32| {
        let json = serde_json::json!({"metadata": {"name": "output", "resourceVersion": version.to_string()}});
        ObjectState::of(None, Some(&Object::from_value(&object("output").kind, &json).unwrap()))
    };
    for (versions, runs_again) in [(100, true), (1, false)] {
        queue.next().await;
        queue.set_targets(&subject, [object("output")].iter());
        (0..100).for_each(|heard| queue.wake_unless_own(&subject, object("output"), state(heard % versions)));
        assert!(queue.subjects.lock().entries[&subject].run.as_ref().unwrap().maybe_own.len() <= 2);
        queue.finish(&subject, resume(None, Pause::default()), &[state(0)].into(), || ());
        assert_eq!(!queue.is_settled(&subject), runs_again);
    }
}

#[tokio::test(start_paused = true)]
async fn a_halted_subject_never_runs_and_is_no_unfinished_work() {
    let (queue, subject, work) = queue_of("a");
    queue.next().await;
    queue.wake(&subject, Trigger::Changed(object("input").into()));
    queue.finish(&subject, Next::Halt, &HashSet::new(), || ());
    queue.wake(&subject, Trigger::Changed(object("input").into()));
    assert!(queue.next().now_or_never().is_none());
    assert_eq!(work.module.get(), 0);
}
