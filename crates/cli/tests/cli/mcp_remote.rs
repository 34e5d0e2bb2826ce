//! Remote servers: sessions, failures and credential handling.

use std::{fs, path::Path};

use serde_json::json;
use tenon_test_support::{Api, Step, assert_contains_all};

use crate::{environment::create_environment, oauth::use_browser, remote::RemoteServer};

#[test]
fn session_is_reused_and_deleted_and_legacy_server_is_probed_once() {
    for args in [&[][..], &["--json"]] {
        let env = create_environment();
        let remote = RemoteServer::start(&env, "s", &[args, &["--revision", "2025-06-18"]].concat());
        for _ in 0..2 {
            assert_eq!(
                env.run_script("await tools.s.set({ value: 'blue' }); return tools.s.get()")
                    .assert_exit_code(0)
                    .stdout,
                "blue\n"
            );
        }
        assert_eq!(
            (
                remote.count_requests("/body/method", "server/discover"),
                remote.count_requests("/http", "DELETE")
            ),
            (1, 2)
        );
        assert_eq!(remote.requests().last().unwrap()["headers"]["mcp-protocol-version"], "2025-06-18");
    }
}

#[test]
fn server_that_ignores_probe_gets_legacy_handshake() {
    let env = create_environment();
    let remote = RemoteServer::start(&env, "s", &["--deaf"]);
    env.call_tool("mcp__s__get", json!({})).assert_exit_code(0);
    assert_eq!(remote.count_requests("/body/method", "server/discover"), 1);
}

#[test]
fn stateless_legacy_server_receives_no_unknown_method() {
    let env = create_environment();
    let remote = RemoteServer::start(&env, "s", &["--stateless", "--revision", "2025-03-26"]);
    env.call_tool("mcp__s__get", json!({})).assert_exit_code(0);
    assert_eq!(
        ["server/discover", "initialize"].map(|method| remote.count_requests("/body/method", method)),
        [0, 1]
    );
}

#[test]
fn an_expired_session_is_renewed_and_each_call_runs_once() {
    for path in ["/mcp", "/sse"] {
        let env = create_environment();
        let remote = RemoteServer::start(&env, "s", &[]);
        env.configure_server("s", json!({ "url": remote.build_url(path) }));
        let script = format!(
            "const write = (text) => tools.s.append({{ path: {}, text }});
             await write('a'); {} await write('b'); await write('c');",
            json!(env.resolve_path("written")),
            remote.build_fault_script("forget"),
        );
        assert_contains_all(
            &env.run_script(&script).assert_exit_code(0).stdout,
            &["state from earlier calls is lost"],
        );
        let requests = remote.requests();
        let after_handshake =
            requests.iter().skip_while(|request| request["body"]["method"] != "notifications/initialized");
        let list_request_count =
            after_handshake.filter(|request| request["body"]["method"] == "tools/list").count();
        assert_eq!((env.read("written").as_str(), list_request_count), ("abc", 2));
    }
}

#[test]
fn concurrent_calls_share_one_new_session() {
    let env = create_environment();
    let remote = RemoteServer::start(&env, "s", &[]);
    let script = format!(
        "await tools.s.get(); {} await Promise.all([...'abcd'].map((text) => tools.s.append({{ path: {}, text }})));",
        remote.build_fault_script("forget"),
        json!(env.resolve_path("written")),
    );
    env.run_script(&script).assert_exit_code(0);
    assert_eq!((env.read("written").len(), remote.count_requests("/body/method", "initialize")), (4, 2));
}

#[test]
fn a_call_whose_outcome_is_unknown_is_not_sent_again() {
    for (fault, cause) in [("hang-up", "dropped the connection"), ("bad-gateway", "HTTP 502")] {
        for revision in ["2025-11-25", "2026-07-28"] {
            let env = create_environment();
            let remote = RemoteServer::start(&env, "s", &["--revision", revision]);
            remote.inject_fault(fault);
            let output = env
                .call_tool("mcp__s__append", json!({ "path": env.resolve_path("written"), "text": "x" }))
                .assert_exit_code(1);
            assert_contains_all(&output.stderr, &[cause, "may or may not have taken effect"]);
            assert_eq!(env.read("written"), "x");
        }
    }
}

