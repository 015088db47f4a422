//! 50 different small controllers in one host, beside 50 processes of the kube-rs peer. Each does the Rust template's
//! job under a name of its own, for 20 Greetings in a namespace of its own.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use kubewright_tests::{Api, eventually_within, kubewright};
use serde_json::json;
use tempfile::TempDir;

use crate::controller::Controller;
use crate::figures::{Column, Figures, OURS};
use crate::options::Options;
use crate::run::{PATIENCE, QUIET_WHEN_CONVERGED};
use crate::stage::{NAMESPACE, Snapshot, Stage};
use crate::template::{Project, kube_rs_peer};
use crate::workloads::{create, greetings, namespace, scaled};

const CONTROLLERS: usize = 50;
const GREETINGS_EACH: usize = 20;
/// The name that the component is built with. Each controller's is as long.
const PLACEHOLDER: &str = "greeter-nnn";
const SHARED_GROUP: &str = "greeter.example.com";
/// Where Greetings are of one CRD, this label names the controller of each.
const CLASS: &str = "class";
/// The host ends a watch 30 s after its last use.
const SETTLING: Duration = Duration::from_secs(35);

#[derive(Clone, Copy, PartialEq)]
enum Crds {
    OneEach,
    Shared,
}

struct Fleet {
    crds: Crds,
    names: Vec<String>,
}

pub fn measure(options: &Options) -> Figures {
    let (project, peer) = (Project::new(PLACEHOLDER, "rust"), kube_rs_peer());
    // The compiler would otherwise turn copies of the name into instructions, where it cannot be replaced.
    project.edit("src/lib.rs", "NAME, env!", "std::hint::black_box(NAME), env!");
    project.edit("src/lib.rs", "MANAGED_BY, NAME", "MANAGED_BY, std::hint::black_box(NAME)");
    let with_own_crd = fs::read(project.build_rust()).unwrap();

    let subjects = "Reconciler::of::<Greeting>()";
    let of_its_class = format!("{subjects}.matching(Selector::equals({CLASS:?}, std::hint::black_box(NAME)))");
    project.edit("src/lib.rs", subjects, &of_its_class);
    project.edit("src/lib.rs", &Crds::OneEach.group(PLACEHOLDER), SHARED_GROUP);
    let with_shared_crd = fs::read(project.build_rust()).unwrap();

    let mut figures = Figures::default();
    for (crds, component) in [(Crds::OneEach, with_own_crd), (Crds::Shared, with_shared_crd)] {
        let names = (0..scaled(CONTROLLERS, options.scale)).map(|index| format!("greeter-{index:03}")).collect();
        Fleet { crds, names }.compare(&component, &peer, options, &mut figures);
    }
    figures
}

impl Crds {
    fn title(self) -> &'static str {
        match self {
            Self::OneEach => "A CRD each",
            Self::Shared => "One CRD",
        }
    }

    fn group(self, controller: &str) -> String {
        match self {
            Self::OneEach => format!("{controller}.example.com"),
            Self::Shared => SHARED_GROUP.to_owned(),
        }
    }

    fn api_version(self, controller: &str) -> String {
        format!("{}/v1alpha1", self.group(controller))
    }
}

impl Fleet {
    fn compare(&self, component: &[u8], peer: &Path, options: &Options, figures: &mut Figures) {
        eprintln!("many-controllers: {}: loading", self.crds.title());
        let folder = TempDir::with_prefix("kubewright-bench-").unwrap();
        let modules = Vec::from_iter(self.names.iter().map(|name| write_module(component, name, folder.path())));
        let snapshot = Snapshot::of(|plane| {
            // This also leaves each module's compiled code in the cache.
            plane.install_crds(&Vec::from_iter(modules.iter().map(String::as_str)));
            self.load(plane.api());
        });
        for run in 1..=options.runs {
            eprintln!("many-controllers: {}: run {run}", self.crds.title());
            let mut host = kubewright();
            host.args(["run", "--namespace", NAMESPACE]).args(modules.iter().flat_map(|it| ["--module", it]));
            self.run(snapshot.stage(), vec![host], figures.of(OURS));
            let processes = self.names.iter().map(|name| self.process(peer, name)).collect();
            self.run(snapshot.stage(), processes, figures.of("peer"));
        }
    }

    fn load(&self, api: &Api) {
        create(api, self.names.iter().map(|name| namespace(name)));
        let greeting = |name: &str, index| {
            let mut greeting = greetings::greeting(&self.crds.api_version(name), name, index);
            if self.crds == Crds::Shared {
                greeting["metadata"]["labels"] = json!({CLASS: name});
            }
            greeting
        };
        let indexes = 0..self.names.len() * GREETINGS_EACH;
        create(api, indexes.map(|index| greeting(&self.names[index / GREETINGS_EACH], index)));
    }

    fn verify(&self, api: &Api) -> Result<(), String> {
        self.names.iter().try_for_each(|name| {
            greetings::verify(api, &api.objects(&self.crds.api_version(name), "Greeting").within(name), name)
        })
    }

    fn process(&self, peer: &Path, name: &str) -> Command {
        let mut command = Command::new(peer);
        command.env("GREETER_NAME", name).env("GREETER_GROUP", self.crds.group(name));
        if self.crds == Crds::Shared {
            command.env("GREETER_SELECTOR", format!("{CLASS}={name}"));
        }
        command
    }

    fn run(&self, mut stage: Stage, mut commands: Vec<Command>, mut figures: Column) {
        let mut add = |figure: &str, value| figures.add(format!("{}: {figure}", self.crds.title()).leak(), value);
        let mut controller = Controller::start_all(&mut commands, &stage);
        let cpu = eventually_within(PATIENCE, "the controllers to converge", || {
            controller.wait_until_quiet(&mut stage.audit, QUIET_WHEN_CONVERGED);
            let cpu = controller.cpu_seconds();
            self.verify(stage.plane.api()).map(|()| cpu)
        });
        add("CPU to converge, s", cpu);
        add("API requests to converge", stage.audit.requests().len() as f64);
        sleep(SETTLING);
        let watches = stage.audit.open_watches();
        watches.iter().for_each(|uri| eprintln!("    {uri}"));
        add("open watches", watches.len() as f64);
        add("peak RSS, MiB", controller.mebibytes("VmHWM"));
        add("RSS, MiB", controller.mebibytes("VmRSS"));
        // Copies of one binary share its pages, which different controllers would not. Those lie between RSS and PSS.
        add("PSS, MiB", controller.pss_mebibytes());
    }
}

/// Writes the component with another name in its bytes, and gives its path. That takes the place of a build for each
/// controller, and the host still compiles and maps each by itself.
fn write_module(component: &[u8], name: &str, folder: &Path) -> String {
    let mut renamed = component.to_vec();
    for (at, bytes) in component.windows(PLACEHOLDER.len()).enumerate() {
        if bytes == PLACEHOLDER.as_bytes() {
            renamed[at..at + bytes.len()].copy_from_slice(name.as_bytes());
        }
    }
    let path = folder.join(format!("{name}.wasm"));
    fs::write(&path, renamed).unwrap();
    path.display().to_string()
}
