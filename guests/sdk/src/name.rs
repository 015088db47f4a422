//! The names of objects.

use crate::selector::is_word;

/// Whether this could name a namespace: at most 63 lower-case letters, digits and inner `-`.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

/// Whether this could name most kinds of object: at most 253 lower-case letters, digits and inner `-` or `.`.
///
/// ```
/// # use kubewright_sdk::name::is_dns_subdomain;
/// assert!(is_dns_subdomain("web.example-1"));
/// assert!(!is_dns_subdomain("Web") && !is_dns_subdomain("web.") && !is_dns_subdomain(""));
/// ```
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_part)
}

fn is_dns_part(text: &str) -> bool {
    is_word(text, b"-") && !text.contains(char::is_uppercase)
}

/// A name that is longer than `limit` bytes, cut and ended with a hash of the whole, which never changes between
/// versions. The hash takes 17 bytes.
///
/// ```
/// # use kubewright_sdk::name::shorten;
/// assert_eq!(shorten("web", 22), "web");
/// assert_eq!(shorten("shop.a-name-that-is-too-long", 22), "shop-a73a85abdd875767");
/// ```
pub fn shorten(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.to_owned();
    }
    let hash = format!("-{:016x}", fnv1a(name.as_bytes()));
    let kept = &name[..name.floor_char_boundary(limit.saturating_sub(hash.len()))];
    format!("{}{hash}", kept.trim_end_matches(['.', '-']))
}

/// The 64-bit FNV-1a hash. It tells names apart, and does not resist an attacker.
pub fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}
