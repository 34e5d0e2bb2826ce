//! Measures the startup time that 100 plugins with 1,000 skills add, from process start to the first request.
//!
//! `cargo bench --workspace --bench plugins`

use std::{
    io::{BufRead, BufReader, Read},
    net::TcpListener,
    time::{Duration, Instant},
};

use serde_json::json;
use tenon_test_support::{TestEnvironment, accept_connection};

const PLUGIN_COUNT: usize = 100;
const SKILLS_PER_PLUGIN: usize = 10;
const RUN_COUNT: usize = 41;
const SCHEMA_BASE_URL: &str = "https://agent-plugins.org/schemas/1.0.0";

/// Generates a skill similar to published ones: about 300 bytes of front matter and 7 kB in total. Three in
/// ten require the full YAML parser.
fn generate_skill(number: usize) -> String {
    let extra_field = if number < 3 { "metadata:\n  version: '1'" } else { "license: MIT" };
    let description =
        "Reviews a change for mistakes. Use it when the user asks for a second opinion. ".repeat(3);
    let body = "Read the change, then the code around it, and report what could go wrong.\n".repeat(90);
    format!("---\nname: skill-{number}\ndescription: {description}\n{extra_field}\n---\n\n{body}")
}

/// Installs `PLUGIN_COUNT` plugins, each with skills and one MCP server.
fn add_plugins(env: &TestEnvironment, manifest_file: &str, servers_file: &str) {
    let server = json!({ "type": "stdio", "command": "node", "args": ["${PLUGIN_ROOT}/server.js"] });
    let server_list =
        json!({ "$schema": format!("{SCHEMA_BASE_URL}/mcp.schema.json"), "mcpServers": { "main": server } });
    for name in (0..PLUGIN_COUNT).map(|number| format!("plugin-{number}")) {
        let write = |file: &str, text: String| env.write(&format!("~/.agents/plugins/{name}/{file}"), text);
        write(
            manifest_file,
            json!({ "$schema": format!("{SCHEMA_BASE_URL}/plugin.schema.json"), "name": name }).to_string(),
        );
        write(servers_file, server_list.to_string());
        write("server.js", String::new());
        for number in 0..SKILLS_PER_PLUGIN {
            write(&format!("skills/skill-{number}/SKILL.md"), generate_skill(number));
        }
    }
    let output = env.run(&["commands", "--json"]).assert_exit_code(0);
    assert_eq!(
        (output.json()["skills"].as_array().unwrap().len(), &*output.stderr),
        (PLUGIN_COUNT * SKILLS_PER_PLUGIN, "")
    );
}

/// Returns the time until the first request arrives, and that request's size in bytes.
fn measure_first_request(env: &TestEnvironment, model: &TcpListener) -> (Duration, usize) {
    let started = Instant::now();
    let mut tenon = env.spawn(&["-p", "go"]);
    let mut connection = BufReader::new(accept_connection(model));
    let headers = connection.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let size = headers.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).max().unwrap();
    let elapsed = started.elapsed();
    tenon.kill();
    tenon.wait_for_exit();
    (elapsed, size)
}

fn main() {
    let model = TcpListener::bind("127.0.0.1:0").unwrap();
    let provider =
        json!({ "baseUrl": format!("http://{}/v1", model.local_addr().unwrap()), "contextWindow": 200_000 });
    let test_envs = ["no plugins", "Agent Plugins", "Claude Code plugins"]
        .map(|title| (title, TestEnvironment::with_binary(env!("CARGO_BIN_EXE_tenon"))));
    for (_, env) in &test_envs {
        // Simulate a cloned repository, for which Tenon runs more checks.
        env.write(".git/config", "[remote \"origin\"]\n");
        env.merge_settings(json!({ "model": "instant/model", "providers": { "instant": provider } }));
    }
    add_plugins(&test_envs[1].1, "plugin.json", "mcp.json");
    add_plugins(&test_envs[2].1, ".claude-plugin/plugin.json", ".mcp.json");

    // Interleave the configurations, so that changes in system load affect all of them equally.
    let mut runs = [const { Vec::new() }; 3];
    for _ in 0..RUN_COUNT {
        runs.iter_mut()
            .zip(&test_envs)
            .for_each(|(runs, (_, env))| runs.push(measure_first_request(env, &model)));
    }
    let medians = runs.map(|mut runs| *runs.select_nth_unstable(RUN_COUNT / 2).1);
    println!("{:<22}{:>12}{:>12}{:>16}", "configuration", "median", "added", "request bytes");
    for ((title, _), (time, size)) in test_envs.iter().zip(medians) {
        println!("{title:<22}{time:>12.2?}{:>12.2?}{size:>16}", time.saturating_sub(medians[0].0));
    }
}
