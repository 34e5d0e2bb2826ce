//! Permission rules: evaluates the effect of a tool call and returns a verdict with its reason.
//!
//! This crate does no I/O. It queries the file system through the caller's [`FileSystem`].

mod access;
mod call;
mod config_reader;
mod evaluator;
mod file_system;
mod git;
mod lexical_path;
mod paths;
mod policy;
mod rule;
mod sandbox;
mod shell;
mod toolchain;
mod verdict;
mod wildcard;

pub use call::{Effect, EvaluationContext, McpCall, SandboxAvailability};
pub use config_reader::{ConfigReader, ConfigRisk, RiskCause};
pub use file_system::{FileSystem, PathKind, ScanResult};
pub use git::{GitOptions, check_repositories, get_xdg_config};
pub use paths::{LOADED_FROM_PROJECT, PolicyPaths, is_secret_project_path};
pub use policy::Policy;
pub use rule::{Rule, RuleError};
pub use sandbox::{SandboxLimits, SandboxLimitsError};
pub use tenon_git_index::{IndexLink, parse_index_links};
pub use verdict::{Decision, Verdict};
