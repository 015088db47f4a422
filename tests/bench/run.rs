//! The runs of one workload: converge, answer changes one at a time, stand idle, and restart.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kubewright_tests::{eventually_within, kubewright};

use crate::audit::{Request, first_outputs};
use crate::controller::Controller;
use crate::figures::{Column, Figures, OURS, quantile};
use crate::floor::replay;
use crate::options::{Options, crds_of};
use crate::stage::{NAMESPACE, Snapshot, Stage};
use crate::workloads::{Change, Workload};

pub const PATIENCE: Duration = Duration::from_secs(900);
pub const QUIET_WHEN_CONVERGED: Duration = Duration::from_secs(1);
const QUIET_AFTER_A_CHANGE: Duration = Duration::from_millis(200);
/// No further change is made after this long, so a slow controller gets fewer.
const TIME_FOR_CHANGES: Duration = Duration::from_secs(20);

/// The requests of one run.
#[derive(Default)]
struct Recording {
    converging: Vec<Request>,
    by_change: Vec<Vec<Request>>,
}

pub fn compare(workload: &impl Workload, options: &Options) -> Figures {
    let (name, module) = (workload.name(), workload.module());
    eprintln!("{name}: loading");
    let snapshot = Snapshot::of(|plane| {
        // This also leaves the module's compiled code in the cache.
        plane.install_crds(&[&module]);
        crds_of(name).iter().for_each(|folder| plane.install_crds_from(folder));
        workload.load(plane.api());
    });
    let ours = || {
        let mut command = kubewright();
        command.args(["run", "--namespace", NAMESPACE, "--module", &module]);
        command
    };
    let recording = (!options.floor_concurrencies.is_empty()).then(|| {
        let mut unused = Figures::default();
        run_controller(workload, snapshot.recording_stage(), ours(), Duration::ZERO, unused.of("recording"))
    });

    let mut figures = Figures::default();
    for run in 1..=options.runs {
        eprintln!("{name}: run {run}");
        run_controller(workload, snapshot.stage(), ours(), options.idle, figures.of(OURS));
        if let Some(peer) = workload.peer() {
            run_controller(workload, snapshot.stage(), peer, options.idle, figures.of("peer"));
        }
        if let Some(recording) = &recording {
            for &concurrency in &options.floor_concurrencies {
                let column = figures.of(format!("floor at {concurrency}").leak());
                run_floor(workload, snapshot.stage(), recording, concurrency, column);
            }
        }
    }
    figures
}

fn run_controller(
    workload: &impl Workload,
    mut stage: Stage,
    mut command: Command,
    idle: Duration,
    mut figures: Column,
) -> Recording {
    let api = stage.plane.api().clone();
    let _background = workload.start_background(&api);
    let started = Timestamp::now();
    let mut controller = Controller::start(&mut command, &stage);
    let cpu = eventually_within(PATIENCE, "the controller to converge", || {
        controller.wait_until_quiet(&mut stage.audit, QUIET_WHEN_CONVERGED);
        let cpu = controller.cpu_seconds();
        workload.verify(&api).map(|()| cpu)
    });
    let converged_in = Timestamp::now().duration_since(started).unsigned_abs();
    let mut recording = Recording { converging: stage.audit.requests().to_vec(), ..Recording::default() };
    add_convergence(&recording.converging, started, &mut figures);
    figures.add("Converge: CPU, s", cpu);

    let (began, mut latencies, mut cpu) = (Instant::now(), Vec::new(), 0.0);
    for change in workload.changes().iter().take_while(|_| began.elapsed() < TIME_FOR_CHANGES) {
        let (known, cpu_before) = (stage.audit.requests().len(), controller.cpu_seconds());
        latencies.push(time_change(change, &mut stage, || {}));
        controller.wait_until_quiet(&mut stage.audit, QUIET_AFTER_A_CHANGE);
        cpu += controller.cpu_seconds() - cpu_before;
        recording.by_change.push(stage.audit.requests()[known..].to_vec());
    }
    let count = latencies.len() as f64;
    add_latencies(&latencies, &mut figures);
    figures.add("Change: CPU, ms", 1000.0 * cpu / count);
    figures.add("Change: API requests", recording.by_change.iter().map(Vec::len).sum::<usize>() as f64 / count);
    eventually_within(PATIENCE, "the changes to be answered in full", || workload.verify(&api));

    if !idle.is_zero() {
        controller.wait_until_quiet(&mut stage.audit, QUIET_WHEN_CONVERGED);
        let (cpu, writes) = (controller.cpu_seconds(), stage.audit.write_count());
        sleep(idle);
        figures.add("Idle: CPU, % of a core", 100.0 * (controller.cpu_seconds() - cpu) / idle.as_secs_f64());
        figures.add("Idle: write requests", (stage.audit.write_count() - writes) as f64);
        figures.add("Idle: RSS, MiB", controller.mebibytes("VmRSS"));
    }
    figures.add("Whole run: CPU, s", controller.cpu_seconds());
    figures.add("Anonymous memory at the end, MiB", controller.mebibytes("RssAnon"));
    figures.add("Peak RSS, MiB", controller.mebibytes("VmHWM"));
    drop(controller);
    restart(&mut command, &mut stage, converged_in, &mut figures);
    recording
}

