//! Whether the values that the server quotes, when it refuses a write, may be a Secret's.

use kubewright_model::contract::{Collection, Packed, Query};
use kubewright_model::object::Path;
use kubewright_model::secrets::hide_quoted_values;

use super::ReadLog;
use crate::write::{Step, WriteOutcome};

/// Whether a read may give a Secret's values, or a copy of them in an annotation.
pub fn reads_secret_values(query: &Query) -> bool {
    let is_telling = |path: &Path| {
        let annotations = Path::new(&["metadata", "annotations"]);
        path.0.first().is_none_or(|field| field != "metadata")
            || path.contains(&annotations)
            || annotations.contains(path)
    };
    matches!(&query.from, Collection::Objects(kind) if kind.is_core("Secret"))
        && query.projection.paths().iter().any(is_telling)
}

/// Why a run may hold a Secret's values, if it may. A plan can put those in any field of any kind.
#[derive(Clone, Copy)]
pub struct Secrecy(Option<&'static str>);

impl Secrecy {
    pub fn of(read_log: &ReadLog, steps: &[Step], outcomes: &[WriteOutcome]) -> Self {
        let writes_one = |(Step { write, .. }, outcome): (&Step, &WriteOutcome)| match (&write.operation, outcome) {
            // A create that was not sent holds a password that nothing will ever use.
            (Packed::Delete, _) | (Packed::Create(_), WriteOutcome::Unneeded) => false,
            (Packed::Apply(body) | Packed::Create(body) | Packed::MergePatch(body) | Packed::JsonPatch(body), _) => {
                write.target.kind.is_core("Secret") || body.contains(r#""kind":"Secret""#)
            }
        };
        if read_log.may_hold_secrets {
            Self(Some("the module read a Secret"))
        } else {
            Self(steps.iter().zip(outcomes).any(writes_one).then_some("the plan writes a Secret"))
        }
    }

    /// A refusal that is fit for an Event or a log.
    pub fn screen(self, refusal: &str) -> String {
        match (self.0, hide_quoted_values(refusal)) {
            (Some(reason), hidden) if hidden != refusal => format!("{hidden} (values are hidden because {reason})"),
            _ => refusal.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use kubewright_model::cluster::ApiError;
    use kubewright_model::contract::{Operation, Write};
    use kubewright_model::object::{Key, Kind, ObjectRef, Projection};
    use serde_json::json;

    use super::*;

    #[test]
    fn the_names_and_labels_of_secrets_are_no_secret() {
        let reads = |kind: &str, path: &[&str]| {
            let query = Query::new(Collection::Objects(Kind::new("v1", kind)));
            reads_secret_values(&Query { projection: Projection::new([Path::new(path)]), ..query })
        };
        let telling: [&[&str]; 4] = [&[], &["data", "a"], &["metadata"], &["metadata", "annotations", "a"]];
        assert!(telling.iter().all(|path| reads("Secret", path) && !reads("ConfigMap", path)));
        assert!(!reads("Secret", &["metadata", "name"]) && !reads("Secret", &["metadata", "labels"]));
    }

    #[test]
    fn a_value_is_hidden_only_where_a_secret_is_at_hand_and_then_with_the_reason() {
        let refusal = r#"spec.size: Invalid value: "huge": too odd"#;
        let shown = |may_hold_secrets, kind: &str, operation, outcome| {
            let write = Write::new(ObjectRef { kind: Kind::new("v1", kind), key: Key::new(None, "a") }, operation);
            let step = Step::new(write, Err(ApiError::too_large()));
            let mut read_log = ReadLog::default();
            read_log.may_hold_secrets = may_hold_secrets;
            Secrecy::of(&read_log, &[step], &[outcome]).screen(refusal)
        };
        let hidden =
            |reason| format!("spec.size: Invalid value: [hidden]: too odd (values are hidden because {reason})");
        let (apply, create) = (|| Operation::Apply(json!({})), || Operation::Create(json!({})));
        assert_eq!(shown(false, "Service", apply(), WriteOutcome::Skipped), refusal);
        assert_eq!(shown(false, "Secret", create(), WriteOutcome::Unneeded), refusal);
        assert_eq!(shown(true, "Service", apply(), WriteOutcome::Skipped), hidden("the module read a Secret"));
        let nested = Operation::Apply(json!({"items": [{"kind": "Secret"}]}));
        for (kind, operation) in [("Secret", apply()), ("Secret", create()), ("Bundle", nested)] {
            assert_eq!(shown(false, kind, operation, WriteOutcome::Skipped), hidden("the plan writes a Secret"));
        }
    }
}
