//! Conversions between JSON, YAML text and the template engine's values.

use gotmpl::Value;
use serde_json::Value as Json;

use super::arguments::Map;

pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            number.as_i64().map(Value::Int).or(number.as_f64().map(Value::Float)).unwrap_or(Value::Nil)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(items.iter().map(from_json).collect()),
        Json::Object(fields) => {
            fields.iter().map(|(key, value)| (key.as_str().into(), from_json(value))).collect::<Map>().into()
        }
    }
}

pub fn to_json(value: &Value) -> Json {
    match value {
        Value::Nil | Value::Function(_) => Json::Null,
        Value::Bool(flag) => Json::Bool(*flag),
        Value::Int(number) => (*number).into(),
        Value::Uint(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => (**text).into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(fields) => fields.iter().map(|(key, value)| (key.to_string(), to_json(value))).collect(),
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
