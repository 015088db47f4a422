//! A proxy on loopback, between a host and the test's own API server, that records requests and injects faults.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};
use ureq::http::{Request, Response};
use ureq::{Agent, Body};

use crate::{ControlPlane, free_port, http_client};

const FORWARDED_HEADERS: [&str; 4] = ["accept", "authorization", "content-type", "impersonate-user"];

/// What the proxy does with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// Forwards it.
    None,
    /// Answers with this status.
    Refuse(u16),
    /// Answers 429, with a `Retry-After` of this many seconds.
    Throttle(u64),
    /// Closes the connection.
    Drop,
    /// Forwards it, and closes the connection in place of the reply.
    LoseReply,
    /// Answers 200, and then sends nothing.
    Stall,
    /// Answers as to a watch whose version is too old.
    Expire,
    /// Forwards it only after [`Proxy::release`], even if its sender is gone by then.
    Hold,
}

#[derive(Clone, Debug)]
pub struct ProxiedRequest {
    pub method: String,
    /// With the query.
    pub path: String,
    pub arrived: Instant,
    pub fault: Fault,
    /// The API server's status, once it has answered.
    pub status: Option<u16>,
}

impl ProxiedRequest {
    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=")
    }

    pub fn is_lease(&self) -> bool {
        self.path.contains("/leases")
    }

    /// A write, Leases and access reviews aside.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.is_lease() && !self.path.contains("reviews")
    }
}

type Policy = Box<dyn FnMut(&ProxiedRequest) -> Fault + Send>;

#[derive(Default)]
struct State {
    policy: Option<Policy>,
    requests: Vec<ProxiedRequest>,
    connections: HashMap<usize, TcpStream>,
    releases: u64,
    closed: bool,
}

struct Shared {
    upstream: String,
    agent: Agent,
    state: Mutex<State>,
    released: Condvar,
}

pub struct Proxy {
    shared: Arc<Shared>,
    port: u16,
}

impl Proxy {
    pub fn start(plane: &ControlPlane) -> Self {
        let agent = http_client(Some(&plane.pki().authority));
        let shared =
            Arc::new(Shared { upstream: plane.url(), agent, state: Mutex::default(), released: Condvar::new() });
        let port = free_port();
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let proxy = Self { shared: shared.clone(), port };
        thread::spawn(move || {
            for (id, stream) in listener.incoming().flatten().enumerate() {
                let mut state = shared.state.lock().unwrap();
                if state.closed {
                    return;
                }
                state.connections.insert(id, stream.try_clone().unwrap());
                let shared = shared.clone();
                thread::spawn(move || {
                    // Either side may hang up at any time: that is what is being tested.
                    let _ = shared.serve(&stream);
                    shared.state.lock().unwrap().connections.remove(&id);
                });
            }
        });
        proxy
    }

    /// A kubeconfig that goes through the proxy, as one of the `*_USER`s.
    pub fn kubeconfig_of(&self, plane: &ControlPlane, user: &str) -> PathBuf {
        plane.kubeconfig_with(&format!("http://127.0.0.1:{}", self.port), &plane.token(user))
    }

    /// Decides the fate of each request from now on.
    pub fn inject(&self, policy: impl FnMut(&ProxiedRequest) -> Fault + Send + 'static) {
        self.shared.state.lock().unwrap().policy = Some(Box::new(policy));
    }

    /// Forwards each request from now on. Held requests stay held, and stalled ones stalled.
    pub fn heal(&self) {
        self.shared.state.lock().unwrap().policy = None;
    }

    /// Forwards the requests that are held.
    pub fn release(&self) {
        self.shared.state.lock().unwrap().releases += 1;
        self.shared.released.notify_all();
    }

