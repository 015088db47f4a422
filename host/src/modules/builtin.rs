//! The modules that are compiled into the binary.

use anyhow::{Context, Result};

static BUILTINS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/builtins.rs"));

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().map(|(name, _)| *name)
}

pub fn find(name: &str) -> Result<&'static [u8]> {
    let found = BUILTINS.iter().find(|(builtin, _)| *builtin == name).map(|(_, bytes)| *bytes);
    found.with_context(|| {
        format!("there is no builtin {name:?}; the builtins are: {}", Vec::from_iter(names()).join(", "))
    })
}