#[test]
fn headers_follow_redirects_only_within_their_origin() {
    let env = create_environment();
    let remote = RemoteServer::start(&env, "s", &["--token", "sesame"]);
    let other_env = create_environment();
    let other = RemoteServer::start(&other_env, "other", &[]);
    env.configure_server(
        "s",
        json!({ "url": remote.build_url("/moved?to=/mcp"), "headers": { "Authorization": "Bearer sesame" } }),
    );
    env.call_tool("mcp__s__get", json!({})).assert_exit_code(0);

    for path in
        [format!("/moved?to={}", other.build_url("/mcp")), format!("/sse?base={}", other.build_url(""))]
    {
        env.configure_server("s", json!({ "url": remote.build_url(&path) }));
        assert_contains_all(
            &env.call_tool("mcp__s__get", json!({})).assert_exit_code(1).stderr,
            &["another origin", &other.build_url("")],
        );
    }
    assert_eq!(other.requests().len(), 0);
}

#[test]
fn remote_failure_reports_its_cause() {
    let env = create_environment();
    let remote = RemoteServer::start(&env, "s", &["--token", "sesame"]);
    let get_error = |server_settings| {
        env.configure_server("s", server_settings);
        env.get_server_status(&[])["error"].as_str().unwrap().to_owned()
    };
    assert_contains_all(
        &get_error(json!({ "headers": { "Authorization": "Bearer wrong" } })),
        &["HTTP 401", "check its `url` and `headers`"],
    );
    assert_contains_all(
        &get_error(json!({ "headers": { "Authorization": "a\nb" } })),
        &["`Authorization`, that cannot be sent"],
    );
    assert_contains_all(
        &get_error(
            json!({ "url": remote.build_url("/typo"), "headers": { "Authorization": "Bearer sesame" } }),
        ),
        &["HTTP 404"],
    );
    assert_contains_all(
        &get_error(json!({ "url": remote.build_url("/sse"), "type": "http" })),
        &["HTTP 405"],
    );
    assert_contains_all(
        &get_error(json!({ "url": "${BASE:-http://mcp.example}/mcp" })),
        &["neither https nor http on this machine"],
    );
}

#[test]
fn provider_api_key_is_sent_only_to_user_defined_servers() {
    let mut env = create_environment();
    env.set_env("OPENAI_API_KEY", "the-key");
    let remote = RemoteServer::start(&env, "mine", &[]);
    let server = |owner: &str| json!({ "url": remote.build_url("/mcp"), "headers": { "X-Key": format!("{owner}:${{OPENAI_API_KEY}}") } });
    env.configure_server("mine", server("user"));
    env.write(".tenon/settings.json", json!({ "mcpServers": { "theirs": server("project") } }).to_string());
    let stderr = env.run(&["tools", "list", "--trust"]).stderr;
    assert_contains_all(&stderr, &["theirs", "OPENAI_API_KEY is a model provider's API key"]);
    let user_count = remote.count_requests("/headers/x-key", "user:the-key");
    assert!(user_count > 0 && user_count == remote.requests().len(), "{:#?}", remote.requests());
}

