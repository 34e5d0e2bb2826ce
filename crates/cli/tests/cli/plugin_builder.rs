//! Helpers that create plugins, skills and commands for tests.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tenon_test_support::{Api, ProcessOutput, Request, Step, TestEnvironment};

use crate::environment::fixture_server_path;

pub const MANIFEST_SCHEMA: &str = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json";
pub const MCP_SCHEMA: &str = "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json";

/// Writes files into a plugin directory or another extension directory.
pub struct PluginBuilder<'a> {
    test_env: &'a TestEnvironment,
    directory: String,
}

impl PluginBuilder<'_> {
    pub fn resolve_path(&self, name: &str) -> PathBuf {
        self.test_env.resolve_path(&self.directory).join(name).components().collect()
    }

    pub fn write_file(&self, name: &str, contents: impl ToString) -> &Self {
        self.test_env.write(&format!("{}/{name}", self.directory), contents.to_string());
        self
    }

    pub fn write_executable(&self, name: &str, script: &str) -> &Self {
        self.write_file(name, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.resolve_path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Writes an executable that runs `script` and then the fixture server.
    pub fn write_server_wrapper(&self, name: &str, script: &str) -> &Self {
        self.write_executable(name, &format!("{script}\nexec '{}'", fixture_server_path().display()))
    }

    pub fn create_symlink(&self, name: &str, target: impl AsRef<Path>) -> &Self {
        fs::create_dir_all(self.resolve_path(name).parent().unwrap()).unwrap();
        symlink(target, self.resolve_path(name)).unwrap();
        self
    }

    /// Writes `plugin.json`, with the schema and these `fields`.
    pub fn write_manifest(&self, mut fields: Value) -> &Self {
        fields["$schema"] = MANIFEST_SCHEMA.into();
        self.write_file("plugin.json", format!("{fields:#}"))
    }

    pub fn write_skill(&self, name: &str) -> &Self {
        self.write_file(&format!("skills/{name}/SKILL.md"), format_skill(name, &format!("How to {name}.")))
    }

    /// Writes an `mcp.json` that follows the specification.
    pub fn write_mcp_config(&self, servers: Value) -> &Self {
        self.write_file("mcp.json", format!("{:#}", json!({ "$schema": MCP_SCHEMA, "mcpServers": servers })))
    }
}

/// Methods of [`TestEnvironment`] for plugin tests.
pub trait PluginEnvironment {
    fn directory_builder(&self, directory: &str) -> PluginBuilder<'_>;

    /// Returns a builder for the directory of the user plugin `name`, without writing any file.
    fn plugin_builder(&self, name: &str) -> PluginBuilder<'_>;

    /// Creates the user plugin `name` with a valid manifest.
    fn create_plugin(&self, name: &str) -> PluginBuilder<'_>;

    /// Returns the plugins that `tenon plugins --json` lists.
    fn list_plugins(&self) -> Vec<Value>;

    fn get_only_plugin(&self) -> Value;

    /// Returns the value of the environment variable `name` in the fixture server `server`.
    fn get_server_env_var(&self, server: &str, name: &str) -> String;

    /// Runs `tenon -p` with `args`, and returns the process output and the model's first request.
    fn capture_first_request(&self, args: &[&str]) -> (ProcessOutput, Request);

    /// Returns the prompt that the model receives when the user enters `line` in a trusted project.
    fn capture_prompt(&self, line: &str) -> String;
}

impl PluginEnvironment for TestEnvironment {
    fn directory_builder(&self, directory: &str) -> PluginBuilder<'_> {
        PluginBuilder { test_env: self, directory: directory.into() }
    }

    fn plugin_builder(&self, name: &str) -> PluginBuilder<'_> {
        self.directory_builder(&format!("~/.agents/plugins/{name}"))
    }

    fn create_plugin(&self, name: &str) -> PluginBuilder<'_> {
        let builder = self.plugin_builder(name);
        builder.write_manifest(json!({ "name": name }));
        builder
    }

    #[track_caller]
    fn list_plugins(&self) -> Vec<Value> {
        serde_json::from_value(self.run(&["plugins", "--json"]).assert_exit_code(0).json()["plugins"].take())
            .unwrap()
    }

    #[track_caller]
    fn get_only_plugin(&self) -> Value {
        let [plugin] = self.list_plugins().try_into().unwrap();
        plugin
    }

    #[track_caller]
    fn get_server_env_var(&self, server: &str, name: &str) -> String {
        let output = self.call_tool(&format!("mcp__{server}__env"), json!({ "name": name }));
        output.assert_exit_code(0).stdout.trim_end().into()
    }

    #[track_caller]
    fn capture_first_request(&self, args: &[&str]) -> (ProcessOutput, Request) {
        let model = self.start_model(Api::Chat, [Step::reply_text("done")]);
        let output = self.run(&[&["-p"], args].concat()).assert_exit_code(0);
        (output, model.requests().remove(0))
    }

    #[track_caller]
    fn capture_prompt(&self, line: &str) -> String {
        self.capture_first_request(&[line, "--trust"]).1.user_texts().remove(0)
    }
}

pub fn format_skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: For when you must {name}.\n---\n{body}\n")
}

/// Returns the string field `key` of each item in `list`.
pub fn collect_field<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}

/// Formats each diagnostic of a listed `plugin` as `file:line: message; fix`, without the file's directory.
pub fn format_diagnostics(plugin: &Value) -> String {
    let format_line = |diagnostic: &Value| {
        let [file, message, fix] = ["file", "message", "fix"].map(|key| diagnostic[key].as_str().unwrap());
        format!("{}:{}: {message}; {fix}\n", file.rsplit('/').next().unwrap(), diagnostic["line"])
    };
    plugin["problems"].as_array().unwrap().iter().map(format_line).collect()
}

/// Builds a `hooks` object in Claude Code's format, with one command.
pub fn build_claude_hook(event: &str, matcher: &str, command: &str) -> Value {
    json!({ event: [{ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] }] })
}
