//! The subcommands. Only `acp` needs a model.

mod acp;
#[allow(clippy::module_inception, reason = "each module is named after its subcommand")]
mod commands;
mod confirmation;
mod direct_call;
mod doctor;
mod elicitation;
mod generated;
mod hooks;
mod import;
mod interrupt;
mod login;
mod mcp;
mod models;
mod permissions;
mod plugins;
mod serve;
mod sessions;
mod stdin;
mod tool_arguments;
mod tools;
mod trust;

use anyhow::Result;
use clap::Subcommand;

use crate::{args::PermissionArgs, exit::ExitStatus};

#[derive(Subcommand)]
pub enum Command {
    /// List, search and call MCP tools, and run scripts
    #[command(after_help = r#"Examples:
  tenon tools search create an issue
  tenon tools call mcp__tracker__get_issue '{"id": 7}'
  echo 'return await tools.tracker.list_issues()' | tenon tools run -"#)]
    Tools(tools::Args),
    /// List, add and remove MCP servers, and read their logs
    #[command(after_help = "Examples:
  tenon mcp add files -- npx -y @modelcontextprotocol/server-filesystem .
  tenon mcp logs files")]
    Mcp(mcp::Args),
    /// List, add, enable, disable and check plugins, and log in to MCP servers
    #[command(after_help = "Examples:
  tenon plugins add https://git.example/team/review-plugin
  tenon plugins disable review
  tenon plugins login tracker")]
    Plugins(plugins::Args),
    /// List the commands, skills and subagents
    Commands(commands::Args),
    /// Import your configuration from Claude Code, Codex, Cursor, VS Code, Gemini CLI and opencode
    Import(import::Args),
    /// List the permission rules, or check whether a call is allowed
    #[command(after_help = r#"Example:
  tenon permissions check shell '{"command": "git push"}' --mode auto"#)]
    Permissions(permissions::Args),
    /// List the hooks, or test them against a call
    #[command(after_help = r#"Example:
  tenon hooks test shell '{"command": "rm -rf build"}'"#)]
    Hooks(hooks::Args),
    /// Review what this project would run, and trust it
    Trust(trust::Args),
    /// List, show and export saved sessions
    #[command(after_help = "Examples:
  tenon sessions --all
  tenon sessions export 3fa9 > session.md")]
    Sessions(sessions::Args),
    /// Serve your MCP tools and skills to another agent, as one MCP server
    #[command(after_help = "Examples:
  tenon serve
  tenon serve --http 7300")]
    Serve(serve::Args),
    /// Run inside an editor, over the Agent Client Protocol
    Acp(acp::Args),
    /// List the models that you can use
    Models(models::ListArgs),
    /// Store a model provider's API key
    Login(models::ApiKeyArgs),
    /// Delete a model provider's stored API key
    Logout(models::ApiKeyArgs),
    /// Print the name of each key that you press, for keybindings.json
    Keytest,
    /// Check the settings, model, servers, plugins, hooks, sandbox and terminal
    Doctor(doctor::Args),
    /// Print a shell's completion script
    #[command(after_help = "Examples:
  tenon completions bash > ~/.local/share/bash-completion/completions/tenon
  tenon completions fish > ~/.config/fish/completions/tenon.fish")]
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    #[command(after_help = "Example:\n  tenon man > ~/.local/share/man/man1/tenon.1")]
    Man,
    /// Print the JSON Schema of settings.json
    #[command(after_help = "Example:\n  tenon schema > ~/.config/tenon/settings.schema.json")]
    Schema,
}

/// `build_parser` returns the definition of the whole command line, which completions and the man page describe.
pub async fn run_subcommand(
    command: Command,
    permission_args: &PermissionArgs,
    build_parser: fn() -> clap::Command,
) -> Result<ExitStatus> {
    match command {
        Command::Tools(args) => tools::run_command(args, permission_args).await,
        Command::Mcp(args) => mcp::run_command(args, permission_args).await,
        Command::Plugins(args) => plugins::run_command(args, permission_args).await,
        Command::Permissions(args) => permissions::run_command(args, permission_args).await,
        Command::Hooks(args) => hooks::run_command(args, permission_args).await,
        Command::Commands(args) => commands::run_command(&args, permission_args),
        Command::Import(args) => import::run_command(&args),
        Command::Trust(args) => trust::run_command(&args),
        Command::Sessions(args) => sessions::run_command(args),
        Command::Serve(args) => serve::run_command(args, permission_args).await,
        Command::Acp(args) => acp::run_command(args, permission_args).await,
        Command::Models(args) => models::list_models(args, permission_args).await,
        Command::Login(args) => models::store_api_key(&args, permission_args),
        Command::Logout(args) => models::delete_api_key(&args),
        Command::Keytest => crate::frontends::run_keytest().await,
        Command::Doctor(args) => doctor::run_command(&args, permission_args).await,
        Command::Completions { shell } => generated::print_completions(build_parser(), shell),
        Command::Man => generated::print_man_page(build_parser()),
        Command::Schema => generated::print_settings_schema(),
    }
}
