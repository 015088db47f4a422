//! Conversions between JSON, YAML text and the template engine's values.

use gtmpl_ng::{NumberKind, Value};
use serde_json::Value as Json;

/// With `strict`, maps become the engine's structs, in which a missing key is an error.
pub fn from_json(json: &Json, strict: bool) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            number.as_i64().map(Value::from).or(number.as_f64().map(Value::from)).unwrap_or(Value::Nil)
        }
        Json::String(text) => Value::String(text.clone()),
        Json::Array(items) => Value::Array(items.iter().map(|item| from_json(item, strict)).collect()),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| (key.clone(), from_json(value, strict))).collect();
            if strict { Value::Object(fields) } else { Value::Map(fields) }
        }
    }
}

/// Keys come out sorted, as Go writes them.
pub fn to_json(value: &Value) -> Json {
    match value {
        Value::NoValue | Value::Nil | Value::Function(_) => Json::Null,
        Value::Bool(flag) => Json::Bool(*flag),
        Value::Number(number) => match number.kind() {
            NumberKind::Signed(number) => number.into(),
            NumberKind::Unsigned(number) => number.into(),
            NumberKind::Float(number) => number.into(),
        },
        Value::String(text) => Json::String(text.clone()),
        Value::Array(items) => items.iter().map(to_json).collect(),
        Value::Map(fields) | Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| *key);
            fields.into_iter().map(|(key, value)| (key.clone(), to_json(value))).collect()
        }
    }
}

/// The documents of a YAML stream, or of JSON values in a row, less the empty ones.
pub fn parse_documents(text: &str) -> Result<Vec<Json>, String> {
    // Kubernetes reads YAML 1.1, in which a file mode such as 0644 is octal.
    let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false };
    let as_json: Result<Vec<Json>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    let documents = as_json.or_else(|_| serde_saphyr::from_multiple_with_options(text, options)).map_err(|error| {
        let place = error.location().map(|place| format!(" at line {}", place.line())).unwrap_or_default();
        format!("the rendered text is not YAML{place}")
    })?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// Block style with no final newline, ready for `nindent`.
pub fn to_yaml(value: &Value) -> Option<String> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false, compact_list_indent: true };
    let text = serde_saphyr::to_string_with_options(&to_json(value), options).ok()?;
    Some(text.trim_end_matches('\n').to_owned())
}
