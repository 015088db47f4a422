//! How a caller waits out a failed request.

use std::time::Duration;

use kubewright_model::cluster::ApiError;
use tokio::time::{Instant, sleep};

const ATTEMPTS: usize = 8;
const INTERVAL: Duration = Duration::from_millis(150);
/// A request that takes this long to fail is not worth sending again.
const SLOW: Duration = Duration::from_secs(3);

/// Holds a failure back for as long as the server asked to be left alone, for callers that would retry sooner.
pub async fn patiently<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let result = request.await;
    if let Err(ApiError { retry_after: Some(pause), .. }) = &result {
        sleep(*pause).await;
    }
    result
}

/// Repeats a request that is safe to repeat, so that one unlucky failure does not pass for an outage.
pub async fn persistently<T, F: Future<Output = Result<T, ApiError>>>(request: impl Fn() -> F) -> Result<T, ApiError> {
    for _ in 1..ATTEMPTS {
        let sent = Instant::now();
        match request().await {
            Err(error) if error.is_transient() && !error.refuses_the_write() && sent.elapsed() < SLOW => {
                sleep(error.retry_after.unwrap_or_default().max(INTERVAL)).await;
            }
            result => return patiently(async { result }).await,
        }
    }
    patiently(request()).await
}
