//! Converts a saved conversation into the events that a client would have seen live.

use tenon_agent::Record;
use tenon_protocol::{Content, Event, ToolOutput, Usage};

pub fn convert_records_to_events(records: &[Record]) -> Vec<Event> {
    let (mut events, mut unfinished_call_ids) = (Vec::new(), Vec::new());
    let fail_call =
        |id| Event::CallFinished { id, output: ToolOutput::from_error("Tenon stopped during this call.") };
    for record in records {
        if matches!(record, Record::Prompt { .. } | Record::Reply(_)) {
            events.extend(unfinished_call_ids.drain(..).map(fail_call));
        }
        match record {
            Record::Prompt { original_input, content, .. } => {
                let text = original_input.clone().unwrap_or_else(|| Content::join_text(content));
                events.push(Event::Prompt { text });
            }
            Record::Reply(reply) => {
                events.push(Event::Reply { text: reply.text(), usage: Usage::default() });
                for call in reply.calls() {
                    let input = serde_json::from_str(&call.arguments).unwrap_or_default();
                    events.push(Event::CallStarted {
                        id: call.id.clone(),
                        parent: None,
                        tool: call.name.clone(),
                        input,
                    });
                    unfinished_call_ids.push(call.id.clone());
                }
            }
            Record::Result { call_id, output, .. } => {
                unfinished_call_ids.retain(|id| id != call_id);
                events.push(Event::CallFinished { id: call_id.clone(), output: output.clone() });
            }
            _ => {}
        }
    }
    events.extend(unfinished_call_ids.into_iter().map(fail_call));
    events
}
