//! `mode: Shadow` and `candidate`.

use kubewright_tests::{eventually, eventually_eq};
use serde_json::{Value, json};

use super::components::{GUEST, SECOND_GUEST};
use super::fixture::{Fixture, PolicyModule};
use super::registry::digest_of;

#[track_caller]
fn expect_differences(module: &PolicyModule, count: usize) {
    eventually_eq("the differences", || module.field("/status/differences/count"), count);
}

pub fn a_shadow_reports_and_writes_nothing(fixture: &Fixture) {
    let module = fixture.create("shadow", json!({"mode": "Shadow"}));
    (0..12).for_each(|index| module.subjects.put(&format!("s{index:02}"), "hush"));
    expect_differences(&module, 12);
    let sample = module.field("/status/differences/sample");
    assert_eq!(sample.as_array().unwrap().len(), 10);
    assert_eq!(sample[0], "patch ConfigMap shadow/s00: data.output, data.version");
    assert!(fixture.plane.writes().iter().all(|write| write.namespace != "shadow"));

    // As the controller that it is to replace would.
    module.subjects.config_maps.patch("s00", json!({"data": {"output": "hush", "version": "0"}}));
    expect_differences(&module, 11);

    module.edit(json!({"mode": "Enforce"}));
    eventually_eq("the output", || module.subjects.data("s11")["output"].take(), "hush");
    eventually_eq("the differences", || module.field("/status/differences"), Value::Null);
}

pub fn a_candidate_reports_and_is_promoted_and_taken_back(fixture: &Fixture) {
    let registry = &fixture.registry;
    let (first, second) = (registry.push("tried:1", &GUEST), registry.push("tried:2", &SECOND_GUEST));
    let module = fixture.create("tried", registry.unverified("tried:1"));
    module.subjects.expect_served_by(0);

    module.edit(json!({"candidate": {"source": registry.source("tried:2")}}));
    module.expect("CandidateReady", "NoFailures", "");
    assert_eq!(module.field("/status/candidateDigest"), digest_of(&second));
    module.subjects.expect_served_by(0);
    expect_differences(&module, 0);

    module.edit(json!({"candidate": {"settings": {"group": "tried", "fault": "trap"}}}));
    module.expect("CandidateReady", "SubjectsFailing", "tried/probe");
    module.expect("Healthy", "NoFailures", "");
    assert_eq!(fixture.host.metrics().sum("kubewright_calls_total", &[("module", "tried"), ("outcome", "trap")]), 0.0);

    module.edit(json!({"candidate": {"settings": {"fault": null, "version": 2}}}));
    let sample = json!(["patch ConfigMap tried/probe: data.version"]);
    eventually_eq("the sample", || module.field("/status/differences/sample"), sample);
    module.subjects.expect_served_by(0);

    // The promotion gets what was tried, though the tag has moved.
    registry.push("tried:2", &GUEST);
    module.edit(json!({"source": registry.source("tried:2"), "settings": {"version": 2}, "candidate": null}));
    module.expect_current();
    module.subjects.expect_served_by(2);
    assert_eq!(module.field("/status/digest"), digest_of(&second));
    assert_eq!(
        [module.field("/status/candidateDigest"), module.field("/status/differences")],
        [Value::Null, Value::Null]
    );

    module.edit(json!({"source": registry.source("tried:1"), "settings": {"version": 0}}));
    module.expect_current();
    module.subjects.expect_served_by(0);
    assert_eq!(module.field("/status/digest"), digest_of(&first));
}

pub fn a_restart_writes_nothing(fixture: &Fixture) {
    let candidate =
        json!({"source": fixture.file_source("guest.wasm"), "settings": {"group": "settled", "version": 1}});
    let module = fixture.create("settled", json!({"candidate": candidate}));
    module.subjects.expect_served_by(0);
    // Until the candidate has seen the other version's write, it would write the output too.
    let sample = json!(["patch ConfigMap settled/probe: data.version"]);
    eventually_eq("the sample", || module.field("/status/differences/sample"), sample);
    module.expect("Healthy", "NoFailures", "");
    module.expect("CandidateReady", "NoFailures", "");
    module.expect_event("Normal", "Loaded");
    fixture.host.wait_idle();

    let (before, restarted) = (module.field("/metadata/resourceVersion"), jiff::Timestamp::now());
    fixture.host.restart();
    eventually("the candidate to run", || fixture.host.calls("settled:candidate", "copy") > 0);
    let unchanged = || module.field("/metadata/resourceVersion") == before;
    kubewright_tests::consistently(std::time::Duration::from_millis(1500), "the status stands", unchanged);
    assert_eq!(fixture.plane.writes().into_iter().find(|write| write.received > restarted), None);
}
