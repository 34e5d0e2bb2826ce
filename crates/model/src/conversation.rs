//! The message history sent to a model, and its incrementally encoded request body.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
};

use serde_json::{Map, Value};
use tenon_config::files::sha256_hex;
use tenon_protocol::ToolSpec;
use tokio::task::JoinHandle;

use crate::{
    Message, ReasoningSignature, Reply, ReplyPart,
    api::RequestPrefix,
    failure::Failure,
    repair::{RejectedRequest, Repair, Repairs},
    schema,
    target::ModelTarget,
    turn::{self, CallResult, MessagePart, Turn},
};

/// Maximum length in bytes of the `prompt_cache_key` that OpenAI accepts.
const MAX_CACHE_KEY_BYTES: usize = 64;

static PLACEHOLDER_REASONING_SIGNATURE: LazyLock<ReasoningSignature> =
    LazyLock::new(|| ReasoningSignature::ChatField("reasoning_content".into()));

/// The system prompt, tools and messages sent to a model. Append-only: to change earlier messages,
/// create a new `Conversation`.
pub struct Conversation {
    system: String,
    tools: Vec<ToolSpec>,
    cache_key: String,
    messages: Vec<Message>,
    call_ids: HashSet<String>,
    /// The model that `encoded`, `repairs` and `accepted_message_count` apply to.
    target: Option<Arc<ModelTarget>>,
    encoded: EncodedRequest,
    repairs: Repairs,
    /// Number of messages in the last request that the model accepted.
    pub(crate) accepted_message_count: usize,
    /// Task that drains the previous response body so that its connection can be reused.
    pub(crate) drain_task: Option<JoinHandle<()>>,
}

/// A JSON request body without its closing `]}`. The message array is last, so it can be appended to.
#[derive(Default)]
struct EncodedRequest {
    json: Vec<u8>,
    message_count: usize,
    last_reply_is_foreign: bool,
    awaits_reply: bool,
}

impl Conversation {
    /// `cache_key` identifies requests that share a provider's prompt cache, for example by session ID.
    pub fn new(system: String, tools: Vec<ToolSpec>, cache_key: String) -> Self {
        Self {
            system,
            tools,
            cache_key: if cache_key.len() > MAX_CACHE_KEY_BYTES { sha256_hex(cache_key) } else { cache_key },
            messages: Vec::new(),
            call_ids: HashSet::new(),
            target: None,
            encoded: EncodedRequest::default(),
            repairs: Repairs::default(),
            accepted_message_count: 0,
            drain_task: None,
        }
    }

