//! Building the projects of `module new`, and the native controllers that do the same job.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use kubewright_tests::{kubewright, program, repository, stdout_of, target_dir};
use tempfile::TempDir;

use crate::options::peer_of;

/// A new project. It goes when this is dropped, with all that was built in it.
pub struct Project {
    name: &'static str,
    folder: PathBuf,
    parent: TempDir,
}

impl Project {
    pub fn new(name: &'static str, language: &str) -> Self {
        let parent = TempDir::with_prefix("kubewright-bench-").unwrap();
        stdout_of(kubewright().current_dir(&parent).args(["module", "new", name, "--lang", language]));
        Self { name, folder: parent.path().join(name), parent }
    }

    /// Replaces some text in one of its files.
    pub fn edit(&self, file: &str, old: &str, new: &str) {
        let path = self.folder.join(file);
        let source = fs::read_to_string(&path).unwrap();
        assert!(source.contains(old), "the template's {file} no longer has {old:?}");
        fs::write(path, source.replace(old, new)).unwrap();
    }

    /// Gives the component.
    pub fn build_rust(&self) -> PathBuf {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(&self.folder).args(["build", "--release", "--target", "wasm32-wasip2"]);
        stdout_of(cargo.env_remove("CARGO_TARGET_DIR").env("CARGO_BUILD_BUILD_DIR", target_dir().join("guests")));
        self.folder.join(format!("target/wasm32-wasip2/release/{}.wasm", self.name.replace('-', "_")))
    }

    /// Gives the component.
    pub fn build_go(&self) -> PathBuf {
        let home_of = |name| Path::new(program(name).get_program()).parent().unwrap().display().to_string();
        let (path, tools) = (format!("{}:{}", home_of("go"), env::var("PATH").unwrap()), home_of("wizer"));
        stdout_of(program("make").current_dir(&self.folder).env("PATH", path).arg(format!("TOOLS={tools}")));
        self.folder.join(format!("{}.wasm", self.name))
    }

    /// Gives the binary, which lies beside the project.
    pub fn build_controller_runtime_peer(&self) -> PathBuf {
        let (source, peer) =
            (repository().join("tests/bench/peers/controller-runtime"), self.parent.path().join("peer"));
        stdout_of(program("go").current_dir(source).args(["build", "-o"]).arg(&peer));
        peer
    }
}

/// The binary that `KUBE_RS_PEER` names, or else a new build.
pub fn kube_rs_peer() -> PathBuf {
    if let Some(prebuilt) = peer_of("kube-rs") {
        return prebuilt.into();
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).args(["build", "--locked", "--release", "--package", "greeter-kube-rs"]);
    stdout_of(cargo.arg("--target-dir").arg(target_dir()));
    target_dir().join("release/greeter-kube-rs")
}
