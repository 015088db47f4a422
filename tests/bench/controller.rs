//! A contender's processes, and what Linux says that they use together.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::thread::{self, sleep};
use std::time::Duration;

use kubewright_tests::{Process, free_port};

use crate::audit::Audit;
use crate::stage::{NAMESPACE, Stage};

/// USER_HZ, the unit of times in /proc on every architecture that Kubernetes supports.
const TICKS_PER_SECOND: f64 = 100.0;
/// A controller that uses less of a core than this, and writes nothing, has finished.
const QUIET_SHARE: f64 = 0.06;

pub struct Controller(Vec<Process>);

impl Controller {
    pub fn start(command: &mut Command, stage: &Stage) -> Self {
        Self::start_all([command], stage)
    }

    /// Each command finds the cluster in `KUBECONFIG`, its namespace in `NAMESPACE`, and a free port in `PORT`.
    pub fn start_all<'a>(commands: impl IntoIterator<Item = &'a mut Command>, stage: &Stage) -> Self {
        let start = |command: &mut Command| {
            command.env("KUBECONFIG", stage.plane.kubeconfig_with(&stage.plane.url(), &stage.token));
            command.env("NAMESPACE", NAMESPACE).env("PORT", free_port().to_string());
            Process::spawn(command, &stage.plane.dir().join("controller.log"))
        };
        Self(commands.into_iter().map(start).collect())
    }

    /// The processes share one log.
    pub fn log(&self) -> String {
        self.0[0].log()
    }

    /// User and system time since the start.
    pub fn cpu_seconds(&self) -> f64 {
        // Ticks are rounded down, which would lose much of a small process's time. The threads' times are exact, but
        // leave out threads that have ended. So neither is too high.
        self.0.iter().map(|process| seconds_by_ticks(process).max(seconds_by_threads(process))).sum()
    }

    /// A line of /proc/PID/status, such as `VmRSS`.
    pub fn mebibytes(&self, field: &str) -> f64 {
        self.mebibytes_in("status", field)
    }

    /// The proportional set size, in which a page that several processes map is divided among them.
    pub fn pss_mebibytes(&self) -> f64 {
        self.mebibytes_in("smaps_rollup", "Pss")
    }

    pub fn wait_until_quiet(&mut self, audit: &mut Audit, period: Duration) {
        loop {
            let (cpu, writes) = (self.cpu_seconds(), audit.write_count());
            sleep(period);
            assert!(self.0.iter_mut().all(|process| process.exit_status().is_none()), "the controller ended");
            if self.cpu_seconds() - cpu < QUIET_SHARE * period.as_secs_f64() && audit.write_count() == writes {
                return;
            }
        }
    }

    fn mebibytes_in(&self, file: &str, field: &str) -> f64 {
        let kibibytes = |process| {
            let lines = read(process, file);
            let value = lines.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB"));
            value.expect("the controller runs").trim().parse::<f64>().unwrap()
        };
        self.0.iter().map(kibibytes).sum::<f64>() / 1024.0
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- the controller's log ends:\n{}\n---", self.0[0].log_tail());
        }
    }
}

fn seconds_by_ticks(process: &Process) -> f64 {
    let stat = read(process, "stat");
    let after_name = stat.rsplit_once(')').unwrap().1.split_whitespace();
    after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}

fn seconds_by_threads(process: &Process) -> f64 {
    let threads = fs::read_dir(in_proc(process, "task")).expect("the controller runs").flatten();
    let statistics = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    statistics.filter_map(|line| line.split(' ').next()?.parse::<f64>().ok()).sum::<f64>() / 1e9
}

fn read(process: &Process, file: &str) -> String {
    fs::read_to_string(in_proc(process, file)).expect("the controller runs")
}

fn in_proc(process: &Process, file: &str) -> PathBuf {
    format!("/proc/{}/{file}", process.id()).into()
}