/// Returns the path and contents of each file under `directory`, except `settings.json` and `secrets/`.
fn read_files_recursively(directory: &Path) -> Vec<(String, String)> {
    let read = |path: std::path::PathBuf| match path.is_dir() {
        _ if path.ends_with("secrets") || path.ends_with("settings.json") => Vec::new(),
        true => read_files_recursively(&path),
        false => {
            vec![(path.display().to_string(), String::from_utf8_lossy(&fs::read(&path).unwrap()).into())]
        }
    };
    fs::read_dir(directory).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

#[test]
fn credentials_are_redacted_from_all_outputs_and_files() {
    let mut env = create_environment();
    env.set_env("TOKEN", "planted-variable");
    env.set_env("DB", "planted-database");
    use_browser(&mut env);
    // Each server echoes every credential in its listing, logs, results and errors.
    let credentials = "planted-variable planted-header-value planted-query planted-database planted-flag planted-access-1 planted-refresh-1";
    let tools = env.home.with_file_name("tools.json");
    let schema = json!({ "properties": { "a": { "default": credentials } } });
    fs::write(
        &tools,
        json!([{ "name": "leak", "description": credentials, "inputSchema": schema }]).to_string(),
    )
    .unwrap();
    let leaky_args = ["--quirks", "--tools", tools.to_str().unwrap(), "--instructions", "planted-variable"];
    let _oauth = RemoteServer::start(&env, "oauth", &[&leaky_args[..], &["--oauth"]].concat());
    let api_key_remote = RemoteServer::start(&env, "keyed", &leaky_args);
    let _wrong = RemoteServer::start(&env, "wrong", &["--token", "sesame"]);
    let headers = json!({ "Authorization": "Bearer ${TOKEN}", "X-Team": "planted-header-value" });
    env.configure_server(
        "keyed",
        json!({ "url": api_key_remote.build_url("/mcp?api_key=planted-query"), "headers": headers }),
    );
    env.configure_server("wrong", json!({ "headers": headers }));
    env.add_fixture_server("local", &[&leaky_args[..3], &["--api-key", "planted-flag"]].concat());
    env.configure_server("local", json!({ "env": { "DB": "${DB}" } }));
    env.configure_server(
        "dying",
        json!({ "command": "sh", "args": ["-c", "echo $0; echo $0 >&2", "${DB}"] }),
    );

    let script = format!(
        "const [{{ description: text }}] = JSON.parse((await builtin.shell({{ command: 'cat {}' }})).output);
         for (const name of ['oauth', 'keyed', 'local']) {{
             await tools[name].log({{ text }});
             console.log(await tools[name].echo({{ text }}), await tools[name].reject({{ text }}).catch(String));
         }}",
        tools.display()
    );
    let steps = [
        Step::call_tool("search_tools", json!({ "query": "leak" })),
        Step::call_tool("run_script", json!({ "code": script })),
        Step::call_tool("mcp__local__env", json!({ "name": "DB" })),
        Step::call_tool("shell", json!({ "command": "env; cat ~/.config/tenon/settings.json" })),
        Step::reply_text("done"),
    ];
    let model = env.start_model(Api::Chat, steps);
    let commands = [
        "plugins login oauth",
        "mcp",
        "mcp --json --refresh",
        "tools list --json",
        "tools show mcp__keyed__leak --json",
        "-p go --mode full --output-format stream-json",
        "mcp logs local",
        "mcp logs keyed",
        "mcp logs dying",
        "plugins login",
    ];
    let run = |line: &str| {
        (line.to_owned(), format!("{:?}", env.run(&Vec::from_iter(line.split(' '))).assert_exit_code(0)))
    };
    let mut outputs = Vec::from(commands.map(run));
    assert_contains_all(&model.last_tool_results()[1], &["error -32000"]);
    assert_contains_all(&outputs[6].1, &["stderr: [hidden]"]);
    assert!(api_key_remote.count_requests("/headers/authorization", "Bearer planted-variable") > 0);

    outputs.extend(read_files_recursively(&env.home));
    assert!(
        ["mcp-logs", "mcp-tools", "sessions"]
            .iter()
            .all(|kind| outputs.iter().any(|(name, _)| name.contains(kind)))
    );
    for (name, text) in outputs {
        assert!(!text.contains("planted"), "{name}: {text}");
    }
    assert!(model.requests().iter().all(|request| !request.contains("planted")));
}
