//! The clusters to measure on. Each is the same every time.

pub mod greetings;
mod placements;
mod tenants;
mod tiers;

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub use greetings::Greetings;
use kubewright_tests::{Api, module};
pub use placements::Placements;
use serde_json::{Value, json};
pub use tenants::Tenants;
pub use tiers::Tiers;

use crate::audit::Request;
use crate::options::peer_of;

const SEED: u64 = 1;

pub trait Workload {
    fn name(&self) -> &'static str;

    /// What to pass as `--module`.
    fn module(&self) -> String {
        module(self.name())
    }

    /// The controller to compare the module with.
    fn peer(&self) -> Option<Command> {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec {}", peer_of(self.name())?)]);
        Some(shell)
    }

    fn load(&self, api: &Api);

    /// Checks that the outputs are what the inputs now call for, so that no contender wins by doing less.
    fn verify(&self, api: &Api) -> Result<(), String>;

    fn changes(&self) -> Vec<Change>;

    /// What goes on in the cluster all the time.
    fn start_background(&self, _: &Api) -> Option<Ticker> {
        None
    }
}

/// A merge patch to one input.
pub struct Change {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub patch: Value,
    pub is_answer: Box<dyn Fn(&Request) -> bool>,
    /// How many objects must get such a write.
    pub answers: usize,
}

/// Does something at a steady rate, until it is dropped.
pub struct Ticker(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Ticker {
    pub fn start(period: Duration, mut tick: impl FnMut(usize) + Send + 'static) -> Self {
        let (keep_going, stopped) = mpsc::channel();
        let ticking = thread::spawn(move || {
            let mut due = Instant::now();
            for count in 0.. {
                tick(count);
                due = (due + period).max(Instant::now());
                if stopped.recv_timeout(due - Instant::now()) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
            }
        });
        Self(Some((keep_going, ticking)))
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        let Some((keep_going, ticking)) = self.0.take() else { return };
        drop(keep_going);
        assert!(ticking.join().is_ok() || thread::panicking(), "the background load failed");
    }
}

pub fn in_parallel<T: Sync>(threads: usize, items: &[T], action: impl Fn(&T) + Sync) {
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..threads.min(items.len()) {
            scope.spawn(|| {
                while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
                    action(item);
                }
            });
        }
    });
}

/// Creates objects, and then gives those that have one their status.
pub fn create(api: &Api, objects: impl IntoIterator<Item = Value>) {
    in_parallel(8, &Vec::from_iter(objects), |object| {
        let created = api.create(object);
        if object.get("status").is_some() && created["status"].is_null() {
            let home = api.objects(text(object, "/apiVersion"), text(object, "/kind"));
            let home = home.within(text(object, "/metadata/namespace"));
            home.patch_status(text(object, "/metadata/name"), object["status"].clone());
        }
    });
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn scaled(count: usize, scale: f64) -> usize {
    (count as f64 * scale).ceil() as usize
}

/// Empty if it is missing.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn expect_equal<T: PartialEq + std::fmt::Debug>(what: &str, found: T, wanted: T) -> Result<(), String> {
    if found == wanted { Ok(()) } else { Err(format!("{what}: found {found:?}, wanted {wanted:?}")) }
}
