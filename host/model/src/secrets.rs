//! What counts as a Secret's value, and how it is kept out of logs, Events, statuses, diffs and recordings.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use crate::cluster::{ApiError, Mutation};
use crate::contract::Operation;

/// The fields of a Secret that hold its values.
pub const DATA_FIELDS: [&str; 2] = ["data", "stringData"];
const HIDDEN: &str = "[hidden]";
/// Hiding every occurrence of a shorter value would garble a text, and hide nothing.
const SHORTEST_SOUGHT: usize = 4;

/// Whether a mapping is a Secret. One may stand anywhere inside another object.
pub fn is_secret(fields: &Map<String, Value>) -> bool {
    fields.get("kind").is_some_and(|kind| kind == "Secret")
}

/// Whether a text in a Secret's metadata may hold its values. Deployment tools keep a copy of what they applied, as
/// JSON or YAML, in an annotation.
pub fn may_be_a_copy(text: &str) -> bool {
    text.contains(['{', '\n'])
}

/// The forms in which a value, plain or in base64, may turn up in other text.
pub fn spellings(value: &str) -> BTreeSet<String> {
    let decoded = BASE64_STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let mut forms = BTreeSet::from([BASE64_STANDARD.encode(value)]);
    for plain in decoded.as_deref().into_iter().chain([value]).map(str::trim) {
        // JSON inside a string, as in kubectl's last-applied annotation, escapes it once more.
        let quoted = Value::from(plain).to_string();
        forms.extend([plain.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
    }
    forms.retain(|form| form.len() >= SHORTEST_SOUGHT);
    forms
}

/// The server's refusal of a write, without the values of the Secret that was sent.
pub fn hide_sent_values(mut error: ApiError, mutation: &Mutation) -> ApiError {
    if !mutation.kind.kind.is_core("Secret") {
        return error;
    }
    let whole = error.message.clone();
    if let Some(quoted_object) = error.message.find('{') {
        error.message.replace_range(quoted_object.., HIDDEN);
    }
    if let Ok(Operation::Apply(body) | Operation::Create(body) | Operation::MergePatch(body)) =
        mutation.operation.unpack()
    {
        let values = DATA_FIELDS.into_iter().filter_map(|field| body[field].as_object()).flat_map(Map::values);
        for form in values.filter_map(Value::as_str).flat_map(spellings) {
            error.message = error.message.replace(&form, HIDDEN);
        }
    }
    if error.message != whole {
        error.message += " (a Secret's values are hidden)";
    }
    error
}

/// What stands before a value in the messages of validation, and of server-side apply.
const LEADS: [&str; 3] = [" value: ", "Not found: ", ", got "];

/// A refusal with its fields and causes alone.
pub fn hide_quoted_values(message: &str) -> String {
    let (mut shown, mut rest) = (String::new(), message);
    while let Some(start) = LEADS.iter().filter_map(|lead| Some(rest.find(lead)? + lead.len())).min() {
        let (before, value) = rest.split_at(start);
        shown.push_str(before);
        // A missing field has no value, and its cause follows at once.
        let length = if before.ends_with("Required value: ") { 0 } else { length_of_value(value) };
        shown.push_str(if length > 0 { HIDDEN } else { "" });
        rest = &value[length..];
    }
    shown + rest
}

/// A value is written as Go or JSON, and ends at punctuation outside its quotes and brackets.
fn length_of_value(text: &str) -> usize {
    let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
    let end = text.find(|letter: char| {
        match letter {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => quoted = !quoted,
            _ if quoted => {}
            ':' | ',' | ']' | '\n' if depth == 0 => return true,
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        false
    });
    end.unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::object::{Key, ServedKind};

    #[test]
    fn a_refusal_does_not_repeat_a_secret() {
        let kind = ServedKind::well_known("v1", "Secret", "secrets", true);
        let apply = Operation::Apply(json!({"data": {"password": BASE64_STANDARD.encode("hunter2")}}));
        let refusal = ApiError::new(422, "Invalid", r#"data[password]: bad "hunter2", aHVudGVyMg== in {"x":123456}"#);
        let shown = hide_sent_values(refusal, &Mutation::new(Arc::new(kind), Key::new(None, "s"), apply));
        assert_eq!(
            shown.message,
            r#"data[password]: bad "[hidden]", [hidden] in [hidden] (a Secret's values are hidden)"#
        );
    }

    #[test]
    fn a_refusal_keeps_its_fields_and_causes() {
        for (message, shown) in [
            (
                r#"[a: Invalid value: "x\": é, y": too odd, b: Required value: name it, c: Duplicate value: 7]"#,
                "[a: Invalid value: [hidden]: too odd, b: Required value: name it, c: Duplicate value: [hidden]]",
            ),
            (r#"s: Invalid value: {"k":["}"]}: field is immutable"#, "s: Invalid value: [hidden]: field is immutable"),
            (".data.k: expected string, got &value.Raw{Value:8675309}", ".data.k: expected string, got [hidden]"),
            (r#"a: Invalid value: "cut short: x"#, "a: Invalid value: [hidden]"),
        ] {
            assert_eq!(hide_quoted_values(message), shown);
        }
    }
}
