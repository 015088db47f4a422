//! CEL predicates, as OCM evaluates them.
//!
//! The `cel` crate parses and evaluates. It has no type checker, cost count or Kubernetes libraries, and all three
//! decide what a Placement selects. So its tree goes through [`tree`], [`check`] and [`cost`] before it is run in a
//! [`Context`], which holds the [`meter`] and the [`library`].

mod check;
mod context;
mod cost;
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
use std::fmt;

use cel::IdedExpr;
use kubewright_sdk::ReadError;

pub use self::context::Context;
use self::fields::Path;
pub use self::meter::Limit;

/// Why an evaluation has no value.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// The values do not fit the function.
    NoOverload,
    Error(String),
    Limit(Limit),
}

impl Fault {
    fn new(message: impl fmt::Display) -> Fault {
        Fault::Error(message.to_string())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::NoOverload => f.write_str("no such overload"),
            Fault::Error(message) => write!(f, "{message:.200}"),
            Fault::Limit(limit) => write!(f, "exceeded {limit}"),
        }
    }
}

/// Whether a cluster matches.
pub type Verdict = Result<bool, Fault>;

/// The expressions of one predicate, all of which must hold.
#[derive(Default)]
pub struct Selector {
    expressions: Vec<IdedExpr>,
    fields: BTreeSet<Path>,
    /// No cluster without these can match.
    pub labels: kubewright_sdk::Selector,
    /// The verdict of expressions that read nothing, and so judge all clusters alike.
    constant: OnceCell<Verdict>,
}

impl Selector {
    pub fn compile(sources: &[String]) -> Result<Selector, String> {
        let mut selector = Selector::default();
        for (index, source) in sources.iter().enumerate() {
            selector.add(source).map_err(|problem| format!("celExpressions[{index}]: {problem:.500}"))?;
        }
        Ok(selector)
    }

    fn add(&mut self, source: &str) -> Result<(), String> {
        let mut expression = tree::parse(source)?;
        self.fields.extend(fields::read_by(&expression));
        self.labels.0.extend(labels::required_by(&expression).unwrap_or_default().0);
        check::check(&mut expression)?;
        cost::instrument(&mut expression);
        self.expressions.push(expression);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.expressions.is_empty()
    }

    /// The fields that a cluster must come with.
    pub fn fields(&self) -> &BTreeSet<Path> {
        &self.fields
    }

    /// Judges a cluster, given as JSON. Scores that cannot be read are no verdict: that must not evict a cluster.
    pub fn matches(&self, cluster: &str, context: &Context) -> Result<Verdict, ReadError> {
        if let Some(verdict) = self.constant.get() {
            return Ok(verdict.clone());
        }
        let verdict = match serde_json::from_str(cluster) {
            Ok(cluster) => context.judge(&self.expressions, &subject::typed_form(cluster, &self.fields))?,
            Err(error) => Err(Fault::new(error)),
        };
        Ok(if self.fields.is_empty() { self.constant.get_or_init(|| verdict).clone() } else { verdict })
    }
}
