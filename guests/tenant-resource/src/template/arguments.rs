//! Calling a template function: its arguments, its errors and its cost.

use std::cell::Cell;
use std::collections::HashMap;

use gtmpl_ng::{FuncError, NumberKind, Value};

use super::MAX_OUTPUT;

/// Starts an error message that holds no value.
pub const SAFE_MESSAGE: &str = "\u{1}";
/// Starts the message of `fail` or `required`, which is shown only if the template spells it out.
pub const AUTHORS_MESSAGE: &str = "\u{2}";

/// What the function calls of one render may cost, in bytes of arguments. A guest's clock stands still, so this
/// is the bound on time.
const FUEL: usize = 64 << 20;
const COST_OF_A_CALL: usize = 512;
const COST_OF_A_VALUE: usize = 32;

thread_local! {
    // The engine takes bare function pointers, which can carry no state.
    static FUEL_LEFT: Cell<usize> = const { Cell::new(FUEL) };
}

pub fn refuel() {
    FUEL_LEFT.set(FUEL);
}

pub type Map = HashMap<String, Value>;
pub type Outcome<T> = Result<T, Failure>;

pub enum Failure {
    Misuse(&'static str),
    OnPurpose(String),
}

pub fn call<T: Into<Value>>(
    name: &str,
    values: &[Value],
    body: fn(Arguments) -> Outcome<T>,
) -> Result<Value, FuncError> {
    let cost = COST_OF_A_CALL + values.iter().map(weight).sum::<usize>();
    let Some(left) = FUEL_LEFT.get().checked_sub(cost) else {
        return Err(FuncError::Generic(format!("{SAFE_MESSAGE}the render would do more work than is allowed")));
    };
    FUEL_LEFT.set(left);
    body(Arguments(values)).map(Into::into).map_err(|failure| {
        FuncError::Generic(match failure {
            Failure::Misuse(cause) => format!("{SAFE_MESSAGE}{name}: {cause}"),
            Failure::OnPurpose(message) => format!("{AUTHORS_MESSAGE}{message}"),
        })
    })
}

fn weight(value: &Value) -> usize {
    COST_OF_A_VALUE
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Map(fields) | Value::Object(fields) => fields.values().map(weight).sum(),
            _ => 0,
        }
}

/// Refuses, before it is allocated, a result of `count` parts of `size` bytes that would pass the limit.
pub fn ensure_fits(count: usize, size: usize) -> Outcome<()> {
    if count.saturating_mul(size) > MAX_OUTPUT { Err(Failure::Misuse("the result is too large")) } else { Ok(()) }
}

pub fn is_absent(value: &Value) -> bool {
    matches!(value, Value::Nil | Value::NoValue)
}

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Nil | Value::NoValue => true,
        Value::Bool(flag) => !flag,
        Value::Number(_) => as_float(value) == 0.0,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Map(fields) | Value::Object(fields) => fields.is_empty(),
        Value::Function(_) => false,
    }
}

pub fn as_text(value: &Value) -> String {
    if is_absent(value) { String::new() } else { value.to_string() }
}

/// Like Sprig, this reads what is no number as 0.
pub fn as_float(value: &Value) -> f64 {
    match value {
        Value::Bool(flag) => f64::from(*flag),
        other => as_text(other).parse().unwrap_or_default(),
    }
}

pub fn as_integer(value: &Value) -> i64 {
    match value {
        Value::Number(number) => match number.kind() {
            NumberKind::Signed(number) => number,
            NumberKind::Unsigned(number) => number.cast_signed(),
            NumberKind::Float(number) => number as i64,
        },
        other => as_text(other).parse().unwrap_or_else(|_| as_float(other) as i64),
    }
}

pub fn as_map(value: &Value) -> Option<&Map> {
    match value {
        Value::Map(fields) | Value::Object(fields) => Some(fields),
        _ => None,
    }
}

/// The arguments of one call, by position. A missing key reads as an empty string, list or map.
#[derive(Clone, Copy)]
pub struct Arguments<'a>(pub &'a [Value]);

impl<'a> Arguments<'a> {
    pub fn value(self, position: usize) -> Outcome<&'a Value> {
        self.0.get(position).ok_or(Failure::Misuse("too few arguments"))
    }

    pub fn rest(self, from: usize) -> &'a [Value] {
        self.0.get(from..).unwrap_or_default()
    }

    pub fn text(self, position: usize) -> Outcome<String> {
        self.value(position).map(as_text)
    }

    pub fn integer(self, position: usize) -> Outcome<i64> {
        self.value(position).map(as_integer)
    }

    /// A negative count is 0.
    pub fn count(self, position: usize) -> Outcome<usize> {
        Ok(usize::try_from(self.integer(position)?.max(0)).unwrap_or(usize::MAX))
    }

    pub fn float(self, position: usize) -> Outcome<f64> {
        self.value(position).map(as_float)
    }

    pub fn list(self, position: usize) -> Outcome<&'a [Value]> {
        match self.value(position)? {
            Value::Array(items) => Ok(items),
            absent if is_absent(absent) => Ok(&[]),
            _ => Err(Failure::Misuse("an argument is not a list")),
        }
    }

    pub fn map(self, position: usize) -> Outcome<Map> {
        match self.value(position)? {
            absent if is_absent(absent) => Ok(Map::new()),
            value => as_map(value).cloned().ok_or(Failure::Misuse("an argument is not a map")),
        }
    }
}
