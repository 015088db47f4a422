//! The long run: the same faults, with modules swapping, and the host's memory measured.

use std::fs;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use kubewright_tests::{ControlPlane, Host, PATIENCE, build_guest, eventually_within, module};

use super::chaos::Chaos;
use super::{MODULES, host_of, start_plane, undisturbed};

const CHANGES_PER_MINUTE: usize = 240;
const PAUSE: Duration = Duration::from_millis(60_000 / CHANGES_PER_MINUTE as u64);
const CHANGES_PER_KILL: usize = 40;
const CHANGES_PER_SWAP: usize = 40;
/// The measured part of the run is cut into this many. The first is the warm-up.
const PERIODS: usize = 6;
const GROWTH_ALLOWED: f64 = 1.1;
const GAUGES: [&str; 5] = ["resident_memory_bytes", "cache_objects", "cache_bytes", "watches", "subjects"];

type Sample = [f64; GAUGES.len()];

/// A module in a file, which the host reloads.
struct Swapped {
    name: &'static str,
    wasm: Vec<u8>,
    file: PathBuf,
}

impl Swapped {
    fn new(plane: &ControlPlane, name: &'static str) -> Self {
        let wasm = fs::read(module(name)).or_else(|_| fs::read(build_guest(name))).unwrap();
        Self { name, file: plane.write_file(&format!("{name}.wasm"), &wasm), wasm }
    }

    fn digest(&self, host: &Host) -> Option<String> {
        let series = format!("module=\"{}\"", self.name);
        let metrics = host.metrics().0;
        metrics
            .lines()
            .find(|line| line.starts_with("kubewright_module_info") && line.contains(&series))
            .map(Into::into)
    }

    /// Every version has a new digest, and so is compiled anew.
    fn replace(&self, version: usize) {
        let draft = self.file.with_extension("draft");
        // A custom section: its id, its size, and a name of 8 bytes.
        fs::write(&draft, [&self.wasm[..], &[0, 9, 8], format!("{version:08}").as_bytes()].concat()).unwrap();
        fs::rename(draft, &self.file).unwrap();
    }
}

fn sample(host: &Host) -> Sample {
    let metrics = host.metrics();
    GAUGES.map(|name| metrics.sum(&format!("kubewright_{name}"), &[]))
}

/// Every version has the same code, so no fault may be held against one.
fn assert_no_verdict(host: &Host) {
    let reasons = ["TrialFailed", "AwaitingApproval", "RolledBack"].map(|reason| format!("reason=\"{reason}\""));
    assert_eq!(host.log().lines().find(|line| reasons.iter().any(|reason| line.contains(reason))), None);
}

fn medians(samples: &[Sample]) -> Sample {
    std::array::from_fn(|gauge| {
        let mut values: Vec<_> = samples.iter().map(|sample| sample[gauge]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}

pub fn memory_is_flat_with_objects_churning_and_modules_swapping() {
    let minutes = std::env::var("SOAK_MINUTES").map_or(20, |text| text.parse().expect("SOAK_MINUTES is a number"));
    let changes: usize = minutes * CHANGES_PER_MINUTE;
    let expected = undisturbed(changes);

    let plane = start_plane();
    let modules = MODULES.map(|name| Swapped::new(&plane, name));
    let command = host_of(&plane, modules.iter().map(|it| &it.file)).cache_dir(plane.dir().join("cache"));
    let mut chaos = Chaos::start(&plane, command);
    // Only one long-lived process can show a leak, so the kills come first.
    let kills_end = changes / 8 / CHANGES_PER_KILL * CHANGES_PER_KILL;
    let (started, mut samples, mut swaps, mut outgoing) = (Instant::now(), Vec::new(), 0, None);
    for step in 0..changes {
        let next = Instant::now() + PAUSE;
        chaos.step(step < kills_end && step % CHANGES_PER_KILL == 10);
        if step == changes / 2 {
            plane.restart_api_server();
        }
        if step >= kills_end && step % CHANGES_PER_SWAP == 0 {
            assert_no_verdict(&chaos.host);
            swaps += usize::from(outgoing.take_if(|old| *old != modules[swaps % 3].digest(&chaos.host)).is_some());
            if outgoing.is_none() {
                // Between two swaps, because a compilation in progress holds memory by the size of its module.
                samples.push(sample(&chaos.host));
                outgoing = Some(modules[swaps % 3].digest(&chaos.host));
                modules[swaps % 3].replace(swaps);
            }
        }
        thread::sleep(next.saturating_duration_since(Instant::now()));
    }
    eventually_within(PATIENCE * 4, "the last swap", || {
        assert_no_verdict(&chaos.host);
        (outgoing != Some(modules[swaps % 3].digest(&chaos.host))).then_some(()).ok_or("the old version runs".into())
    });
    swaps += 1;

    let calls = chaos.host.metrics().sum("kubewright_calls_total", &[]);
    println!("{changes} changes in {:.0?}; the last process made {calls} calls and {swaps} swaps", started.elapsed());
    println!("medians of {GAUGES:?}:");
    let periods: Vec<_> = samples.chunks(samples.len().div_ceil(PERIODS)).map(medians).collect();
    periods.iter().for_each(|period| println!("{period:.0?}"));
    chaos.end_as(&expected);
    assert!(swaps >= PERIODS * 2, "too few swaps to show a trend: raise SOAK_MINUTES");
    let (warm, last) = (periods[1][0], periods[periods.len() - 1][0]);
    assert!(last < warm * GROWTH_ALLOWED, "memory went from {warm} to {last} bytes");
}
