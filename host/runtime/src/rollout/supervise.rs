//! Watches one wave and the pause after it, and says whether the rollout goes on or back.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use kubewright_engine::{ATTEMPTS, Engine, Fault, Subject, attempting, true_conditions};
use kubewright_model::object::{Account, ObjectRef};
use tokio::time::Instant;

use super::gate::{Gate, Shared};
use super::record::{Event, Phase};

/// The queue takes note of a run's end just after the gate has heard of it.
const SETTLING_DELAY: Duration = Duration::from_millis(10);
/// How often the server is asked during a pause, to notice an outage.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A wave that gets no further for this long is judged on what it has written.
const STALL: Duration = Duration::from_secs(30);
/// A module may report a request that failed as not `Ready`. It then has this long to take that back.
const RECOVERY: Duration = Duration::from_secs(30);
const CONCURRENT_READS: usize = 16;

type Conditions = BTreeMap<ObjectRef, Vec<String>>;

/// A request got no answer, even when it was repeated, so nothing can be judged now.
struct Outage;

struct Supervision<'a> {
    engine: &'a Engine,
    gate: &'a Shared,
    /// The module's, as which its objects are read.
    account: Option<&'a Account>,
}

/// `phase` is `RollingOut` or `Verifying`.
pub async fn supervise(
    engine: &Engine,
    gate: &Gate,
    phase: Phase,
    pause: Duration,
    account: Option<&Account>,
) -> Event {
    let (gate, supervision) = (&*gate.shared, Supervision { engine, gate: &gate.shared, account });
    match supervision.run(phase, pause).await {
        Ok(event) => event,
        // Set before it is stored, so that the version writes no more meanwhile.
        Err(verdict) => gate.state.lock().verdict.get_or_insert(verdict).clone(),
    }
}

