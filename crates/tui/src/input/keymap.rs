//! Maps keys to actions. This is the only such mapping, so a binding applies in every dialog.

use std::path::Path;

use tenon_config::{
    did_you_mean,
    json::{self, Node},
};
use tenon_protocol::Diagnostic;

use super::key::Key;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Send,
    Newline,
    Mode,
    Interrupt,
    Cancel,
    Exit,
    HistoryBack,
    HistoryForward,
    HistorySearch,
    ClearScreen,
    Todos,
    Editor,
    PasteImage,
    Transcript,
    Complete,
    LineStart,
    LineEnd,
    WordLeft,
    WordRight,
    DeleteWord,
    DeleteToStart,
    DeleteToEnd,
    Left,
    Right,
    DeleteBack,
    DeleteForward,
    Yank,
    PageUp,
    PageDown,
    ScrollTop,
    ScrollBottom,
    View,
    Suspend,
}

/// Each action's name and default keys. Hints show the first key.
const ACTIONS: [(Action, &str, &[&str]); 33] = [
    (Action::Send, "send", &["enter"]),
    (Action::Newline, "newline", &["alt+enter", "shift+enter", "ctrl+j"]),
    (Action::Mode, "mode", &["shift+tab"]),
    (Action::Interrupt, "interrupt", &["escape"]),
    (Action::Cancel, "cancel", &["ctrl+c"]),
    (Action::Exit, "exit", &["ctrl+d"]),
    (Action::HistoryBack, "history-back", &["up", "ctrl+p"]),
    (Action::HistoryForward, "history-forward", &["down", "ctrl+n"]),
    (Action::HistorySearch, "history-search", &["ctrl+r"]),
    (Action::ClearScreen, "clear-screen", &["ctrl+l"]),
    (Action::Todos, "todos", &["ctrl+t"]),
    (Action::Editor, "editor", &["ctrl+g"]),
    (Action::PasteImage, "paste-image", &["ctrl+v"]),
    (Action::Transcript, "transcript", &["ctrl+o"]),
    (Action::Complete, "complete", &["tab"]),
    (Action::LineStart, "line-start", &["ctrl+a", "home"]),
    (Action::LineEnd, "line-end", &["ctrl+e", "end"]),
    (Action::WordLeft, "word-left", &["alt+b", "alt+left", "ctrl+left"]),
    (Action::WordRight, "word-right", &["alt+f", "alt+right", "ctrl+right"]),
    (Action::DeleteWord, "delete-word", &["ctrl+w", "alt+backspace", "ctrl+backspace"]),
    (Action::DeleteToStart, "delete-to-start", &["ctrl+u"]),
    (Action::DeleteToEnd, "delete-to-end", &["ctrl+k"]),
    (Action::Left, "left", &["left", "ctrl+b"]),
    (Action::Right, "right", &["right", "ctrl+f"]),
    (Action::DeleteBack, "delete-back", &["backspace", "shift+backspace", "ctrl+h"]),
    (Action::DeleteForward, "delete-forward", &["delete"]),
    (Action::Yank, "yank", &["ctrl+y"]),
    (Action::PageUp, "page-up", &["pageup"]),
    (Action::PageDown, "page-down", &["pagedown"]),
    (Action::ScrollTop, "scroll-top", &["ctrl+home"]),
    (Action::ScrollBottom, "scroll-bottom", &["ctrl+end"]),
    (Action::View, "view", &["alt+v"]),
    (Action::Suspend, "suspend", &["ctrl+z"]),
];

impl Action {
    pub fn name(self) -> &'static str {
        ACTIONS.iter().find(|(action, ..)| *action == self).map_or("", |(_, name, _)| name)
    }
}

/// Input after keymap lookup, as the editor and the dialogs receive it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MappedInput<'a> {
    Action(Action),
    Char(char),
    Paste(&'a str),
}

/// One entry per key, with the user's bindings first. An action of `None` disables the key.
pub struct Keymap(Vec<(Key, Option<Action>)>);

