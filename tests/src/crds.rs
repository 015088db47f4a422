//! Installing CustomResourceDefinitions: ours, and other projects' where they are at hand.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

use crate::{ControlPlane, kubewright, module, parse_yaml, repository, stdout_of};

/// The folder of another project's own CRDs, such as `capsule-v0.12`, `ocm`, `longhorn` or `attune`, under
/// `UPSTREAM_CRDS` (by default `../shared/upstream-crds`). If it is missing, this says that the test is skipped.
pub fn upstream_crds(project: &str) -> Option<PathBuf> {
    let root = env::var_os("UPSTREAM_CRDS").map_or_else(|| repository().join("../shared/upstream-crds"), PathBuf::from);
    let folder = root.join(project);
    if !folder.is_dir() {
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        #[expect(clippy::explicit_write, reason = "`eprintln!` is not shown for a test that passes")]
        writeln!(std::io::stderr(), "SKIPPED in {test}: UPSTREAM_CRDS has no folder {project}").unwrap();
        return None;
    }
    Some(folder)
}

impl ControlPlane {
    /// Installs what `kubewright crds MODULES…` prints; with no module, PolicyModule's and every builtin's.
    pub fn install_crds(&self, modules: &[&str]) {
        self.install_crds_yaml(&stdout_of(kubewright().arg("crds").args(modules.iter().map(|name| module(name)))));
    }

    /// Installs the CRDs in each `.yaml` file of a folder, such as one from [`upstream_crds`].
    pub fn install_crds_from(&self, folder: &Path) {
        let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let files = files.filter(|file| file.extension().is_some_and(|extension| extension == "yaml"));
        self.install_crds_yaml(
            &files.map(|file| fs::read_to_string(file).unwrap()).collect::<Vec<_>>().join("\n---\n"),
        );
    }

    /// Installs CRDs, and waits until they are served. One that converts by webhook is made to convert by name only.
    pub fn install_crds_yaml(&self, text: &str) {
        let mut crds = parse_yaml(text);
        for crd in &mut crds {
            crd["spec"].as_object_mut().expect("a CRD has a spec").remove("conversion");
            self.api().apply(crd);
        }
        for spec in crds.iter().map(|crd| &crd["spec"]) {
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            for version in spec["versions"].as_array().unwrap().iter().filter(|version| version["served"] == true) {
                let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
                let path = self.api().objects(&api_version, &text(&spec["names"]["kind"])).path("");
                crate::eventually(&format!("{path} to answer"), || self.api().try_request("GET", &path, None).is_ok());
            }
        }
    }
}
