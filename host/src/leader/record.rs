//! What a Lease says, and what a replica does about it.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

/// A standby with too small a share puts its identity here, and the holder hands the Lease over.
pub const WANTED_BY: &str = "kubewright.dev/wanted-by";

/// The parts of a Lease that matter. An absent Lease reads as the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub holder: Option<String>,
    /// Only ever compared with itself: no replica trusts another's clock.
    pub renewed: Option<String>,
    pub duration: Option<Duration>,
    pub transitions: u64,
    pub wanted_by: Option<String>,
}

/// How a replica stands towards one Lease.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    /// The replica has seen no renewal for the Lease's whole duration.
    pub expired: bool,
    /// It is stopping, or no longer runs the module.
    pub leaving: bool,
    /// Its fence is closed and its writes have ended.
    pub drained: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Wait,
    /// Take or renew the Lease, and write.
    Lead,
    /// Start no write, but keep the Lease while those in flight end.
    Drain,
    /// Give the Lease to this replica, or to whoever comes.
    Yield(Option<String>),
}

impl Record {
    pub fn read(lease: &Value) -> Self {
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let spec = &lease["spec"];
        Self {
            holder: text(&spec["holderIdentity"]),
            renewed: text(&spec["renewTime"]),
            duration: spec["leaseDurationSeconds"].as_u64().map(Duration::from_secs),
            transitions: spec["leaseTransitions"].as_u64().unwrap_or(0),
            wanted_by: text(&lease["metadata"]["annotations"][WANTED_BY]),
        }
    }

    pub fn is_held_by(&self, identity: &str) -> bool {
        self.holder.as_deref() == Some(identity)
    }

    /// Who will hold it once a pending hand-over is done.
    pub fn next_holder(&self) -> Option<&str> {
        self.wanted_by.as_deref().or(self.holder.as_deref())
    }

    pub fn step(&self, identity: &str, standing: Standing) -> Step {
        if !self.is_held_by(identity) {
            let free = self.holder.is_none() || standing.expired;
            return if free && !standing.leaving { Step::Lead } else { Step::Wait };
        }
        let heir = self.wanted_by.clone().filter(|heir| heir != identity);
        match (standing.leaving || heir.is_some(), standing.drained) {
            (false, _) => Step::Lead,
            (true, false) => Step::Drain,
            (true, true) => Step::Yield(heir),
        }
    }

    /// The merge patch after which `holder` has the Lease for `duration`.
    pub fn patch_for(&self, holder: Option<&str>, duration: Duration) -> Value {
        let now = format!("{:.6}", Timestamp::now());
        let seconds = duration.as_secs_f64().ceil() as u64;
        let mut patch = json!({"spec": {"holderIdentity": holder, "renewTime": now, "leaseDurationSeconds": seconds}});
        if holder.is_some() && holder != self.holder.as_deref() {
            patch["spec"]["acquireTime"] = json!(now);
            patch["spec"]["leaseTransitions"] = json!(self.transitions.saturating_add(1).min(i32::MAX as u64));
        }
        if self.wanted_by.is_some() && holder != self.holder.as_deref() {
            patch["metadata"] = json!({"annotations": {WANTED_BY: null}});
        }
        patch
    }
}

/// The one Lease that `identity` should ask for, if another replica has at least two more than it.
pub fn worth_asking_for<'a>(identity: &str, records: &[(&'a str, &Record)]) -> Option<&'a str> {
    let share = |replica: &str| records.iter().filter(|(_, record)| record.next_holder() == Some(replica)).count();
    let unasked = records.iter().filter(|(_, record)| record.wanted_by.is_none());
    let candidates = unasked.filter_map(|(module, record)| Some((share(record.holder.as_deref()?), *module)));
    candidates.max().filter(|(theirs, _)| *theirs >= share(identity) + 2).map(|(_, module)| module)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held_by(holder: &str) -> Record {
        Record { holder: Some(holder.into()), ..Record::default() }
    }

    #[test]
    fn a_lease_is_taken_only_when_free_or_expired() {
        let expired = Standing { expired: true, ..Standing::default() };
        assert_eq!(Record::default().step("a", Standing::default()), Step::Lead);
        assert_eq!(held_by("b").step("a", Standing::default()), Step::Wait);
        assert_eq!(held_by("b").step("a", expired), Step::Lead);
        assert_eq!(held_by("b").step("a", Standing { leaving: true, ..expired }), Step::Wait);
    }

    #[test]
    fn a_lease_is_given_up_only_after_writes_have_ended() {
        let leaving = Standing { leaving: true, ..Standing::default() };
        assert_eq!(held_by("a").step("a", leaving), Step::Drain);
        assert_eq!(held_by("a").step("a", Standing { drained: true, ..leaving }), Step::Yield(None));

        let wanted = Record { wanted_by: Some("b".into()), ..held_by("a") };
        assert_eq!(wanted.step("a", Standing::default()), Step::Drain);
        assert_eq!(wanted.step("a", Standing { drained: true, ..Standing::default() }), Step::Yield(Some("b".into())));
    }

    #[test]
    fn asking_evens_out_the_shares_and_then_stops() {
        for (replicas, modules) in [(2, 1), (2, 3), (3, 3), (3, 10), (5, 2)] {
            let names: Vec<_> = (0..modules).map(|module| module.to_string()).collect();
            let mut records = vec![held_by("0"); modules];
            for replica in (0..replicas).cycle().take(replicas * modules).map(|replica| replica.to_string()) {
                let seen: Vec<_> = names.iter().map(String::as_str).zip(&records).collect();
                if let Some(module) = worth_asking_for(&replica, &seen) {
                    records[module.parse::<usize>().unwrap()] = held_by(&replica);
                }
            }
            let share = |replica: usize| records.iter().filter(|it| it.is_held_by(&replica.to_string())).count();
            let shares: Vec<_> = (0..replicas).map(share).collect();
            assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1, "{shares:?}");
            let seen: Vec<_> = names.iter().map(String::as_str).zip(&records).collect();
            assert!((0..replicas).all(|replica| worth_asking_for(&replica.to_string(), &seen).is_none()));
        }
    }
}
