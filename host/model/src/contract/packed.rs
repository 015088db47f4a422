//! A write once it is checked. Its body is printed once, and then waits and is sent as that text, which takes a fifth
//! of the memory of a tree.

use serde::Serialize;
use serde_json::from_str;

use crate::contract::{Operation, Write};

/// An operation whose body is JSON text.
pub type Packed = Operation<Box<str>, Box<str>>;

impl Write {
    pub fn pack(self) -> Write<Packed> {
        let Self {
            target,
            operation,
            subresource,
            field_manager,
            force,
            priority,
            account,
            required_uid,
            dependencies,
        } = self;
        let operation = operation.pack();
        Write { target, operation, subresource, field_manager, force, priority, account, required_uid, dependencies }
    }
}

impl Operation {
    pub fn pack(&self) -> Packed {
        match self {
            Self::Apply(body) => Packed::Apply(text(body)),
            Self::MergePatch(body) => Packed::MergePatch(text(body)),
            Self::JsonPatch(steps) => Packed::JsonPatch(text(steps)),
            Self::Create(body) => Packed::Create(text(body)),
            Self::Delete => Packed::Delete,
        }
    }
}

impl Packed {
    pub fn unpack(&self) -> serde_json::Result<Operation> {
        Ok(match self {
            Self::Apply(body) => Operation::Apply(from_str(body)?),
            Self::MergePatch(body) => Operation::MergePatch(from_str(body)?),
            Self::JsonPatch(steps) => Operation::JsonPatch(from_str(steps)?),
            Self::Create(body) => Operation::Create(from_str(body)?),
            Self::Delete => Operation::Delete,
        })
    }
}

/// What came from JSON always goes back to it. If not, unpacking would fail the write.
fn text(body: &impl Serialize) -> Box<str> {
    serde_json::to_string(body).unwrap_or_default().into()
}
