//! The data types that Tenon's crates share: requests, responses, events, tool calls and diagnostics.
//!
//! Every type that crosses from a session to a client is serializable, so a client can run in another
//! process. The format is internal: ACP and `stream-json` are the public interfaces.

mod approval;
mod diagnostic;
mod event;
mod message;
mod mode;
mod number;
mod question;
mod request;
mod response;
mod secret_names;
mod status;
mod text;
mod tool;
mod view;

pub use approval::{ApprovalDecision, ApprovalRequest, Elicitation, ElicitationAnswer, Refusal, RefusedBy};
pub use diagnostic::{Diagnostic, SourceLocation};
pub use event::{Event, TurnOutcome, Usage};
pub use message::SessionMessage;
pub use mode::{Mode, UnknownModeError};
pub use number::{find_number, has_integer_syntax, round_to_doubles, round_trips_as_double};
pub use question::{Question, QuestionAnswer, QuestionId, QuestionInput};
pub use request::{PluginAction, RemoteAction, Request, RequestId, ServerAction};
pub use response::{ErrorCode, OutputBlock, RequestError, RequestResult, Response, TurnResult};
pub use secret_names::{is_possible_secret_name, is_secret_name};
pub use status::{ServerState, ServerStatus};
pub use text::{escape_control_chars, format_count, make_backtick_fence, truncate_chars};
pub use tool::{Content, Todo, TodoStatus, ToolCall, ToolDisplay, ToolOutput, ToolSpec};
pub use view::{MenuItem, Panel, PanelRow, RowAction, RowStyle, SessionStatus};
