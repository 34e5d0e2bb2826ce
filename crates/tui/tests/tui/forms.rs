//! Tests for the form dialog.

use serde_json::json;
use tenon_protocol::{Event, Question, QuestionAnswer, QuestionId, QuestionInput, Request};

use crate::screen::{ENTER, Screen};

const RIGHT: &str = "\x1b[C";

#[test]
fn form_validates_entries_and_sends_typed_values() {
    let properties = json!({
        "name": { "type": "string" },
        "age": { "type": "integer", "minimum": 18 },
        "note": { "type": "string" },
        "agrees": { "type": "boolean", "default": true },
        "size": { "oneOf": [{ "const": "s", "title": "Small" }, { "const": "l", "title": "Large" }] },
        "extras": { "type": "array", "items": { "enum": ["milk", "sugar", "lemon"] } },
    });
    let input = QuestionInput::Form { schema: json!({ "properties": properties, "required": ["name"] }) };
    let question = Question { title: "Tea".into(), body: String::new(), input };
    let mut screen = Screen::new(true, 40, 80);
    screen
        .publish_event(Event::QuestionAsked { id: QuestionId(7), question })
        .wait_until_dialog_accepts_input();

    let mut submit_entry = |keys: &str| screen.send_keys(keys).send_keys(ENTER).draw_text();
    assert!(submit_entry("").contains("This needs an answer."));
    submit_entry("Ada");
    assert!(submit_entry("x").contains("This needs an integer."));
    assert!(submit_entry("\x7f3").contains("This needs at least 18."));
    submit_entry("6");
    submit_entry("");
    assert!(submit_entry(RIGHT).contains("○ Yes  ● No"));
    assert!(submit_entry(RIGHT).contains("○ Small  ● Large"));
    submit_entry(&format!(" {RIGHT}{RIGHT} "));

    let values =
        json!({ "name": "Ada", "age": 36, "agrees": false, "size": "l", "extras": ["milk", "lemon"] });
    let expected = Request::Answer { id: QuestionId(7), answer: QuestionAnswer::Form { values } };
    assert_eq!(screen.take_requests(), [expected]);
}
