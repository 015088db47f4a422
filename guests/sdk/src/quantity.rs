//! Kubernetes quantities, with exact arithmetic.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::text_form::text_form;

const ONE: i128 = 1_000_000_000;
/// Powers of 1000, from a billionth up.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Powers of 1024.
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An amount such as `250m` or `1.5Gi`: exact to a billionth, and up to 10²⁹. It compares by value, and prints in
/// the canonical form that the API server stores.
///
/// ```
/// # use kubewright_sdk::Quantity;
/// let memory: Quantity = "1.5Gi".parse()?;
/// assert_eq!(memory.to_string(), "1536Mi");
/// assert_eq!("0.5".parse::<Quantity>()?, "500m".parse()?);
/// assert_eq!(memory.scaled(1, 2).unwrap().to_string(), "768Mi");
/// # Ok::<(), kubewright_sdk::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

/// Text that is no [`Quantity`], or one that is too large.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity such as 250m, 2 or 1.5Gi")]
pub struct InvalidQuantity(String);

impl Quantity {
    /// This many thousandths.
    pub fn from_millis(millis: i64) -> Self {
        Self::default().with_nanos(i128::from(millis) * 1_000_000)
    }

    /// This many billionths, in the notation of `self`.
    #[must_use]
    pub fn with_nanos(self, nanos: i128) -> Self {
        Self { nanos, ..self }
    }

    /// The exact amount, in billionths.
    pub fn as_nanos(self) -> i128 {
        self.nanos
    }

    /// Thousandths, rounded away from zero.
    pub fn as_millis(self) -> i128 {
        divide_up(self.nanos, 1_000_000)
    }

    /// Whole units, rounded away from zero.
    pub fn as_units(self) -> i128 {
        divide_up(self.nanos, ONE)
    }

    /// The amount, if it is whole and fits.
    pub fn as_integer(self) -> Option<i64> {
        i64::try_from(self.nanos / ONE).ok().filter(|_| self.nanos % ONE == 0)
    }

    /// The amount, approximately.
    pub fn as_f64(self) -> f64 {
        self.nanos as f64 / ONE as f64
    }

    /// The sum, unless it overflows.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let notation = if self.nanos == 0 { other } else { self };
        Some(notation.with_nanos(self.nanos.checked_add(other.nanos)?))
    }

    /// The difference, unless it overflows.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(other.with_nanos(other.nanos.checked_neg()?))
    }

    /// `self × numerator ÷ denominator`, rounded away from zero to a billionth; `None` on overflow or division by 0.
    pub fn scaled(self, numerator: i64, denominator: u32) -> Option<Self> {
        let product = self.nanos.checked_mul(numerator.into())?;
        (denominator != 0).then(|| self.with_nanos(divide_up(product, denominator.into())))
    }
}

fn divide_up(amount: i128, divisor: i128) -> i128 {
    amount / divisor + (amount % divisor).signum()
}

impl From<i64> for Quantity {
    fn from(units: i64) -> Self {
        Self::default().with_nanos(i128::from(units) * ONE)
    }
}

impl FromStr for Quantity {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, InvalidQuantity> {
        parse(text).ok_or_else(|| InvalidQuantity(text.to_owned()))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() || fraction.contains('.') {
        return None;
    }
    // The amount in billionths is the number × 10^shift × factor.
    let (notation, shift, factor) = if let Some(power) = DECIMAL.iter().position(|known| *known == suffix) {
        (Notation::Decimal, 3 * power as i64, 1)
    } else if let Some(power) = BINARY.iter().position(|known| *known == suffix) {
        (Notation::Binary, 9, 1i128 << (10 * power))
    } else {
        (Notation::Exponent, 9 + i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?), 1)
    };
    let digits: Vec<i128> = whole.bytes().chain(fraction.bytes()).map(|digit| i128::from(digit - b'0')).collect();
    let nanos = multiply(&digits, whole.len() as i64 + shift, factor);
    // Kubernetes caps binary amounts, and no others.
    let cap = i128::from(i64::MAX) * ONE;
    let nanos = if notation == Notation::Binary { nanos.unwrap_or(cap).min(cap) } else { nanos? };
    Some(Quantity { nanos: if text.starts_with('-') { -nanos } else { nanos }, notation })
}

/// `factor` times the number that has the first `point` of these digits before its decimal point, rounded up.
fn multiply(digits: &[i128], point: i64, factor: i128) -> Option<i128> {
    let (whole, fraction) = digits.split_at(point.clamp(0, digits.len() as i64) as usize);
    let mut whole = whole.iter().try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add(*digit))?;
    if whole != 0 && point > digits.len() as i64 {
        whole = whole.checked_mul(10i128.checked_pow(u32::try_from(point - digits.len() as i64).ok()?)?)?;
    }
    let fraction = fraction.iter().rev().fold(0, |sum, digit| divide_up(sum + digit * factor, 10));
    whole.checked_mul(factor)?.checked_add(fraction)
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nanos == 0 {
            return f.write_str("0");
        }
        if self.notation == Notation::Binary && self.nanos % ONE == 0 && (self.nanos / ONE).abs() >= 1024 {
            let (mantissa, power) = reduce(self.nanos / ONE, 1024, BINARY.len() - 1);
            return write!(f, "{mantissa}{}", BINARY[power]);
        }
        let largest = if self.notation == Notation::Exponent { usize::MAX } else { DECIMAL.len() - 1 };
        match reduce(self.nanos, 1000, largest) {
            (mantissa, power) if self.notation == Notation::Exponent && power != 3 => {
                write!(f, "{mantissa}e{}", 3 * power as i32 - 9)
            }
            (mantissa, power) => write!(f, "{mantissa}{}", DECIMAL[power]),
        }
    }
}

/// Divides by `base` while that is exact, `largest` times at most.
fn reduce(mut mantissa: i128, base: i128, largest: usize) -> (i128, usize) {
    let mut power = 0;
    while power < largest && mantissa % base == 0 {
        mantissa /= base;
        power += 1;
    }
    (mantissa, power)
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

text_form!(Quantity, {
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "x-kubernetes-int-or-string": true,
    "pattern": r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"
});

#[cfg(test)]
mod tests {
    use super::Quantity;

    #[test]
    fn quantities_print_in_canonical_form() {
        for (text, canonical) in [
            ("0Gi", "0"),
            ("1.5", "1500m"),
            ("1000m", "1"),
            ("+2000", "2k"),
            ("1024Mi", "1Gi"),
            ("0.5Ki", "512"),
            ("1.1Ki", "1126400m"),
            ("-.1", "-100m"),
            ("12e4", "120e3"),
            ("1E", "1E"),
            ("1E-3", "1e-3"),
            ("0.1n", "1n"),
            ("1e-2000000000", "1e-9"),
            ("0e2000000000", "0"),
            ("9Ei", "9223372036854775807"),
        ] {
            assert_eq!(text.parse::<Quantity>().unwrap().to_string(), canonical, "{text}");
        }
    }

    #[test]
    fn malformed_and_oversized_quantities_are_refused() {
        for text in ["", "Gi", "1K", "1 Gi", "1.2.3", "1e", "1e1.5", "--1", "1e30", "1e2000000000"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn json_numbers_are_quantities_too() {
        assert_eq!(serde_json::from_str::<[Quantity; 2]>("[2, 0.25]").unwrap().map(Quantity::as_millis), [2000, 250]);
    }
}
