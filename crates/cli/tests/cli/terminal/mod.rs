//! End-to-end tests of the interactive UI, run in a pseudo-terminal.

mod actions;
mod approvals;
mod data_loss;
mod escapes;
mod extensions;
mod first_start;
mod prompt;
mod pty;
mod remote;
mod restoring;
mod slash;
mod turns;
mod views;

use serde_json::json;
use tenon_test_support::{Api, MockModel, Step, TestEnvironment};

use self::pty::Terminal;
use crate::environment::create_environment;

const KEYBINDINGS_PATH: &str = "~/.config/tenon/keybindings.json";

/// Runs `test` in the full-screen view and in the classic view, each with a new test environment.
fn in_both_views(mut test: impl FnMut(&mut TestEnvironment)) {
    for full_screen in [true, false] {
        println!("fullScreen: {full_screen}");
        test(&mut create_environment_with_view(full_screen));
    }
}

fn create_environment_with_view(full_screen: bool) -> TestEnvironment {
    let env = create_environment();
    env.merge_settings(json!({ "fullScreen": full_screen }));
    env
}

/// Methods of [`TestEnvironment`] for terminal tests.
pub trait TerminalEnvironment {
    /// Starts Tenon in a terminal of 29 rows and 100 columns, and waits for its first frame.
    fn open_terminal(&self, args: &[&str]) -> Terminal;

    /// Like [`Self::open_terminal`], but first runs the shell code `setup`.
    fn open_terminal_with_setup(&self, setup: &str, args: &[&str]) -> Terminal;

    /// Starts and configures a mock model that answers its nth request with `Reply n.`
    fn start_counting_model(&self) -> MockModel;

    /// Installs `script` as the executable `name` on Tenon's `PATH`.
    fn install_script(&mut self, name: &str, script: &str);
}

impl TerminalEnvironment for TestEnvironment {
    fn open_terminal(&self, args: &[&str]) -> Terminal {
        let terminal = Terminal::start(&self.build_command(args), 29, 100);
        terminal.wait_for_text(" mode · ");
        terminal
    }

    fn open_terminal_with_setup(&self, setup: &str, args: &[&str]) -> Terminal {
        let terminal = Terminal::start(&self.build_command_with_setup(setup, args), 29, 100);
        terminal.wait_for_text(" mode · ");
        terminal
    }

    fn start_counting_model(&self) -> MockModel {
        let mut replies = (1..).map(|number| Step::reply_text(&format!("Reply {number}.")));
        let model = MockModel::start_with_handler(Api::Chat, move |_| replies.next().unwrap());
        self.use_model(Api::Chat, &model);
        model
    }

    fn install_script(&mut self, name: &str, script: &str) {
        self.write(&format!("~/bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        std::fs::set_permissions(self.resolve_path(&format!("~/bin/{name}")), executable).unwrap();
        self.set_env("PATH", &format!("{}:/usr/bin:/bin", self.resolve_path("~/bin").display()));
    }
}

fn shell_step(command: &str) -> Step {
    Step::call_tool("shell", json!({ "command": command }))
}

/// A shell command that blocks until the test creates the file `go`.
const WAIT_FOR_GO_FILE: &str = "while [ ! -e go ]; do sleep 0.05; done";

/// Returns the last user message in the last request to `model`.
fn last_prompt(model: &MockModel) -> String {
    model.requests().last().unwrap().user_texts().pop().unwrap()
}

/// Returns the paragraphs `line 1.` to `line {count}.`
fn numbered_lines(count: usize) -> String {
    (1..=count).map(|number| format!("line {number}.\n\n")).collect()
}
