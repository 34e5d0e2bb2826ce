//! Validates a skill against the Agent Skills specification.

use std::path::Path;

use serde_json::Value;
use tenon_protocol::{Diagnostic, SourceLocation};

use crate::front_matter::Document;

pub fn check_skill(document: &Document, directory_name: &str, file: &Path) -> Result<(), Diagnostic> {
    let skip_error = |key: &str, cause: &str, fix: &str| {
        Err(SourceLocation::from_line(file, document.line_of(key))
            .to_diagnostic(format!("the skill is skipped: {cause}"), fix))
    };
    if let Some(error) = &document.parse_error {
        return Err(Diagnostic {
            message: format!("the skill is skipped: {}", error.message),
            ..error.clone()
        });
    }
    let is_miscased = |key: &&String| {
        ["name", "description"].iter().any(|known| *key != known && key.eq_ignore_ascii_case(known))
    };
    if let Some(key) = document.fields.keys().find(is_miscased) {
        return skip_error(
            key,
            &format!("`{key}` is not in lower case"),
            &format!("write {}:", key.to_lowercase()),
        );
    }
    let name = document.get_text("name").unwrap_or_default();
    let is_lowercase =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() && !c.is_uppercase());
    if name != directory_name {
        return skip_error(
            "name",
            "its `name` must be that of its directory",
            &format!("write name: {directory_name}"),
        );
    }
    if name.chars().count() > 64 || !name.split('-').all(is_lowercase) {
        let fix = "use at most 64 lower-case letters and digits, with single hyphens between words";
        return skip_error("name", "its `name` is not valid", fix);
    }
    for (key, max_chars) in [("description", 1024), ("compatibility", 500)] {
        let value = document.fields.get(key);
        let length = value.and_then(Value::as_str).map_or(0, |text| text.trim().chars().count());
        if (value.is_some() || key == "description") && !(1..=max_chars).contains(&length) {
            return skip_error(
                key,
                &format!("`{key}` must be text of 1 to {max_chars} characters"),
                "rewrite it",
            );
        }
    }
    if document.fields.get("metadata").is_some_and(|value| !value.is_object() && !value.is_null()) {
        return skip_error("metadata", "`metadata` must be a mapping", "write `key: value` lines below it");
    }
    Ok(())
}
