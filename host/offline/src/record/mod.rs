//! Recorded calls. A module is a pure function, so its request and the answers to its reads fix its result: a call can
//! be kept, shown and run again.
//!
//! A file is a [`Recording`] as JSON. Every later version must read `v1.json`, which has each part of the format.

mod explain;
mod folder;
mod redact;
mod replay;
mod report;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub use explain::{Target, explain};
pub use folder::Recorder;
use kubewright_engine::write::WriteOutcome;
use kubewright_engine::{Report, RunnerConfig};
use kubewright_model::contract::{Answer, Ask, Limits, Plan, ReadError, Request};
use kubewright_model::digest::Digest;
pub use replay::{Replay, replay};
pub use report::{describe_call, describe_replay};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const FORMAT: &str = "kubewright.dev/recording/v1";
/// A larger call is not recorded, and a larger file is not read.
const MAX_BYTES: usize = 32 << 20;

/// One call of `reconcile`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    format: String,
    pub module: RecordedModule,
    /// Why the subject ran.
    pub trigger: String,
    pub request: Request,
    /// A Secret's value was taken out of the request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub request_redacted: bool,
    pub reads: Vec<RecordedRead>,
    pub result: Ending,
    /// Secret values were looked for and taken out.
    pub redacted: bool,
    pub log: String,
    /// Why the host would not carry out the plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// One for each write of an accepted plan.
    pub writes: Vec<Fate>,
}

/// What came of a write: an [`WriteOutcome`] without the objects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    Made,
    Unneeded,
    Withheld,
    Stale,
    Skipped,
    Failed(String),
}

/// The version that ran, and the limits that may have stopped it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedModule {
    pub name: String,
    pub version: String,
    pub source: String,
    pub digest: Digest,
    pub limits: CallLimits,
}

/// Those of the [`Limits`] that can change what a call returns or logs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallLimits {
    memory_bytes: usize,
    time_millis: u64,
    plan_bytes: usize,
    plan_writes: u32,
    log_bytes: usize,
    reads: usize,
}

impl From<&Limits> for CallLimits {
    fn from(&Limits { memory_bytes, time, plan_bytes, plan_writes, log_bytes, reads, .. }: &Limits) -> Self {
        let time_millis = time.as_millis().try_into().unwrap_or(u64::MAX);
        let plan_writes = plan_writes.try_into().unwrap_or(u32::MAX);
        Self { memory_bytes, time_millis, plan_bytes, plan_writes, log_bytes, reads }
    }
}

impl From<&CallLimits> for Limits {
    fn from(&CallLimits { memory_bytes, time_millis, plan_bytes, plan_writes, log_bytes, reads }: &CallLimits) -> Self {
        let (time, plan_writes) = (Duration::from_millis(time_millis), plan_writes as usize);
        Self { memory_bytes, time, plan_bytes, plan_writes, log_bytes, reads, ..Self::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedRead {
    pub ask: Ask,
    /// The very bytes that the guest got, unless `redacted`.
    #[serde(with = "Answered")]
    pub answer: Result<Box<RawValue>, ReadError>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    /// The call failed before it asked this, and the host took the answer just afterwards.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unreached: bool,
}

/// Spells a `Result` as the rest of the file is spelt.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Result<Box<RawValue>, ReadError>", rename_all = "camelCase")]
enum Answered {
    Ok(Box<RawValue>),
    #[serde(rename = "error")]
    Err(ReadError),
}

/// What the guest returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Plan(Plan),
    /// Its error, or what stopped it.
    Error(String),
}

impl<E: ToString> From<Result<Plan, E>> for Ending {
    fn from(result: Result<Plan, E>) -> Self {
        result.map_or_else(|error| Self::Error(error.to_string()), Self::Plan)
    }
}

impl RecordedRead {
    pub fn new(ask: Ask, answer: &Answer) -> Self {
        let raw = |json: &str| RawValue::from_string(json.to_owned()).map_err(|e| ReadError::Invalid(e.to_string()));
        Self { ask, answer: answer.clone().and_then(|json| raw(&json)), redacted: false, unreached: false }
    }
}

impl RecordedModule {
    pub fn new(config: &RunnerConfig, source: &str, digest: &Digest) -> Self {
        Self {
            name: if config.candidate { format!("{}:candidate", config.name) } else { config.name.clone() },
            version: config.module.description.version.clone(),
            source: source.to_owned(),
            digest: digest.clone(),
            limits: (&config.limits).into(),
        }
    }
}

impl From<&WriteOutcome> for Fate {
    fn from(outcome: &WriteOutcome) -> Self {
        match outcome {
            WriteOutcome::Made { .. } => Self::Made,
            WriteOutcome::Unneeded => Self::Unneeded,
            WriteOutcome::Withheld { .. } => Self::Withheld,
            WriteOutcome::Conflict => Self::Stale,
            WriteOutcome::Skipped => Self::Skipped,
            WriteOutcome::Failed(error) => Self::Failed(error.message.clone()),
        }
    }
}

impl Recording {
    /// With Secret values, until it is redacted.
    pub fn new(module: RecordedModule, report: Report) -> Self {
        let failure = report.failure.map(|failure| failure.to_string());
        let (result, refusal) = match report.plan {
            Some(plan) => (Ending::Plan(plan), failure),
            None => (Ending::Error(failure.unwrap_or_default()), None),
        };
        let read = |(ask, answer)| RecordedRead::new(ask, &answer);
        let unreached = report.unreached.into_iter().map(|it| RecordedRead { unreached: true, ..read(it) });
        Self {
            format: FORMAT.to_owned(),
            module,
            trigger: report.trigger,
            request: report.request,
            request_redacted: false,
            reads: report.reads.into_iter().map(read).chain(unreached).collect(),
            result,
            redacted: false,
            log: report.log,
            refusal,
            writes: report.outcomes.iter().map(Fate::from).collect(),
        }
    }

    pub fn has_failed(&self) -> bool {
        let write_failed = self.writes.iter().any(|fate| matches!(fate, Fate::Failed(_)));
        matches!(self.result, Ending::Error(_)) || self.refusal.is_some() || write_failed
    }

    pub fn load(path: &Path) -> Result<Self> {
        let load = || {
            let metadata = path.metadata()?;
            ensure!(metadata.is_file(), "it is not a file");
            ensure!(metadata.len() <= MAX_BYTES as u64, "it is over the size limit of {} MiB", MAX_BYTES >> 20);
            Self::parse(&std::fs::read(path)?)
        };
        load().with_context(|| format!("cannot read the recording {}", path.display()))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: String,
        }
        // An editor may have added a byte order mark.
        let (json, ..) = encoding_rs::UTF_8.decode(bytes);
        let Header { format } = serde_json::from_str(&json).context("it was not made by `run --record`")?;
        ensure!(format == FORMAT, "its format is {format:?}, and this version reads {FORMAT:?}");
        Ok(serde_json::from_str(&json)?)
    }
}

#[cfg(test)]
mod tests {
    use kubewright_model::contract::{Collection, Query, Seed, SeedKey};
    use kubewright_model::object::{Key, Kind};
    use serde_json::{Value, json};

