//! The labels that an expression is sure to require. In a query, they keep other clusters from waking the Placement.

use cel::IdedExpr;
use cel::common::ast::{Expr, operators};
use kubewright_sdk::{LabelSelector, LabelSelectorRequirement, Selector};

use super::tree::{CLUSTER_VARIABLE, as_text};

/// Finds `labels.k == 'v'` and `labels.k in ['v', 'w']` among the terms of a conjunction.
pub fn required_by(expression: &IdedExpr) -> Option<Selector> {
    let Expr::Call(call) = &expression.expr else { return None };
    let (label, values) = match (call.func_name.as_str(), &call.args[..]) {
        (operators::LOGICAL_AND, terms) => return terms.iter().filter_map(required_by).reduce(Selector::and),
        (operators::EQUALS, [a, b]) if as_text(a).is_some() => (b, std::slice::from_ref(a)),
        (operators::EQUALS, [a, b]) => (a, std::slice::from_ref(b)),
        (operators::IN, [label, IdedExpr { expr: Expr::List(list), .. }]) => (label, &list.elements[..]),
        _ => return None,
    };
    let [CLUSTER_VARIABLE, "metadata", "labels", key] = path(label)?[..] else { return None };
    let values = values.iter().map(|value| as_text(value).map(String::from)).collect::<Option<_>>()?;
    let term = LabelSelectorRequirement { key: key.into(), operator: "In".into(), values };
    LabelSelector { match_expressions: vec![term], ..LabelSelector::default() }.compile().ok()
}

/// The names in `a.b['c']`.
fn path(expression: &IdedExpr) -> Option<Vec<&str>> {
    let (outer, name) = match &expression.expr {
        Expr::Ident(name) => return Some(vec![name]),
        Expr::Select(select) => (&*select.operand, select.field.as_str()),
        Expr::Call(call) if call.func_name == operators::INDEX => (call.args.first()?, as_text(call.args.last()?)?),
        _ => return None,
    };
    Some([path(outer)?, vec![name]].concat())
}