impl Supervision<'_> {
    /// An error is a verdict against the version.
    async fn run(&self, phase: Phase, pause: Duration) -> Result<Event, Event> {
        self.wait_for_wave(pause).await?;
        let waves = self.gate.state.lock().waves.clone();
        if phase == Phase::RollingOut && waves.is_last() {
            return Ok(Event::LastWaveEnded(self.gate.state.lock().to_store(waves.wave)));
        }
        loop {
            self.pause(pause).await?;
            match self.lost_condition().await {
                Ok(Some(loss)) => return Err(Event::Regressed(loss)),
                Ok(None) => break,
                Err(Outage) => tokio::time::sleep(PROBE_INTERVAL).await,
            }
        }
        let errors = self.gate.state.lock().errors.clone();
        self.judge(&errors).await?;
        self.judge_faults().await?;
        Ok(if waves.is_last() {
            Event::Verified
        } else {
            Event::NextWave(self.gate.state.lock().to_store(waves.wave + 1))
        })
    }

    async fn wait_for_wave(&self, pause: Duration) -> Result<(), Event> {
        let (runner, written) = (&self.gate.runner, || self.gate.state.lock().written_count());
        let (mut progress, mut progressed_at) = (written(), Instant::now());
        loop {
            let has_run = runner.has_run_every_subject() || runner.has_run_listed_subjects();
            let is_written = has_run && self.gate.state.lock().is_wave_written();
            self.judge_faults().await?;
            if is_written {
                return Ok(());
            }
            if written() != progress {
                (progress, progressed_at) = (written(), Instant::now());
            } else if progressed_at.elapsed() >= STALL {
                // One subject that cannot be written must not hide the harm done to the others.
                self.pause(pause).await?;
                if let Ok(Some(loss)) = self.lost_condition().await
                    && written() == progress
                {
                    return Err(Event::Regressed(loss));
                }
                progressed_at = Instant::now();
            }
            if tokio::time::timeout(PROBE_INTERVAL / 4, self.gate.changed.notified()).await.is_err() && !runner.leads()
            {
                // The replica that leads may have made the writes that this one withholds.
                runner.recheck_differences();
            }
            tokio::time::sleep(SETTLING_DELAY).await;
        }
    }

    /// Objects cannot recover while the server is away, so an outage begins the pause again, and a stall extends it.
    async fn pause(&self, pause: Duration) -> Result<(), Event> {
        let (mut end, mut next_probe) = (Instant::now() + pause, Instant::now() + PROBE_INTERVAL);
        while Instant::now() < end {
            tokio::time::timeout_at(end.min(next_probe), self.gate.changed.notified()).await.ok();
            self.judge_faults().await?;
            if Instant::now() >= next_probe {
                let (asked, any) = (Instant::now(), self.gate.state.lock().watched.keys().next().cloned());
                if let Some(object) = any {
                    end = match self.conditions_of(&object).await {
                        Ok(_) => end + asked.elapsed(),
                        Err(Outage) => Instant::now() + pause.max(PROBE_INTERVAL),
                    };
                }
                next_probe = Instant::now() + PROBE_INTERVAL;
            }
        }
        Ok(())
    }

    async fn judge_faults(&self) -> Result<(), Event> {
        let (verdict, faults) = {
            let state = self.gate.state.lock();
            (state.verdict.clone(), state.faults.clone())
        };
        if let Some(verdict) = verdict {
            return Err(verdict);
        }
        // They are removed only afterwards, because an edit may interrupt this.
        self.judge(&faults).await?;
        self.gate.state.lock().faults.retain(|subject, now| faults.get(subject) != Some(now));
        Ok(())
    }

    /// A subject may have broken by itself since the trial, so a fault counts only if the previous version lacks it.
    async fn judge(&self, faults: &BTreeMap<Subject, Vec<Fault>>) -> Result<(), Event> {
        for (subject, faults) in faults {
            let new_fault = match &self.gate.baseline {
                Some(baseline) => match baseline.new_fault(subject, faults).await {
                    (fault, Some(theirs)) if theirs.outage.is_none() => fault,
                    _ => None,
                },
                None => faults.first(),
            };
            if let Some(fault) = new_fault {
                return Err(Event::Regressed(format!("on {subject}, {}", fault.message)));
            }
        }
        Ok(())
    }

    /// Names the objects that the version changed and that lack a condition which they had.
    async fn lost_condition(&self) -> Result<Option<String>, Outage> {
        let watched = self.gate.state.lock().watched.clone();
        let mut lost = self.lacking(watched).await?;
        let end = Instant::now() + RECOVERY;
        let may_recover = |object: &ObjectRef| self.gate.state.lock().may_report_outage(object);
        while !lost.is_empty() && lost.keys().all(may_recover) && Instant::now() < end {
            tokio::time::sleep(PROBE_INTERVAL).await;
            lost = self.lacking(lost).await?;
        }
        let others = if lost.len() > 1 { format!(" (and {} more)", lost.len() - 1) } else { String::new() };
        Ok(lost
            .pop_first()
            .map(|(object, names)| format!("after its change, {object} is no longer {}{others}", names[0])))
    }

    /// Those of these conditions that are not true now.
    async fn lacking(&self, conditions: Conditions) -> Result<Conditions, Outage> {
        let check = |(object, mut names): (ObjectRef, Vec<String>)| async move {
            let Some(has) = self.conditions_of(&object).await? else { return Ok(None) };
            names.retain(|name| !has.contains(&name.as_str()));
            Ok((!names.is_empty()).then_some((object, names)))
        };
        let (mut checks, mut lacking) =
            (stream::iter(conditions).map(check).buffered(CONCURRENT_READS), Conditions::new());
        while let Some(loss) = checks.next().await {
            lacking.extend(loss?);
        }
        Ok(lacking)
    }

    /// From the server, because the cache goes on answering through an outage. `None` if the object is gone or going.
    async fn conditions_of(&self, ObjectRef { kind, key }: &ObjectRef) -> Result<Option<Vec<&'static str>>, Outage> {
        let Ok(served) = self.engine.cache.catalog().map_err(|_| Outage)?.resolve(kind) else { return Ok(None) };
        let object = match attempting(ATTEMPTS, || self.engine.cluster.get(&served, key, self.account)).await {
            Ok(object) => object.map(Into::into),
            // The right to list and watch a kind does not include the right to get it.
            Err(error) if error.code == 403 => self.engine.cache.peek(kind, key),
            Err(_) => return Err(Outage),
        };
        Ok(object.filter(|it| !it.deleting).map(|it| true_conditions(&it.to_value().unwrap_or_default())))
    }
}
