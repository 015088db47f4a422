//! A real API server. kube supplies TLS and authentication; objects stay bytes.

mod client;
mod connection;
mod discovery;
mod history;
mod kubeconfig;
mod kubeconfig_files;
mod login;
mod outage;
mod proxy;
mod request;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Response};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kubewright_model::cluster::{ApiError, Catalog, Changes, Cluster, Listing, Mutation, Scope};
use kubewright_model::contract::Packed;
use kubewright_model::json::without_reserved_key;
use kubewright_model::object::{Account, Fields, Filter, Key, Object, Parts, ServedKind};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

pub use self::connection::Connection;
use self::history::History;
use self::login::Login;
use self::outage::Outage;
use self::request::Request;

/// A page is held whole, as text and as objects. So the first is short, and the next are sized by what came before.
const FIRST_PAGE_ITEMS: usize = 64;
const MAX_PAGE_ITEMS: usize = 500;
const PAGE_BYTES: usize = 16 << 20;
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// Above a page of objects that are all of etcd's largest size.
const MAX_RESPONSE_BYTES: usize = 1 << 30;
/// A server that asks for a longer pause gets this one.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct ApiServer {
    login: Arc<Login>,
    default_namespace: Arc<str>,
    outage: Arc<Mutex<Outage>>,
    history: Arc<Mutex<History>>,
    request_timeout: Duration,
    watch_timeout: Duration,
}

impl ApiServer {
    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        &self.default_namespace
    }

    /// Why the server is unusable, if every request has been failing.
    pub fn outage(&self) -> Option<String> {
        self.outage.lock().cause()
    }

    /// The path and query that list a scope.
    pub fn path_of(scope: &Scope) -> String {
        Request::collection(scope).uri()
    }

    /// The response, whose body is still to come, if its status is a success.
    async fn open(&self, request: Request) -> Result<Response<Body>, ApiError> {
        let mut builder = http::Request::builder().method(&request.method).uri(request.uri());
        builder = builder.header(ACCEPT, request.accept).header(CONTENT_TYPE, request.content_type);
        if let Some(account) = &request.account {
            builder = builder.header("Impersonate-User", account.username());
        }
        let request = builder.body(Body::from(request.body));
        let request = request.map_err(|error| ApiError::new(400, "BadRequest", error.to_string()))?;
        let response = self.login.send(request).await.map_err(ApiError::transport)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds).min(MAX_RETRY_AFTER));
        let code = response.status().as_u16();
        Err(ApiError { retry_after, ..ApiError::from_body(code, &collect(response).await?) })
    }

    async fn in_time<T>(&self, exchange: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let result = tokio::time::timeout(self.request_timeout, exchange).await.map_err(ApiError::transport).flatten();
        let is_back = self.outage.lock().note(result.as_ref().err());
        if is_back {
            self.history.lock().reset();
        }
        result
    }

    async fn send(&self, request: Request) -> Result<String, ApiError> {
        let body = self.in_time(async { collect(self.open(request).await?).await }).await?;
        String::from_utf8(body.into()).map(without_reserved_key).map_err(ApiError::transport)
    }
}

async fn collect(response: Response<Body>) -> Result<Bytes, ApiError> {
    let body = Limited::new(response.into_body(), MAX_RESPONSE_BYTES).collect().await;
    Ok(body.map_err(|error| ApiError::transport(anyhow::anyhow!(error)))?.to_bytes())
}

/// serde's own message could quote a Secret.
fn malformed(error: serde_json::Error) -> ApiError {
    ApiError::new(0, "Malformed", format!("the API server's answer is not what was expected ({:?})", error.classify()))
}

fn parse<'a, T: Deserialize<'a>>(body: &'a str) -> Result<T, ApiError> {
    serde_json::from_str(body).map_err(malformed)
}

