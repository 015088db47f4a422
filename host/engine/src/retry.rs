//! How a caller waits out a failed request.

use std::time::Duration;

use kubewright_model::cluster::ApiError;
use tokio::time::{Instant, sleep};

/// For a caller that must not take one unlucky failure for an outage.
pub const ATTEMPTS: usize = 8;
const INTERVAL: Duration = Duration::from_millis(150);
/// A request that takes this long to fail is not worth sending again.
const SLOW: Duration = Duration::from_secs(3);

/// Sends a request that is safe to repeat. It never returns sooner than the server asked to be left alone.
pub async fn attempting<T, F>(mut attempts: usize, request: impl Fn() -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    loop {
        let (sent, result) = (Instant::now(), request().await);
        let Err(error) = &result else { return result };
        attempts -= 1;
        let is_final = attempts == 0 || !error.is_transient() || error.refuses_the_write() || sent.elapsed() >= SLOW;
        if let Some(pause) = error.retry_after.max((!is_final).then_some(INTERVAL)) {
            sleep(pause).await;
        }
        if is_final {
            return result;
        }
    }
}
