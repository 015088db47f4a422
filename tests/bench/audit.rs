//! A contender's requests, from the API server's audit log. It gives exact times, and reading it costs the server
//! nothing, where a watch would.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

#[derive(Clone)]
pub struct Request {
    pub verb: String,
    pub uri: String,
    /// With its subresource, as in `placements/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub succeeded: bool,
    pub answered: Timestamp,
    /// Null unless the request was recorded.
    pub body: Value,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str()) && !self.resource.ends_with("reviews")
    }

    /// A write that was accepted, and is more than news.
    pub fn is_output(&self) -> bool {
        self.is_write() && self.succeeded && self.resource != "events"
    }

    pub fn seconds_after(&self, start: Timestamp) -> f64 {
        self.answered.duration_since(start).as_secs_f64()
    }
}

/// The first output to each object or subresource.
pub fn first_outputs(requests: &[Request]) -> impl Iterator<Item = &Request> {
    let mut written = HashSet::new();
    requests.iter().filter(move |it| it.is_output() && written.insert((&it.resource, &it.namespace, &it.name)))
}

pub struct Audit {
    log: BufReader<File>,
    /// The last line, while it is half written.
    line: Vec<u8>,
    requests: Vec<Request>,
    /// Their URIs, by audit ID.
    open_watches: HashMap<String, String>,
}

impl Audit {
    pub fn follow(log: &Path) -> Self {
        Self {
            log: BufReader::new(File::open(log).unwrap()),
            line: Vec::new(),
            requests: Vec::new(),
            open_watches: HashMap::new(),
        }
    }

    /// All requests so far, in the order of their answers.
    pub fn requests(&mut self) -> &[Request] {
        while self.log.read_until(b'\n', &mut self.line).unwrap() > 0 && self.line.ends_with(b"\n") {
            let entry: Value = serde_json::from_slice(&self.line).unwrap();
            let (id, has_started) = (entry["auditID"].to_string(), entry["stage"] == "ResponseStarted");
            let request = parse(entry);
            // A watch is logged when it starts, and again when it ends.
            if request.verb != "watch" {
                self.requests.push(request);
            } else if has_started {
                self.open_watches.insert(id, request.uri.clone());
                self.requests.push(request);
            } else {
                self.open_watches.remove(&id);
            }
            self.line.clear();
        }
        &self.requests
    }

    pub fn write_count(&mut self) -> usize {
        self.requests().iter().filter(|request| request.is_write()).count()
    }

    /// The URI of each watch that has not ended.
    pub fn open_watches(&mut self) -> Vec<&String> {
        self.requests();
        let mut uris = Vec::from_iter(self.open_watches.values());
        uris.sort();
        uris
    }
}

fn parse(mut entry: Value) -> Request {
    let body = entry["requestObject"].take();
    let text = |pointer| entry.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
    let resource = [text("/objectRef/resource"), text("/objectRef/subresource")].join("/");
    Request {
        verb: text("/verb"),
        uri: text("/requestURI"),
        resource: resource.trim_end_matches('/').to_owned(),
        namespace: text("/objectRef/namespace"),
        name: text("/objectRef/name"),
        succeeded: entry["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300),
        answered: text("/stageTimestamp").parse().unwrap(),
        body,
    }
}
