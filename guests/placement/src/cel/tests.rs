use std::sync::Arc;

use kubewright_sdk::testing::FakeCluster;
use serde_json::json;

use super::*;
use crate::add_on_scores::{AddOnScores, ByCluster};
use crate::api::SCORE;

fn read_scores(name: &str, cluster: &str) -> Result<Arc<ByCluster>, ReadError> {
    let mut hub = FakeCluster::new();
    let usage = json!({"scores": [{"name": "cpu", "value": 80}, {"name": "memory", "value": -10}]});
    for (name, status) in [("usage", usage), ("empty", json!({}))] {
        let metadata = json!({"namespace": "eu-1", "name": name});
        hub.add(json!({"apiVersion": SCORE.api_version, "kind": SCORE.kind, "metadata": metadata, "status": status}));
    }
    AddOnScores::new(&hub.cluster()).of(Some(&[cluster]), name)
}

fn compile(source: &str) -> Result<Selector, Refusal> {
    Selector::compile(&[source.into()])
}

fn judge_all(sources: &[String]) -> Result<bool, Fault> {
    let cluster = json!({
        "apiVersion": "cluster.open-cluster-management.io/v1",
        "kind": "ManagedCluster",
        "metadata": {"name": "eu-1", "labels": {"env": "prod"}, "annotations": {}},
        "spec": {"leaseDurationSeconds": 60, "taints": [{"key": "gpu", "value": "", "effect": "NoSelect"}]},
        "status": {"allocatable": {"cpu": 8, "memory": "4096Mi"}, "capacity": {}, "clusterClaims": []},
    });
    let selector = Selector::compile(sources).unwrap_or_else(|problem| panic!("{sources:?}: {problem:?}"));
    selector.matches(&cluster.to_string(), &Context::new(), &read_scores).unwrap()
}

fn judge(source: &str) -> Result<bool, Fault> {
    judge_all(&[source.into()])
}

/// One expression to a line.
fn lines(table: &str) -> impl Iterator<Item = &str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with("//"))
}

fn nested_loops(depth: usize) -> String {
    (0..depth).fold("true".into(), |body, level| format!("[0,1,2,3,4,5,6,7,8,9].all(v{level}, {body})"))
}

