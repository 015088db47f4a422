//! `kubewright plan` on a file with the Tier workload's objects, at the usual size and at ten times that.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use kubewright_tests::{kubewright, module, program, stdout_of};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::figures::{Column, Figures, OURS};
use crate::options::{Options, peer_of};
use crate::workloads::{Tiers, text};

const SIZES: [f64; 2] = [1.0, 10.0];
/// A peer that takes longer is left out at that size.
const PATIENCE_SECONDS: &str = "300";
/// The exit code of `timeout` when the time is up.
const TIMED_OUT: i32 = 124;

struct Contender {
    name: &'static str,
    binary: OsString,
    module: String,
}

pub fn measure(options: &Options) -> Figures {
    let ours = Contender { name: OURS, binary: kubewright().get_program().into(), module: module("tier") };
    let peer = peer_of("plan").map(|binary| Contender { name: "peer", binary: binary.into(), module: "tier".into() });
    let mut contenders = Vec::from_iter([ours].into_iter().chain(peer));
    let folder = TempDir::with_prefix("kubewright-bench-").unwrap();
    let mut figures = Figures::default();
    for size in SIZES {
        let tiers = Tiers::new(size * options.scale);
        eprintln!("plan: {} workloads", tiers.workloads());
        let file = write_objects(&tiers, folder.path());
        // This also leaves the module's compiled code in the cache.
        contenders.retain(|contender| contender.verify_in_time(&tiers, &file));
        for _ in 0..options.runs {
            for contender in &contenders {
                contender.time(&tiers, &file, figures.of(contender.name));
            }
        }
    }
    figures
}

fn write_objects(tiers: &Tiers, folder: &Path) -> PathBuf {
    let path = folder.join("objects.json");
    let (mut file, mut count) = (BufWriter::new(File::create(&path).unwrap()), 0);
    tiers.make(|mut objects| {
        for object in &mut objects {
            count += 1;
            object["metadata"]["uid"] = json!(format!("00000000-0000-4000-8000-{count:012}"));
            writeln!(file, "{object}").unwrap();
        }
        objects
    });
    file.flush().unwrap();
    path
}

impl Contender {
    /// Checks the end state of a plan. False if a peer did not get that far.
    fn verify_in_time(&self, tiers: &Tiers, file: &Path) -> bool {
        let output = self.plan(program("timeout").arg(PATIENCE_SECONDS), file).args(["-o", "json"]).output().unwrap();
        if self.name != OURS && output.status.code() == Some(TIMED_OUT) {
            eprintln!("  {}: left out, as it takes over {PATIENCE_SECONDS} s", self.name);
            return false;
        }
        assert!(output.status.success(), "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));

        let mut end_state: Value = serde_json::from_slice(&output.stdout).unwrap();
        let mut lists = HashMap::<_, Vec<_>>::new();
        for object in end_state["items"].as_array_mut().unwrap().drain(..) {
            let place = ["/apiVersion", "/kind", "/metadata/namespace"].map(|it| text(&object, it).to_owned());
            lists.entry(place).or_default().push(object);
        }
        let mut list = |place: [&str; 3]| lists.remove(&place.map(str::to_owned)).unwrap_or_default();
        tiers.check(0, |api_version, kind, namespace| list([api_version, kind, namespace])).unwrap();
        true
    }

    /// Measures a plan with the default output, by GNU time.
    fn time(&self, tiers: &Tiers, file: &Path, mut figures: Column) {
        let report = file.with_extension("usage");
        let diff = stdout_of(self.plan(program("time").args(["--format", "%U %S %M", "--output"]).arg(&report), file));
        let count = |heading| diff.lines().filter(|line| line.starts_with(heading)).count();
        let shown = ["~ Deployment ", "+ PodDisruptionBudget ", "~ Pod "].map(count);
        assert_eq!(shown, [tiers.workloads(), tiers.workloads(), tiers.pods()], "the objects in the diff");

        let usage = fs::read_to_string(report).unwrap();
        let usage = Vec::from_iter(usage.split_whitespace().map(|number| number.parse::<f64>().unwrap()));
        let [user, system, kibibytes] = usage.try_into().unwrap();
        figures.add(format!("{} workloads: CPU, s", tiers.workloads()).leak(), user + system);
        figures.add(format!("{} workloads: peak RSS, MiB", tiers.workloads()).leak(), kibibytes / 1024.0);
    }

    /// Has another program run the plan.
    fn plan<'a>(&self, runner: &'a mut Command, file: &Path) -> &'a mut Command {
        runner.envs(kubewright().get_envs().filter_map(|(name, value)| Some((name, value?))));
        runner.arg(&self.binary).args(["plan", "--module", &self.module, "-f"]).arg(file)
    }
}
