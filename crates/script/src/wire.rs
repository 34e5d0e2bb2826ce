//! The wire protocol between the engine and a worker.
//!
//! A frame consists of two lengths, a JSON message and a body. The body is separate so that a large value is
//! neither escaped twice nor copied into an envelope. For the same reason, a value's long strings are
//! detached: each is sent unescaped in a preceding frame, and the JSON has [`STRING_PLACEHOLDER`] instead.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CallTarget, Limits};

/// The exit code of a worker that exited because it could not interrupt its script at the time limit.
pub const TIMEOUT_EXIT_CODE: i32 = 124;
/// The minimum length of a string that is detached from its value.
pub const MIN_DETACHED_STRING_BYTES: usize = 16 << 10;
/// Replaces a detached string in the JSON. A string equal to the placeholder is detached too.
pub const STRING_PLACEHOLDER: &str = "\0";

#[derive(Serialize, Deserialize)]
pub enum ToWorker {
    /// The body is the source.
    Run(Limits),
    /// The body is a detached string of the next value.
    DetachedString,
    /// The body is the result of the call with this id, in JSON.
    Resolve(u32),
    /// The body is the message to throw from the call with this id.
    Reject(u32),
}

#[derive(Serialize, Deserialize)]
pub enum FromWorker {
    /// The body is a detached string of the next value.
    DetachedString,
    /// The body is the arguments, in JSON.
    Call(u32, CallTarget),
    /// The body is the text.
    Log,
    /// The script increased the process's memory usage so much that the worker should not be reused.
    HighMemoryUsage,
    /// The script ended without a value.
    Ended,
    /// The body is the script's value, as text.
    Returned,
    /// The body is the error.
    Failed,
}

pub type FrameLengths = [[u8; 8]; 2];

/// Encodes the part of a frame that precedes `body`: the two lengths and `message`.
pub fn encode_header(message: &impl Serialize, body: &[u8]) -> Vec<u8> {
    let message = serde_json::to_vec(message).expect("messages are plain data");
    let lengths: FrameLengths = [message.len(), body.len()].map(|length| (length as u64).to_le_bytes());
    [lengths.as_flattened(), &message].concat()
}

/// Allocates the buffers for the message and the body. Fails if a length exceeds `u32::MAX`.
pub fn allocate_buffers(lengths: FrameLengths) -> std::io::Result<[Vec<u8>; 2]> {
    let lengths = lengths.map(u64::from_le_bytes);
    if lengths.iter().any(|&length| length > u32::MAX.into()) {
        return Err(std::io::Error::other("invalid frame length"));
    }
    Ok(lengths.map(|length| vec![0; length as usize]))
}

/// Returns the detached strings of `value`, and its JSON with placeholders for them.
pub fn detach_strings(mut value: Value) -> (Vec<String>, String) {
    let mut detached_strings = Vec::new();
    for_each_string(&mut value, &mut |text| {
        if text.len() >= MIN_DETACHED_STRING_BYTES || text == STRING_PLACEHOLDER {
            detached_strings.push(std::mem::replace(text, STRING_PLACEHOLDER.into()));
        }
    });
    (detached_strings, value.to_string())
}

/// The inverse of [`detach_strings`].
pub fn reattach_strings(detached_strings: Vec<String>, json: Vec<u8>) -> serde_json::Result<Value> {
    let mut value = serde_json::from_slice(&json)?;
    let mut detached_strings = detached_strings.into_iter();
    for_each_string(&mut value, &mut |string| {
        if string == STRING_PLACEHOLDER
            && let Some(text) = detached_strings.next()
        {
            *string = text;
        }
    });
    Ok(value)
}

fn for_each_string(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_string(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| for_each_string(field, visit)),
        _ => {}
    }
}
