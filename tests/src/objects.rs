//! Reading, patching and watching the objects of one kind.

use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::api::Resource;
use crate::{Api, Refusal};

const MERGE_PATCH: &str = "application/merge-patch+json";

/// The objects of one kind, narrowed by namespace and selectors.
#[derive(Clone)]
pub struct Objects {
    api: Api,
    resource: Resource,
    namespace: Option<String>,
    selectors: String,
}

impl Objects {
    pub(crate) fn new(api: Api, resource: Resource) -> Self {
        Self { api, resource, namespace: None, selectors: String::new() }
    }

    /// Only this namespace. A cluster-scoped kind ignores it.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: self.resource.namespaced.then(|| namespace.to_owned()), ..self.clone() }
    }

    /// Lists and watches only what matches a label selector, such as `app=web,!old`.
    pub fn labelled(&self, selector: &str) -> Self {
        self.selecting("labelSelector", selector)
    }

    /// Lists and watches only what matches a field selector, such as `spec.nodeName=a`.
    pub fn with_fields(&self, selector: &str) -> Self {
        self.selecting("fieldSelector", selector)
    }

    /// The URL path of an object, of `NAME/SUBRESOURCE`, or, for `""`, of the collection.
    pub fn path(&self, name: &str) -> String {
        let Resource { prefix, plural, .. } = &self.resource;
        let namespace = self.namespace.as_ref().map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        format!("{prefix}{namespace}/{plural}/{name}").trim_end_matches('/').to_owned()
    }

    #[track_caller]
    pub fn get(&self, name: &str) -> Option<Value> {
        unless_absent(self.api.try_request("GET", &self.path(name), None))
    }

    /// The value at a JSON pointer, such as `/spec/replicas`. Null if it or the object is missing.
    #[track_caller]
    pub fn field(&self, name: &str, pointer: &str) -> Value {
        self.get(name).and_then(|object| object.pointer(pointer).cloned()).unwrap_or_default()
    }

    /// The entry of `status.conditions` with this type. Null if it or the object is missing.
    #[track_caller]
    pub fn condition(&self, name: &str, condition: &str) -> Value {
        let conditions = self.field(name, "/status/conditions");
        conditions
            .as_array()
            .into_iter()
            .flatten()
            .find(|entry| entry["type"] == condition)
            .cloned()
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn list(&self) -> Vec<Value> {
        serde_json::from_value(self.listing()["items"].take()).unwrap()
    }

    /// The names of the objects, sorted.
    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> =
            self.list().iter().map(|o| o["metadata"]["name"].as_str().unwrap().to_owned()).collect();
        names.sort();
        names
    }

    /// A merge patch of `NAME` or `NAME/SUBRESOURCE`.
    pub fn try_patch(&self, name: &str, patch: Value) -> Result<Value, Refusal> {
        self.send_patch(name, MERGE_PATCH, &patch)
    }

    #[track_caller]
    pub fn patch(&self, name: &str, patch: Value) -> Value {
        self.try_patch(name, patch).unwrap()
    }

    #[track_caller]
    pub fn json_patch(&self, name: &str, operations: Value) -> Value {
        self.send_patch(name, "application/json-patch+json", &operations).unwrap()
    }

    /// Merges `status` into the object's status.
    #[track_caller]
    pub fn patch_status(&self, name: &str, status: Value) -> Value {
        self.patch(&format!("{name}/status"), json!({"status": status}))
    }

    /// Deletes with no grace period, since no kubelet would end a pod.
    pub fn try_delete(&self, name: &str) -> Result<Value, Refusal> {
        self.api.try_request("DELETE", &format!("{}?gracePeriodSeconds=0", self.path(name)), None)
    }

    /// Deletes the object if it exists.
    #[track_caller]
    pub fn delete(&self, name: &str) {
        unless_absent(self.try_delete(name));
    }

    /// Deletes the object, and never past a finalizer. A plain delete overlooks one that is added while it runs.
    #[track_caller]
    pub fn delete_heeding_finalizers(&self, name: &str) {
        while let Some(object) = self.get(name) {
            let options = json!({"preconditions": {"resourceVersion": object["metadata"]["resourceVersion"]}});
            match self.api.try_request("DELETE", &self.path(name), Some(("application/json", &options))) {
                Err(Refusal { code: 409, .. }) => {}
                answer => return drop(unless_absent(answer)),
            }
        }
    }

    /// Deletes every object that [`Self::list`] gives. A namespaced kind needs [`Self::within`].
    #[track_caller]
    pub fn delete_all(&self) {
        self.api.try_request("DELETE", &format!("{}?{}", self.path(""), self.selectors), None).unwrap();
    }

    /// Records every change from now on, until the API server stops.
    #[track_caller]
    pub fn watch(&self) -> Watch {
        let objects = self.clone();
        let open = move |version: &Value| {
            let version = version.as_str().unwrap();
            let path = format!("{}?watch=true&resourceVersion={version}{}", objects.path(""), objects.selectors);
            objects.api.send("GET", &path, None).ok().filter(|response| response.status().is_success())
        };
        let mut version = self.listing()["metadata"]["resourceVersion"].take();
        let mut stream = Some(open(&version).expect("the server starts the watch"));
        let events = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::downgrade(&events);
        thread::spawn(move || {
            // The server ends a watch whose reader falls behind, as it may on a busy machine.
            while let Some(response) = stream {
                for line in BufReader::new(response.into_body().into_reader()).lines().map_while(Result::ok) {
                    let (Some(sink), Ok(event)) = (sink.upgrade(), serde_json::from_str::<Value>(&line)) else {
                        return;
                    };
                    let Some(next) = event.pointer("/object/metadata/resourceVersion") else { return };
                    version = next.clone();
                    sink.lock().unwrap().push(event);
                }
                stream = sink.upgrade().and_then(|_| open(&version));
            }
        });
        Watch { events }
    }

    #[track_caller]
    fn listing(&self) -> Value {
        self.api.try_request("GET", &format!("{}?{}", self.path(""), self.selectors), None).unwrap()
    }

    fn selecting(&self, parameter: &str, selector: &str) -> Self {
        let escaped: String = selector.bytes().map(|byte| format!("%{byte:02X}")).collect();
        Self { selectors: format!("{}&{parameter}={escaped}", self.selectors), ..self.clone() }
    }

    fn send_patch(&self, name: &str, media: &str, patch: &Value) -> Result<Value, Refusal> {
        let path = format!("{}?fieldManager={}", self.path(name), self.api.manager);
        self.api.try_request("PATCH", &path, Some((media, patch)))
    }
}

#[track_caller]
fn unless_absent(answer: Result<Value, Refusal>) -> Option<Value> {
    match answer {
        Err(Refusal { code: 404, .. }) => None,
        answer => Some(answer.unwrap()),
    }
}

/// A running watch.
pub struct Watch {
    events: Arc<Mutex<Vec<Value>>>,
}

impl Watch {
    /// The events so far, each `{"type": "ADDED" | "MODIFIED" | "DELETED", "object": …}`.
    pub fn events(&self) -> Vec<Value> {
        self.events_since(0)
    }

    /// The events after the first `count`.
    pub fn events_since(&self, count: usize) -> Vec<Value> {
        self.events.lock().unwrap()[count..].to_vec()
    }
}
