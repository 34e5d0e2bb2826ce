//! Checks the files through which a project tells a version manager which executable to run.

use std::path::Path;

use crate::config_reader::{ConfigReader, ConfigRisk, RiskCause};

const RUSTUP_FILES: [&str; 2] = ["rust-toolchain", "rust-toolchain.toml"];
#[rustfmt::skip]
const VERSION_FILES: [&str; 7] = [
    ".tool-versions", ".python-version", ".ruby-version", ".node-version", ".java-version", ".php-version",
    ".perl-version",
];

/// Fails if a project file in or above the canonical `directory` can replace a tool. `uses_rustup` is `true`
/// for Rust's tools, for which any toolchain file can start a download.
pub fn check_toolchain(reader: ConfigReader, directory: &Path, uses_rustup: bool) -> Result<(), ConfigRisk> {
    for directory in directory.ancestors().take_while(|directory| !reader.home.starts_with(directory)) {
        for name in RUSTUP_FILES.iter().filter(|_| uses_rustup) {
            if reader.find_path(directory, name)?.is_some() {
                return Err(RiskCause::Toolchain.into_risk(&directory.join(name)));
            }
        }
        for name in VERSION_FILES {
            let contents = reader.read_file(directory, name)?.unwrap_or_default();
            let text = String::from_utf8_lossy(&contents);
            let lines = text.lines().filter_map(|line| line.split('#').next());
            if !lines.flat_map(str::split_whitespace).all(is_version_name) {
                return Err(RiskCause::Toolchain.into_risk(&directory.join(name)));
            }
        }
    }
    Ok(())
}

/// Returns `true` if `word` names a tool or an installed version, as opposed to a path or a template.
fn is_version_name(word: &str) -> bool {
    !word.starts_with(['/', '.', '~']) && !["..", "path:", "{{", "{%"].iter().any(|part| word.contains(part))
}
