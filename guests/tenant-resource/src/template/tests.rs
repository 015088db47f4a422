use serde_json::json;

use super::*;

fn render(source: &str) -> Result<String, String> {
    let data = json!({"name": "oil", "labels": {"b": "2", "a": "1"}, "secret": {"password": "hunter2"}, "n": 3});
    Template::parse(source, false)?.render(&data)
}

#[test]
fn functions_give_what_sprig_documents() {
    let cases = [
        (r#".missing | default "x""#, "x"),
        (r#".name | default "x" | upper | quote"#, r#""OIL""#),
        (r#"coalesce "" .missing .n"#, "3"),
        (r#"ternary "y" "n" (empty .name)"#, "n"),
        (r#"kindIs "map" .labels"#, "true"),
        (r#"title "hello big-world""#, "Hello Big-World"),
        (r#"cat (snakecase "FirstName") (kebabcase "FirstName") (camelcase "a_b")"#, "first_name first-name AB"),
        (r#""--a-" | trimAll "-" | repeat 2 | replace "a" "bc" | trimPrefix "b" | trimSuffix "c""#, "cb"),
        (r#"cat (trunc 2 "hello") (trunc -2 "hello") (substr 1 3 "hello")"#, "he lo el"),
        (r#"(split "." "a.b")._1"#, "b"),
        (r#"splitList "," "b,a,b" | uniq | sortAlpha | join "+""#, "a+b"),
        (r#"regexReplaceAll "a(x*)b" "-ab-axxb-" "${1}W""#, "-W-xxW-"),
        (r#"regexFindAll "[2468]" "123456" -1"#, "[2 4 6]"),
        (r#"regexSplit "z+" "pizza" -1"#, "[pi a]"),
        (r#"list (add 1 2 "3") (sub 3 5) (div 7 2) (mod 7 2) (max 1 4) (round 1.256 2)"#, "[6 -2 3 1 4 1.26]"),
        ("concat (until 2) (untilStep 6 2 -2)", "[0 1 6 4]"),
        ("list (append (list 1) 2) (list 1 | append 2) (without (list 1 2) 1)", "[[1 2] [1 2] [2]]"),
        (r#"list (get .labels "a") (.labels | get "b") (hasKey .missing "a")"#, "[1 2 false]"),
        (
            r#"list (pick .labels "a") (omit .labels "a") (keys .labels) (values .labels)"#,
            "[map[a:1] map[b:2] [a b] [1 2]]",
        ),
        (r#"list (dig "labels" "a" "no" .) (dig "labels" "z" "no" .)"#, "[1 no]"),
        (
            r#"list (merge (dict "a" 0.5) .labels) (mergeOverwrite (dict "a" 5) .labels)"#,
            "[map[a:0.5 b:2] map[a:1 b:2]]",
        ),
        (r#"cat (b64enc "hi") (b64dec "aGk=") (sha256sum "abc" | trunc 8)"#, "aGk= hi ba7816bf"),
        (r#"deterministicUUID " abc""#, "BA7816BF-8F01-5FEA-8141-40DE5DAE2223"),
        (".labels | toJson", r#"{"a":"1","b":"2"}"#),
        (".labels | toYaml | nindent 2", "\n  a: \"1\"\n  b: \"2\""),
        (r#"(fromYaml "a: [1]").a | first"#, "1"),
    ];
    for (action, expected) in cases {
        assert_eq!(render(&format!("{{{{ {action} }}}}")).as_deref(), Ok(expected), "{action}");
    }
}

#[test]
fn set_changes_a_map_in_place_as_in_sprig() {
    let source = r#"{{ $d := dict }}{{ range $k, $v := .labels }}{{ $_ := set $d $v $k }}{{ end }}{{ $d }}"#;
    assert_eq!(render(source).unwrap(), "map[1:a 2:b]");
}

#[test]
fn an_unknown_function_is_named() {
    for name in ["env", "randAlpha", "now"] {
        assert_eq!(
            render(&format!("\n{{{{ if false }}}}{{{{ print ({name}) }}}}{{{{ end }}}}")),
            Err(format!("template line 2: function {name} not defined"))
        );
    }
}

#[test]
fn a_missing_key_is_an_error_only_when_strict() {
    let data = json!({"a": {"password": "hunter2"}});
    let render = |strict| Template::parse("{{ index .a `b` }}\n{{ .a.b }}", strict).unwrap().render(&data);
    assert_eq!(render(false).unwrap(), "<no value>\n<no value>");
    assert_eq!(render(true).unwrap_err(), "template line 2: the key b is missing");
}

#[test]
fn no_error_holds_a_value() {
    for source in [
        "{{ fail .secret.password }}",
        "{{ required .secret.password nil }}",
        "{{ range .secret.password }}{{ end }}",
        "{{ lt .secret 1 }}",
        "{{ index .secret.password .secret.password }}",
        "{{ printf .secret }}",
        "{{ slice .secret .secret }}",
        "{{ b64dec .secret.password }}",
        r#"{{ regexMatch (printf "(%s" .secret.password) "" }}"#,
        "a: [{{ .secret.password }}",
        "a: *{{ .secret.password }}",
    ] {
        let data = json!({"secret": {"password": "hunter2"}});
        let error = Template::parse(source, false).unwrap().documents(&data).unwrap_err();
        assert!(!error.contains("hunter2"), "{source}: {error}");
    }
    assert_eq!(render(r#"{{ fail "needs a region" }}"#).unwrap_err(), "template line 1: needs a region");
}

#[test]
fn work_and_output_are_bounded() {
    assert_eq!(render(r#"{{ range 1024 }}{{ repeat 1024 "x" }}{{ end }}"#).unwrap().len(), MAX_OUTPUT);
    let doubling: String = (0..60)
        .map(|n| format!(r#"{{{{define "{n}"}}}}{}{{{{end}}}}"#, format!(r#"{{{{template "{}"}}}}"#, n + 1).repeat(2)))
        .collect();
    for (source, cause) in [
        (r#"{{ range 1025 }}{{ repeat 1024 "x" }}{{ end }}"#, "bytes allowed"),
        (r#"{{ repeat 9999999999 "x" }}"#, "larger than"),
        ("{{ range 1000 }}{{ range 1000 }}{{ end }}{{ end }}", "iterations allowed"),
        ("{{ range 99999999 }}{{ end }}", "iterations allowed"),
        ("{{ until 99999999 }}", "too long"),
        (r#"{{ $s := "x" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}"#, "larger than"),
        (r#"{{ $s := repeat 999999 "x" }}{{ range 999 }}{{ $_ := empty $s }}{{ end }}"#, "more work"),
        (r#"{{ define "r" }}{{ template "r" }}{{ end }}{{ template "r" }}"#, "nesting"),
        ("{{ $l := list }}{{ range 99 }}{{ $l = list $l $l }}{{ end }}", "larger than"),
        ("{{ $l := list }}{{ range 999 }}{{ $l = list $l }}{{ end }}", "larger than"),
        (&format!(r#"{doubling}{{{{define "60"}}}}{{{{end}}}}{{{{template "0"}}}}"#), "more work"),
    ] {
        let error = render(source).unwrap_err();
        assert!(error.contains(cause), "{source}: {error}");
    }
}

#[test]
fn output_is_yaml_or_json_documents_and_empty_ones_are_skipped() {
    let documents = |source| Template::parse(source, false).unwrap().documents(&json!({})).unwrap();
    assert_eq!(
        documents("---\n# none\n---\nmode: 0644\n---\n\n---\n{\"b\": 1}"),
        [json!({"mode": 420}), json!({"b": 1})]
    );
    assert_eq!(documents("{\"a\": 1}\n{\"b\": 2}"), [json!({"a": 1}), json!({"b": 2})]);
    assert!(documents("{{ if false }}a: 1{{ end }}\n").is_empty());
    assert!(documents(" ").is_empty());
}

#[test]
fn the_manual_lists_every_function() {
    let manual = include_str!("../../../../docs/tenant-resource-templates.md");
    let names = functions::all().map(|(name, _)| *name);
    assert_eq!(names.filter(|name| !manual.contains(&format!("`{name}`"))).collect::<Vec<_>>(), [""; 0]);
}