    use super::*;

    pub fn recording(result: Ending) -> Recording {
        let module = RecordedModule {
            name: "m".into(),
            version: "1".into(),
            source: "m.wasm".into(),
            digest: Digest::of(b""),
            limits: (&Limits::default()).into(),
        };
        let request = Request {
            reconciler: "r".into(),
            subject: Key::new(None, "s"),
            now: jiff::Timestamp::UNIX_EPOCH,
            seed: Some(Seed::Key(SeedKey::from_text("a test"))),
            settings: json!({}).into(),
            failed_writes: Vec::new(),
        };
        let report = Report {
            module: "m".into(),
            trigger: "a test".into(),
            changed: None,
            request,
            reads: Vec::new(),
            unreached: Vec::new(),
            log: String::new(),
            plan: None,
            failure: None,
            denials: Vec::new(),
            outcomes: Vec::new(),
        };
        Recording { result, ..Recording::new(module, report) }
    }

    pub fn list(kind: &str, answer: Value) -> RecordedRead {
        let ask = Ask::List(Query::new(Collection::Objects(Kind::new("v1", kind))));
        RecordedRead::new(ask, &Ok(answer.to_string()))
    }

    #[test]
    fn an_answer_keeps_its_bytes_through_a_file() {
        let bytes = r#"{"z":1.50,"a":"\u003c"}"#;
        let mut call = recording(Ending::Error("no".into()));
        call.reads.push(RecordedRead::new(Ask::HostWorkload, &Ok(bytes.into())));
        let loaded = Recording::parse(&serde_json::to_vec_pretty(&call).unwrap()).unwrap();
        assert_eq!(loaded.reads[0].answer.as_ref().unwrap().get(), bytes);
        assert_eq!(loaded.request, call.request);
    }

    #[test]
    fn the_first_format_is_read_and_written_as_it_was_released() {
        let released = include_str!("v1.json");
        for text in [released.to_owned(), format!("\u{feff}{}", released.replace('\n', "\r\n"))] {
            let written = serde_json::to_vec(&Recording::parse(text.as_bytes()).unwrap()).unwrap();
            assert_eq!(serde_json::from_slice::<Value>(&written).unwrap(), released.parse::<Value>().unwrap());
        }
    }

    #[test]
    fn redaction_takes_the_seed_out() {
        let mut call = recording(Ending::Plan(Plan::default()));
        assert_eq!(json!(call)["request"]["seed"].as_str().map(str::len), Some(64));
        call.redact().unwrap();
        assert_eq!(json!(call)["request"].get("seed"), None);
        assert_eq!(Recording::parse(&serde_json::to_vec(&call).unwrap()).unwrap().request.seed, None);
    }

    #[test]
    fn other_files_are_refused_by_cause() {
        let refusal = |json: &str| format!("{:#}", Recording::parse(json.as_bytes()).unwrap_err());
        assert!(refusal("kind: Pod").contains("not made by `run --record`"));
        assert!(refusal(r#"{"format": "v2"}"#).contains("its format is \"v2\""));
    }
}
