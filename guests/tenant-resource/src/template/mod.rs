//! Generators: Go templates that render to objects.
//!
//! A template sees Secrets, and its errors reach status and Events. So an error gives a place and a cause from a
//! closed list, and never a value or the rendered text.

mod arguments;
mod functions;
#[cfg(test)]
mod tests;
mod values;

use std::sync::LazyLock;

use gtmpl_ng::{Context, ExecError, Limits, ParseError};
use regex_lite::Regex;
use serde_json::Value;

use arguments::{AUTHORS_MESSAGE, SAFE_MESSAGE};

/// The most that one render writes, and the largest value that a function returns.
const MAX_OUTPUT: usize = 1 << 20;
const MAX_ITERATIONS: usize = 50_000;

/// A parsed template.
pub struct Template {
    engine: gtmpl_ng::Template,
    source: String,
}

impl Template {
    pub fn parse(source: &str) -> Result<Self, String> {
        let limits = Limits::default()
            .with_iterations(MAX_ITERATIONS)
            .with_total_iterations(MAX_ITERATIONS)
            .with_output_bytes(MAX_OUTPUT)
            .with_function_output(MAX_OUTPUT);
        let mut engine = gtmpl_ng::Template::with_limits(limits);
        for (name, function) in functions::all() {
            engine.add_func(name, *function);
        }
        engine.parse(assign_in_place_changes(source)).map_err(|error| match error {
            ParseError::WithContext(place, cause) => format!("template line {}: {cause}", place.line),
            other => format!("template: {other}"),
        })?;
        Ok(Self { engine, source: source.to_owned() })
    }

    /// The documents that the template renders to, less the empty ones. With `strict`, a missing key is an error.
    pub fn documents(&self, data: &Value, strict: bool) -> Result<Vec<Value>, String> {
        values::parse_documents(&self.render(data, strict)?)
    }

    fn render(&self, data: &Value, strict: bool) -> Result<String, String> {
        arguments::refuel();
        self.engine.render(&Context::from(values::from_json(data, strict))).map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &ExecError) -> String {
        match error.as_structured() {
            Some(error) => format!("template line {}: {}", error.context.line, self.safe_cause(&error.message)),
            None => format!("template: {}", self.safe_cause(&error.to_string())),
        }
    }

    fn safe_cause(&self, message: &str) -> String {
        const FREE_OF_VALUES: [&str; 7] = [
            "the render would ",
            "a function produced a value ",
            "exceeded the maximum ",
            "only maps and objects have fields",
            "can't give argument to non-function",
            "variable $",
            "template ",
        ];
        if let Some(cause) = message.strip_prefix(SAFE_MESSAGE) {
            cause.to_owned()
        } else if let Some(text) = message.strip_prefix(AUTHORS_MESSAGE) {
            if self.source.contains(text) { text } else { "the template failed on purpose" }.to_owned()
        } else if let Some((field, _)) = message.strip_prefix("no field `").and_then(|rest| rest.split_once('`')) {
            format!("the key {field} is missing")
        } else if message.starts_with("range over ") {
            format!("a range is longer than the {MAX_ITERATIONS} iterations allowed")
        } else if FREE_OF_VALUES.iter().any(|start| message.starts_with(start)) {
            message.to_owned()
        } else {
            "a value has the wrong type, or is out of range".to_owned()
        }
    }
}

/// The engine's maps are values, so Sprig's idiom for changing one in place becomes an assignment.
fn assign_in_place_changes(source: &str) -> String {
    static IN_PLACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$_ *:?= *(set|unset|merge|mergeOverwrite) +(\$\w+) ").expect("a valid pattern"));
    IN_PLACE.replace_all(source, "${2} = ${1} ${2} ").into_owned()
}

/// Whether a render failed on one of the bounds on work and output.
pub fn is_over_limit(error: &str) -> bool {
    error.ends_with(" allowed")
}
