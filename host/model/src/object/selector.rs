//! Label selectors.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Labels;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// One term of a selector, as in Kubernetes' `matchExpressions`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub values: BTreeSet<String>,
}

impl Requirement {
    pub fn equals(key: &str, value: &str) -> Self {
        Self { key: key.into(), operator: Operator::In, values: [value.into()].into() }
    }

    pub fn exists(key: &str) -> Self {
        Self { key: key.into(), operator: Operator::Exists, values: BTreeSet::new() }
    }

    fn matches(&self, labels: &Labels) -> bool {
        self.admits(labels.get(&self.key))
    }

    /// Whether its label may have this value, or be missing.
    pub fn admits(&self, value: Option<&str>) -> bool {
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }

    fn implies(&self, other: &Self) -> bool {
        use Operator::{DoesNotExist, Exists, In, NotIn};
        self.key == other.key
            && match (self.operator, other.operator) {
                (In, In) => self.values.is_subset(&other.values),
                (In, NotIn) => self.values.is_disjoint(&other.values),
                (NotIn, NotIn) => self.values.is_superset(&other.values),
                (In | Exists, Exists) | (DoesNotExist, DoesNotExist | NotIn) => true,
                _ => false,
            }
    }

    pub fn validate(&self) -> Result<(), String> {
        let (prefix, name) = self.key.split_once('/').unwrap_or(("x", &self.key));
        let dns_label = |part: &str| is_label_text(part) && !part.contains(|c: char| c == '_' || c.is_uppercase());
        if prefix.len() > 253 || !prefix.split('.').all(dns_label) || name.len() > 63 || !is_label_text(name) {
            return Err(format!("{:?} is not a valid label key", self.key));
        }
        if let Some(bad) = self.values.iter().find(|it| it.len() > 63 || !(it.is_empty() || is_label_text(it))) {
            return Err(format!("{bad:?} is not a valid label value"));
        }
        match (self.operator, self.values.is_empty()) {
            (Operator::In | Operator::NotIn, true) => Err(format!("{:?} on {} needs values", self.operator, self.key)),
            (Operator::Exists | Operator::DoesNotExist, false) => {
                Err(format!("{:?} on {} takes no values", self.operator, self.key))
            }
            _ => Ok(()),
        }
    }
}

fn is_label_text(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(|c| edge(c) || "-_.".contains(c))
}

/// Matches what meets every requirement.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Selector(pub BTreeSet<Requirement>);

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        Self(requirements.into_iter().collect())
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    /// True only if all that this matches, `other` matches too.
    pub fn implies(&self, other: &Self) -> bool {
        other.0.iter().all(|needed| self.0.iter().any(|held| held.implies(needed)))
    }

    /// Checks label syntax, which is also what keeps a value from being read as selector syntax.
    pub fn validate(&self) -> Result<(), String> {
        self.0.iter().try_for_each(Requirement::validate)
    }
}

/// Reads the form that `kubectl -l` takes: `a=b,c!=d,e in (f,g),h,!i`.
impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let terms = text.split(|letter| {
            in_set = (in_set || letter == '(') && letter != ')';
            letter == ',' && !in_set
        });
        let selector: Self = terms.map(|term| parse_term(term.trim())).collect();
        selector.validate().map(|()| selector)
    }
}

/// What is no operator stays in the key, which is then not valid.
fn parse_term(term: &str) -> Requirement {
    let set = |operator| {
        term.strip_suffix(')')?
            .split_once('(')
            .and_then(|(head, values)| Some((head.trim_end().strip_suffix(operator)?, values)))
    };
    let (key, operator, values) = if let Some((key, values)) = set(" in") {
        (key, Operator::In, Some(values))
    } else if let Some((key, values)) = set(" notin").or(term.split_once("!=")) {
        (key, Operator::NotIn, Some(values))
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, Operator::In, Some(value))
    } else if let Some(key) = term.strip_prefix('!') {
        (key, Operator::DoesNotExist, None)
    } else {
        (term, Operator::Exists, None)
    };
    let values = values.into_iter().flat_map(|values| values.split(',')).map(|value| value.trim().to_owned());
    Requirement { key: key.trim().to_owned(), operator, values: values.collect() }
}

/// The form of the `labelSelector` query parameter.
impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().map(|Requirement { key, operator, values }| {
            // Sets are sorted, so an empty value comes first, where the server's parser accepts it.
            let values = values.iter().map(String::as_str).collect::<Vec<_>>().join(",");
            match operator {
                Operator::In => format!("{key} in ({values})"),
                Operator::NotIn => format!("{key} notin ({values})"),
                Operator::Exists => key.clone(),
                Operator::DoesNotExist => format!("!{key}"),
            }
        });
        formatter.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn kubectls_spellings_are_read() {
        let selector: Selector = "a=b, c==d,e!=f,g in (h, i),j notin(k),acme.example/l,!m".parse().unwrap();
        assert_eq!(selector.to_string(), "a in (b),acme.example/l,c in (d),e notin (f),g in (h,i),j notin (k),!m");
        for bad in ["", "a=b,", "a in (b", "a b", "a=b=c", "a>1"] {
            assert!(bad.parse::<Selector>().is_err(), "{bad}");
        }
    }

    #[test]
    fn selector_syntax_in_a_key_or_value_is_refused() {
        assert!(Requirement::equals("example.com/a_b", "").validate().is_ok());
        for (key, value) in [("a", "b),c in (d"), ("a,b", "c"), ("", "c"), ("A.com/b", "c"), ("a/b/c", "d")] {
            assert!(Requirement::equals(key, value).validate().is_err(), "{key}={value}");
        }
    }

    #[test]
    fn implication_never_admits_labels_that_the_other_selector_refuses() {
        let sets: [&[&str]; 3] = [&["x"], &["y"], &["x", "y"]];
        let operators = [Operator::In, Operator::NotIn, Operator::Exists, Operator::DoesNotExist];
        let requirement = |operator, values: &[&str]| Requirement {
            key: "k".into(),
            operator,
            values: values.iter().map(|&value| value.into()).collect(),
        };
        let all: Vec<_> = operators.iter().flat_map(|&operator| sets.map(|set| requirement(operator, set))).collect();
        let labelled = [None, Some("x"), Some("y"), Some("z")]
            .map(|value| Labels::from(BTreeMap::from_iter(value.map(|value| ("k", value)))));
        for (narrow, wide) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))).filter(|(a, b)| a.implies(b)) {
            assert!(labelled.iter().all(|it| !narrow.matches(it) || wide.matches(it)), "{narrow:?} {wide:?}");
        }
    }
}
