//! Fuzzes loading and editing of settings files.

use std::{fs, sync::LazyLock};

use serde_json::{Value, json};
use tempfile::TempDir;
use tenon_config::{Paths, edit, json, load_user};

static HOME: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

pub fn check_input(text: &str) {
    let (paths, file) = (Paths::from_home(HOME.path(), HOME.path()), HOME.path().join("settings.json"));
    fs::write(&file, text).unwrap();
    let diagnostics = load_user(&file).1.diagnostics;
    for diagnostic in &diagnostics {
        let lines = 1..=text.split(['\n', '\r']).count();
        let has_line = diagnostic.source.line.is_some_and(|line| lines.contains(&line));
        assert!(has_line && !diagnostic.fix.is_empty(), "{diagnostic}");
    }

    let read_settings = || json::read_file(&file).map(|root| root.map_or(json!({}), |root| root.to_value()));
    let before = read_settings();
    assert!(before.is_ok() || !diagnostics.is_empty(), "a file that does not parse went unreported");
    if let Ok(strict) = serde_json::from_str::<Value>(text) {
        assert_eq!(before, Ok(strict), "plain JSON is read differently");
    }

    // The fuzz input doubles as a string value that is difficult to escape.
    let server = json!({ "command": text });
    if edit::insert_entry(&paths, &file, "mcpServers", "added", &server) != Ok(true) {
        return assert_eq!(fs::read_to_string(&file).unwrap(), text, "a rejected edit modified the file");
    }
    let mut expected = before.unwrap();
    expected["mcpServers"]["added"] = server;
    assert_eq!(read_settings().as_ref(), Ok(&expected));
    assert_eq!(edit::remove_entry(&paths, &file, "mcpServers", "added"), Ok(true));
    expected["mcpServers"].as_object_mut().unwrap().remove("added");
    assert_eq!(read_settings(), Ok(expected));
}
