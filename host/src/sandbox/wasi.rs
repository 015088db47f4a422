//! WASI, linked and empty: a fixed clock, seeded randomness, and output that goes to a capped log.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{DynPollable, OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{Deterministic, HostMonotonicClock, HostWallClock, WasiCtx};

use super::call::Call;

/// The version that wasmtime-wasi defines; older 0.2 imports resolve to it.
const MONOTONIC_CLOCK: &str = "wasi:clocks/monotonic-clock@0.2.12";
const MAX_RANDOM_BYTES: u64 = 64 << 10;

pub fn link(linker: &mut Linker<Call>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    // Timers are the one way to block in an empty WASI, and the time limit counts only running time.
    let mut clock = linker.allow_shadowing(true).instance(MONOTONIC_CLOCK)?;
    for timer in ["subscribe-instant", "subscribe-duration"] {
        clock.func_wrap(timer, |_, (_,): (u64,)| -> wasmtime::Result<(Resource<DynPollable>,)> {
            wasmtime::bail!("it tried to sleep; a plan can ask to run again later")
        })?;
    }
    Ok(())
}

pub fn context(now: Timestamp, seed: u64, log: &Log) -> WasiCtx {
    let mut generator = fastrand::Rng::with_seed(seed);
    let mut random = || {
        let mut cycle = vec![0; 1021];
        generator.fill(&mut cycle);
        Deterministic::new(cycle)
    };
    let clock = FixedClock(now.as_duration().try_into().unwrap_or_default());
    let mut builder = WasiCtx::builder();
    builder.stdout(log.clone()).stderr(log.clone()).wall_clock(clock).monotonic_clock(clock);
    builder.secure_random(random()).insecure_random(random()).insecure_random_seed(seed.into());
    builder.max_random_size(MAX_RANDOM_BYTES).allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
    builder.build()
}

#[derive(Clone, Copy)]
struct FixedClock(Duration);

impl HostWallClock for FixedClock {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        self.0
    }
}

impl HostMonotonicClock for FixedClock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        0
    }
}

/// Keeps the start of a call's output and drops the rest, so that printing never fails.
#[derive(Clone)]
pub struct Log {
    capacity: usize,
    kept_and_dropped: Arc<Mutex<(Vec<u8>, usize)>>,
}

impl Log {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, kept_and_dropped: Arc::default() }
    }

    pub fn text(&self) -> String {
        let (kept, dropped) = &*self.kept_and_dropped.lock();
        let text = String::from_utf8_lossy(kept);
        if *dropped == 0 { text.into() } else { format!("{text}\n[log limit reached: {dropped} bytes dropped]") }
    }

    fn append(&self, bytes: &[u8]) {
        let (kept, dropped) = &mut *self.kept_and_dropped.lock();
        let (fitting, excess) = bytes.split_at(bytes.len().min(self.capacity - kept.len()));
        kept.extend_from_slice(fitting);
        *dropped += excess.len();
    }
}

impl IsTerminal for Log {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Log {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Log {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.append(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

#[async_trait::async_trait]
impl Pollable for Log {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Log {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.append(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
