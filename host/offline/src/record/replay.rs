//! Runs a recorded call again, with no cluster.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use kubewright_model::contract::{Answer, Ask, Consistency, Guest, Limits, Query, ReadError, Reads};
use kubewright_model::memory::MemoryBudget;
use parking_lot::Mutex;

use super::report::describe_ask;
use super::{RecordedRead, Recording};

const ADVICE: &str = "it held a Secret's value and was redacted; record with --record-secrets to keep those";

/// What a module made of a recorded call.
pub struct Replay {
    /// The recorded inputs, with the new result and log.
    pub call: Recording,
    /// Whether the result, as JSON, has the very bytes of the recorded one.
    pub is_same: bool,
    /// Secret values were taken out of the result, and so were not compared.
    pub has_hidden_values: bool,
    /// The module asked for random bytes, and got others than the recorded call did.
    pub lacked_seed: bool,
}

/// Fails if the module needs anything that the recording cannot give, because its result would be a guess.
pub async fn replay(recording: &Recording, guest: &dyn Guest) -> Result<Replay> {
    ensure!(!recording.request_redacted, "cannot replay, because the request is not whole: {ADVICE}");
    let limits = Limits::from(&recording.module.limits);
    let playback = Arc::new(Playback::new(&recording.reads));
    let unbounded = Arc::new(MemoryBudget::new(usize::MAX).take(0));
    let outcome = guest.reconcile(&recording.request, &limits, playback.clone(), unbounded).await;
    if let Some(gap) = playback.gap.lock().take() {
        bail!("cannot replay: {gap}");
    }

    // The new result goes the recorded one's way, through redaction and a file, so that like is compared with like.
    let mut again = Recording { result: outcome.result.into(), log: outcome.log, ..recording.clone() };
    let whole = again.result.clone();
    if recording.redacted {
        again.redact()?;
    }
    let has_hidden_values = whole != again.result;
    again.result = serde_json::from_slice(&serde_json::to_vec(&again.result)?)?;
    let is_same = serde_json::to_vec(&again.result)? == serde_json::to_vec(&recording.result)?;
    let lacked_seed = outcome.used_randomness && recording.request.seed.is_none();
    Ok(Replay { call: again, is_same, has_hidden_values, lacked_seed })
}

/// Answers from a recording. A question that was asked several times gets its answers in order, then the last again.
struct Playback {
    answers: Mutex<HashMap<Ask, VecDeque<RecordedRead>>>,
    /// The first question that had no answer. Those after it may only follow from that.
    gap: Mutex<Option<String>>,
}

impl Playback {
    fn new(reads: &[RecordedRead]) -> Self {
        let mut answers: HashMap<_, VecDeque<_>> = HashMap::new();
        for read in reads {
            answers.entry(question(read.ask.clone())).or_default().push_back(read.clone());
        }
        Self { answers: Mutex::new(answers), gap: Mutex::default() }
    }

    fn has_with_other_fields(&self, ask: &Ask) -> bool {
        self.answers.lock().keys().any(|recorded| match (recorded, ask) {
            (Ask::Get(recorded), Ask::Get(query)) | (Ask::List(recorded), Ask::List(query)) => {
                *recorded == Query { projection: recorded.projection.clone(), ..query.clone() }
            }
            _ => false,
        })
    }

    fn next(&self, ask: &Ask) -> Option<RecordedRead> {
        let mut answers = self.answers.lock();
        let queue = answers.get_mut(ask)?;
        if queue.len() > 1 { queue.pop_front() } else { queue.front().cloned() }
    }
}

/// Which changes wake the subject makes no difference to an answer.
fn question(mut ask: Ask) -> Ask {
    if let Ask::Get(query) | Ask::List(query) = &mut ask
        && query.consistency == Consistency::IgnoringOwnWrites
    {
        query.consistency = Consistency::Tracked;
    }
    ask
}

#[async_trait]
impl Reads for Playback {
    async fn ask(&self, ask: Ask) -> Answer {
        let ask = question(ask);
        let cause = match self.next(&ask) {
            _ if ask == Ask::TakeTurn => return Ok("null".into()),
            Some(read) if read.redacted => ADVICE,
            Some(read) => return read.answer.map(|json| json.get().into()),
            None if matches!(&ask, Ask::List(query) if query.filter.is_void()) => return Ok("[]".into()),
            None if self.has_with_other_fields(&ask) => "the recording has that read only with other fields",
            None => "the recording lacks that read",
        };
        self.gap.lock().get_or_insert_with(|| format!("the module asks to {}, and {cause}", describe_ask(&ask)));
        Err(ReadError::Unavailable(cause.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use kubewright_model::contract::Collection;
    use kubewright_model::object::{Kind, Path};
    use serde_json::json;

    use super::super::tests::list;
    use super::*;

    #[tokio::test]
    async fn a_repeated_read_gets_its_answers_in_order() {
        let reads = [list("Node", json!([1])), list("Node", json!([2]))];
        let playback = Playback::new(&reads);
        for expected in ["[1]", "[2]", "[2]"] {
            assert_eq!(&*playback.ask(reads[0].ask.clone()).await.unwrap(), expected);
        }
        assert_eq!(*playback.gap.lock(), None);
    }

    #[tokio::test]
    async fn a_read_that_only_holds_a_watch_needs_no_recording() {
        let (playback, mut query) = (Playback::new(&[]), Query::new(Collection::Objects(Kind::new("v1", "Node"))));
        let whole = Ask::List(query.clone());
        query.filter.fields.push((Path::new(&["metadata", "name"]), String::new()));
        assert_eq!(&*playback.ask(Ask::List(query)).await.unwrap(), "[]");
        assert_eq!(*playback.gap.lock(), None);
        assert!(playback.ask(whole).await.is_err());
    }
}