    pub fn push(&mut self, message: Message) {
        if let Message::Assistant(reply) = &message {
            self.call_ids.extend(reply.calls().map(|call| call.id.clone()));
        }
        self.messages.push(message);
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn system(&self) -> &str {
        &self.system
    }

    pub fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    /// Assigns a new ID to each call in `reply` whose ID is empty or already in use.
    pub(crate) fn assign_call_ids(&mut self, reply: &mut Reply) {
        for part in &mut reply.parts {
            let ReplyPart::Call(call) = part else { continue };
            while call.id.is_empty() || !self.call_ids.insert(call.id.clone()) {
                call.id = turn::derive_portable_id(&fastrand::u64(..).to_string());
            }
        }
    }

    /// Adapts later requests to the rejection in `failure`. Returns `None` if no repair applies.
    pub(crate) fn try_repair(&mut self, failure: &Failure) -> Option<Repair> {
        let Self { tools, messages, accepted_message_count, .. } = self;
        let request = RejectedRequest { tools, messages, accepted_message_count: *accepted_message_count };
        let repair = self.repairs.try_repair(&request, failure)?;
        self.encoded = EncodedRequest::default();
        Some(repair)
    }

    /// Returns the body of the next request to `target`, encoding only the new messages.
    pub(crate) fn encode_request(&mut self, target: &Arc<ModelTarget>) -> Vec<u8> {
        if !self.target.as_ref().is_some_and(|previous_target| Arc::ptr_eq(previous_target, target)) {
            self.target = Some(target.clone());
            self.repairs = Repairs::for_target(target);
            self.accepted_message_count = 0;
            self.encoded = EncodedRequest::default();
        }
        if self.encoded.json.is_empty() {
            self.encode_prefix(target);
        }
        while self.encoded.message_count < self.messages.len() {
            self.encode_turn(target);
        }
        [&self.encoded.json[..], b"]}"].concat()
    }

    fn encode_prefix(&mut self, target: &ModelTarget) {
        let ModelTarget { codec, endpoint, .. } = target;
        let normalize_tool = |tool: &ToolSpec| ToolSpec {
            name: tool.name.clone(),
            description: tool.description.clone(),
            parameters: schema::normalize_schema(&tool.parameters, endpoint.provider.api),
        };
        let tools: Vec<_> = self.repairs.filter_tools(&self.tools).map(normalize_tool).collect();
        let system = Some(self.system.as_str()).filter(|system| !system.trim().is_empty());
        let prefix = RequestPrefix {
            endpoint,
            model: &target.name,
            system,
            tools: &tools,
            cache_key: &self.cache_key,
        };
        let Value::Object(mut fields) = codec.encode_prefix(&prefix) else {
            unreachable!("a request is an object")
        };

        let initial_messages =
            fields.shift_remove(codec.messages_field()).unwrap_or_else(|| Value::Array(Vec::new()));
        let is_absent = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        fields
            .retain(|name, value| !is_absent(value) && !self.repairs.omitted_fields.contains(&name.as_str()));
        apply_merge_patch(&mut fields, &endpoint.provider.options);
        fields.shift_remove(codec.messages_field());
        fields.insert(codec.messages_field().into(), initial_messages);

        self.encoded.json = serde_json::to_vec(&fields).expect("JSON values always serialize");
        self.encoded.json.truncate(self.encoded.json.len() - b"]}".len());
    }

    fn encode_turn(&mut self, target: &ModelTarget) {
        let (encoded, repairs) = (&mut self.encoded, &self.repairs);
        let first_index = encoded.message_count;
        let with_images = |message_index| !repairs.omitted_image_indices.contains(&message_index);
        encoded.message_count += 1;
        let turn = match &self.messages[first_index] {
            Message::User { content } => Turn::User(turn::convert_content(content, with_images(first_index))),
            Message::Assistant(reply) => {
                encoded.last_reply_is_foreign =
                    reply.model != target.id || first_index < repairs.foreign_before_index;
                let Some(mut parts) = turn::convert_reply(reply, encoded.last_reply_is_foreign) else {
                    return;
                };
                if repairs.pad_reasoning && !parts.iter().any(MessagePart::is_reasoning) {
                    parts.push(MessagePart::Reasoning {
                        text: " ",
                        signature: &PLACEHOLDER_REASONING_SIGNATURE,
                    });
                }
                Turn::Assistant(parts)
            }
            Message::Tool { .. } => {
                let results = self.messages[first_index..].iter().zip(first_index..).map_while(
                    |(message, message_index)| {
                        let Message::Tool { call_id, name, output } = message else { return None };
                        Some(CallResult {
                            id: turn::normalize_call_id(call_id, encoded.last_reply_is_foreign),
                            name: turn::sanitize_tool_name(name),
                            content: turn::convert_content(&output.content, with_images(message_index)),
                            is_error: output.is_error,
                        })
                    },
                );
                let results: Vec<_> = results.collect();
                encoded.message_count = first_index + results.len();
                Turn::Results(results)
            }
        };
        encoded.append(&turn, target, repairs.alternate_roles);
    }
}

impl EncodedRequest {
    fn append(&mut self, turn: &Turn, target: &ModelTarget, alternate_roles: bool) {
        if alternate_roles && self.awaits_reply && matches!(turn, Turn::User(_)) {
            self.append(&Turn::Assistant(vec![MessagePart::Text("OK.")]), target, alternate_roles);
        }
        self.awaits_reply = !matches!(turn, Turn::Assistant(_));
        for item in target.codec.encode_turn(turn) {
            if self.json.last() != Some(&b'[') {
                self.json.push(b',');
            }
            serde_json::to_writer(&mut self.json, &item).expect("JSON values always serialize");
        }
        if let Turn::Results(results) = turn
            && !target.codec.supports_images_in_results()
            && let Some(images) = turn::collect_result_images(results)
        {
            self.append(&images, target, alternate_roles);
        }
    }
}

/// Applies `patch` to `fields` as a JSON merge patch: objects are merged and `null` removes a field.
fn apply_merge_patch(fields: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (name, value) in patch {
        match (fields.get_mut(name), value) {
            (_, Value::Null) => _ = fields.shift_remove(name),
            (Some(Value::Object(inner)), Value::Object(patch)) => apply_merge_patch(inner, patch),
            _ => _ = fields.insert(name.clone(), value.clone()),
        }
    }
}
