//! Tests against the official MCP servers. `interop/run` installs the servers and runs these tests.

use std::{env, path::PathBuf, process::Command};

use serde_json::json;
use tenon_test_support::{Api, Step, TestEnvironment, assert_contains_all};

use crate::environment::create_environment;

/// Returns the path of `name` in `interop/`.
pub fn interop_path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../interop").join(name)
}

/// Returns the path of a program that `interop/run` installed from npm.
pub fn npm_program(name: &str) -> PathBuf {
    interop_path("node_modules/.bin").join(name)
}

/// Returns a `node` command with the same working directory and environment variables as Tenon.
pub fn build_node_command(env: &TestEnvironment) -> Command {
    env.build_program_command("node", &[])
}

/// Returns a test environment whose `PATH` contains the Node.js installation selected by `interop/run`.
pub fn setup_with_node() -> TestEnvironment {
    let node_directory = env::var("INTEROP_NODE_DIR").expect("run this through interop/run");
    let mut env = create_environment();
    env.set_env("PATH", &format!("{node_directory}:/usr/bin:/bin"));
    env
}

#[test]
#[ignore = "needs interop/run"]
fn a_model_scripts_the_official_servers_then_fixes_code_and_tests_it() {
    for api in Api::ALL {
        let env = setup_with_node();
        env.merge_settings(json!({
            "mcpServers": {
                "files": { "command": npm_program("mcp-server-filesystem"), "args": [env.project] },
                "everything": { "command": npm_program("mcp-server-everything"), "args": ["stdio"] },
            },
            "permissions": { "allow": ["mcp(everything__get-sum)", "shell(node --test)"] },
        }));
        env.write("prices.json", "[17, 25]");
        env.write("total.mjs", "export const total = 0;\n");
        env.write(
            "total.test.mjs",
            "import { total } from './total.mjs';\nif (total !== 42) throw Error('wrong');\n",
        );
        let script = format!(
            "const file: {{ content: string }} = await tools.files.read_text_file({{ path: {} }});
             const [a, b] = JSON.parse(file.content) as number[];
             return await tools.everything.get_sum({{ a, b }});",
            json!(env.resolve_path("prices.json"))
        );
        let run_tests = || Step::call_tool("shell", json!({ "command": "node --test" }));
        let steps = [
            Step::call_tool("search_tools", json!({ "query": "sum of two numbers" })),
            Step::call_tool("search_tools", json!({ "query": "read a text file" })),
            Step::call_tool("run_script", json!({ "code": script })),
            run_tests(),
            Step::call_tool(
                "edit",
                json!({ "path": "total.mjs", "old_string": "= 0", "new_string": "= 42" }),
            ),
            run_tests(),
            Step::reply_text("Fixed."),
        ];
        let model = env.start_model(api, steps);
        assert_eq!(
            env.run(&["-p", "fix the total", "--mode", "edit"]).assert_exit_code(0).stdout,
            "Fixed.\n"
        );

        let results = model.last_tool_results();
        assert!(results[0].starts_with("## mcp__everything__get-sum"), "{}", results[0]);
        assert_contains_all(&results[0], &["tools.everything.get_sum(args: {"]);
        assert_contains_all(&results[1], &["tools.files.read_text_file(args: {"]);
        assert_contains_all(&results[2], &["is 42"]);
        assert_contains_all(&results[3], &["fail 1", "Exit code 1"]);
        assert_contains_all(&results[5], &["pass 1", "fail 0"]);
        model.assert_requests_are_append_only();
    }
}
