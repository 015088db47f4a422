//! The floor: a bare client that sends the writes which Kubewright was recorded making. It reads nothing, decides
//! nothing, and sends no precondition and no Event.

use std::collections::HashMap;

use kubewright_tests::Api;
use serde_json::Value;

use crate::audit::Request;
use crate::workloads::in_parallel;

/// Writes to one object go in their order, and all others at once.
pub fn replay<'a>(api: &Api, concurrency: usize, requests: impl IntoIterator<Item = &'a Request>) {
    let (mut places, mut chains) = (HashMap::new(), Vec::<Vec<_>>::new());
    for request in requests.into_iter().filter(|request| request.is_output()) {
        let object = (request.resource.split('/').next(), &request.namespace, &request.name);
        let place = *places.entry(object).or_insert_with(|| {
            chains.push(Vec::new());
            chains.len() - 1
        });
        chains[place].push(request);
    }
    in_parallel(concurrency, &chains, |chain| chain.iter().for_each(|request| send(api, request)));
}

fn send(api: &Api, Request { verb, uri, body, .. }: &Request) {
    let mut body = body.clone();
    if let Some(steps) = body.as_array_mut() {
        steps.retain(|step| step["path"] != "/metadata/resourceVersion");
    } else if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| key != "resourceVersion" && key != "uid");
    }
    let (method, media) = match verb.as_str() {
        "create" => ("POST", Some("application/json")),
        "delete" => ("DELETE", None),
        _ if uri.contains("force=") => ("PATCH", Some("application/apply-patch+yaml")),
        _ if body.is_array() => ("PATCH", Some("application/json-patch+json")),
        _ => ("PATCH", Some("application/merge-patch+json")),
    };
    api.try_request(method, uri, media.map(|media| (media, &body))).unwrap();
}
