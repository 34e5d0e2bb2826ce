//! The argument struct of each built-in tool. Its fields define both the parser and the JSON Schema.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value};
use tenon_protocol::{Todo, TodoStatus};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadArguments {
    pub path: String,
    /// The 1-based number of the first line.
    pub offset: Option<usize>,
    /// The maximum number of lines.
    pub limit: Option<usize>,
    /// The byte offset at which to start in the first line, for a line too long for one result.
    pub column: Option<usize>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteArguments {
    pub path: String,
    pub content: String,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditArguments {
    pub path: String,
    pub old_string: String,
    pub new_string: String,
    #[serde(default)]
    pub replace_all: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShellArguments {
    pub command: String,
    /// In seconds.
    pub timeout: Option<f64>,
    #[serde(default)]
    pub background: bool,
    #[serde(default)]
    pub outside_sandbox: bool,
}

/// The names of the arguments that are also read from the raw input.
impl ShellArguments {
    pub const BACKGROUND: &str = "background";
    pub const OUTSIDE_SANDBOX: &str = "outside_sandbox";
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobArguments {
    /// Declared as an integer. Models also send it as a string.
    #[schemars(with = "usize")]
    pub id: Value,
    #[serde(default)]
    pub stop: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GrepArguments {
    pub pattern: String,
    #[serde(default)]
    pub path: String,
    /// Comma-separated globs. One that starts with `!` excludes files.
    pub glob: Option<String>,
    #[serde(default)]
    pub ignore_case: bool,
    /// The number of lines to show before and after each match.
    #[serde(default)]
    pub context: usize,
    #[serde(default)]
    pub files_only: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GlobArguments {
    pub pattern: String,
    #[serde(default)]
    pub path: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FetchArguments {
    pub url: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TodosArguments {
    pub items: Vec<TodoInput>,
}

/// One item of a plan. The schema declares only complete objects, but models also send plain text.
#[derive(Deserialize)]
#[serde(untagged, expecting = "each item must be {text, status}")]
pub enum TodoInput {
    Object(Todo),
    Text(String),
}

impl From<TodoInput> for Todo {
    fn from(input: TodoInput) -> Self {
        match input {
            TodoInput::Object(todo) => todo,
            TodoInput::Text(text) => Todo { text, status: TodoStatus::Pending },
        }
    }
}

impl JsonSchema for TodoInput {
    fn schema_name() -> Cow<'static, str> {
        "Todo".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let statuses = [TodoStatus::Pending, TodoStatus::Active, TodoStatus::Done];
        json_schema!({
            "type": "object",
            "properties": { "text": { "type": "string" }, "status": { "type": "string", "enum": statuses } },
            "required": ["text", "status"],
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkillArguments {
    pub name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskArguments {
    pub prompt: String,
    pub agent: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchToolsArguments {
    pub query: String,
    pub limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallToolArguments {
    pub name: String,
    pub arguments: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunScriptArguments {
    pub code: String,
}
