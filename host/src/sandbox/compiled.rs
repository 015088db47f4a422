//! The cache of compiled code. It is mapped from disk, so start-up is quick and unused code takes no memory.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use ring::digest::{SHA256, digest};
use wasmtime::Engine;
use wasmtime::component::Component;

/// Room for some 50 versions of the largest builtin.
const MAX_CACHE_BYTES: u64 = 512 << 20;

pub fn load_or_compile(engine: &Engine, folder: Option<&Path>, wasm: &[u8]) -> Result<Component> {
    let compile = || Component::from_binary(engine, wasm).map_err(anyhow::Error::from).context("cannot compile it");
    let Some(folder) = folder else { return compile() };

    let mut compatibility = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut compatibility);
    let path = folder.join(format!("{}-{:016x}.cwasm", hex::encode(digest(&SHA256, wasm)), compatibility.finish()));
    if let Ok(cached) = load(engine, &path) {
        return Ok(cached);
    }
    let component = compile()?;
    if let Err(error) = store(&component, folder, &path) {
        tracing::warn!("cannot cache compiled code in {}: {error:#}", folder.display());
    }
    Ok(component)
}

#[expect(unsafe_code, reason = "wasmtime cannot check that a file holds its own output")]
fn load(engine: &Engine, path: &Path) -> wasmtime::Result<Component> {
    // SAFETY: the file runs as native code, so it must be wasmtime's output and stay unchanged while it is mapped.
    // Only `store` writes here: the host's own compilation, never a download, synced to disk, readable by its owner
    // alone, and moved into place whole. Whoever else can write to the cache folder is trusted as the host's user is.
    unsafe { Component::deserialize_file(engine, path) }
}

fn store(component: &Component, folder: &Path, path: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&component.serialize()?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    trim(folder, MAX_CACHE_BYTES)
}

/// Removes the oldest files beyond a total size. Code that is mapped stays usable.
fn trim(folder: &Path, mut room: u64) -> Result<()> {
    let describe = |entry: std::fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut files: Vec<_> = std::fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    files.sort();
    for (_, size, path) in files.into_iter().rev() {
        match room.checked_sub(size) {
            Some(left) => room = left,
            None => std::fs::remove_file(path)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    #[test]
    fn the_oldest_code_goes_when_the_cache_is_full() {
        let folder = tempfile::tempdir().unwrap();
        for (name, seconds) in [("old", 1), ("new", 2)] {
            let file = std::fs::File::create(folder.path().join(name)).unwrap();
            file.set_len(10)
                .and_then(|()| file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)))
                .unwrap();
        }
        let kept_within = |room| {
            super::trim(folder.path(), room).map(|()| ["old", "new"].map(|name| folder.path().join(name).exists()))
        };
        assert_eq!(kept_within(20).unwrap(), [true, true]);
        assert_eq!(kept_within(19).unwrap(), [false, true]);
    }
}
