//! The random values of pairing.

use tenon_platform::random;

/// Returns 128 random bits in URL-safe Base64.
pub fn generate_secret() -> String {
    random::generate_secret::<16>()
}

/// Returns four decimal digits.
pub fn generate_verification_code() -> String {
    format!("{:04}", u32::from_le_bytes(random::generate_bytes()) % 10_000)
}
