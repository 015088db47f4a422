//! `{{ tenant.name }}` and `{{ namespace }}`. Any other braces stay: dashboards and alert rules are full of them.

use serde_json::{Map, Value};

use super::Target;

pub fn fill(text: &str, target: Target) -> String {
    let mut filled = String::with_capacity(text.len());
    for piece in text.split_inclusive("}}") {
        let placeholder = piece.strip_suffix("}}").and_then(|open| open.rsplit_once("{{"));
        match placeholder.map(|(before, name)| (before, name.trim())) {
            Some((before, "tenant.name")) => filled.extend([before, target.tenant_name()]),
            Some((before, "namespace")) => filled.extend([before, target.namespace.unwrap_or_default()]),
            _ => filled.push_str(piece),
        }
    }
    filled
}

/// Fills in keys and values, at every depth.
pub fn fill_fields(fields: &Map<String, Value>, target: Target) -> Value {
    fields.iter().map(|(key, value)| (fill(key, target), fill_value(value, target))).collect()
}

pub fn fill_value(value: &Value, target: Target) -> Value {
    match value {
        Value::String(text) => fill(text, target).into(),
        Value::Array(items) => items.iter().map(|item| fill_value(item, target)).collect(),
        Value::Object(fields) => fill_fields(fields, target),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_two_known_placeholders_are_filled() {
        let target = Target { tenant: Some("oil"), namespace: Some("dev") };
        for (text, expected) in [
            ("{{ tenant.name }}-{{namespace}}-{{  namespace }}", "oil-dev-dev"),
            ("{{ $labels.pod }} in {{ namespace }} {{ .namespace }}", "{{ $labels.pod }} in dev {{ .namespace }}"),
            (r#"{"a":{"b":"{{ namespace }}"}} {{{ namespace }}}"#, r#"{"a":{"b":"dev"}} {dev}"#),
            ("{{ open {{ namespace }} }} {{", "{{ open dev }} {{"),
        ] {
            assert_eq!(fill(text, target), expected);
        }
        assert_eq!(fill("{{ tenant.name }}/{{ namespace }}", Target { tenant: None, namespace: None }), "None/");
    }
}
