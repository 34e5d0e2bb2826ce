//! Fuzzes the front matter parser for skills, commands and subagents.

use std::path::Path;

use serde_json::json;
use tenon_plugins::Document;

pub fn check_input(front_matter: &str) {
    let text = format!("---\nfirst: kept\n{front_matter}\n---\nbody");
    let document = Document::parse(Path::new("SKILL.md"), &text);
    assert!(text.ends_with(document.body) && document.body.ends_with("body"), "the body was changed");
    assert!(
        json!(document.fields).to_string().len() <= 16 * text.len(),
        "the parsed fields exceed 16 times the input size"
    );
    assert!(document.fields.contains_key("first"), "a later line removed an earlier key");

    let lines = 1..=text.lines().count();
    if let Some(error) = &document.parse_error {
        assert!(error.source.line.is_some_and(|line| lines.contains(&line)), "{error}");
    }
    for key in document.fields.keys() {
        assert!(lines.contains(&document.line_of(key)));
        assert!(document.get_list(key).iter().flatten().all(|item| !item.is_empty()));
    }
}
