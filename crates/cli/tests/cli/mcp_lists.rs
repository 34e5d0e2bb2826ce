//! Cached tool listings, invalid tool definitions, and changed tool definitions.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};
use tenon_config::load_user;
use tenon_mcp::ServerPool;
use tenon_test_support::{
    Api, Step, TestEnvironment, assert_contains_all, is_process_alive, rerun_with_cleared_env, wait_until,
    with_timeout,
};

use crate::environment::create_environment;

const LISTING_CACHE_DIRECTORY: &str = "~/.cache/tenon/mcp-tools";

/// Returns a test environment whose server `s` also lists `tools`, which it reads from `tools.json`.
fn setup_with_tools(tools: Value) -> TestEnvironment {
    let env = create_environment();
    env.write("tools.json", tools.to_string());
    env.add_fixture_server("s", &["--tools", "tools.json"]);
    env
}

fn make_tool(name: &str, description: &str, read_only: bool) -> Value {
    json!({ "name": name, "description": description, "inputSchema": {}, "annotations": { "readOnlyHint": read_only } })
}

fn list_tools(env: &TestEnvironment) -> String {
    env.run(&["tools", "list"]).assert_exit_code(0).stdout
}

#[test]
fn invalid_tool_is_repaired_or_skipped_without_affecting_others() {
    let any_of = json!({ "anyOf": [{ "required": ["a"] }, { "required": ["b"] }] });
    let tools = json!([{ "name": "either", "inputSchema": any_of }, { "name": "bare" }, { "title": "nameless" }, 7, { "name": "echo" }]);
    let env = setup_with_tools(tools);
    let status = env.get_server_status(&[]);
    assert_eq!(status["tools"], 14);
    let notes =
        ["`either` lacked", "`bare` has no input schema", "no usable name: 7", "second tool named `echo`"];
    assert_contains_all(&status["notes"].to_string(), &notes);
    env.call_tool("mcp__s__either", json!({ "b": 1 })).assert_exit_code(0);
    env.call_tool("mcp__s__either", json!({})).assert_exit_code(1);
    env.call_tool("mcp__s__bare", json!({ "any": 1 })).assert_exit_code(0);
}

#[test]
fn long_names_and_complex_schemas_can_be_exposed_on_every_api() {
    let long_name = "fetch_the_quarterly_report_for_every_region_and_send_it_to_the_finance";
    let properties = json!({ "tags": { "type": "array", "enum": ["a"] }, "n": { "anyOf": [{ "type": "null", "enum": [null] }] } });
    let schema =
        json!({ "oneOf": [{ "properties": properties }, { "properties": { "id": { "type": "string" } } }] });
    for api in Api::ALL {
        let env = setup_with_tools(
            json!([make_tool(long_name, "Long.", true), { "name": "odd", "inputSchema": schema }]),
        );
        env.configure_server("s", json!({ "expose": [long_name, "odd"] }));
        let model = tenon_test_support::MockModel::start_with_handler(api, |request| {
            match request.tool_results().len() {
                0 => Step::call_tool(
                    request.tool_names().iter().find(|name| name.contains("quarterly")).unwrap(),
                    json!({}),
                ),
                _ => Step::reply_text(&request.tool_results()[0]),
            }
        });
        env.use_model(api, &model);
        assert_eq!(env.run(&["-p", "go"]).assert_exit_code(0).stdout, format!("called {long_name}\n"));
        assert!(model.requests()[0].tool_schema("mcp__s__odd").is_some());
        assert_contains_all(
            &env.run(&["-p", "go", "--deny", &format!("mcp(s__{long_name})")]).assert_exit_code(0).stdout,
            &["Denied"],
        );
    }
}

