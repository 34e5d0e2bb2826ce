//! The built-in slash commands, and the parsing of typed text into a [`Request`]. No I/O.

use tenon_protocol::{
    Content, ErrorCode, MenuItem, PluginAction, RemoteAction, Request, RequestError, ServerAction,
};

struct SlashCommand {
    name: &'static str,
    /// The arguments as the menu shows them.
    hint: &'static str,
    description: &'static str,
    /// Converts the trimmed text after the name into a request.
    parse: fn(&str) -> Result<Request, RequestError>,
}

const fn define_command(
    name: &'static str,
    hint: &'static str,
    description: &'static str,
    parse: fn(&str) -> Result<Request, RequestError>,
) -> SlashCommand {
    SlashCommand { name, hint, description, parse }
}

/// The menu, `/help` and every front end get their commands from this table. If a new command needs a new
/// [`Request`] variant, the compiler then asks for its arm in `dispatch.rs`.
const SLASH_COMMANDS: &[SlashCommand] = &[
    define_command("help", "", "List the commands", |_| Ok(Request::ShowHelp)),
    define_command("model", "[PROVIDER/MODEL]", "Change the model", parse_model_command),
    define_command("mcp", "", "Browse the MCP servers and their tools", parse_mcp_command),
    define_command(
        "plugins",
        "",
        "Browse, add and enable plugins, and log in to servers",
        parse_plugins_command,
    ),
    define_command("commands", "", "List your own commands", |_| Ok(Request::ListCommands)),
    define_command("skills", "", "List the skills", |_| Ok(Request::ListSkills)),
    define_command("hooks", "", "List the hooks", |_| Ok(Request::ListHooks)),
    define_command("permissions", "", "List the rules, and delete saved ones", parse_permissions_command),
    define_command("context", "", "Show context window usage and cache hits", |_| Ok(Request::ShowContext)),
    define_command("compact", "[FOCUS]", "Summarize the conversation to free context", |focus| {
        Ok(Request::Compact { focus: (!focus.is_empty()).then(|| focus.into()) })
    }),
    define_command("undo", "", "Undo the last turn and its file edits", |_| Ok(Request::Undo)),
    define_command("diff", "", "Show the agent's changes to files", |_| Ok(Request::ShowDiff)),
    define_command("resume", "[ID]", "Resume a saved session", |id| {
        Ok(if id.is_empty() { Request::ListSessions } else { Request::Resume { id_prefix: id.into() } })
    }),
    define_command("clear", "", "Start a new session", |_| Ok(Request::Clear)),
    define_command("remote", "[devices|stop]", "Control this session from a phone", parse_remote_command),
    define_command("exit", "", "Exit Tenon", |_| Ok(Request::Close)),
];

/// Converts what the user typed into a request other than `Submit`. Text that names no built-in command
/// becomes a `Prompt`, which may still name a user-defined command.
pub fn parse_input(text: &str, attachments: Vec<Content>) -> Result<Request, RequestError> {
    let text = text.trim();
    if let Some((name, arguments)) = text.strip_prefix('/').map(split_first_word)
        && let Some(command) = SLASH_COMMANDS.iter().find(|command| command.name == name)
    {
        return (command.parse)(arguments);
    }
    Ok(match text.strip_prefix('!') {
        Some(command) => Request::RunShell { command: command.trim().into() },
        None => Request::Prompt { text: text.into(), attachments, piped_text: String::new() },
    })
}

pub fn list_menu_items() -> impl Iterator<Item = MenuItem> {
    SLASH_COMMANDS.iter().map(|command| MenuItem {
        name: command.name.into(),
        description: command.description.into(),
        hint: command.hint.into(),
    })
}

/// Returns the first word of `text`, and the trimmed remainder.
pub fn split_first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, remainder)| (word, remainder.trim()))
}

fn create_usage_error(usage: &str) -> RequestError {
    RequestError::new(ErrorCode::InvalidRequest, format!("usage: {usage}"))
}

fn parse_model_command(arguments: &str) -> Result<Request, RequestError> {
    Ok(match arguments {
        "" => Request::ListModels,
        "setup" => Request::SetUpModel,
        model => Request::SetModel { model: model.into() },
    })
}

fn parse_mcp_command(arguments: &str) -> Result<Request, RequestError> {
    let (verb, name) = split_first_word(arguments);
    let action = match verb {
        "" => return Ok(Request::ListServers),
        "login" => return Ok(parse_login_arguments(name)),
        "logout" => ServerAction::LogOut,
        "start" => ServerAction::Start,
        "enable" => ServerAction::Enable,
        "disable" => ServerAction::Disable,
        "accept" => ServerAction::AcceptChanges,
        _ => return Err(create_usage_error("/mcp [start|enable|disable|accept|login|logout NAME]")),
    };
    Ok(Request::ManageServer { name: name.into(), action })
}

/// `arguments` are an optional server name, then an optional redirect URL.
fn parse_login_arguments(arguments: &str) -> Request {
    match split_first_word(arguments) {
        ("", _) => Request::ListLogins,
        (name, "") => Request::ManageServer { name: name.into(), action: ServerAction::LogIn },
        (name, url) => Request::ManageServer {
            name: name.into(),
            action: ServerAction::FinishLogin { redirect_url: url.into() },
        },
    }
}

fn parse_plugins_command(arguments: &str) -> Result<Request, RequestError> {
    const USAGE: &str = "/plugins [enable|disable|update|remove|login|logout NAME], \
        /plugins add DIRECTORY|GIT-URL [NAME], or /plugins new|check DIRECTORY";
    let (verb, target) = split_first_word(arguments);
    let action = match verb {
        "" => return Ok(Request::ListPlugins),
        "trust" => return Ok(Request::ReviewTrust),
        "login" => return Ok(parse_login_arguments(target)),
        _ if target.is_empty() => return Err(create_usage_error(USAGE)),
        "logout" => return Ok(Request::ManageServer { name: target.into(), action: ServerAction::LogOut }),
        "add" => PluginAction::Add,
        "update" => PluginAction::Update,
        "remove" => PluginAction::Remove,
        "enable" => PluginAction::Enable,
        "disable" => PluginAction::Disable,
        "new" => PluginAction::Create,
        "check" => PluginAction::Check,
        _ => return Err(create_usage_error(USAGE)),
    };
    Ok(Request::ManagePlugin { target: target.into(), action })
}

fn parse_permissions_command(arguments: &str) -> Result<Request, RequestError> {
    match split_first_word(arguments) {
        ("", _) => Ok(Request::ListRules),
        ("forget", rule) => Ok(Request::ForgetRule { rule: rule.into() }),
        _ => Err(create_usage_error("/permissions [forget RULE]")),
    }
}

fn parse_remote_command(arguments: &str) -> Result<Request, RequestError> {
    let action = match split_first_word(arguments) {
        ("", _) => RemoteAction::CreateLink,
        ("devices", "") => RemoteAction::ListDevices,
        ("revoke", id) if !id.is_empty() => RemoteAction::RevokeDevice { id: id.into() },
        ("stop", "") => RemoteAction::Stop,
        _ => return Err(create_usage_error("/remote [devices|revoke ID|stop]")),
    };
    Ok(Request::RemoteControl { action })
}
