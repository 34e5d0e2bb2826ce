//! Secrets from the operating system's random number generator.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

pub fn generate_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the OS random number generator is available");
    bytes
}

/// Returns `N` random bytes as URL-safe Base64 without padding.
pub fn generate_secret<const N: usize>() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(generate_bytes::<N>())
}
