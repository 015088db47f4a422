//! Label selectors: [`LabelSelector`] is what users write, and [`Selector`] is what matches.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::name::is_dns_subdomain;
use crate::{Labels, strings};

/// What is wrong with a selector, a label key or a label value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidSelector {
    /// A key breaks the syntax of labels.
    #[error(
        "{0:?} is not a valid label key: it must be an optional DNS subdomain and '/', then 1 to 63 letters, digits, \
         '-', '_' or '.' that start and end with a letter or digit"
    )]
    Key(String),
    /// A value breaks the syntax of labels.
    #[error(
        "{0:?} is not a valid label value: it must be at most 63 letters, digits, '-', '_' or '.' that start and end \
         with a letter or digit"
    )]
    Value(String),
    /// The operator is unknown.
    #[error("{0:?} is not a valid label selector operator: use In, NotIn, Exists or DoesNotExist")]
    Operator(String),
    /// `In` or `NotIn` on this key has no values.
    #[error("the In or NotIn requirement on {0:?} needs at least one value")]
    MissingValues(String),
    /// `Exists` or `DoesNotExist` on this key has values.
    #[error("the Exists or DoesNotExist requirement on {0:?} takes no values")]
    UnexpectedValues(String),
}

/// Checks the syntax of a label key.
pub fn check_label_key(key: &str) -> Result<(), InvalidSelector> {
    let valid = match key.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_label_name(name),
        None => is_label_name(key),
    };
    valid.then_some(()).ok_or_else(|| InvalidSelector::Key(key.to_owned()))
}

/// Checks the syntax of a label value.
pub fn check_label_value(value: &str) -> Result<(), InvalidSelector> {
    (value.is_empty() || is_label_name(value)).then_some(()).ok_or_else(|| InvalidSelector::Value(value.to_owned()))
}

fn is_label_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, b"-_.")
}

/// Letters and digits, with `inner` allowed except at the ends.
pub(crate) fn is_word(text: &str, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || inner.contains(byte))
}

/// Chooses objects by their labels. Every term must hold, so an empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LabelSelector {
    /// Labels that an object must have, with these values.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    /// Further tests of an object's labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<LabelSelectorRequirement>,
}

/// A test of one label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LabelSelectorRequirement {
    /// The label to test.
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: String,
    /// At least one for In and NotIn; none for Exists and DoesNotExist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl LabelSelector {
    /// Checks it as Kubernetes would, and gives the form that matches.
    ///
    /// ```
    /// # use kubewright_sdk::prelude::*;
    /// let written = json!({"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]});
    /// let selector = serde_json::from_value::<LabelSelector>(written)?.compile()?;
    /// assert!(selector.matches(&Labels::new()));
    /// assert!(!selector.matches(&Labels::from([("env".into(), "prod".into())])));
    /// # Ok::<(), kubewright_sdk::Error>(())
    /// ```
    pub fn compile(&self) -> Result<Selector, InvalidSelector> {
        let mut selector = Selector::from(&self.match_labels);
        for LabelSelectorRequirement { key, operator, values } in &self.match_expressions {
            let operator = match operator.as_str() {
                "In" => Operator::In,
                "NotIn" => Operator::NotIn,
                "Exists" => Operator::Exists,
                "DoesNotExist" => Operator::DoesNotExist,
                _ => return Err(InvalidSelector::Operator(operator.clone())),
            };
            selector.0.push(Requirement { key: key.clone(), operator, values: values.clone() });
        }
        selector.check().map(|()| selector)
    }
}

/// How a [`Requirement`] tests a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// The label has one of the values.
    In,
    /// The label is missing, or has none of the values.
    NotIn,
    /// The label is there.
    Exists,
    /// The label is missing.
    DoesNotExist,
}

/// One term of a [`Selector`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    /// The label to test.
    pub key: String,
    /// The test.
    pub operator: Operator,
    /// The values of `In` and `NotIn`.
    pub values: Vec<String>,
}

