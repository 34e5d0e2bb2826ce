//! In-process tests of the UI. Tests that need a real session or terminal are in the `cli` crate.

mod drawing;
mod fixtures;
mod forms;
mod input;
mod requests;
mod screen;
mod snapshots;

use proptest::test_runner::{Config, RngSeed};

fn seeded_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
