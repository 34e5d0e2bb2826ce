//! The errors of built-in and MCP tool calls.

use std::{io, time::Duration};

use tenon_tools::{BUILT_IN_TOOLS, CALL_TOOL, EDIT, WRITE};
use tenon_workspace::ResolveError;

use crate::{ExpansionError, ImageError, SubagentError};

/// The reason that a tool name and arguments are not a valid call.
#[derive(Debug, thiserror::Error)]
pub enum InvalidCallError {
    #[error("The arguments must be a JSON object.")]
    NotAnObject,
    #[error("Invalid arguments: {cause}\nExpected: {signature}")]
    InvalidArguments { cause: ArgumentError, signature: String },
    #[error("{} takes only `name` and `arguments`. Put `{field}` inside `arguments`.", CALL_TOOL.name)]
    UnexpectedWrapperField { field: String },
    #[error("`{name}` is not an MCP tool. Call it directly.")]
    WrappedBuiltInTool { name: String },
    #[error("Unknown tool `{name}`. Did you mean `{suggestion}`?")]
    MisspelledTool { name: String, suggestion: &'static str },
    #[error("Unknown tool `{name}`. The tools are {} and mcp__SERVER__TOOL.", format_tool_names())]
    UnknownTool { name: String },
    #[error("`{name}` is not available here: Tenon serves only MCP tools and skills.")]
    NotServed { name: String },
    #[error(transparent)]
    Unresolved(#[from] ResolveError),
}

fn format_tool_names() -> String {
    Vec::from_iter(BUILT_IN_TOOLS.iter().map(|tool| tool.name)).join(", ")
}

/// The reason that a tool rejects its arguments.
#[derive(Debug, thiserror::Error)]
pub enum ArgumentError {
    #[error(transparent)]
    Deserialization(#[from] serde_path_to_error::Error<serde_json::Error>),
    /// The violations of an MCP tool's input schema.
    #[error("{}", .0.join("; "))]
    SchemaViolations(Vec<String>),
    #[error("`name` must be the name of an MCP tool")]
    MissingWrappedName,
    #[error("old_string is empty. To create a file, use `{}`", WRITE.name)]
    EmptyOldString,
    #[error("old_string and new_string are the same")]
    IdenticalStrings,
    #[error(transparent)]
    Url(#[from] UrlError),
}

/// The reason that a URL may not be requested.
#[derive(Debug, thiserror::Error)]
pub enum UrlError {
    #[error("url: {0}")]
    Invalid(#[from] url::ParseError),
    #[error("only http and https can be fetched")]
    UnsupportedScheme,
    #[error("it is a link-local address, which cloud metadata services use to serve credentials")]
    MetadataAddress,
}

/// The failure of a running call. `Display` states what happened, for any reader. What the model should do
/// about it is separate, in [`ToolError::format_advice`].
#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("Interrupted.")]
    Interrupted,
    #[error("The tool failed: {0}")]
    Panicked(tokio::task::JoinError),

    /// `suggestion` is a file with a similar name in the same directory.
    #[error("{path} does not exist.")]
    PathNotFound { path: String, suggestion: Option<String> },
    #[error("Cannot read {path}: {cause}.")]
    Read { path: String, cause: ReadError },
    #[error("Invalid pattern: {0}")]
    InvalidRegex(#[from] grep_regex::Error),
    #[error("Invalid pattern: {0}.")]
    InvalidGlob(#[from] globset::Error),

    #[error("Cannot change {path}: {cause}.")]
    OpenForChange { path: String, cause: io::Error },
    #[error("Cannot write {path}: {cause}.")]
    Write { path: String, cause: io::Error },
    #[error("{path} exists, and you have not read it.")]
    UnreadFile { path: String },
    /// `spans` are the first unread spans, and `omitted_span_count` is the number of further ones.
    #[error(
        "Not written: it would delete parts of {path} that you have not received, or that were compacted."
    )]
    PartiallyReadFile { path: String, spans: Vec<LineSpan>, omitted_span_count: usize },
    #[error(
        "Not written: it would delete line {line} of {path}, which has a redacted credential or is not UTF-8."
    )]
    WithheldContent { path: String, line: usize },
    #[error("Not written: {path} is a binary file, whose contents would be lost.")]
    BinaryContent { path: String },
    #[error("{path} has changed since you read it.")]
    StaleRead { path: String },
    #[error("{path} is not valid UTF-16.")]
    InvalidUtf16 { path: String },
    #[error("Not written: {placeholder} is a placeholder for a redacted credential, and would overwrite it.")]
    PlaceholderInText { placeholder: String },
    #[error("Not written: {path} is not UTF-8, so only ASCII can be put into it without mixing encodings.")]
    MixedEncodings { path: String },
    /// `nearest_text` quotes the most similar lines of the file.
    #[error("old_string is not in {path}.")]
    NoMatch { path: String, nearest_text: Option<String> },
    #[error("old_string occurs more than once in {path}, at lines {}.", Vec::from_iter(lines.iter().map(usize::to_string)).join(", "))]
    AmbiguousMatch { path: String, lines: Vec<usize> },
    #[error("{path} is not UTF-8, and the match at line {line} may be half of a character.")]
    MatchInsideCharacter { path: String, line: usize },
    #[error("That would make {path} larger than the limit of 64 MiB.")]
    ResultTooLarge { path: String },

    #[error("Cannot fetch {url}: {cause}")]
    Download { url: String, cause: DownloadError },
    #[error("Fetching {url} took more than {} s.", timeout.as_secs())]
    FetchTimeout { url: String, timeout: Duration },
    #[error("HTTP {status}\n{body}")]
    HttpStatus { status: reqwest::StatusCode, body: String },
    #[error("The response is binary ({content_type}, {byte_count} bytes).")]
    BinaryResponse { content_type: String, byte_count: usize },
    #[error("The image is not shown: {0}.")]
    Image(#[from] ImageError),
    #[error("Cannot read the page: {0}")]
    HtmlConversion(io::Error),

    /// `running` holds the id and command of each running job.
    #[error("There is no job {id}. Running now: {}.", format_jobs(running))]
    UnknownJob { id: serde_json::Value, running: Vec<(usize, String)> },
    /// `similar_skills` is the output of a skill search for `name`.
    #[error("There is no skill `{name}`.\n{similar_skills}")]
    UnknownSkill { name: String, similar_skills: String },
    #[error("Only the user can start the skill `{name}`.")]
    UserOnlySkill { name: String },
    #[error(transparent)]
    SkillExpansion(#[from] ExpansionError),
    #[error("A subagent needs a model, and there is none here.")]
    NoSession,
    /// The change could not be recorded for undo.
    #[error(transparent)]
    RecordChange(tenon_protocol::Diagnostic),
    #[error(transparent)]
    Subagent(#[from] SubagentError),
    #[error(transparent)]
    Server(#[from] tenon_mcp::Error),
}

impl ToolError {
    /// Returns the text that tells the model how to recover, if the message alone does not.
    pub(super) fn format_advice(&self) -> Option<String> {
        Some(match self {
            Self::PathNotFound { suggestion: Some(name), .. } => {
                format!("Did you mean {name} in that directory?")
            }
            Self::UnreadFile { .. } => "Read it first.".into(),
            Self::StaleRead { .. } => "Read it again first.".into(),
            Self::PartiallyReadFile { spans, omitted_span_count, .. } => {
                let mut spans = Vec::from_iter(spans.iter().map(LineSpan::format_read_arguments));
                spans.extend((*omitted_span_count > 0).then(|| format!("{omitted_span_count} more spans")));
                format!("Use `{}`, or first read {}.", EDIT.name, spans.join("; "))
            }
            Self::PlaceholderInText { .. } | Self::WithheldContent { .. } => {
                format!("Use `{}` on the text around it.", EDIT.name)
            }
            Self::MixedEncodings { .. } => {
                "Edit around the other characters, or convert the file first.".into()
            }
            Self::NoMatch { nearest_text, .. } => {
                nearest_text.as_deref().unwrap_or("Read the file again.").into()
            }
            Self::AmbiguousMatch { .. } => "Add text around it, or set replace_all.".into(),
            Self::MatchInsideCharacter { .. } => "Choose other text, or convert the file.".into(),
            _ => return None,
        })
    }
}

/// Consecutive lines of a file.
#[derive(Debug)]
pub struct LineSpan {
    pub first_line: usize,
    pub line_count: usize,
    /// The byte offset in the first line, if the span starts within it.
    pub column: Option<usize>,
}

impl LineSpan {
    fn format_read_arguments(&self) -> String {
        let column = self.column.map(|column| format!(", column {column}")).unwrap_or_default();
        format!("offset {}, limit {}{column}", self.first_line, self.line_count)
    }
}

fn format_jobs(jobs: &[(usize, String)]) -> String {
    match jobs {
        [] => "none".into(),
        _ => Vec::from_iter(jobs.iter().map(|(id, command)| format!("{id} ({command})"))).join(", "),
    }
}

/// Each message is a clause about the file.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error("it is a binary file")]
    Binary,
    #[error("it ends at line {line_count}, before the offset")]
    OffsetPastEnd { line_count: usize },
    #[error("that is more than 64 MiB; read it in parts, with offset and limit")]
    TooLargeForScript,
    #[error("it is not UTF-8, so it cannot be passed to a script losslessly")]
    NotUtf8,
}

/// Each message is a clause about the URL.
#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error(transparent)]
    Url(#[from] UrlError),
    /// `cause` is the innermost cause of the HTTP client's error, without the URL.
    #[error("{cause}")]
    Transport { cause: String },
    #[error("it redirects to another host. To follow, fetch {location}")]
    CrossHostRedirect { location: String },
    #[error("more than {limit} redirects")]
    TooManyRedirects { limit: usize },
    #[error("it is larger than the limit of 10 MiB")]
    TooLarge,
}

impl From<reqwest::Error> for DownloadError {
    fn from(error: reqwest::Error) -> Self {
        Self::Transport { cause: tenon_net::describe_error(error) }
    }
}