fn cost(source: &str) -> u64 {
    let context = Context::new();
    compile(source).unwrap().matches(r#"{"metadata": {"name": "eu-1"}}"#, &context, &read_scores).unwrap().ok();
    context.state().meter.expression_cost()
}

fn fields_of(source: &str) -> Vec<String> {
    compile(source).unwrap().fields().iter().map(|path| path.join(".")).collect()
}

#[test]
fn true_expressions_match() {
    let wrong: Vec<_> = lines(include_str!("tables/true.cel"))
        .map(|source| (source, judge(source)))
        .filter(|(_, result)| *result != Ok(true))
        .collect();
    assert_eq!(wrong, []);
}

#[test]
fn run_time_errors_pass_the_checker_and_do_not_match() {
    let wrong: Vec<_> = lines(include_str!("tables/failing.cel")).filter(|source| judge(source).is_ok()).collect();
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn misconfigurations_are_refused_before_any_cluster_is_seen() {
    let wrong: Vec<_> =
        lines(include_str!("tables/refused.cel")).chain(["", " "]).filter(|source| compile(source).is_ok()).collect();
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn expressions_stop_at_the_first_that_is_false() {
    assert_eq!(judge_all(&["false".into(), "1 / 0 == 1".into()]), Ok(false));
}

#[test]
fn an_expression_may_loop_100_000_times_but_not_a_million() {
    assert_eq!(judge(&nested_loops(5)), Ok(true));
    assert_eq!(judge(&format!("{} || true", nested_loops(6))), Err(Fault::Limit(Limit::ExpressionCost)));
}

#[test]
fn a_predicate_may_hold_ten_such_loops_but_not_thirty() {
    // This costs as much as they do, and is quicker.
    let short = format!("[{}].all(x, [{}] != [])", "0, ".repeat(1000), "[], ".repeat(43));
    assert!(cost(&short).abs_diff(cost(&nested_loops(5))) < 10_000);
    assert_eq!(judge_all(&vec![short.clone(); 10]), Ok(true));
    assert_eq!(judge_all(&vec![short; 30]), Err(Fault::Limit(Limit::PredicateCost)));
}

#[test]
fn a_loop_that_ends_early_pays_only_for_its_steps() {
    let wide = |method: &str| format!("[{}].{method}(x, [{}] != [])", "0, ".repeat(3000), "[], ".repeat(43));
    assert_eq!(judge(&wide("exists")), Ok(true));
    assert_eq!(judge(&wide("all")), Err(Fault::Limit(Limit::ExpressionCost)));
}

#[test]
fn what_only_a_limit_of_ours_refuses_is_known_as_such() {
    for (source, is_ours) in
        [("[".repeat(150) + &"]".repeat(150), true), ("1+".repeat(3000) + "1", true), ("1 +".into(), false)]
    {
        assert_eq!(compile(&source).err().map(|refusal| refusal.is_our_limit), Some(is_ours), "{source:.20}");
    }
    assert_eq!(judge(r"'a'.matches('(\\pL{1000}){1000}') || true"), Err(Fault::Limit(Limit::PatternSize)));
}

#[test]
fn loops_are_counted_even_when_every_step_fails_or_is_filtered_out() {
    let ten = "[0,1,2,3,4,5,6,7,8,9]";
    let mapped = (0..6).fold("1".to_owned(), |body, _| format!("{ten}.filter(x, {body} < 0).size()")) + " == 0";
    for source in [nested_loops(8).replace("true", "1 / 0 == 1"), mapped] {
        assert_eq!(judge(&source), Err(Fault::Limit(Limit::ExpressionCost)), "{source}");
    }
}

#[test]
fn scores_and_parse_json_cost_what_ocm_charges() {
    assert_eq!(cost("managedCluster.scores('usage')"), 1 + 10 + 2 * 31);
    assert_eq!(cost(r#"'{"a": [1, {}], "b": 2}'.parseJSON()"#), 3 + 2 * 30 + 10);
    assert_eq!(cost("managedCluster.metadata.name == 'eu-1'"), 3 + 1);
}

#[test]
fn values_that_double_at_no_cost_run_into_the_memory_limit() {
    for step in [".map(s, s.replace('a', 'aa'))", ".map(s, dyn(s) + dyn(s))", ".map(s, dyn([s, s]))"] {
        assert_eq!(
            judge(&format!("['{}']{}.size() == 1", "a".repeat(2000), step.repeat(12))),
            Err(Fault::Limit(Limit::Memory)),
            "{step}"
        );
    }
}

#[test]
fn size_and_nesting_have_limits() {
    assert_eq!(judge(&format!("'{}' != ''", "a".repeat(99_000))), Ok(true));
    assert_eq!(judge(&format!("{}true{}", "(".repeat(50), ")".repeat(50))), Ok(true));
    assert_eq!(judge(&format!("'a' in [{}]", "'a', ".repeat(10_000))), Ok(true));
    let beyond = [
        format!("'{}' != ''", "a".repeat(100_000)),
        format!("{}1{}", "[".repeat(40_000), "]".repeat(40_000)),
        format!("1{}", "+1".repeat(40_000)),
        format!("managedCluster{}", ".a".repeat(40_000)),
        format!("managedCluster{}", ".a".repeat(1999)),
        format!("{}1{}", "[".repeat(101), "]".repeat(101)),
        format!("[1]{}", ".map(x, {x: x})".repeat(60)),
    ];
    for source in beyond {
        assert!(compile(&source).is_err(), "{source:.30}");
    }
}

#[test]
fn only_labels_that_every_match_must_have_go_into_the_query() {
    let required = |source: &str| {
        let terms = compile(&source.replace("labels", "managedCluster.metadata.labels")).unwrap().labels.0;
        Vec::from_iter(terms.iter().map(|term| format!("{}={}", term.key, term.values.join("|"))))
    };
    assert_eq!(
        required("labels.a == 'x' && true && 'y' == labels['b'] && labels.c in ['x', 'y']"),
        ["a=x", "b=y", "c=x|y"]
    );
    let open = [
        "labels.a == 'x' || true",
        "!(labels.a == 'x')",
        "labels.a != 'x'",
        "labels.a in ['x', labels.b]",
        "labels.a in []",
        "labels.a == 'no label value'",
        "labels['a,b'] == 'x'",
        "labels.?a.orValue('x') == 'x'",
        "managedCluster.metadata.annotations.a == 'x'",
    ];
    for source in open {
        assert_eq!(required(source), [""; 0], "{source}");
    }
}

#[test]
fn only_the_fields_that_an_expression_names_are_read() {
    assert_eq!(fields_of("managedCluster.metadata.labels['env'] == 'a'"), ["metadata.labels.env"]);
    assert_eq!(fields_of("has(managedCluster.metadata.labels.`a.io/b-c`)"), ["metadata.labels.a.io/b-c"]);
    assert_eq!(fields_of("'env' in managedCluster.metadata.labels"), ["metadata.labels.env"]);
    assert_eq!(fields_of("'a' in managedCluster.metadata.finalizers"), ["metadata.finalizers"]);
    assert_eq!(fields_of("managedCluster.metadata.labels.exists(k, k == 'a')"), ["metadata.labels"]);
    assert_eq!(fields_of("has(managedCluster.status.capacity.gpu)"), ["status.capacity"]);
    assert_eq!(fields_of("managedCluster.scores('a').size() > 0"), ["metadata.name"]);
    assert_eq!(fields_of("size(managedCluster) > 0"), [""]);
    assert_eq!(
        fields_of("managedCluster.status.conditions.exists(c, c.status == 'True')"),
        ["status.conditions.status", "status.conditions.type"]
    );
    assert_eq!(
        fields_of("managedCluster.status.conditions.filter(c, true)[0].reason == ''"),
        ["status.conditions", "status.conditions.type"]
    );
}

#[test]
fn conditions_are_in_their_typed_form() {
    let condition = json!({"type": "Ready", "status": "True", "observedGeneration": 0});
    let cluster =
        json!({"status": {"conditions": [condition], "managedNamespaces": [{"name": "a", "conditions": []}]}});
    for source in [
        "managedCluster.status.conditions.all(c, !has(c.observedGeneration) && size(c) == 5 && c.message == '')",
        "managedCluster.status.managedNamespaces.all(n, !has(n.conditions))",
    ] {
        let verdict = compile(source).unwrap().matches(&cluster.to_string(), &Context::new(), &read_scores);
        assert_eq!(verdict, Ok(Ok(true)), "{source}");
    }
}
