//! `{{ tenant.name }}` and `{{ namespace }}`.

use serde_json::{Map, Value};

use super::target::Target;

/// Any other braces stay: dashboards and alert rules are full of them.
pub fn fill(text: &str, target: Target) -> String {
    substitute(text, target, false)
}

/// No name has braces, so in a reference any other placeholder is erased, as in Capsule. Its own tests rely on that:
/// the namespace `{{.namespace}}` becomes the default one.
pub fn fill_reference(text: &str, target: Target) -> String {
    substitute(text, target, true)
}

pub fn has_unknown(text: &str) -> bool {
    let target = Target { tenant: None, namespace: None };
    fill(text, target) != fill_reference(text, target)
}

fn substitute(text: &str, target: Target, erases_unknown: bool) -> String {
    if !text.contains('{') {
        return text.to_owned();
    }
    let mut filled = String::with_capacity(text.len());
    for piece in text.split_inclusive("}}") {
        let placeholder = piece.strip_suffix("}}").and_then(|open| open.rsplit_once("{{"));
        match placeholder.map(|(before, name)| (before, name.trim())) {
            Some((before, "tenant.name")) => filled.extend([before, target.tenant_name()]),
            Some((before, "namespace")) => filled.extend([before, target.namespace.unwrap_or_default()]),
            Some((before, _)) if erases_unknown => filled.push_str(before),
            _ => filled.push_str(piece),
        }
    }
    filled
}

/// Fills in keys and values, at every depth.
pub fn fill_fields(fields: &Map<String, Value>, target: Target) -> Value {
    map_fields(fields, &|text| fill(text, target))
}

fn map_fields(fields: &Map<String, Value>, change: &impl Fn(&str) -> String) -> Value {
    fields.iter().map(|(key, value)| (change(key), map_texts(value, change))).collect()
}

fn map_texts(value: &Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| map_texts(item, change)).collect(),
        Value::Object(fields) => map_fields(fields, change),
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