/// What a new process spends on a cluster in which nothing is left to do.
fn restart(command: &mut Command, stage: &mut Stage, converged_in: Duration, figures: &mut Column) {
    let writes = stage.audit.write_count();
    let mut controller = Controller::start(command, stage);
    // A controller is also quiet while it waits for its first list, which takes seconds on a large cluster.
    controller.wait_until_quiet(&mut stage.audit, QUIET_WHEN_CONVERGED.max(converged_in / 10));
    figures.add("Restart: CPU, s", controller.cpu_seconds());
    figures.add("Restart: write requests", (stage.audit.write_count() - writes) as f64);
}

fn run_floor(
    workload: &impl Workload,
    mut stage: Stage,
    recorded: &Recording,
    concurrency: usize,
    mut figures: Column,
) {
    let (api, client) = (stage.plane.api().clone(), stage.plane.api_with(&stage.token));
    let _background = workload.start_background(&api);
    let started = Timestamp::now();
    replay(&client, concurrency, &recorded.converging);
    sleep(QUIET_WHEN_CONVERGED);
    add_convergence(stage.audit.requests(), started, &mut figures);
    workload.verify(&api).unwrap();

    let mut latencies = Vec::new();
    for (change, requests) in workload.changes().iter().zip(&recorded.by_change) {
        // Only the first write to an object is timed, so a second must not hold up the floor's other first ones.
        let timed = Vec::from_iter(first_outputs(requests).filter(|request| (change.is_answer)(request)));
        let others = Vec::from_iter(requests.iter().filter(|it| !timed.iter().any(|first| std::ptr::eq(*first, *it))));
        latencies.push(time_change(change, &mut stage, || replay(&client, concurrency, timed)));
        replay(&client, concurrency, others);
        sleep(QUIET_AFTER_A_CHANGE);
    }
    add_latencies(&latencies, &mut figures);
    workload.verify(&api).unwrap();
}

/// The milliseconds from sending a change to the last of the writes that answer it.
fn time_change(change: &Change, stage: &mut Stage, react: impl FnOnce()) -> f64 {
    let objects = stage.plane.api().objects(change.api_version, change.kind).within(&change.namespace);
    let (known, sent) = (stage.audit.requests().len(), Timestamp::now());
    objects.patch(&change.name, change.patch.clone());
    react();
    eventually_within(PATIENCE, "the writes that answer a change", || {
        let mut answers = first_outputs(&stage.audit.requests()[known..]).filter(|request| (change.is_answer)(request));
        let last = answers.nth(change.answers - 1).ok_or_else(|| format!("{} is not answered", change.name))?;
        Ok(1000.0 * last.seconds_after(sent))
    })
}

fn add_convergence(requests: &[Request], started: Timestamp, figures: &mut Column) {
    let seconds = |last: Option<&Request>| last.expect("converging takes writes").seconds_after(started);
    figures.add("Converge: every output written, s", seconds(first_outputs(requests).last()));
    figures.add("Converge: last write, s", seconds(requests.iter().rfind(|request| request.is_output())));
    figures.add("Converge: API requests", requests.len() as f64);
}

fn add_latencies(latencies: &[f64], figures: &mut Column) {
    figures.add("Changes made", latencies.len() as f64);
    figures.add("Change: latency p50, ms", quantile(latencies, 0.5));
    figures.add("Change: latency p99, ms", quantile(latencies, 0.99));
}
