//! Scripted responses of the mock model.

use std::time::Duration;

use serde_json::Value;

/// The scripted response to one request.
#[derive(Debug, Clone, Default)]
pub struct Step {
    pub(crate) kind: StepKind,
    pub(crate) text: String,
    pub(crate) reasoning: String,
    /// The name and arguments of each tool call.
    pub(crate) calls: Vec<(String, String)>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) input_tokens: Option<u64>,
    pub(crate) out_of_tokens: bool,
    pub(crate) chunk_delay: Duration,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum StepKind {
    #[default]
    Reply,
    /// A reply with a fault after the event at this index, or after the first text delta if `None`.
    Faulty(Fault, Option<usize>),
    ContextOverflow,
    CloseConnection,
    RawStream(String),
    HttpResponse(u16, String),
}

/// A failure injected in the middle of a stream.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// Sends no more data until the client disconnects.
    Stall,
    /// Closes the connection.
    Disconnect,
    /// Sends an event that is not valid JSON, then the remaining events.
    MalformedEvent,
    /// Replays the stream from the start, as a retrying gateway does.
    Restart,
}

impl Step {
    fn from_kind(kind: StepKind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub fn reply_text(text: &str) -> Self {
        Self::default().with_text(text)
    }

    pub fn call_tool(name: &str, arguments: Value) -> Self {
        Self::call_tools([(name, arguments)])
    }

    pub fn call_tools<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let calls = calls.into_iter().map(|(name, arguments)| (name.into(), arguments.to_string()));
        Self { calls: calls.collect(), ..Self::default() }
    }

    /// A tool call whose `arguments` need not be valid JSON. Gemini cannot represent such arguments, so its
    /// stream has a JSON string instead of the object.
    pub fn call_tool_raw(name: &str, arguments: &str) -> Self {
        Self { calls: vec![(name.into(), arguments.into())], ..Self::default() }
    }

    /// A non-streamed JSON response. With `status` 200, it simulates a server that does not stream.
    pub fn http_response(status: u16, body: &str) -> Self {
        Self::from_kind(StepKind::HttpResponse(status, body.into()))
    }

    /// Closes the connection without a response, as a server does when its idle timeout expires.
    pub fn close_connection() -> Self {
        Self::from_kind(StepKind::CloseConnection)
    }

    /// The API's error response for a request that exceeds the context window.
    pub fn context_overflow() -> Self {
        Self::from_kind(StepKind::ContextOverflow)
    }

    /// Sends one text delta, then no more data until the client disconnects.
    pub fn stall_stream() -> Self {
        Self::from_kind(StepKind::Faulty(Fault::Stall, None)).with_text("Let me think")
    }

    /// Sends one text delta, then closes the connection.
    pub fn truncate_stream() -> Self {
        Self::from_kind(StepKind::Faulty(Fault::Disconnect, None)).with_text("Let me think")
    }

    /// Sends `events` verbatim, in chunks that are not aligned to line or character boundaries.
    pub fn raw_stream(events: &str) -> Self {
        Self::from_kind(StepKind::RawStream(events.into()))
    }

    /// Injects `fault` after the event at zero-based `event_index`, or after the last event if out of range.
    pub fn with_fault(self, fault: Fault, event_index: usize) -> Self {
        Self { kind: StepKind::Faulty(fault, Some(event_index)), ..self }
    }

    /// Sets the text that precedes the tool calls.
    pub fn with_text(self, text: &str) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Adds signed reasoning. Later requests must include it unmodified or omit it.
    pub fn with_reasoning(self, reasoning: &str) -> Self {
        Self { reasoning: reasoning.into(), ..self }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the reported input token count. The default is the request's size in bytes divided by 4.
    pub fn with_input_tokens(self, tokens: u64) -> Self {
        Self { input_tokens: Some(tokens), ..self }
    }

    /// Ends the reply with the stop reason for the output token limit.
    pub fn with_length_stop(self) -> Self {
        Self { out_of_tokens: true, ..self }
    }

    /// Waits for `chunk_delay` between chunks.
    pub fn with_chunk_delay(self, chunk_delay: Duration) -> Self {
        Self { chunk_delay, ..self }
    }
}
