//! A JSON client for the API server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};
use ureq::http::{Request, Response};
use ureq::{Agent, Body};

use crate::{Objects, PATIENCE, eventually_within, http_client};

const BULK_THREADS: usize = 8;
pub(crate) const JSON: &str = "application/json";

/// Why a request failed. The code is 0 if the server did not answer.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

/// How a kind appears in URLs.
#[derive(Clone)]
pub(crate) struct Resource {
    pub prefix: String,
    pub plural: String,
    pub namespaced: bool,
}

/// One user's connection to the API server. Clones are cheap.
#[derive(Clone)]
pub struct Api {
    agent: Agent,
    url: String,
    token: String,
    acting_as: Option<String>,
    pub(crate) manager: String,
    resources: Arc<Mutex<HashMap<String, Resource>>>,
}

/// The documents of a YAML stream, less the empty ones.
#[track_caller]
pub fn parse_yaml(text: &str) -> Vec<Value> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(text).unwrap_or_else(|error| panic!("bad YAML: {error}"));
    documents.into_iter().filter(|document| !document.is_null()).collect()
}

impl Api {
    pub(crate) fn new(url: &str, authority: &str, token: &str) -> Self {
        Self {
            agent: http_client(Some(authority)),
            url: url.to_owned(),
            token: token.to_owned(),
            acting_as: None,
            manager: "test".to_owned(),
            resources: Arc::default(),
        }
    }

    /// Impersonates a user, such as `alice` or `system:serviceaccount:NAMESPACE:NAME`.
    pub fn as_user(&self, user: &str) -> Self {
        Self { acting_as: Some(user.to_owned()), ..self.clone() }
    }

    /// Writes as this field manager, in place of `test`.
    pub fn as_manager(&self, manager: &str) -> Self {
        Self { manager: manager.to_owned(), ..self.clone() }
    }

    /// The objects of a kind, in all namespaces. Waits for the kind to be served.
    #[track_caller]
    pub fn objects(&self, api_version: &str, kind: &str) -> Objects {
        Objects::new(self.clone(), self.discover(api_version, kind))
    }

    /// Server-side apply, with force. A namespaced object with no namespace goes to `default`.
    pub fn try_apply(&self, object: &Value) -> Result<Value, Refusal> {
        let path = self.home_of(object).path(object["metadata"]["name"].as_str().expect("the object has a name"));
        let path = format!("{path}?force=true&fieldManager={}", self.manager);
        self.try_request("PATCH", &path, Some(("application/apply-patch+yaml", object)))
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.try_apply(object).unwrap()
    }

    /// Applies each document, in order.
    #[track_caller]
    pub fn apply_yaml(&self, text: &str) -> Vec<Value> {
        parse_yaml(text).iter().map(|object| self.apply(object)).collect()
    }

    /// Applies the object, and then its `status`, which the server ignores on the object itself.
    #[track_caller]
    pub fn apply_with_status(&self, object: &Value) -> Value {
        let applied = self.apply(object);
        let Some(status) = object.get("status") else { return applied };
        self.home_of(object).patch_status(applied["metadata"]["name"].as_str().unwrap(), status.clone())
    }

    pub fn try_create(&self, object: &Value) -> Result<Value, Refusal> {
        let path = format!("{}?fieldManager={}", self.home_of(object).path(""), self.manager);
        self.try_request("POST", &path, Some((JSON, object)))
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.try_create(object).unwrap()
    }

    /// Creates many objects at once. The results are in the same order.
    pub fn create_all(&self, objects: &[Value]) -> Vec<Value> {
        thread::scope(|scope| {
            let create = |chunk: &[Value]| chunk.iter().map(|object| self.create(object)).collect::<Vec<_>>();
            let chunks = objects.chunks(objects.len().div_ceil(BULK_THREADS).max(1));
            let workers: Vec<_> = chunks.map(|chunk| scope.spawn(move || create(chunk))).collect();
            workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
        })
    }

    /// Replaces an object that was read and edited.
    pub fn try_replace(&self, object: &Value) -> Result<Value, Refusal> {
        let path = self.home_of(object).path(object["metadata"]["name"].as_str().expect("the object has a name"));
        self.try_request("PUT", &format!("{path}?fieldManager={}", self.manager), Some((JSON, object)))
    }

    /// Applies a namespace with these labels.
    #[track_caller]
    pub fn create_namespace(&self, name: &str, labels: Value) -> Value {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}))
    }

    /// The `events.k8s.io/v1` Events, in any namespace, that regard an object of this kind and name.
    pub fn events(&self, kind: &str, name: &str) -> Vec<Value> {
        let regarding = format!("regarding.kind={kind},regarding.name={name}");
        self.objects("events.k8s.io/v1", "Event").with_fields(&regarding).list()
    }

    /// Any request; the body comes with its content type. An answer that is not JSON is returned as a string.
    pub fn try_request(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Result<Value, Refusal> {
        let mut response = self.send(method, path, body)?;
        let text = response.body_mut().with_config().read_to_string().map_err(unanswered)?;
        let answer = serde_json::from_str(&text).unwrap_or_else(|_| Value::from(text.as_str()));
        if response.status().is_success() {
            return Ok(answer);
        }
        let message = format!("{method} {path}: {}", answer["message"].as_str().unwrap_or(&text));
        Err(Refusal { code: response.status().as_u16(), message })
    }

    pub(crate) fn send(
        &self,
        method: &str,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Response<Body>, Refusal> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        request = request.header("authorization", format!("Bearer {}", self.token));
        if let Some(user) = &self.acting_as {
            request = request.header("impersonate-user", user);
        }
        match body {
            Some((media, body)) => {
                self.agent.run(request.header("content-type", media).body(body.to_string()).unwrap())
            }
            None => self.agent.run(request.body(()).unwrap()),
        }
        .map_err(unanswered)
    }

    fn home_of(&self, object: &Value) -> Objects {
        let text = |field: &str| object[field].as_str().unwrap_or_else(|| panic!("no {field} in {object}"));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        self.objects(text("apiVersion"), text("kind")).within(namespace)
    }

    #[track_caller]
    fn discover(&self, api_version: &str, kind: &str) -> Resource {
        let key = format!("{api_version} {kind}");
        if let Some(known) = self.resources.lock().unwrap().get(&key) {
            return known.clone();
        }
        let prefix = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let entry = eventually_within(PATIENCE, &format!("{key} to be served"), || {
            let listing = self.try_request("GET", &prefix, None).map_err(|refusal| refusal.message)?;
            let mut entries = listing["resources"].as_array().into_iter().flatten();
            let found = entries.find(|entry| entry["kind"] == kind && !entry["name"].as_str().unwrap().contains('/'));
            found.cloned().ok_or_else(|| "its group has no such kind".to_owned())
        });
        let plural = entry["name"].as_str().unwrap().to_owned();
        let resource = Resource { prefix, plural, namespaced: entry["namespaced"] == true };
        self.resources.lock().unwrap().insert(key, resource.clone());
        resource
    }
}

fn unanswered(error: ureq::Error) -> Refusal {
    Refusal { code: 0, message: error.to_string() }
}
