//! Conversions for the WIT interface `types`.

use serde_json::Value;

use super::wit::types;
use crate::{Account, Key, Kind, ObjectRef, Operator, Path, Requirement, Selector};

pub fn json(value: &Value) -> Vec<u8> {
    serde_json::to_vec(value).expect("a JSON value has only string keys")
}

pub fn paths(paths: &[Path]) -> Vec<types::Path> {
    paths.iter().map(|path| path.0.clone()).collect()
}

pub fn selector(selector: &Selector) -> types::Selector {
    let lower = |Requirement { key, operator, values }| {
        let operator = match operator {
            Operator::In => types::Operator::OneOf,
            Operator::NotIn => types::Operator::NoneOf,
            Operator::Exists => types::Operator::Exists,
            Operator::DoesNotExist => types::Operator::DoesNotExist,
        };
        types::Requirement { key, operator, values }
    };
    selector.0.iter().cloned().map(lower).collect()
}

impl From<Kind> for types::Kind {
    fn from(Kind { api_version, kind }: Kind) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }
}

impl From<types::Kind> for Kind {
    fn from(kind: types::Kind) -> Self {
        Self::dynamic(kind.api_version, kind.kind)
    }
}

impl From<types::Key> for Key {
    fn from(types::Key { namespace, name }: types::Key) -> Self {
        Self { namespace, name }
    }
}

impl From<ObjectRef> for types::ObjectRef {
    fn from(ObjectRef { kind, key: Key { namespace, name } }: ObjectRef) -> Self {
        Self { kind: kind.into(), key: types::Key { namespace, name } }
    }
}

impl From<types::ObjectRef> for ObjectRef {
    fn from(object: types::ObjectRef) -> Self {
        Self { kind: object.kind.into(), key: object.key.into() }
    }
}

impl From<Account> for types::Account {
    fn from(Account { namespace, name }: Account) -> Self {
        Self { namespace, name }
    }
}
