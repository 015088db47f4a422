//! The HTTP server behind the metrics port and the webhook.

use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::kx_group;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

/// Further clients wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 512;
/// For a handshake, and for the head of the request.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// After a failed `accept`, as when file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub type Reply = Response<Full<Bytes>>;

/// The addresses to try for `HOST:PORT`, or for `:PORT`, which is every interface.
#[derive(Clone, Debug)]
pub struct Address(Vec<SocketAddr>);

impl std::str::FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(Ok(port)) = text.strip_prefix(':').map(str::parse) {
            return Ok(Self(vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]));
        }
        let resolved = text.to_socket_addrs().map_err(|error| format!("{error}; expected HOST:PORT or :PORT"))?;
        Ok(Self(resolved.collect()))
    }
}

impl Address {
    pub async fn bind(&self) -> anyhow::Result<TcpListener> {
        let bound = TcpListener::bind(self.0.as_slice()).await;
        bound.map_err(|error| anyhow::anyhow!("cannot listen on {:?}: {error}", self.0))
    }
}

/// Answers requests for ever, one on each connection.
///
/// The API server would go on using an open connection to a pod that has left the Service, and it does not repeat a
/// review whose connection closes under it. That review would pass unjudged, or be refused for nothing.
pub async fn serve<F>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    answer: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static,
) where
    F: Future<Output = Reply> + Send + 'static,
{
    let (answer, slots) = (Arc::new(answer), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (answer, tls) = (answer.clone(), tls.clone());
        tokio::spawn(async move {
            let _slot = slot;
            stream.set_nodelay(true)?;
            let stream = match tls {
                Some(tls) => Either::Left(tokio::time::timeout(HEADER_TIMEOUT, tls.accept(stream)).await??),
                None => Either::Right(stream),
            };
            let service = service_fn(|request| {
                let reply = answer(request);
                async { Ok::<_, Infallible>(reply.await) }
            });
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).keep_alive(false);
            anyhow::Ok(server.serve_connection(TokioIo::new(stream), service).await?)
        });
    }
}

pub fn respond(status: StatusCode, media: &'static str, body: String) -> Reply {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media));
    response
}

pub fn text(status: StatusCode, line: impl std::fmt::Display) -> Reply {
    respond(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

/// The cryptography of every TLS client and server.
pub(crate) fn tls_provider() -> CryptoProvider {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but aws-lc-rs needs minutes more to build")]
    let ring = rustls::crypto::ring::default_provider();
    // In Go's order. rustls puts P-384 first, which costs both ends many times as much for each connection.
    CryptoProvider { kx_groups: vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1], ..ring }
}

/// Later calls do nothing.
pub(crate) fn install_tls_provider() {
    tls_provider().install_default().ok();
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn a_client_is_told_to_connect_anew_for_its_next_request() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        tokio::spawn(serve(listener, None, |_| std::future::ready(text(StatusCode::OK, "judged"))));
        client.write_all(b"POST / HTTP/1.1\r\nHost: a\r\nConnection: keep-alive\r\n\r\n").await.unwrap();
        let mut reply = String::new();
        client.read_to_string(&mut reply).await.unwrap();
        assert!(reply.contains("connection: close\r\n") && reply.ends_with("judged\n"), "{reply}");
    }
}
