//! The Sprig functions that templates may call. Clocks and randomness are left out: their output never settles.

use gotmpl::Value;

/// Builds a [`Table`] from `"name" | "alias" => |arguments| body` rows.
macro_rules! table {
    ($($($name:literal)|+ => $body:expr,)+) => {
        &[$($(($name, |values| $crate::template::arguments::call($name, values, $body)),)+)+]
    };
}

mod collections;
mod encodings;
mod logic;
mod numbers;
mod strings;

type Func = fn(&[Value]) -> gotmpl::Result<Value>;
type Table = &'static [(&'static str, Func)];

pub fn all() -> impl Iterator<Item = &'static (&'static str, Func)> {
    [collections::TABLE, encodings::TABLE, logic::TABLE, numbers::TABLE, strings::TABLE].into_iter().flatten()
}
