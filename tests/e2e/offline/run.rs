//! Running the binary to its end.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use kubewright_tests::{build_guest, kubewright, module, repository};
use serde_json::Value;
use tempfile::TempDir;

pub const NOW: &str = "2026-06-01T12:00:00Z";

/// A subject of [`MISBEHAVING`], which copies `data.input` to `data.output`.
pub const SUBJECT: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: subject
  labels: {misbehaving: ''}
data:
  input: hello
";

pub static MISBEHAVING: LazyLock<String> = LazyLock::new(|| build_guest("misbehaving").display().to_string());

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        Self::with_input(command, "")
    }

    pub fn with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A run that fails early never reads it.
        child.stdin.take().unwrap().write_all(input.as_ref()).ok();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn fails_with(self, code: i32, message: &str) -> Self {
        assert!(self.code == Some(code) && self.stderr.contains(message), "expected {message:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected\n{text}\nin\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// The items of what `-o json` printed.
    #[track_caller]
    pub fn items(&self) -> Vec<Value> {
        let list: Value = serde_json::from_str(&self.stdout).unwrap();
        assert_eq!((list["apiVersion"].as_str(), list["kind"].as_str()), (Some("v1"), Some("List")));
        list["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn item(&self, kind: &str, name: &str) -> Value {
        let found = self.items().into_iter().find(|item| item["kind"] == kind && item["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("no {kind} {name} in {}", self.stdout))
    }
}

/// `plan` at a fixed time, with one builtin.
pub fn plan(builtin: &str) -> Command {
    let mut command = kubewright();
    command.current_dir(repository()).args(["plan", "--now", NOW, "--module", &module(builtin)]);
    command
}

/// `plan` with [`MISBEHAVING`], on standard input.
pub fn plan_misbehaving() -> Command {
    let mut command = kubewright();
    command.args(["plan", "--now", NOW, "--module", &MISBEHAVING, "-f", "-"]);
    command
}

pub fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(Path::new("."))).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}
