//! Deciding which replica writes for each module, through Leases.
//!
//! The replicas of an installation share the modules through one Lease for each, in their own namespace. Its holder
//! writes only while the installation also holds the Leases that keep outsiders away.
//!
//! Every change of a Lease is a compare-and-swap. A replica may write for two thirds of a Lease's duration from the
//! moment it *sent* a renewal, and others wait the whole duration from the moment they *saw* it. So the two never
//! overlap, whatever the delays, as long as clocks run at about the same rate.

mod installation;
mod lease;
mod record;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use kubewright_engine::write::Fence;
use kubewright_model::cluster::Cluster;
use kubewright_model::contract::Severity;
use kubewright_model::object::Key;
use serde_json::json;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use self::installation::{InstallationLeases, Outsider};
use self::lease::{Failure, Lease, Round};
use self::record::{Standing, Step, WANTED_BY, worth_asking_for};
use crate::host_event;
use crate::running::RunningModules;

/// Rounds in one duration of a Lease. Writes go on through three failed renewals in a row.
const ROUNDS: u32 = 8;

pub struct ElectionConfig {
    /// How long a dead replica's Leases stay taken.
    pub duration: Duration,
    /// Where all installations in the cluster look for one Lease for each module.
    pub cluster_namespace: String,
    /// By module, a further Lease that it needs, such as that of the controller which it replaces.
    pub named_leases: BTreeMap<String, Key>,
}

pub struct Election {
    cluster: Arc<dyn Cluster>,
    modules: RunningModules,
    namespace: String,
    identity: String,
    config: ElectionConfig,
}

/// This replica's part in the election for one module.
struct Candidacy {
    fence: Fence,
    /// The Lease that the installation's replicas compete for.
    own: Lease,
    installation: InstallationLeases,
    /// Whether the fence was open after the last round.
    leading: bool,
    leaving: bool,
    draining: bool,
    /// The last of each, which is reported once.
    last_error: Option<Failure>,
    outsider: Option<Outsider>,
}

impl Election {
    pub fn new(cluster: Arc<dyn Cluster>, modules: RunningModules, namespace: String, config: ElectionConfig) -> Self {
        // A restarted container keeps its host name, and must not take the dead process's Leases for its own.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "kubewright".to_owned());
        Self { cluster, modules, namespace, identity: format!("{host}_{:08x}", fastrand::u32(..)), config }
    }

    /// Takes part in the election for each module. After `stop`, it releases each Lease once the writes under it
    /// have ended, and returns.
    pub async fn run(self, stop: CancellationToken) {
        info!(identity = self.identity, namespace = self.namespace, "taking part in leader election");
        let mut all = BTreeMap::new();
        loop {
            let stopping = stop.is_cancelled();
            self.follow_wanted(&mut all, if stopping { BTreeMap::new() } else { self.wanted() });
            let next_round = Instant::now() + (self.config.duration / ROUNDS).mul_f64(1.0 - fastrand::f64() / 4.0);
            join_all(all.iter_mut().map(|(module, candidacy)| self.run_round(module, candidacy))).await;
            all.retain(|_, candidacy| !candidacy.leaving || self.still_holds(&candidacy.own));
            if stopping && all.is_empty() {
                return;
            }
            let refusal = all.values().flat_map(|it| &it.last_error).find(|it| matches!(it.cause.code, 403 | 404));
            self.modules.set_election_error(refusal.map(Failure::to_string));
            let kept_out = all.iter().filter(|(_, candidacy)| candidacy.outsider.is_some());
            self.modules.set_kept_out(kept_out.map(|(module, _)| module.clone()).collect());
            self.rebalance(&mut all).await;

            // A round comes early when there is a Lease to release or a new module to lead.
            let draining = all.values().filter(|candidacy| candidacy.draining);
            let mut drained: FuturesUnordered<_> = draining.map(|candidacy| candidacy.fence.drained()).collect();
            let added = self.modules.wait_for(|modules| modules.wanted().any(|(name, _)| !all.contains_key(name)));
            tokio::select! {
                () = tokio::time::sleep_until(next_round) => {}
                Some(()) = drained.next() => {}
                () = stop.cancelled(), if !stopping => {}
                () = added, if !stopping => {}
            }
        }
    }

    fn wanted(&self) -> BTreeMap<String, Fence> {
        self.modules.now().wanted().map(|(name, fence)| (name.clone(), fence.clone())).collect()
    }

    /// Stands for each wanted module, and closes the fence of each module that is no longer wanted.
    fn follow_wanted(&self, all: &mut BTreeMap<String, Candidacy>, wanted: BTreeMap<String, Fence>) {
        for (module, candidacy) in all.iter_mut() {
            candidacy.leaving = !wanted.contains_key(module);
            if candidacy.leaving {
                candidacy.fence.close();
            }
        }
        for (module, fence) in wanted {
            all.entry(module).or_insert_with_key(|module| self.stand_for(module, fence));
        }
    }

