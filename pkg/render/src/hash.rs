//! The hashes in upstream's names and labels, which scripts and existing clusters rely on.

use serde::Serialize;
use sha2::{Digest, Sha224, Sha256};

/// The digits of Go's `big.Int`, in its order.
const DIGITS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
/// Go's JSON encoder escapes these, and serde's does not.
const ESCAPED_BY_GO: [char; 5] = ['<', '>', '&', '\u{2028}', '\u{2029}'];

const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01b3;

/// SHA-224, written as a number in base 62.
pub fn base62(bytes: &[u8]) -> String {
    sha224_in_base(62, bytes)
}

/// [`base62`] of a value's JSON and a newline, which is what Go's encoder writes.
pub fn of_json(value: &impl Serialize) -> String {
    base62(json_line(value).as_bytes())
}

/// As [`of_json`], in the base that OLM v1 uses.
pub fn base36_of_json(value: &impl Serialize) -> String {
    sha224_in_base(36, json_line(value).as_bytes())
}

fn json_line(value: &impl Serialize) -> String {
    go_json(value) + "\n"
}

/// Compact JSON with Go's escapes.
pub fn go_json(value: &impl Serialize) -> String {
    let mut text = serde_json::to_string(value).unwrap_or_default();

    for character in ESCAPED_BY_GO {
        text = text.replace(character, &format!("\\u{:04x}", u32::from(character)));
    }
    text
}

fn sha224_in_base(base: usize, bytes: &[u8]) -> String {
    let mut number = Sha224::digest(bytes).to_vec();
    let mut digits = Vec::new();

    // Each division gives one digit, the least significant first.
    while number.iter().any(|byte| *byte != 0) {
        let remainder = divide(&mut number, base);
        digits.push(char::from(DIGITS[remainder]));
    }
    digits.into_iter().rev().collect()
}

/// Divides a big-endian number in place, and returns the remainder.
fn divide(number: &mut [u8], divisor: usize) -> usize {
    let mut remainder = 0;

    for byte in number {
        let dividend = remainder * 256 + usize::from(*byte);
        *byte = (dividend / divisor) as u8;
        remainder = dividend % divisor;
    }
    remainder
}

/// 64-bit FNV-1a in hex.
pub fn fnv(text: &str) -> String {
    let mut hash = FNV_OFFSET_BASIS;

    for byte in text.bytes() {
        hash ^= u64::from(byte);
        hash = hash.wrapping_mul(FNV_PRIME);
    }
    format!("{hash:x}")
}

/// SHA-256 in hex.
pub fn sha256(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

/// `prefix-hash`, with the prefix cut if the name would be too long.
///
/// The check does not count the hyphen, so a name can be one longer than `limit`. Existing roles have such names.
pub fn name(prefix: &str, hash: &str, limit: usize) -> String {
    if prefix.len() + hash.len() <= limit {
        return format!("{prefix}-{hash}");
    }

    let end = prefix.floor_char_boundary(limit - hash.len() - 1);
    format!("{}-{hash}", &prefix[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_equal_upstreams() {
        assert_eq!(base62(b"operator-ns/operator-group-1/admin"), "8rdAjL0E35JMMAkOqYmoorzjpIIihfnj3DcgDU");
        assert_eq!(of_json(&["something"]), "5L9sNXi3Y6mcOevFzYY3WOLIukKOeZwz1pfUlT");
        assert_eq!(fnv("Widget.v1.easel.example.com"), "ba368e6abbd1755f");
        assert_eq!(go_json(&"<&>"), r#""\u003c\u0026\u003e""#);
    }
}
