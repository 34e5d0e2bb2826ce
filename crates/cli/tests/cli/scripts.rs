//! Tests of the `run_script` tool.

use serde_json::{Value, json};
use tenon_test_support::{TestEnvironment, assert_contains_all};

use crate::environment::create_environment;

fn script_call(code: &str) -> (&'static str, Value) {
    ("run_script", json!({ "code": code }))
}

fn create_env_with_server() -> TestEnvironment {
    let env = create_environment();
    env.add_fixture_server("my-server", &[]);
    env
}

#[test]
fn tool_results_convert_to_script_values() {
    let code = r#"
        const server = tools.my_server;
        const blocks = [{ type: "image", data: "aGk=", mimeType: "image/png" }];
        return await Promise.all([
            server.add({ a: 1, b: 2 }),
            tools["my-server"].echo({ text: '{"id": 9007199254740993}' }),
            server.echo({ text: "42" }),
            server.result({ result: { content: blocks } }),
            server.fail({}).catch(error => error instanceof Error),
            builtin.read({ path: "f" }),
            builtin.glob({ pattern: "f" }),
            builtin.shell({ command: "echo out; exit 3" }),
        ]);"#;
    let env = create_env_with_server();
    env.write("f", "a\r\nb");
    let blocks = json!([{ "type": "image", "data": "aGk=", "mimeType": "image/png" }]);
    let shell = json!({ "output": "out\n", "exit_code": 3 });
    let expected = json!([{ "sum": 3 }, { "id": 9_007_199_254_740_993_u64 }, "42", blocks, true, "a\r\nb", ["f"], shell]);
    assert_eq!(env.run_with_input(&["tools", "run", "-"], code).assert_exit_code(0).json(), expected);
}

#[test]
fn large_value_passes_between_tools_without_reaching_the_model() {
    let code = "const page = await tools.my_server.big({ bytes: 300_000 });
        await tools.my_server.append({ path: 'copy', text: page + '\\nrow' });
        return page.length";
    let env = create_env_with_server();
    assert_eq!(env.run_tool_calls(&["--allow", "mcp(my-server)"], [script_call(code)]).1, ["300000"]);
    assert!(env.read("copy").len() >= 300_004 && env.read("copy").trim_end().ends_with("\nrow"));
}

#[test]
fn script_error_reports_its_line_and_completed_calls() {
    let code = "interface Unused {\n  a: number\n}\nawait tools.my_server.set({ value: 'x' });\nabsent.boom;";
    let (output, [report, state]) = create_env_with_server()
        .run_tool_calls(&["--mode", "full"], [script_call(code), ("mcp__my-server__get", json!({}))]);
    output.assert_exit_code(0);
    assert_contains_all(&report, &["line 5", "absent.boom", "tools.my_server.set"]);
    assert_eq!(state, "x");
}

#[test]
fn resource_exhaustion_fails_the_script_but_not_the_run() {
    let (output, results) = create_env_with_server().run_tool_calls(
        &[],
        [
            script_call("const all = []; for (;;) all.push(new Uint8Array(50_000_000).fill(1))"),
            script_call(&format!("return {}1{}", "(".repeat(200_000), ")".repeat(200_000))),
            script_call("const f = (): number => f() + 1; f()"),
            script_call("await new Promise(() => {})"),
            script_call("return await builtin.run_script({ code: '1' })"),
            script_call("return 'still ' + await tools.my_server.echo({ text: 'here' })"),
        ],
    );
    output.assert_exit_code(0);
    for (result, cause) in results.iter().zip([
        "memory",
        "nest",
        "stack",
        "nothing can settle",
        "no builtin.run_script",
        "still here",
    ]) {
        assert_contains_all(&result.to_lowercase(), &[cause]);
    }
}

#[test]
fn infinite_loop_times_out() {
    let env = create_env_with_server();
    env.merge_settings(json!({ "scriptTimeout": 1 }));
    let (output, [loop_result, next]) =
        env.run_tool_calls(&[], [script_call("for (;;) {}"), script_call("return 1 + 1")]);
    output.assert_exit_code(0);
    assert_contains_all(&loop_result, &["time limit of 1s"]);
    assert_eq!(next, "2");
}
