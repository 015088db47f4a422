//! CEL predicates, as OCM evaluates them.
//!
//! The `cel` crate parses and evaluates. It has no type checker, cost count or Kubernetes libraries, and all three
//! decide what a Placement selects. So its tree goes through [`tree`], [`check`] and [`cost`] before it is run in a
//! [`Context`], which holds the [`meter`] and the [`library`].

mod check;
mod context;
mod cost;
mod fault;
mod fields;
mod labels;
mod library;
mod meter;
mod subject;
mod template;
#[cfg(test)]
mod tests;
mod tree;
mod types;

use std::cell::OnceCell;
use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::Expr;
use kubewright_sdk::ReadError;

pub use self::context::Context;
use self::context::ReadScores;
pub use self::fault::{Fault, Limit, Refusal, Verdict};
use self::fields::Path;

/// The expressions of one predicate, all of which must hold.
#[derive(Default)]
pub struct Selector {
    expressions: Vec<IdedExpr>,
    fields: BTreeSet<Path>,
    /// No cluster without these can match.
    pub labels: kubewright_sdk::Selector,
    /// The AddOnPlacementScores that it names.
    pub score_names: BTreeSet<String>,
    /// It computes the name of one, so nothing tells in advance what a verdict depends on.
    pub computes_score_names: bool,
    /// The verdict of expressions that read nothing, and so judge all clusters alike.
    constant: OnceCell<Verdict>,
}

impl Selector {
    pub fn compile(sources: &[String]) -> Result<Selector, Refusal> {
        let mut selector = Selector::default();
        for (index, source) in sources.iter().enumerate() {
            selector.add(source).map_err(|refusal| Refusal {
                message: format!("celExpressions[{index}]: {:.500}", refusal.message),
                ..refusal
            })?;
        }
        Ok(selector)
    }

    fn add(&mut self, source: &str) -> Result<(), Refusal> {
        let mut expression = tree::parse(source)?;
        self.fields.extend(fields::read_by(&expression));
        self.labels.0.extend(labels::required_by(&expression).unwrap_or_default().0);
        self.note_scores(&mut expression);
        check::check(&mut expression)?;
        cost::instrument(&mut expression);
        self.expressions.push(expression);
        Ok(())
    }

    fn note_scores(&mut self, expression: &mut IdedExpr) {
        if let Expr::Call(call) = &expression.expr
            && call.func_name == "scores"
        {
            match call.args.first().and_then(tree::as_text) {
                Some(name) if self.score_names.len() < fault::MAX_SCORE_NAMES => {
                    self.score_names.insert(name.into());
                }
                _ => self.computes_score_names = true,
            }
        }
        tree::children(expression).into_iter().for_each(|child| self.note_scores(child));
    }

    pub fn is_empty(&self) -> bool {
        self.expressions.is_empty()
    }

    /// The fields that a cluster must come with.
    pub fn fields(&self) -> &BTreeSet<Path> {
        &self.fields
    }

    /// Judges a cluster, given as JSON. Scores that cannot be read are no verdict: that must not evict a cluster.
    pub fn matches(&self, cluster: &str, context: &Context, read_scores: ReadScores) -> Result<Verdict, ReadError> {
        if let Some(verdict) = self.constant.get() {
            return Ok(verdict.clone());
        }
        let verdict = match serde_json::from_str(cluster) {
            Ok(cluster) => {
                context.judge(&self.expressions, &subject::typed_form(cluster, &self.fields), read_scores)?
            }
            Err(error) => Err(Fault::new(error)),
        };
        Ok(if self.fields.is_empty() { self.constant.get_or_init(|| verdict).clone() } else { verdict })
    }
}
