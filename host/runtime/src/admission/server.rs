//! Answering AdmissionReviews over TLS.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use kubewright_engine::{Exemptions, Response};
use kubewright_model::contract::{Verdict, Webhook};
use kubewright_model::json::without_reserved_key;
use rustls::ServerConfig;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use super::certificates::ServingCertificate;
use super::registration::route;
use crate::running::RunningModules;
use crate::serve::{Reply, respond, text, tls_provider};

/// Room for an object and its old version, each of the 3 MiB that the API server takes.
const MAX_REVIEW_BYTES: usize = 7 << 20;
/// Of all reviews in progress. A limit on their number would let a few slow ones keep other modules' waiting.
const MAX_BYTES_IN_REVIEW: usize = 32 * MAX_REVIEW_BYTES;
/// The longest that the API server waits for a webhook.
const DEADLINE: Duration = Duration::from_secs(30);
/// The API server sends a review at once, so a sender that trickles one must not keep its room.
const BODY_DEADLINE: Duration = Duration::from_secs(5);

pub fn acceptor(presented: Arc<ServingCertificate>) -> Result<TlsAcceptor, rustls::Error> {
    let config = ServerConfig::builder_with_provider(tls_provider().into()).with_safe_default_protocol_versions()?;
    Ok(Arc::new(config.with_no_client_auth().with_cert_resolver(presented)).into())
}

pub struct Reviewer {
    modules: RunningModules,
    /// The host's namespace.
    home: String,
    room: Semaphore,
}

type Refusal = (StatusCode, String);

impl Reviewer {
    pub fn new(modules: RunningModules, home: String) -> Self {
        Self { modules, home, room: Semaphore::new(MAX_BYTES_IN_REVIEW) }
    }

    /// Answers `POST …/ROUTE/MODULE`.
    pub async fn answer(&self, request: Request<Incoming>) -> Reply {
        match tokio::time::timeout(DEADLINE, self.review(request)).await {
            Ok(Ok(review)) => respond(StatusCode::OK, "application/json", review.to_string()),
            Ok(Err((status, cause))) => text(status, cause),
            Err(_) => text(StatusCode::GATEWAY_TIMEOUT, "the review took too long"),
        }
    }

    async fn review(&self, request: Request<Incoming>) -> Result<Value, Refusal> {
        let (head, body) = request.into_parts();
        let (webhook, module) = parse_path(head.uri.path())
            .ok_or((StatusCode::NOT_FOUND, "reviews go to /admit/MODULE or /mutate/MODULE".to_owned()))?;
        if head.method != Method::POST {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "a review is a POST".to_owned()));
        }
        if body.size_hint().lower() > MAX_REVIEW_BYTES as u64 {
            return Err(too_large());
        }
        let bytes = body.size_hint().exact().unwrap_or(MAX_REVIEW_BYTES as u64);
        let _room = self.room.acquire_many(bytes as u32).await;
        let request = read_request(body).await?;
        let uid = request["uid"].clone();
        let response = self.judge(webhook, module, request).await;
        if let Some(cause) = &response.failure {
            let fate = if webhook.fails_closed { "is refused" } else { "passes" };
            tracing::warn!(module, "a request {fate} unjudged: {}", cause.escape_debug());
        }
        Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": encode(uid, response)}))
    }

    async fn judge(&self, webhook: Webhook, module: &str, request: Value) -> Response {
        if Exemptions::new(webhook, Some(&self.home)).include(&request) {
            return Response::default();
        }
        match self.modules.get(module) {
            Some(running) => running.runner.admit(webhook, request).await,
            None if webhook.fails_closed => Response::of_failure(webhook, module, "it is not running".into()),
            None => Response::default(),
        }
    }
}

fn parse_path(path: &str) -> Option<(Webhook, &str)> {
    let mut segments = path.rsplit('/');
    let (module, segment) = (segments.next()?, segments.next()?);
    Some((Webhook::ALL.into_iter().find(|webhook| route(*webhook) == segment)?, module))
}

fn encode(uid: Value, Response { verdict, warnings, patch, .. }: Response) -> Value {
    let mut response = json!({"uid": uid, "allowed": verdict == Verdict::Allow, "warnings": warnings});
    if let Verdict::Deny { code, message } = verdict {
        response["status"] = json!({"code": code, "message": message});
    }
    if !patch.is_empty() {
        response["patchType"] = json!("JSONPatch");
        response["patch"] = json!(BASE64_STANDARD.encode(json!(patch).to_string()));
    }
    response
}

async fn read_request(body: Incoming) -> Result<Value, Refusal> {
    let bad = |cause: &str| (StatusCode::BAD_REQUEST, cause.to_owned());
    let body = match tokio::time::timeout(BODY_DEADLINE, Limited::new(body, MAX_REVIEW_BYTES).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
        _ => return Err(bad("the body did not arrive whole")),
    };
    let body = String::from_utf8(body.into()).map_err(|error| bad(&format!("the body is not text: {error}")))?;
    let mut review = kubewright_model::json::parse(without_reserved_key(body))
        .map_err(|error| bad(&format!("the body is not JSON: {error}")))?;
    let request = review.get_mut("request").filter(|request| request["uid"].is_string());
    request.map(Value::take).ok_or_else(|| bad("the body is not an AdmissionReview with a request.uid"))
}

fn too_large() -> Refusal {
    (StatusCode::PAYLOAD_TOO_LARGE, format!("a review may have {} MiB at most", MAX_REVIEW_BYTES >> 20))
}