fn parse_object(kind: &ServedKind, parts: Parts) -> Result<Object, ApiError> {
    Object::assemble(&kind.kind, parts).map_err(malformed)
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<Parts<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

/// Whether a write's reply, of this kind and metadata, says that the object is no longer there.
fn is_gone(kind: &str, metadata: &Fields, operation: &Packed) -> serde_json::Result<bool> {
    if metadata.get::<String>("deletionTimestamp")?.is_none() {
        return Ok(*operation == Packed::Delete);
    }
    let finalizers: Vec<String> = metadata.get("finalizers")?.unwrap_or_default();
    let grace: i64 = metadata.get("deletionGracePeriodSeconds")?.unwrap_or(0);
    // The patch that drops the last finalizer returns the object, though that deleted it.
    // A Namespace has further finalizers in its spec.
    Ok(finalizers.is_empty() && grace == 0 && kind != "Namespace")
}

#[async_trait]
impl Cluster for ApiServer {
    async fn discover(&self, known: &Catalog) -> Result<Catalog, ApiError> {
        self.read_catalog(known).await
    }

    async fn get(&self, kind: &ServedKind, key: &Key, account: Option<&Account>) -> Result<Option<Object>, ApiError> {
        match self.send(Request::object(kind, key).by(account)).await {
            Ok(body) => parse_object(kind, parse(&body)?).map(Some),
            Err(error) if error.code == 404 && error.reason == "NotFound" => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn list(&self, scope: &Scope) -> Result<Listing, ApiError> {
        let (mut objects, mut token, mut limit, mut bytes) = (Vec::new(), String::new(), FIRST_PAGE_ITEMS, 0);
        loop {
            let mut request = Request::collection(scope).with("limit", &limit.to_string()).with("continue", &token);
            if scope.metadata_only {
                request.accept = METADATA_LIST;
            }
            let body = self.send(request).await?;
            bytes += body.len();
            if bytes > scope.max_bytes {
                return Err(ApiError::too_large());
            }
            limit = (limit * PAGE_BYTES / body.len().max(1)).clamp(1, MAX_PAGE_ITEMS.min(limit * 8));
            let page: Page = parse(&body)?;
            for item in page.items.into_iter().flatten() {
                objects.push(Arc::new(parse_object(&scope.kind, item)?));
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(Listing { objects, version: page.metadata.resource_version });
            }
        }
    }

    async fn watch(&self, scope: &Scope, after: &str) -> Result<Changes, ApiError> {
        self.check_history(scope, after).await?;
        self.open_watch(scope, after).await
    }

    async fn history_lost(&self) {
        let lost = self.history.lock().lost();
        lost.cancelled().await;
    }

    async fn write(&self, mutation: &Mutation) -> Result<Option<Object>, ApiError> {
        let body = self.send(Request::mutation(mutation)?).await?;
        let reply: Parts = parse(&body)?;
        let kind: String = reply.others.get("kind").map_err(malformed)?.unwrap_or_default();
        if is_gone(&kind, &reply.metadata, &mutation.operation).map_err(malformed)? {
            Ok(None)
        } else if kind == mutation.kind.kind.kind {
            parse_object(&mutation.kind, reply).map(Some)
        } else {
            // A subresource such as `scale` answers with a kind of its own.
            self.get(&mutation.kind, &mutation.key, mutation.account.as_ref()).await
        }
    }

    async fn dry_run(&self, mutation: &Mutation) -> Result<(), ApiError> {
        self.send(Request::dry_run(mutation)?).await.map(drop)
    }

    async fn may_read(&self, account: &Account, kind: &ServedKind, filter: &Filter) -> Result<bool, ApiError> {
        let verb = if filter.only_key(kind.namespaced).is_some() { "get" } else { "list" };
        let review = json!({"spec": {"resourceAttributes": {
            "verb": verb,
            "group": kind.kind.group(),
            "resource": kind.plural,
            "namespace": filter.namespace,
            "name": filter.name,
        }}});
        // Asking as the account lets the server add its groups, and needs no right beyond impersonation.
        let request = Request::get("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").by(Some(account));
        let reply = self.send(request.sending(Method::POST, "application/json", review.to_string())).await?;
        let reply = kubewright_model::json::parse(reply).map_err(malformed)?;
        Ok(reply["status"]["allowed"] == true)
    }
}