/// Matches labels that meet every requirement.
///
/// ```
/// # use kubewright_sdk::prelude::*;
/// let selector = Selector::equals("app", "web").and(Selector::missing("canary"));
/// assert!(selector.matches(&Labels::from([("app".into(), "web".into())])));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    /// No requirement.
    pub fn everything() -> Self {
        Self::default()
    }

    /// The label has this value.
    pub fn equals(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self::one_of(key, [value])
    }

    /// The label has one of these values.
    pub fn one_of(key: impl Into<String>, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::term(key.into(), Operator::In, strings(values))
    }

    /// The label is missing, or has none of these values.
    pub fn none_of(key: impl Into<String>, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::term(key.into(), Operator::NotIn, strings(values))
    }

    /// The label is there.
    pub fn exists(key: impl Into<String>) -> Self {
        Self::term(key.into(), Operator::Exists, Vec::new())
    }

    /// The label is missing.
    pub fn missing(key: impl Into<String>) -> Self {
        Self::term(key.into(), Operator::DoesNotExist, Vec::new())
    }

    fn term(key: String, operator: Operator, values: Vec<String>) -> Self {
        Self(vec![Requirement { key, operator, values }])
    }

    /// What both match.
    #[must_use]
    pub fn and(mut self, other: impl Into<Selector>) -> Self {
        self.0.extend(other.into().0);
        self
    }

    /// The labels that it tests.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|requirement| requirement.key.as_str())
    }

    /// Whether these labels meet every requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_with(|key| labels.get(key).map(String::as_str))
    }

    /// As [`matches`](Self::matches), for labels that are kept in some other way.
    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|Requirement { key, operator, values }| {
            let value = label(key);
            let listed = || value.is_some_and(|value| values.iter().any(|wanted| wanted == value));
            match operator {
                Operator::In => listed(),
                Operator::NotIn => !listed(),
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        })
    }

    /// Checks it as Kubernetes would.
    pub fn check(&self) -> Result<(), InvalidSelector> {
        self.0.iter().try_for_each(|Requirement { key, operator, values }| {
            check_label_key(key)?;
            match (operator, values.is_empty()) {
                (Operator::In | Operator::NotIn, true) => Err(InvalidSelector::MissingValues(key.clone())),
                (Operator::Exists | Operator::DoesNotExist, false) => {
                    Err(InvalidSelector::UnexpectedValues(key.clone()))
                }
                _ => values.iter().try_for_each(|value| check_label_value(value)),
            }
        })
    }
}

impl From<&Selector> for Selector {
    fn from(selector: &Selector) -> Self {
        selector.clone()
    }
}

impl From<&Labels> for Selector {
    fn from(labels: &Labels) -> Self {
        labels.iter().fold(Self::everything(), |all, (key, value)| all.and(Self::equals(key, value)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn label_syntax_is_that_of_kubernetes() {
        let longest = "a".repeat(63);
        for key in ["a", "A_b.c-9", "example.com/Name", &longest] {
            assert_eq!(check_label_key(key), Ok(()));
        }
        for key in ["", "-a", "a.", "/a", "a/", "a/b/c", "Example.com/a", "a..b/c", "a b", "é", &(longest + "a")] {
            assert_eq!(check_label_key(key), Err(InvalidSelector::Key(key.into())));
        }
        assert_eq!(check_label_value(""), Ok(()));
        assert!(check_label_value("a,b=c").is_err());
    }

    #[test]
    fn malformed_requirements_are_refused_by_cause() {
        let refusal = |operator: &str, values: &[&str]| {
            let written = json!({"matchExpressions": [{"key": "k", "operator": operator, "values": values}]});
            serde_json::from_value::<LabelSelector>(written).unwrap().compile().unwrap_err()
        };
        assert_eq!(refusal("in", &["a"]), InvalidSelector::Operator("in".into()));
        assert_eq!(refusal("NotIn", &[]), InvalidSelector::MissingValues("k".into()));
        assert_eq!(refusal("Exists", &["a"]), InvalidSelector::UnexpectedValues("k".into()));
        assert_eq!(refusal("In", &["a b"]), InvalidSelector::Value("a b".into()));
    }
}