impl Keymap {
    /// Loads the default bindings, overridden by `keybindings.json` in `config_directory`.
    pub fn load(config_directory: &Path) -> (Self, Vec<Diagnostic>) {
        let (mut keymap, mut diagnostics) = (Self(Vec::new()), Vec::new());
        let entries = json::read_flat_object(&config_directory.join("keybindings.json"), &mut diagnostics);
        for entry in entries.map_err(|diagnostic| diagnostics.push(diagnostic)).unwrap_or_default() {
            match parse_binding(&entry) {
                Ok(binding) => {
                    keymap.0.retain(|(key, _)| *key != binding.0);
                    keymap.0.push(binding);
                }
                Err(diagnostic) => diagnostics.push(diagnostic),
            }
        }
        for (action, _, keys) in ACTIONS {
            for key in keys.iter().map(|name| name.parse().expect("a default key is valid")) {
                if keymap.0.iter().all(|(bound, _)| *bound != key) {
                    keymap.0.push((key, Some(action)));
                }
            }
        }
        (keymap, diagnostics)
    }

    pub fn map_key(&self, key: Key) -> Option<MappedInput<'static>> {
        match self.0.iter().find(|(bound, _)| *bound == key) {
            Some((_, action)) => action.map(MappedInput::Action),
            None => key.to_char().map(MappedInput::Char),
        }
    }

    /// Returns the first key bound to `action`, which is the one that hints show.
    pub fn key_for(&self, action: Action) -> Option<Key> {
        self.0.iter().find(|(_, bound)| *bound == Some(action)).map(|(key, _)| *key)
    }

    /// Formats hints such as `enter choose · escape close`, omitting actions that have no key.
    pub fn format_hints(&self, hints: &[(Action, &str)]) -> String {
        let hints = hints
            .iter()
            .filter_map(|(action, description)| Some(format!("{} {description}", self.key_for(*action)?)));
        Vec::from_iter(hints).join(" · ")
    }
}

fn parse_binding(entry: &Node) -> Result<(Key, Option<Action>), Diagnostic> {
    let key = entry.key.parse().map_err(|()| {
        let fix = "write it like \"ctrl+g\" or \"f2\"; `tenon keytest` prints the name of each key";
        entry.to_diagnostic(format!("`{}` is not a key", entry.key), fix)
    })?;
    if entry.to_value().is_null() {
        return Ok((key, None));
    }
    let name = entry.as_str().map_err(|_| entry.type_mismatch("an action or null", "\"mode\""))?;
    let action = ACTIONS.iter().find(|(_, action_name, _)| *action_name == name).ok_or_else(|| {
        let names = ACTIONS.map(|(_, name, _)| name);
        let fix = match did_you_mean(name, names) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("the actions are {}", names.join(", ")),
        };
        entry.to_diagnostic(format!("`{}` is bound to `{name}`, which is not an action", entry.key), fix)
    })?;
    Ok((key, Some(action.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn syntax_error_drops_only_the_invalid_binding() {
        let cases: [(&str, &[usize]); 3] = [
            (
                "{\n\"f2\": \"mode\",\n\"f3\": mode,\n“f4”: \"mode\"\n// \"f3\": \"mode\"\n\"ctrl+g\": null\n}",
                &[3, 4],
            ),
            (r#"{ "f2": "mode", f3: "mode", "ctrl+g": null }"#, &[1]),
            (r#"{ "f2": "mode" "ctrl+g": null"#, &[1]),
        ];
        for (text, expected_lines) in cases {
            let directory = tempfile::tempdir().unwrap();
            std::fs::write(directory.path().join("keybindings.json"), text).unwrap();
            let (keymap, diagnostics) = Keymap::load(directory.path());
            let actions = ["f2", "f3", "ctrl+g"].map(|key| keymap.map_key(key.parse().unwrap()));
            assert_eq!(actions, [Some(MappedInput::Action(Action::Mode)), None, None], "{text}");
            let lines = diagnostics.iter().filter_map(|diagnostic| diagnostic.source.line);
            assert_eq!(Vec::from_iter(lines), expected_lines);
        }
    }
}
