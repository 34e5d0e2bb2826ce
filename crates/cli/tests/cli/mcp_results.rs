//! How tool results, resources and prompts are passed to a model or a script.

use serde_json::json;
use tenon_test_support::{Api, Step, TestEnvironment, assert_contains_all};

use crate::environment::create_environment;

fn setup_server() -> TestEnvironment {
    let env = create_environment();
    env.add_fixture_server("s", &["--library", "--page", "2", "--instructions", "Sums are exact."]);
    env
}

#[test]
fn instructions_come_with_search_results_or_with_declared_tools() {
    for expose in ["search", "direct"] {
        let env = setup_server();
        env.configure_server("s", json!({ "expose": expose }));
        let model = env.start_model(
            Api::Chat,
            [Step::call_tool("search_tools", json!({ "query": "add" })), Step::reply_text("ok")],
        );
        env.run(&["-p", "go"]).assert_exit_code(0);
        assert_eq!(model.requests()[0].contains("Sums are exact."), expose == "direct");
        assert_contains_all(&model.last_tool_results()[0], &["Sums are exact."]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn ten_megabytes_pass_between_tools_unchanged_using_under_5x_memory() {
    use std::{fs, time::Duration};

    use tenon_test_support::{wait_until, wait_until_with_interval};

    const PAYLOAD_BYTES: usize = 10_000_000;
    let get_rss_bytes = |pid: &str| -> Option<usize> {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        Some(status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse::<usize>().ok()? * 1024)
    };
    let pause_command = "echo $PPID $(pgrep -P $PPID -f '^tenon __script') > found; mv found pids
                 until [ -e go ]; do sleep 0.02; done";
    // One non-Latin-1 character makes the JavaScript engine store the whole string as UTF-16.
    let lines = [
        "0123456789 \"quoted\" abcdefghijk\n",
        "0123456789 abcdefghijklmnop😀\n",
        "木工の継手と仕口について。\n",
    ];
    for line in lines {
        let env = setup_server();
        let script = format!(
            "const line = {}, pass = async (bytes) => tools.s.digest({{ text: await tools.s.big({{ bytes, line }}) }});
             await pass(160);
             await builtin.shell({});
             return await pass({PAYLOAD_BYTES});",
            json!(line),
            json!({ "command": pause_command })
        );
        env.write("pass.ts", script);
        let mut tenon = env.spawn(&["tools", "run", "pass.ts"]);
        wait_until("the script has warmed up", || env.file_exists("pids"));
        let pids = env.read("pids");
        assert_eq!(pids.split_whitespace().count(), 2, "Tenon and its worker");
        let total_rss_bytes = || pids.split_whitespace().filter_map(get_rss_bytes).sum::<usize>();
        let (baseline, mut peak) = (total_rss_bytes(), 0);
        env.write("go", "");
        wait_until_with_interval("the script has finished", Duration::from_millis(1), || {
            peak = peak.max(total_rss_bytes());
            tenon.has_exited()
        });

        let bytes = line.bytes().cycle().take(PAYLOAD_BYTES);
        let checksum = bytes.fold(0u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
        assert_eq!(
            tenon.wait_for_output().assert_exit_code(0).json(),
            json!({ "length": PAYLOAD_BYTES, "checksum": checksum })
        );
        let memory_ratio = (peak - baseline) as f64 / PAYLOAD_BYTES as f64;
        println!("{memory_ratio:.1} times its size: {line:?}");
        assert!((1.0..5.0).contains(&memory_ratio));
    }
}

#[test]
fn structured_content_reaches_the_model_unless_the_blocks_repeat_it() {
    let text = |text: &str| json!({ "type": "text", "text": text });
    let audio_block = json!({ "type": "audio", "mimeType": "audio/wav", "data": "UklGRg==" });
    let rows = json!({ "rows": [{ "id": 41, "name": "Zoë" }] });
    let cases = [
        (json!([]), rows.clone(), true),
        (json!([text("Found 1 row.")]), rows.clone(), true),
        (json!([text("Done.")]), json!({ "rows": [] }), true),
        (json!([text("Done.")]), json!({ "changed": false }), true),
        (json!([text(r#"{"rows": [{"id": 41, "name": "Zo\u00eb"}]}"#)]), rows.clone(), false),
        (json!([text("Rows:"), text("- Zoë (41)")]), rows, false),
        (json!([text("a \"b\"\n")]), json!({ "result": "a \"b\"\n" }), false),
        (json!([audio_block]), json!({ "content": [audio_block] }), false),
    ];
    let result = |index: usize| json!({ "result": { "content": cases[index].0, "structuredContent": cases[index].1 } });
    let (_, results) = setup_server()
        .run_tool_calls::<8>(&[], std::array::from_fn(|index| ("mcp__s__result", result(index))));
    for ((_, structured, is_added), model_result) in cases.iter().zip(results) {
        assert_eq!(model_result.contains(&structured.to_string()), *is_added, "{structured}: {model_result}");
    }
}

#[test]
fn a_script_lists_and_reads_resources() {
    let env = setup_server();
    let script = "const all = await tools.s.list_resources();
                  return [all.map((item) => item.uri ?? item.uriTemplate), await tools.s.read_resource(all[2])];";
    let uris = ["note://a", "note://b", "note://c", "note://{name}"];
    assert_eq!(env.run_script(script).assert_exit_code(0).json(), json!([uris, "text of note c"]));
    assert!(!env.run(&["tools", "list"]).stdout.contains("resource"));
    assert_contains_all(
        &env.run_with_input(&["tools", "run", "-", "--deny", "mcp(s__read_*)"], script)
            .assert_exit_code(3)
            .stderr,
        &["Denied"],
    );
}

#[test]
fn mention_attaches_resource_after_permission_check() {
    let env = setup_server();
    let model = env.start_model(Api::Chat, [Step::reply_text("ok")]);
    let prompt = "compare @s:note://a, (@s:note://b) and @s:note://a for me@s:note://c and @nobody:x";
    env.run_with_input(&["-p", prompt], "piped @s:note://c").assert_exit_code(0);
    let user_text = &model.requests()[0].user_texts()[0];
    assert_contains_all(user_text, &[prompt, "text of note b", "piped @s:note://c"]);
    assert_eq!(user_text.matches("text of note").count(), 2);

    assert_contains_all(
        &env.run(&["-p", "see @s:note://missing"]).assert_exit_code(1).stderr,
        &["@s:note://missing", "no such resource"],
    );
    env.run(&["-p", "see @s:note://a", "--deny", "mcp(s)"]).assert_exit_code(3);
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_prompt_runs_as_a_command() {
    let env = setup_server();
    let model = env.start_model(Api::Chat, [Step::reply_text("ok"), Step::reply_text("ok")]);
    env.run(&["-p", "/etc/hosts: what is it?"]).assert_exit_code(0);
    assert_eq!(env.count_server_starts("s"), 0);
    env.run(&["-p", "/s:review main.rs speed and style"]).assert_exit_code(0);
    assert_eq!(model.requests()[1].user_texts(), [r#"Review "main.rs" for "speed and style""#]);
    assert_contains_all(
        &env.run(&["-p", "/s:review"]).assert_exit_code(1).stderr,
        &["usage: /s:review <file> [focus]"],
    );
    assert_contains_all(
        &env.run(&["-p", "/s:revue x"]).assert_exit_code(1).stderr,
        &["no prompt `revue`; it has review"],
    );
}
