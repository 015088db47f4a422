//! Go durations, as Kubernetes APIs write them.

use std::fmt;
use std::str::FromStr;

use crate::text_form::{parse_from_text, text_form};

const MILLISECOND: i64 = 1_000_000;
const SECOND: i64 = 1000 * MILLISECOND;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

/// A signed span of time, to the nanosecond and up to 292 years, written as in Go: `90s`, `1h30m`, `1.5h`.
///
/// ```
/// # use kubewright_sdk::Duration;
/// assert_eq!("1.5h".parse(), Ok(Duration::from_secs(5400)));
/// assert_eq!(Duration::from_secs(5400).to_string(), "1h30m0s");
/// assert!("1d".parse::<Duration>().is_err());
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(i64);

/// Text that is no [`Duration`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a duration such as 90s or 1h30m: {cause}")]
pub struct InvalidDuration {
    text: String,
    cause: &'static str,
}

impl Duration {
    /// No time at all.
    pub const ZERO: Self = Self(0);

    /// This many seconds, saturating.
    pub const fn from_secs(seconds: i64) -> Self {
        Self(seconds.saturating_mul(SECOND))
    }

    /// This many milliseconds, saturating.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(MILLISECOND))
    }

    /// Whole seconds.
    pub const fn as_secs(self) -> i64 {
        self.0 / SECOND
    }

    /// Whole milliseconds.
    pub const fn as_millis(self) -> i64 {
        self.0 / MILLISECOND
    }

    /// Nanoseconds.
    pub const fn as_nanos(self) -> i64 {
        self.0
    }
}

impl FromStr for Duration {
    type Err = InvalidDuration;

    fn from_str(text: &str) -> Result<Self, InvalidDuration> {
        nanoseconds(text).map(Self).map_err(|cause| InvalidDuration { text: text.to_owned(), cause })
    }
}

fn nanoseconds(text: &str) -> Result<i64, &'static str> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(0);
    }
    let mut total = 0i128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        total = total.saturating_add(term(number, unit)?);
        rest = tail;
        if rest.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).map_err(|_| "it is too long");
        }
    }
}

fn term(number: &str, unit: &str) -> Result<i128, &'static str> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() || fraction.contains('.') {
        return Err("a number is expected");
    }
    let unit = i128::from(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1000,
        "ms" => MILLISECOND,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        _ => return Err("each number needs a unit of ns, us, ms, s, m or h"),
    });
    let worth = |digit: u8| i128::from(digit - b'0') * unit;
    let whole = whole.bytes().fold(0i128, |sum, digit| sum.saturating_mul(10).saturating_add(worth(digit)));
    Ok(whole.saturating_add(fraction.bytes().rev().fold(0, |sum, digit| (sum + worth(digit)) / 10)))
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.saturating_abs();
        if self.0 < 0 {
            f.write_str("-")?;
        }
        if nanos >= HOUR {
            write!(f, "{}h", nanos / HOUR)?;
        }
        if nanos >= MINUTE {
            write!(f, "{}m", nanos % HOUR / MINUTE)?;
        }
        let (digits, unit) = match nanos {
            1..1000 => (0, "ns"),
            1000..MILLISECOND => (3, "\u{b5}s"),
            MILLISECOND..SECOND => (6, "ms"),
            _ => (9, "s"),
        };
        let (scale, rest) = (10i64.pow(digits), nanos % MINUTE);
        let fraction = format!(".{:01$}", rest % scale, digits as usize);
        write!(f, "{}{}{unit}", rest / scale, fraction.trim_end_matches(['0', '.']))
    }
}

impl fmt::Debug for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

text_form!(Duration, {"type": "string"});
parse_from_text!(Duration);

#[cfg(test)]
mod tests {
    use super::Duration;

    #[test]
    fn durations_read_and_print_as_in_go() {
        for (text, printed) in [
            ("0", "0s"),
            ("+60s", "1m0s"),
            ("-1.5h", "-1h30m0s"),
            (".5s", "500ms"),
            ("1.s", "1s"),
            ("1us1ns", "1.001\u{b5}s"),
            ("30m1h10.25s", "1h30m10.25s"),
            ("100ns", "100ns"),
            ("9223372036854775807ns", "2562047h47m16.854775807s"),
        ] {
            assert_eq!(text.parse::<Duration>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        let huge = "9".repeat(60) + "h";
        for text in ["", "-", "60", "1d", "s", ".s", "1.2.3s", "1h-1m", " 1s", "1 s", "9223372036854775808ns", &huge] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }
}
