//! Runs the fuzz target that the environment variable `FUZZ_TARGET` names. `fuzz/run` drives it.

#![cfg_attr(feature = "libfuzzer", no_main)]

mod front_matter;
#[allow(dead_code, unused_imports, reason = "the agent uses the rest")]
#[path = "../../crates/agent/src/history.rs"]
mod history;
mod keys;
#[allow(dead_code, unused_imports, reason = "the agent uses the rest")]
#[path = "../../crates/agent/src/log/mod.rs"]
mod log;
#[allow(dead_code, reason = "the policy tests use the rest")]
#[path = "../../crates/policy/tests/policy/fixture.rs"]
mod policy_fixture;
mod rules;
mod sessions;
mod settings;
mod shell;
mod signatures;
mod templates;

use std::{env, sync::LazyLock};

// `log` imports this from the crate root.
use tenon_agent::Error;

/// Panics if the input violates a property of the code under test.
type Target = fn(&[u8]);

const TARGETS: [(&str, Target); 8] = [
    ("front_matter", |bytes| front_matter::check_input(get_utf8_prefix(bytes))),
    ("keys", keys::check_input),
    ("rules", |bytes| rules::check_input(get_utf8_prefix(bytes))),
    ("sessions", sessions::check_input),
    ("settings", |bytes| settings::check_input(get_utf8_prefix(bytes))),
    ("shell", |bytes| shell::check_input(get_utf8_prefix(bytes))),
    ("signatures", signatures::check_input),
    ("templates", |bytes| templates::check_input(get_utf8_prefix(bytes))),
];

static SELECTED_TARGET: LazyLock<Target> = LazyLock::new(|| {
    let selected_name = env::var("FUZZ_TARGET").unwrap_or_default();
    match TARGETS.iter().find(|(name, _)| *name == selected_name) {
        Some((_, target)) => *target,
        None => panic!("set FUZZ_TARGET to one of {:?}", TARGETS.map(|(name, _)| name)),
    }
});

fn get_utf8_prefix(bytes: &[u8]) -> &str {
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| SELECTED_TARGET(bytes));

#[cfg(not(feature = "libfuzzer"))]
fn main() -> std::io::Result<()> {
    env::args_os().skip(1).try_for_each(|file| std::fs::read(file).map(|bytes| SELECTED_TARGET(&bytes)))
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use tenon_test_support::run_command;

    #[test]
    fn every_target_accepts_its_seeds() {
        for (name, check_input) in super::TARGETS {
            let seeds = fs::read_to_string(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            for seed in seeds.trim_end().split("\n\n") {
                println!("{name}: {seed}");
                let output = run_command(Command::new("bash").args(["-c", r#"printf %b "$0""#, seed]));
                check_input(output.assert_exit_code(0).stdout.as_bytes());
            }
        }
    }
}
