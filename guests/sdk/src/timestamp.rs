//! Points in time.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use crate::Duration;
use crate::text_form::{parse_from_text, text_form};

/// A time, to the millisecond; RFC 3339 in JSON. Arithmetic saturates.
///
/// ```
/// # use kubewright_sdk::prelude::*;
/// let start: Timestamp = "2026-01-01T01:00:00+01:00".parse()?;
/// let end = start + Duration::from_secs(90);
/// assert_eq!(end.to_string(), "2026-01-01T00:01:30Z");
/// assert_eq!((end - start).to_string(), "1m30s");
/// # Ok::<(), kubewright_sdk::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

/// Text that is no [`Timestamp`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an RFC 3339 time such as 2026-01-31T12:00:00Z")]
pub struct InvalidTimestamp(String);

impl Timestamp {
    /// The time this long after the Unix epoch.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the Unix epoch.
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// Rounded down to a second, as Kubernetes stores most times.
    #[must_use]
    pub const fn whole_seconds(self) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(1000)))
    }
}

impl FromStr for Timestamp {
    type Err = InvalidTimestamp;

    fn from_str(text: &str) -> Result<Self, InvalidTimestamp> {
        // jiff's range ends a day before the year 9999 does, and its last second is a common way to say "never".
        let parsed =
            text.parse().or_else(|_| if text.starts_with("9999-12-3") { Ok(jiff::Timestamp::MAX) } else { Err(()) });
        let time = parsed.map_err(|()| InvalidTimestamp(text.to_owned()))?;
        Ok(Self(time.as_millisecond()))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = if self.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(limit).fmt(f)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis()))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_millis()))
    }
}

impl Sub for Timestamp {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

text_form!(Timestamp, {"type": "string", "format": "date-time"});
parse_from_text!(Timestamp);