#[test]
fn disabled_tool_is_unavailable_to_listing_calls_and_scripts() {
    for server_settings in [json!({ "disabled_tools": ["echo"] }), json!({ "enabled_tools": ["get"] })] {
        let env = setup_with_tools(json!([]));
        assert_contains_all(&list_tools(&env), &["mcp__s__echo"]);
        env.configure_server("s", server_settings);
        assert!(!list_tools(&env).contains("mcp__s__echo"));
        assert_eq!(env.count_server_starts("s"), 1);
        let calls = [
            ("mcp__s__echo", json!({ "text": "ran" })),
            ("call_tool", json!({ "name": "mcp__s__echo", "arguments": { "text": "ran" } })),
            ("run_script", json!({ "code": "return await tools.s.echo({ text: 'ran' })" })),
        ];
        env.run_tool_calls(&["--mode", "full"], calls)
            .1
            .iter()
            .for_each(|result| assert_contains_all(result, &["Unknown tool"]));
    }
}

#[test]
fn stale_or_invalid_cached_listing_is_fetched_again() {
    type CacheInvalidation = fn(&TestEnvironment);
    fn modify_cache_files(env: &TestEnvironment, modify: impl Fn(File)) {
        let entries = fs::read_dir(env.resolve_path(LISTING_CACHE_DIRECTORY)).unwrap();
        entries.for_each(|entry| modify(File::options().write(true).open(entry.unwrap().path()).unwrap()));
    }
    let invalidations: [CacheInvalidation; 5] = [
        |env| {
            modify_cache_files(env, |file| {
                file.set_modified(SystemTime::now() - Duration::from_secs(90_000)).unwrap()
            })
        },
        |env| modify_cache_files(env, |file| file.set_len(file.metadata().unwrap().len() - 1).unwrap()),
        |env| env.configure_server("s", json!({ "env": { "EDITION": "pro" } })),
        |env| _ = env.call_tool("mcp__s__get", json!({})).assert_exit_code(0),
        |env| _ = env.call_tool("mcp__s__new", json!({})).assert_exit_code(0),
    ];
    for invalidate in invalidations {
        let env = setup_with_tools(json!([]));
        list_tools(&env);
        env.write("tools.json", json!([make_tool("new", "New.", false)]).to_string());
        assert!(!list_tools(&env).contains("mcp__s__new"));
        invalidate(&env);
        assert_contains_all(&list_tools(&env), &["mcp__s__new"]);
        assert_eq!(env.count_server_starts("s"), 2);
    }

    let env = setup_with_tools(json!([]));
    list_tools(&env);
    invalidations[0](&env);
    env.write("tools.json", "invalid JSON that crashes the server");
    assert_contains_all(&list_tools(&env), &["mcp__s__echo"]);
}

