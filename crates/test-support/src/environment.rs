//! A temporary home directory and project in which a test runs Tenon.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tenon_config::Paths;
use tenon_mock_model::{Api, MockModel, Step};

use crate::{output::ProcessOutput, process::Process};

pub const USER_SETTINGS_PATH: &str = "~/.config/tenon/settings.json";

/// A home directory and a project directory, both deleted on drop.
pub struct TestEnvironment {
    _root: TempDir,
    binary: Option<PathBuf>,
    pub home: PathBuf,
    pub project: PathBuf,
    /// Environment variables to set in addition to `HOME` and `PATH`.
    pub env: Vec<(String, String)>,
}

impl TestEnvironment {
    /// Creates an environment for in-process tests, which cannot run the binary.
    #[expect(clippy::new_without_default, reason = "it creates directories")]
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        let [home, project] = ["home", "project"].map(|name| root.path().canonicalize().unwrap().join(name));
        fs::create_dir(&home).unwrap();
        fs::create_dir_all(project.join(".git")).unwrap();
        Self { _root: root, binary: None, home, project, env: Vec::new() }
    }

    /// Creates an environment that runs `binary`, normally `env!("CARGO_BIN_EXE_tenon")`.
    pub fn with_binary(binary: impl Into<PathBuf>) -> Self {
        Self { binary: Some(binary.into()), ..Self::new() }
    }

    fn binary(&self) -> &Path {
        self.binary.as_deref().expect("create the environment with `TestEnvironment::with_binary`")
    }

    /// Returns Tenon's directories in this environment, regardless of the test process's `HOME` and XDG
    /// variables.
    pub fn paths(&self) -> Paths {
        Paths::from_home(&self.home, &self.project)
    }

    /// Resolves `name` against the project, or against the home directory if it starts with `~/`.
    pub fn resolve_path(&self, name: &str) -> PathBuf {
        name.strip_prefix("~/").map_or_else(|| self.project.join(name), |name| self.home.join(name))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.resolve_path(name).parent().unwrap()).unwrap();
        fs::write(self.resolve_path(name), contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.resolve_path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn file_exists(&self, name: &str) -> bool {
        self.resolve_path(name).exists()
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    /// Merges `settings` recursively into the user settings file.
    pub fn merge_settings(&self, settings: Value) {
        fn merge_json(old: &mut Value, new: Value) {
            match (old, new) {
                (Value::Object(old), Value::Object(new)) => {
                    new.into_iter()
                        .for_each(|(key, value)| merge_json(old.entry(key).or_insert(Value::Null), value));
                }
                (old, new) => *old = new,
            }
        }
        let mut merged = if self.file_exists(USER_SETTINGS_PATH) {
            serde_json::from_str(&self.read(USER_SETTINGS_PATH)).unwrap()
        } else {
            json!({})
        };
        merge_json(&mut merged, settings);
        self.write(USER_SETTINGS_PATH, format!("{merged:#}"));
    }

    /// Configures `model` as `mock/model` in the user settings, and selects it.
    pub fn use_model(&self, api: Api, model: &MockModel) {
        let provider =
            json!({ "api": api.setting_value(), "baseUrl": model.base_url(), "apiKey": "test-key" });
        self.merge_settings(json!({ "model": "mock/model", "providers": { "mock": provider } }));
    }

    /// Starts a mock model that replies with `steps`, and selects it in the user settings.
    pub fn start_model(&self, api: Api, steps: impl IntoIterator<Item = Step>) -> MockModel {
        let model = MockModel::start(api, steps);
        self.use_model(api, &model);
        model
    }

    /// Merges `fields` into the settings of the MCP server `name`.
    pub fn configure_server(&self, name: &str, fields: Value) {
        self.merge_settings(json!({ "mcpServers": { name: fields } }));
    }

    /// Adds the fixture server to the user settings. It appends its PID to `~/NAME.pid` on each start.
    pub fn add_fixture_server(&self, name: &str, args: &[&str]) {
        let pid_file = self.resolve_path(&format!("~/{name}.pid"));
        let args = [&["--started", pid_file.to_str().unwrap()], args].concat();
        self.configure_server(name, json!({ "command": locate_fixture_server(self.binary()), "args": args }));
    }

    /// Returns how many times a server added by [`Self::add_fixture_server`] has started.
    pub fn count_server_starts(&self, name: &str) -> usize {
        fs::read_to_string(self.resolve_path(&format!("~/{name}.pid"))).unwrap_or_default().lines().count()
    }

    /// Returns a command that runs the binary with `args`.
    pub fn build_command(&self, args: &[&str]) -> Command {
        self.build_program_command(self.binary(), args)
    }

    /// Like [`Self::build_command`], but first runs the shell code `setup`, such as a `ulimit`.
    pub fn build_command_with_setup(&self, setup: &str, args: &[&str]) -> Command {
        let mut command = self.build_program_command("bash", &["-c", &format!(r#"{setup}; exec "$0" "$@""#)]);
        command.arg(self.binary()).args(args);
        command
    }

    /// Returns a command that runs `program` in the project, with only this environment's variables.
    pub fn build_program_command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.project).stdin(Stdio::null()).env_clear();
        command.env("HOME", &self.home).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.envs(self.env.iter().cloned());
        // The tests may run under `nohup`, or as a background job that ignores SIGINT.
        tenon_platform::signal::configure_default_signals(&mut command);
        command
    }

    #[track_caller]
    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::spawn(&mut self.build_command(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> ProcessOutput {
        self.spawn(args).wait_for_output()
    }

    #[track_caller]
    pub fn run_with_input(&self, args: &[&str], input: &str) -> ProcessOutput {
        let process = Process::spawn_with_stdin(&mut self.build_command(args));
        process.write_stdin(input);
        process.wait_for_output()
    }

    /// Runs `tenon tools call`.
    #[track_caller]
    pub fn call_tool(&self, name: &str, arguments: Value) -> ProcessOutput {
        self.run(&["tools", "call", name, &arguments.to_string()])
    }

    /// Runs `code` with `tenon tools run`.
    #[track_caller]
    pub fn run_script(&self, code: &str) -> ProcessOutput {
        self.run_with_input(&["tools", "run", "-"], code)
    }

    /// Returns the status of the first MCP server, as `tenon mcp list --json` reports it with `flags`.
    #[track_caller]
    pub fn get_server_status(&self, flags: &[&str]) -> Value {
        let output = self.run(&[&["mcp", "list", "--json"], flags].concat());
        output.assert_exit_code(0).json()["servers"][0].take()
    }

    /// Runs `tenon -p` with a mock model that makes `calls` in sequence. Returns the process output and the
    /// tool results that the model received.
    pub fn run_tool_calls<const N: usize>(
        &self,
        flags: &[&str],
        calls: [(&str, Value); N],
    ) -> (ProcessOutput, [String; N]) {
        let steps = calls.map(|(tool, arguments)| Step::call_tool(tool, arguments));
        let model = self.start_model(Api::Chat, steps.into_iter().chain([Step::reply_text("done")]));
        let output = self.run(&[&["-p", "go"], flags].concat());
        let results =
            model.last_tool_results().try_into().unwrap_or_else(|results| panic!("{results:?}\n{output:#?}"));
        (output, results)
    }
}

/// Returns the path of the fixture MCP server, an example target that Cargo builds beside `binary`.
pub fn locate_fixture_server(binary: &Path) -> PathBuf {
    let server = binary.with_file_name("examples").join("fixture-server");
    assert!(server.exists(), "run `cargo build --workspace --example fixture-server` first");
    server
}
