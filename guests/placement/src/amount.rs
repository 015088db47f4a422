//! Quantities as Go holds them. The value is exact, but whether it counts as an integer, and which double it becomes,
//! depend on how it was written, and both show in what a Placement selects.

use std::cmp::Ordering;
use std::fmt;

use kubewright_sdk::Quantity;
use serde_json::Value;

const NANO: i32 = -9;
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Copy, Debug)]
pub struct Amount {
    value: Quantity,
    /// The power of ten by which Go scales a 64-bit integer. `None`: it uses a big decimal, in billionths.
    scale: Option<i32>,
}

impl Amount {
    pub fn parse(text: &str) -> Option<Amount> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = &unsigned[..unsigned.len() - suffix.len()];
        // Go reads a suffix without a number as zero.
        let value = if number.is_empty() && !text.is_empty() { format!("0{suffix}").parse() } else { text.parse() };
        Some(Amount { value: value.ok()?, scale: scale_of(number, suffix) })
    }

    /// An integer or a string, as in a cluster's resources.
    pub fn from_json(json: &Value) -> Option<Amount> {
        json.as_str().map_or_else(|| Amount::parse(&json.to_string()), Amount::parse)
    }

    pub fn compare(&self, other: &Amount) -> Ordering {
        self.value.cmp(&other.value)
    }

    /// Go's `AsApproximateFloat64`.
    pub fn approximate(&self) -> f64 {
        let scale = self.scale.unwrap_or(NANO);
        let Some(unit) = 10i128.checked_pow(scale.abs_diff(NANO)) else { return 0.0 };
        let power = 10i128.pow(scale.unsigned_abs()) as f64;
        (self.value.as_nanos() / unit) as f64 * if scale < 0 { 1.0 / power } else { power }
    }

    /// Go's `AsInt64`, to which `1000m` is no integer.
    pub fn as_integer(&self) -> Option<i64> {
        self.value.as_integer().filter(|_| self.scale.is_some_and(|scale| scale >= 0))
    }

    pub fn checked_add(&self, other: Amount) -> Option<Amount> {
        let scale =
            self.scale.zip(other.scale).map(|(ours, theirs)| match (self.value.as_nanos(), other.value.as_nanos()) {
                (_, 0) => ours,
                (0, _) => theirs,
                _ => ours.min(theirs),
            });
        Some(Amount { value: self.value.checked_add(other.value)?, scale })
    }
}

fn scale_of(number: &str, suffix: &str) -> Option<i32> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.trim_start_matches('0').len().max(1) + fraction.len();
    if let Some(power) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return (fraction.is_empty() && digits + 3 * (power + 1) < 15).then_some(0);
    }
    let exponent = match DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        Some(power) => NANO + 3 * power as i32,
        None => suffix.get(1..)?.parse().ok()?,
    };
    Some(exponent.saturating_sub(fraction.len() as i32)).filter(|scale| digits <= 18 && *scale >= NANO)
}

impl PartialEq for Amount {
    fn eq(&self, other: &Amount) -> bool {
        self.compare(other).is_eq()
    }
}

impl Eq for Amount {}

impl From<i64> for Amount {
    fn from(units: i64) -> Amount {
        Amount { value: units.into(), scale: Some(0) }
    }
}

impl std::ops::Neg for Amount {
    type Output = Amount;

    fn neg(self) -> Amount {
        Amount { value: self.value.with_nanos(self.value.as_nanos().saturating_neg()), ..self }
    }
}

/// The canonical form.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