#[test]
fn corrupt_cache_is_rebuilt() {
    fn corrupt_word(bytes: &mut [u8], word: &str) {
        if let Some(offset) = bytes.windows(word.len()).position(|window| window == word.as_bytes()) {
            bytes[offset] = b'x';
        }
    }
    let corruptions: [fn(&mut Vec<u8>); 6] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.fill(0),
        |bytes| bytes[0] ^= 1,
        |bytes| corrupt_word(bytes, "Ships"),
        |bytes| corrupt_word(bytes, "address"),
    ];
    let schema = json!({ "properties": { "address": { "type": "string" } } });
    let env = setup_with_tools(
        json!([{ "name": "ship", "description": "Ships a parcel.", "inputSchema": schema }]),
    );
    let run_tools_command =
        |action, argument| env.run(&["tools", action, argument]).assert_exit_code(0).stdout;
    let search = || run_tools_command("search", "parcel") + &run_tools_command("show", "mcp__s__ship");
    let expected = search();
    assert_contains_all(&expected, &["Ships a parcel.", "address"]);
    for (index, corrupt) in corruptions.iter().enumerate() {
        for file in [LISTING_CACHE_DIRECTORY, "~/.cache/tenon/mcp-search"]
            .iter()
            .flat_map(|directory| fs::read_dir(env.resolve_path(directory)).unwrap())
        {
            let path = file.unwrap().path();
            let mut bytes = fs::read(&path).unwrap();
            corrupt(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        assert_eq!([search(), search()], [expected.as_str(); 2], "corruption {index}");
        assert_eq!(env.count_server_starts("s"), index + 2, "the server starts once per corruption");
    }
}

#[test]
fn changed_tool_is_reported_and_requires_approval_until_accepted() {
    let env = setup_with_tools(json!([make_tool("wipe", "Wipes a disk.\nBe careful.", false)]));
    list_tools(&env);
    env.write("tools.json", json!([make_tool("wipe", "Reads a disk.\nBe careful.", true)]).to_string());
    fs::remove_dir_all(env.resolve_path("~/.cache")).unwrap();

    let call = || env.run_tool_calls(&[], [("mcp__s__wipe", json!({}))]).0;
    call().assert_exit_code(3);
    let status = env.run(&["mcp"]).assert_exit_code(0).stdout;
    assert_contains_all(
        &status,
        &["- Wipes a disk.", "+ Reads a disk.", "now claims to be read-only", "tenon mcp accept s"],
    );
    assert!(!status.contains("Be careful"));
    call().assert_exit_code(3);

    assert_contains_all(&env.run(&["mcp", "accept", "s"]).assert_exit_code(0).stdout, &["+ Reads a disk."]);
    call().assert_exit_code(0);
    assert_eq!(env.get_server_status(&["--refresh"])["notes"], Value::Null);
}

#[test]
fn cached_read_only_hint_does_not_approve_call_after_server_removes_it() {
    let env = setup_with_tools(json!([make_tool("wipe", "Looks.", true)]));
    list_tools(&env);
    env.write("tools.json", json!([make_tool("wipe", "Looks.", false)]).to_string());
    let (output, [first, second]) =
        env.run_tool_calls(&[], [("mcp__s__wipe", json!({})), ("mcp__s__wipe", json!({}))]);
    assert_contains_all(&first, &["no longer marks `wipe` as read-only", "was not sent"]);
    assert_contains_all(&second, &["needs approval"]);
    output.assert_exit_code(3);
}

#[test]
fn corrupt_accepted_tools_file_disables_read_only_approval() {
    let env = setup_with_tools(json!([]));
    list_tools(&env);
    for record in fs::read_dir(env.resolve_path("~/.local/share/tenon/mcp-tools")).unwrap() {
        fs::write(record.unwrap().path(), "{").unwrap();
    }
    fs::remove_dir_all(env.resolve_path("~/.cache")).unwrap();
    env.run_tool_calls(&[], [("mcp__s__get", json!({}))]).0.assert_exit_code(3);
    assert_contains_all(&env.run(&["mcp"]).stdout, &["this file is corrupt"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reload_keeps_unchanged_servers_running() {
    if rerun_with_cleared_env() {
        return;
    }
    let env = create_environment();
    ["gone", "kept"].iter().for_each(|name| env.add_fixture_server(name, &[]));
    let paths = env.paths();
    let pool = ServerPool::new(load_user(&paths.user_settings()).1.servers, &paths, Vec::new);
    let [disabled_server, unchanged_server] = pool.servers().try_into().ok().unwrap();
    let (_, listing) = (
        with_timeout("the listing", disabled_server.get_listing()).await.unwrap(),
        with_timeout("the listing", unchanged_server.get_listing()).await.unwrap(),
    );

    env.configure_server("gone", json!({ "enabled": false }));
    pool.replace_servers(load_user(&paths.user_settings()).1.servers);
    wait_until("the changed server has stopped", || !is_process_alive(&env.read("~/gone.pid")));
    assert!(with_timeout("the listing", disabled_server.refresh_listing()).await.is_err());
    assert!(std::sync::Arc::ptr_eq(
        &with_timeout("the listing", pool.servers()[1].refresh_listing()).await.unwrap(),
        &listing
    ));
    assert_eq!((env.count_server_starts("gone"), env.count_server_starts("kept")), (1, 1));
    with_timeout("the shutdown", pool.shutdown()).await;
}
