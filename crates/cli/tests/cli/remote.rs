//! Helpers that run loopback HTTP servers for the duration of a test.

use std::{
    fs, iter,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tenon_test_support::{Process, TestEnvironment, run_command};

use crate::environment::fixture_server_path;

/// A server process that has printed its base URL. Dropping it kills the process.
pub struct HttpServerProcess {
    _process: Process,
    pub base_url: String,
}

impl HttpServerProcess {
    pub fn start(command: &mut Command) -> Self {
        let mut process = Process::spawn_with_stdin(command);
        match iter::from_fn(|| process.read_stdout_line()).find(|line| line.starts_with("http://")) {
            Some(base_url) => Self { _process: process, base_url },
            None => process.kill_and_panic("the server exited before it listened"),
        }
    }
}

/// The fixture server over HTTP.
pub struct RemoteServer {
    server: HttpServerProcess,
    request_log: PathBuf,
}

impl RemoteServer {
    /// Starts the server, and adds it to the user settings as `name`.
    pub fn start(env: &TestEnvironment, name: &str, args: &[&str]) -> Self {
        let request_log = env.home.with_file_name(format!("{name}.received"));
        let mut command = Command::new(fixture_server_path());
        let server = HttpServerProcess::start(
            command.env_clear().args(args).args(["--http", "--received"]).arg(&request_log),
        );
        let remote = Self { server, request_log };
        env.configure_server(name, json!({ "url": remote.build_url("/mcp") }));
        remote
    }

    pub fn build_url(&self, path: &str) -> String {
        format!("{}{path}", self.server.base_url)
    }

    /// Activates the fixture server's fault `name`.
    pub fn inject_fault(&self, name: &str) {
        fetch_redirect_url(&self.build_url(&format!("/fault/{name}")));
    }

    /// Returns a script statement that activates the fault `name`. The script must be allowed to use the shell.
    pub fn build_fault_script(&self, name: &str) -> String {
        let command = format!(
            "'{}' --visit {}",
            fixture_server_path().display(),
            self.build_url(&format!("/fault/{name}"))
        );
        format!("await builtin.shell({});", json!({ "command": command }))
    }

    /// Returns the received requests, each with its `http` method, `path`, `headers`, `fields` and `body`.
    pub fn requests(&self) -> Vec<Value> {
        read_json_lines(&self.request_log)
    }

    /// Returns the number of requests that have `value` at the JSON pointer `pointer`.
    pub fn count_requests(&self, pointer: &str, value: &str) -> usize {
        self.requests()
            .iter()
            .filter(|request| request.pointer(pointer).is_some_and(|actual| actual == value))
            .count()
    }
}

/// Requests `url`, and returns the URL that it redirects to.
pub fn fetch_redirect_url(url: &str) -> String {
    run_command(Command::new(fixture_server_path()).env_clear().args(["--visit", url])).stdout.trim().into()
}

/// Parses the complete lines of a JSON Lines file that may still be being written.
pub fn read_json_lines(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
