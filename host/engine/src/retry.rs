//! How a caller waits out a failed request.

use std::time::Duration;

use kubewright_model::cluster::ApiError;
use tokio::time::Instant;

/// Failures count as an outage once they have gone on for this long.
pub const PATIENCE: Duration = Duration::from_secs(3);
pub const RETRY_INTERVAL: Duration = Duration::from_millis(300);

/// Holds a failure back for as long as the server asked to be left alone, for callers that would retry sooner.
pub async fn patiently<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let result = request.await;
    if let Err(ApiError { retry_after: Some(pause), .. }) = &result {
        tokio::time::sleep(*pause).await;
    }
    result
}

/// Repeats a request that stores nothing, for callers that would otherwise have to begin all their work again.
pub async fn persistently<T, F: Future<Output = Result<T, ApiError>>>(request: impl Fn() -> F) -> Result<T, ApiError> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match patiently(request()).await {
            Err(error) if error.is_transient() && Instant::now() < deadline => tokio::time::sleep(RETRY_INTERVAL).await,
            result => return result,
        }
    }
}
