//! Answers MCP elicitation requests on stdin and stderr, outside an interactive session.

use std::io::{self, IsTerminal, Write};

use serde_json::{Map, Value};
use tenon_protocol::{Elicitation, ElicitationAnswer, escape_control_chars};

/// Prompts the user to answer `question`. With `accept_defaults`, a form is answered with its default values
/// instead. Otherwise the request is declined if stdin is not a terminal.
pub async fn answer_elicitation(question: Elicitation, accept_defaults: bool) -> ElicitationAnswer {
    /// Serializes the prompts of concurrent calls.
    static PROMPT_LOCK: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _guard = PROMPT_LOCK.lock().await;
    let (Elicitation::Form { server, message, .. } | Elicitation::Url { server, message, .. }) = &question;
    tenon_console::print_note(&format!("{server} asks: {message}"));
    let content = match question {
        Elicitation::Form { schema, .. } if accept_defaults => Some(
            get_fields(&schema)
                .filter_map(|(name, field)| Some((name, field.get("default")?.clone())))
                .collect(),
        ),
        Elicitation::Url { url, .. } if !io::stdin().is_terminal() => {
            tenon_console::print_note(&format!("Visit {url} and call again."));
            None
        }
        _ if !io::stdin().is_terminal() => {
            tenon_console::print_note(
                "Declined, because stdin is not a terminal. `tenon tools call --accept-defaults` uses the defaults.",
            );
            None
        }
        question => tokio::task::spawn_blocking(move || prompt_for_content(&question)).await.ok().flatten(),
    };
    content.map_or(ElicitationAnswer::Decline, |content| ElicitationAnswer::Accept { content })
}

fn get_fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// Reads the response content from stdin. Returns `None` if the user declines.
fn prompt_for_content(question: &Elicitation) -> Option<Value> {
    let schema = match question {
        Elicitation::Form { schema, .. } => schema,
        Elicitation::Url { url, .. } => {
            return tenon_console::prompt_yes_no(&format!("Visit {url}\nHave you done so?"))
                .ok()?
                .then_some(Value::Null);
        }
    };
    let mut content = Map::new();
    for (name, field) in get_fields(schema) {
        let is_required =
            schema["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
        let value = loop {
            write!(io::stderr(), "{}: ", escape_control_chars(&format_field_label(name, field))).ok()?;
            match io::stdin().lines().next()?.ok()?.trim() {
                "" if !is_required || !field["default"].is_null() => break field.get("default").cloned(),
                text if let Some(value) = parse_field_value(text, field) => break Some(value),
                _ => tenon_console::print_note("Invalid value. Ctrl+D declines the form."),
            }
        };
        content.extend(value.map(|value| (name.clone(), value)));
    }
    tenon_console::prompt_yes_no("Send this?").ok()?.then_some(content.into())
}

fn format_field_label(name: &str, field: &Value) -> String {
    let title = [&field["description"], &field["title"]].into_iter().find_map(Value::as_str).unwrap_or(name);
    let kind = match get_choices(field.get("items").unwrap_or(field)) {
        choices if choices.is_empty() => field["type"].as_str().unwrap_or("string").into(),
        choices => choices.join(", "),
    };
    let default = field.get("default").map(|default| format!(" [{default}]")).unwrap_or_default();
    format!("{title} ({kind}){default}")
}

fn get_choices(field: &Value) -> Vec<&str> {
    let options = ["enum", "oneOf", "anyOf"].into_iter().filter_map(|key| field[key].as_array()).flatten();
    options.filter_map(|choice| choice.get("const").unwrap_or(choice).as_str()).collect()
}

fn parse_field_value(text: &str, field: &Value) -> Option<Value> {
    match (field["type"].as_str(), text.to_lowercase().as_str()) {
        (_, "") => None,
        (Some("boolean"), "y" | "yes" | "true") => Some(true.into()),
        (Some("boolean"), "n" | "no" | "false") => Some(false.into()),
        (Some("boolean"), _) => None,
        (Some("integer"), _) => text.parse::<i64>().ok().map(Into::into),
        (Some("number"), _) => text.parse().ok().map(Value::Number),
        (Some("array"), _) => {
            text.split(',').map(|item| parse_field_value(item.trim(), &field["items"])).collect()
        }
        _ => (get_choices(field).is_empty() || get_choices(field).contains(&text)).then(|| text.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn input_is_parsed_as_the_field_type() {
        let multi_select =
            json!({ "type": "array", "items": { "anyOf": [{ "const": "a" }, { "const": "b" }] } });
        let cases = [
            (json!({ "type": "boolean" }), "Yes", Some(json!(true))),
            (json!({ "type": "boolean" }), "maybe", None),
            (json!({ "type": "integer" }), "1.5", None),
            (json!({ "type": "number" }), "1.5", Some(json!(1.5))),
            (json!({ "type": "string" }), "007", Some(json!("007"))),
            (json!({ "type": "string", "enum": ["red"] }), "blue", None),
            (multi_select.clone(), "a, b", Some(json!(["a", "b"]))),
            (multi_select, "a, c", None),
        ];
        for (field, text, expected) in cases {
            assert_eq!(parse_field_value(text, &field), expected, "{text} for {field}");
        }
    }
}
