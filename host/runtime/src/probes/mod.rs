//! Serves `/metrics`, `/healthz`, `/readyz` and, on request, `/debug/watches`.

mod custom;
mod gauges;

use std::sync::{Arc, OnceLock};

use http::StatusCode;
use kubewright_engine::Engine;
use kubewright_model::contract::ReadError;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::gauges::Gauges;
use crate::admission::Admission;
use crate::api_server::ApiServer;
use crate::running::RunningModules;
use crate::serve::{Reply, respond, serve, text};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The parts of a host that has started.
pub struct Observed {
    pub server: ApiServer,
    pub engine: Arc<Engine>,
    pub(crate) modules: RunningModules,
    pub admission: Option<Admission>,
    /// The modules without which the host is not ready. A PolicyModule is not among them: its last_error is in its
    /// status, and must not take the others' webhooks down or stop a rollout.
    pub required: Vec<String>,
    pub stopping: CancellationToken,
}

/// It answers from the start, so that a slow compilation fails no liveness probe.
#[derive(Clone, Default)]
pub struct Probes {
    host: Arc<OnceLock<Observed>>,
    debug_watches: bool,
}

impl Probes {
    /// Also serves `/debug/watches`, which tells anyone the names and selectors that modules read by.
    pub fn with_debug_watches(self, debug_watches: bool) -> Self {
        Self { debug_watches, ..self }
    }

    pub async fn serve(self, listener: TcpListener) {
        serve(listener, None, move |request| std::future::ready(self.answer(request.uri().path()))).await;
    }

    /// Ends the start-up phase.
    pub fn observe(&self, host: Observed) {
        let gauges = Gauges { engine: Arc::downgrade(&host.engine), modules: host.modules.clone() };
        host.engine.metrics.registry.lock().register_collector(Box::new(gauges));
        self.host.get_or_init(|| host);
    }

    fn answer(&self, path: &str) -> Reply {
        match (path, self.host.get()) {
            ("/healthz", _) => text(StatusCode::OK, "ok"),
            ("/metrics", None) => respond(StatusCode::OK, OPEN_METRICS, "# EOF\n".into()),
            ("/metrics", Some(host)) => respond(StatusCode::OK, OPEN_METRICS, host.engine.metrics.encode()),
            ("/readyz" | "/debug/watches", None) => text(StatusCode::SERVICE_UNAVAILABLE, "the host is starting"),
            ("/readyz", Some(host)) => match host.obstacles().as_slice() {
                [] => text(StatusCode::OK, "ok"),
                obstacles => text(StatusCode::SERVICE_UNAVAILABLE, obstacles.join("\n")),
            },
            ("/debug/watches", Some(host)) if self.debug_watches => {
                respond(StatusCode::OK, "application/json", host.watches().to_string())
            }
            _ => text(StatusCode::NOT_FOUND, "the paths are /metrics, /healthz and /readyz"),
        }
    }
}

impl Observed {
    /// The work is counted last. So if there is none, all that follows from these versions has been done.
    fn watches(&self) -> Value {
        let contents = self.engine.cache.contents().into_iter();
        let watches =
            contents.map(|watch| json!({"path": ApiServer::path_of(&watch.scope), "versions": watch.versions}));
        let watches = Value::from_iter(watches);
        json!({"watches": watches, "busySubjects": self.engine.unfinished()})
    }

    /// Why this replica could not lead or judge now. Holding a Lease is no part of it.
    fn obstacles(&self) -> Vec<String> {
        let conditions = [
            (self.stopping.is_cancelled(), "the host is stopping"),
            (!self.modules.now().is_complete, "modules are loading"),
            (self.admission.as_ref().is_some_and(|it| !it.is_ready()), "the webhook has no certificate yet"),
        ];
        let mut obstacles: Vec<_> = conditions.iter().filter(|(holds, _)| *holds).map(|it| it.1.to_owned()).collect();
        obstacles.extend(self.server.outage());
        obstacles.extend(self.modules.now().election_error.clone());
        obstacles.extend(self.engine.cache.catalog().err().map(|error| error.to_string()));
        for (module, running) in self.required.iter().filter_map(|name| Some((name, self.modules.get(name)?))) {
            let unlisted = running.runner.with_status(|status| status.unlisted.clone()).into_iter();
            // A kind that is not installed has no subjects, and that is known.
            let unknown = unlisted.filter(|(_, error)| !matches!(error, ReadError::NoSuchKind(_)));
            obstacles.extend(unknown.map(|(reconciler, error)| format!("{module}: {reconciler}: {error}")));
        }
        obstacles
    }
}