    /// Cuts every open connection, watches included.
    pub fn cut_connections(&self) {
        for connection in self.shared.state.lock().unwrap().connections.values() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<ProxiedRequest> {
        self.shared.state.lock().unwrap().requests.clone()
    }

    /// The requests so far that met this fault.
    pub fn requests_with(&self, fault: Fault) -> Vec<ProxiedRequest> {
        self.requests().into_iter().filter(|request| request.fault == fault).collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.state.lock().unwrap().closed = true;
        self.shared.released.notify_all();
        self.cut_connections();
        // Wakes the listener, so that it sees `closed`.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Shared {
    fn serve(&self, mut client: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut reader = BufReader::new(client);
        loop {
            let request = self.read_request(&mut reader)?;
            let (index, fault) = self.judge(&request)?;
            let forward = || -> io::Result<_> {
                let response = self.agent.run(request).map_err(io::Error::other)?;
                self.state.lock().unwrap().requests[index].status = Some(response.status().as_u16());
                Ok(response)
            };
            match fault {
                Fault::None | Fault::Hold => relay(forward()?, client)?,
                Fault::Refuse(code) => answer(client, code, "", &failure(code))?,
                Fault::Throttle(seconds) => answer(client, 429, &format!("retry-after: {seconds}\r\n"), &failure(429))?,
                Fault::Expire => answer(client, 200, "", &json!({"type": "ERROR", "object": failure(410)}))?,
                Fault::Drop => return Ok(()),
                Fault::LoseReply => return forward().map(drop),
                Fault::Stall => {
                    client.write_all(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")?;
                    return io::copy(&mut reader, &mut io::sink()).map(drop);
                }
            }
        }
    }

    /// Records a request and picks its fault. For one that is held, this returns at its release.
    fn judge(&self, request: &Request<Vec<u8>>) -> io::Result<(usize, Fault)> {
        let (method, path) = (request.method().to_string(), request.uri().path_and_query().unwrap().to_string());
        let mut record = ProxiedRequest { method, path, arrived: Instant::now(), fault: Fault::None, status: None };
        let mut state = self.state.lock().unwrap();
        let fault = state.policy.as_mut().map_or(Fault::None, |policy| policy(&record));
        record.fault = fault;
        state.requests.push(record);
        let (index, releases) = (state.requests.len() - 1, state.releases);
        let is_held = |state: &mut State| fault == Fault::Hold && state.releases == releases && !state.closed;
        let closed = self.released.wait_while(state, is_held).unwrap().closed;
        if closed { Err(io::ErrorKind::ConnectionAborted.into()) } else { Ok((index, fault)) }
    }

    fn read_request(&self, reader: &mut impl BufRead) -> io::Result<Request<Vec<u8>>> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if reader.read_until(b'\n', &mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(io::Error::other)?;
        let uri = format!("{}{}", self.upstream, parsed.path.unwrap());
        let (mut request, mut body) = (Request::builder().method(parsed.method.unwrap()).uri(uri), Vec::new());
        for header in parsed.headers {
            let name = header.name.to_ascii_lowercase();
            if name == "content-length" {
                body.resize(String::from_utf8_lossy(header.value).parse().map_err(io::Error::other)?, 0);
            } else if FORWARDED_HEADERS.contains(&name.as_str()) {
                request = request.header(name, header.value);
            }
        }
        reader.read_exact(&mut body)?;
        request.body(body).map_err(io::Error::other)
    }
}

/// Passes a response on as it comes, since a watch's never ends.
fn relay(response: Response<Body>, mut client: &TcpStream) -> io::Result<()> {
    let head = format!("HTTP/1.1 {}\r\ntransfer-encoding: chunked\r\n\r\n", response.status());
    client.write_all(head.as_bytes())?;
    let (mut body, mut buffer) = (response.into_body().into_reader(), vec![0; 1 << 16]);
    loop {
        let length = body.read(&mut buffer)?;
        client.write_all(&[format!("{length:x}\r\n").as_bytes(), &buffer[..length], b"\r\n"].concat())?;
        if length == 0 {
            return Ok(());
        }
    }
}

fn answer(mut client: &TcpStream, code: u16, headers: &str, body: &Value) -> io::Result<()> {
    let body = format!("{body}\n");
    let response = format!("HTTP/1.1 {code} Injected\r\n{headers}content-length: {}\r\n\r\n{body}", body.len());
    client.write_all(response.as_bytes())
}

fn failure(code: u16) -> Value {
    let reason = match code {
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        _ => "InternalError",
    };
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason,
           "message": "injected by the test's proxy"})
}
