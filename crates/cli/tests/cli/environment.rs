//! The programs that Cargo builds for these tests.

use std::path::PathBuf;

use tenon_test_support::{TestEnvironment, locate_fixture_server};

pub const TENON_BINARY: &str = env!("CARGO_BIN_EXE_tenon");

pub fn create_environment() -> TestEnvironment {
    TestEnvironment::with_binary(TENON_BINARY)
}

pub fn fixture_server_path() -> PathBuf {
    locate_fixture_server(TENON_BINARY.as_ref())
}
