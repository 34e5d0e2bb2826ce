//! The flags that belong to no subcommand.

use clap::ValueEnum;
use tenon_config::{RuleKind, RuleText};
use tenon_protocol::{Mode, SourceLocation};
use tenon_workspace::Overrides;

pub const EXAMPLES: &str = "\
Examples:
  tenon
  tenon -p \"explain this project\" --model anthropic/claude-sonnet-4-5
  git diff | tenon -p \"review this\"
  tenon -p \"fix the failing test\" --mode edit --allow \"shell(cargo test *)\"
  tenon tools search \"create an issue\"

Exit codes: 0 success, 1 failure, 2 usage error, 3 permission denied, 130 interrupted.";

#[derive(clap::Args)]
pub struct RunArgs {
    /// The initial prompt
    pub prompt: Option<String>,
    /// Run non-interactively, print the reply and exit; piped input is appended to the prompt
    #[arg(short, long, value_name = "PROMPT")]
    pub print: Option<Option<String>>,
    /// The model to use instead of the one in your settings
    #[arg(long, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
    /// Resume this project's latest session
    #[arg(short, long = "continue")]
    pub continue_latest: bool,
    /// Resume a session by its ID or an ID prefix
    #[arg(short, long, value_name = "ID", conflicts_with = "continue_latest")]
    pub resume: Option<String>,
    /// Stop after this many requests to the model
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_turns: Option<u32>,
    /// The output format of -p
    #[arg(long, value_name = "FORMAT", default_value = "text", requires = "print")]
    pub output_format: OutputFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum OutputFormat {
    Text,
    Json,
    StreamJson,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Permissions")]
pub struct PermissionArgs {
    /// The permission mode: ask, edit, auto, plan or full
    #[arg(long, global = true)]
    mode: Option<Mode>,
    /// Allow the calls that match a rule, such as "shell(cargo *)"; repeatable
    #[arg(long, global = true, value_name = "RULE", value_parser = validate_rule)]
    allow: Vec<String>,
    /// Deny the calls that match a rule; repeatable
    #[arg(long, global = true, value_name = "RULE", value_parser = validate_rule)]
    deny: Vec<String>,
    /// Trust this project for this run only
    #[arg(long, global = true)]
    trust: bool,
}

fn validate_rule(text: &str) -> Result<String, tenon_policy::RuleError> {
    tenon_policy::Rule::parse(text).map(|_| text.into())
}

impl PermissionArgs {
    pub fn overrides(&self) -> Overrides {
        let flags = [(RuleKind::Allow, "--allow", &self.allow), (RuleKind::Deny, "--deny", &self.deny)];
        let rules = flags.into_iter().flat_map(|(kind, flag, texts)| {
            texts.iter().map(move |text| RuleText {
                kind,
                text: text.clone(),
                source: SourceLocation::from_file(flag),
            })
        });
        Overrides { mode: self.mode, rules: rules.collect(), trust: self.trust, servers: Vec::new() }
    }
}
