//! The components that these tests load, good and bad.

use std::fs;
use std::sync::LazyLock;

use kubewright_tests::build_guest;

/// See `guests/examples/misbehaving`.
pub static GUEST: LazyLock<Vec<u8>> = LazyLock::new(|| fs::read(build_guest("misbehaving")).unwrap());

/// Another version of it. Each costs a compilation, so tests share this one.
pub static SECOND_GUEST: LazyLock<Vec<u8>> = LazyLock::new(|| marked(&GUEST, "second"));

pub const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";
pub const EMPTY_CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";

const CUSTOM_SECTION: u8 = 0;
const CORE_MODULE_SECTION: u8 = 1;
const CORE_INSTANCE_SECTION: u8 = 2;
const MEMORY_SECTION: u8 = 5;

/// The same code under another digest.
pub fn marked(wasm: &[u8], name: &str) -> Vec<u8> {
    [wasm, &section(CUSTOM_SECTION, &[&leb128(name.len()), name.as_bytes()].concat())].concat()
}

/// [`GUEST`], with one more core instance that has memories of this size, which Rust cannot express.
pub fn with_memories(count: usize, mebibytes: usize) -> Vec<u8> {
    let memory = [vec![0], leb128(mebibytes * 16)].concat();
    let module =
        [EMPTY_CORE_MODULE, &section(MEMORY_SECTION, &[leb128(count), memory.repeat(count)].concat())].concat();
    let instance = [vec![1, 0], leb128(core_modules_in(&GUEST)), vec![0]].concat();
    [GUEST.clone(), section(CORE_MODULE_SECTION, &module), section(CORE_INSTANCE_SECTION, &instance)].concat()
}

fn core_modules_in(component: &[u8]) -> usize {
    let (mut rest, mut count) = (&component[EMPTY_COMPONENT.len()..], 0);
    while let [id, tail @ ..] = rest {
        let (size, body) = tail.split_at(tail.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1);
        rest = &body[size.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f))..];
        count += usize::from(*id == CORE_MODULE_SECTION);
    }
    count
}

fn section(id: u8, body: &[u8]) -> Vec<u8> {
    [&[id][..], &leb128(body.len()), body].concat()
}

fn leb128(number: usize) -> Vec<u8> {
    if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], leb128(number >> 7)].concat() }
}
