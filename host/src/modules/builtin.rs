//! The modules that are compiled into the binary.

use anyhow::{Context, Result};

use super::Digest;

/// Each with its digest, so that one whose compiled code is cached is never read into memory.
static BUILTINS: &[(&str, &[u8], &str)] = include!(concat!(env!("OUT_DIR"), "/builtins.rs"));

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().map(|(name, ..)| *name)
}

pub fn find(name: &str) -> Result<(&'static [u8], Digest)> {
    let (_, bytes, digest) = BUILTINS.iter().find(|(builtin, ..)| *builtin == name).with_context(|| {
        format!("there is no builtin {name:?}; the builtins are: {}", Vec::from_iter(names()).join(", "))
    })?;
    Ok((bytes, digest.parse()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::modules::component::Interface;

    #[test]
    fn each_builtin_is_a_controller_and_has_its_digest() {
        for (bytes, digest) in names().map(|name| find(name).unwrap()) {
            digest.check(bytes).unwrap();
            Interface::of(bytes).unwrap().require_controller().unwrap();
        }
    }
}