    fn stand_for(&self, module: &str, fence: Fence) -> Candidacy {
        let key_in = |namespace: &str| Key::new(Some(namespace), &format!("kubewright-{module}"));
        let own = key_in(&self.namespace);
        let mut others = vec![key_in(&self.config.cluster_namespace)];
        others.extend(self.config.named_leases.get(module).cloned());
        others.retain(|key| *key != own);
        others.dedup();
        Candidacy {
            fence,
            own: Lease::new(own),
            installation: InstallationLeases::new(others, &self.namespace, self.config.duration),
            leading: false,
            leaving: false,
            draining: false,
            last_error: None,
            outsider: None,
        }
    }

    /// A Lease that cannot be released is given up once it has run out.
    fn still_holds(&self, lease: &Lease) -> bool {
        lease.record.is_held_by(&self.identity) && !lease.has_expired(self.config.duration)
    }

    fn round_of(&self, time: Duration) -> Round<'_> {
        Round { cluster: &*self.cluster, deadline: Instant::now() + time }
    }

    async fn run_round(&self, module: &str, candidacy: &mut Candidacy) {
        candidacy.draining = false;
        let outcome = self.advance(module, candidacy).await;
        // A conflict means that someone else changed a Lease first.
        let last_error = outcome.err().filter(|failure| failure.cause.code != 409);
        if let Some(failure) = &last_error
            && last_error != candidacy.last_error
        {
            warn!(module, "{failure}");
        }
        candidacy.last_error = last_error;
        let leading = candidacy.fence.is_open();
        if leading != candidacy.leading {
            candidacy.leading = leading;
            info!(module, "{}", if leading { "leading" } else { "standing by" });
            self.modules.leadership_changed();
        }
        let outsider = candidacy.installation.outsider();
        if let Some(news) = outsider.as_ref().filter(|_| outsider != candidacy.outsider) {
            self.report(module, &candidacy.own.key, news);
        }
        candidacy.outsider = outsider;
    }

    async fn advance(&self, module: &str, candidacy: &mut Candidacy) -> Result<(), Failure> {
        let Candidacy { fence, own, installation, leaving, draining, .. } = candidacy;
        let duration = self.config.duration;
        let round = self.round_of(duration / 3);
        own.read(round).await?;
        if !own.record.is_held_by(&self.identity) || own.record.next_holder() != Some(&self.identity) {
            fence.close();
            installation.forget_renewal();
        }
        let standing = Standing { expired: own.has_expired(duration), leaving: *leaving, drained: fence.is_drained() };
        match own.record.step(&self.identity, standing) {
            Step::Wait if *leaving => Ok(()),
            // So a standby is not ready, and asks for no Lease, if it lacks the rights to lead.
            Step::Wait => installation.read(round).await,
            Step::Lead => self.lead(module, candidacy, round).await,
            Step::Drain => {
                own.write(round, own.record.patch_for(Some(&self.identity), false, duration)).await?;
                *draining = true;
                Ok(())
            }
            Step::Yield(next_holder) => {
                let notice = if *leaving { installation.give_notice(round).await } else { Ok(()) };
                own.write(round, own.record.patch_for(next_holder.as_deref(), false, duration)).await.and(notice)
            }
        }
    }

    async fn lead(&self, module: &str, candidacy: &mut Candidacy, round: Round<'_>) -> Result<(), Failure> {
        let Candidacy { fence, own, installation, .. } = candidacy;
        let (sent, duration) = (Instant::now(), self.config.duration);
        let is_renewal_due = !installation.are_fresh();
        if is_renewal_due {
            installation.read(round).await?;
        }
        own.write(round, own.record.patch_for(Some(&self.identity), !self.can_run(module), duration)).await?;
        if is_renewal_due && !installation.hold(round).await? {
            fence.close();
        } else {
            fence.open_until(sent + duration * 2 / 3);
        }
        Ok(())
    }

    /// Says in the log, and in an Event on the module's own Lease, why the installation does not lead it.
    fn report(&self, module: &str, own: &Key, outsider: &Outsider) {
        let note = format!("this installation does not lead {module}, because {outsider}");
        warn!(module, "{note}");
        let regarding =
            json!({"apiVersion": lease::API_VERSION, "kind": "Lease", "namespace": own.namespace, "name": own.name});
        let create = host_event::creation(regarding, Severity::Warning, "KeptOut", "Lead", &note);
        let cluster = self.cluster.clone();
        // Renewals must not wait for it.
        tokio::spawn(async move {
            if let Err(error) = cluster.write(&create).await {
                warn!("cannot send the Event KeptOut: {}", error.message.escape_debug());
            }
        });
    }

    async fn rebalance(&self, all: &mut BTreeMap<String, Candidacy>) {
        let healthy = all.iter().filter(|(_, candidacy)| !candidacy.leaving && candidacy.last_error.is_none());
        let records: Vec<_> = healthy.map(|(module, candidacy)| (module.as_str(), &candidacy.own.record)).collect();
        let module = worth_asking_for(&self.identity, &records, |module| self.can_run(module)).map(str::to_owned);
        if let Some(candidacy) = module.and_then(|module| all.get_mut(&module)) {
            let ask = json!({"metadata": {"annotations": {WANTED_BY: self.identity}}});
            // If this fails, the next round asks again.
            let _ = candidacy.own.write(self.round_of(self.config.duration / ROUNDS), ask).await;
        }
    }

    fn can_run(&self, module: &str) -> bool {
        self.modules.get(module).is_some_and(|it| it.runner.with_status(|status| status.is_synced()))
    }
}
