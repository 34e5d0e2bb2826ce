//! Tests of tool ranking, and of the indexes that let a search skip reading every tool list.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde_json::json;
use tenon_test_support::{TestEnvironment, assert_contains_all};

use crate::{
    catalog::{get_tool_names, make_tool, setup_with_tools},
    environment::create_environment,
};

const INDEX_DIRECTORY: &str = "~/.cache/tenon/mcp-search";
const TOOL_LIST_DIRECTORY: &str = "~/.cache/tenon/mcp-tools";

fn search_tool_names(env: &TestEnvironment, query: &str) -> Vec<String> {
    let results = env.run(&["tools", "search", "--json", "--", query]).assert_exit_code(0).json();
    get_tool_names(&results).iter().map(|name| name["mcp__".len()..].into()).collect()
}

fn list_files(env: &TestEnvironment, directory: &str) -> Vec<PathBuf> {
    fs::read_dir(env.resolve_path(directory)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn modify_file(path: &Path, change: impl Fn(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn create_env_with_sample_tools() -> TestEnvironment {
    setup_with_tools(&json!([
        make_tool("create_event", "Adds an event to the calendar."),
        make_tool("delete_event", "Deletes an event from the calendar."),
        make_tool("resize_image", "Scales an image."),
        make_tool("list_invoices", "Lists invoices."),
        make_tool("list_pull_requests", "Shows them."),
        make_tool("tq", "查询城市的天气"),
        make_tool("dividends", "Shows what a stock has paid."),
        { "name": "locate", "inputSchema": { "properties": { "postcode": {} } } },
    ]))
}

#[test]
fn exact_names_rank_first_and_failed_servers_are_reported() {
    let env = create_environment();
    env.add_fixture_server("big", &["--generate", "200"]);
    env.merge_settings(json!({ "mcpServers": { "broken": { "command": "no-such-program" } } }));
    let query = "tool_7, tool_77 mcp__big__tool_150 tools.big.tool_3 tool_199 echo";
    let results = env.run(&["tools", "search", query, "--json", "--limit", "6"]).assert_exit_code(0).json();
    let mut top_names = get_tool_names(&results);
    top_names.sort_unstable();
    assert_eq!(
        top_names,
        ["echo", "tool_150", "tool_199", "tool_3", "tool_7", "tool_77"]
            .map(|name| format!("mcp__big__{name}"))
    );
    assert_eq!(results["unavailable"][0]["server"], "broken");

    let (_, [empty_result]) = env.run_tool_calls(&[], [("search_tools", json!({ "query": "zzz" }))]);
    assert_contains_all(
        &empty_result,
        &["No tool matches", "big", "broken was not searched", "no-such-program"],
    );
}

#[test]
fn search_splits_names_stems_words_and_tokenizes_chinese() {
    let env = setup_with_tools(&json!([
        make_tool("createCalendarEvent", "Puts it in."),
        make_tool("list_pull_requests", "Shows them."),
        make_tool("tq", "查询城市的天气预报"),
    ]));
    for (query, name) in [
        ("creating calendars", "createCalendarEvent"),
        ("pull request", "list_pull_requests"),
        ("明天的天气", "tq"),
    ] {
        let results = env.run(&["tools", "search", query, "--json"]).assert_exit_code(0).json();
        assert_eq!(results["tools"][0]["tool"], name, "{query}");
    }
}

#[test]
fn name_match_in_any_spelling_outranks_description_match() {
    let env = setup_with_tools(&json!([
        make_tool("fetch_page", "Fetch, fetch a page. Use this tool to get the sum of a page."),
        make_tool("fetch", "Unrelated."),
        make_tool("get-sum", "Unrelated."),
        make_tool("get_sum", "Unrelated."),
    ]));
    env.add_fixture_server("other", &[]);
    for (query, expected_first) in [
        ("fetch", "srv__fetch"),
        ("use the `fetch` tool on a page", "srv__fetch"),
        ("use the fetch tool on a page", "srv__fetch_page"),
        ("get_sum", "srv__get_sum"),
        ("Please fetch a page with get-sum.", "srv__get-sum"),
        ("Get Sum", "srv__get-sum"),
        ("other/echo", "other__echo"),
        ("mcp__srv__echo", "srv__echo"),
    ] {
        assert_eq!(search_tool_names(&env, query)[0], expected_first, "{query}");
    }
}

#[test]
fn semantic_search_finds_tools_without_shared_words() {
    let env = create_env_with_sample_tools();
    for (query, expected_first) in [
        ("remove my appointment", "srv__delete_event"),
        ("shrink a photo", "srv__resize_image"),
        ("unpaid bills", "srv__list_invoices"),
        ("PRs", "srv__list_pull_requests"),
        ("weather", "srv__tq"),
        ("股票", "srv__dividends"),
        ("postcode", "srv__locate"),
    ] {
        assert_eq!(search_tool_names(&env, query)[0], expected_first, "{query}");
    }
}

#[test]
fn each_part_of_a_query_gets_a_result() {
    let news = (0..8).map(|n| make_tool(&format!("news_headlines_{n}"), "Latest news headlines."));
    let env = setup_with_tools(
        &news.chain([make_tool("store", "Saves text to a path that you choose.")]).collect(),
    );
    env.add_fixture_server("big", &["--generate", "100"]);
    let results = search_tool_names(&env, "get the latest news headlines and save them");
    assert!(results[0].contains("news") && results[..6].contains(&"srv__store".into()), "{results:?}");
}

#[test]
fn weak_match_lists_the_available_servers() {
    let env = create_env_with_sample_tools();
    env.add_fixture_server("other", &[]);
    let calls =
        ["bake a birthday cake", "scale an image"].map(|query| ("search_tools", json!({ "query": query })));
    let (_, [weak, good]) = env.run_tool_calls(&[], calls);
    assert_contains_all(&weak, &["## mcp__", "weak matches", "srv, other"]);
    assert!(good.starts_with("## mcp__srv__resize_image") && !good.contains("weak"), "{good}");
    assert_contains_all(
        &env.run(&["tools", "search", "zzz"]).assert_exit_code(0).stderr,
        &["No tool matches", "srv, other"],
    );
    assert_contains_all(
        &create_environment().run(&["tools", "search", "zzz"]).assert_exit_code(0).stderr,
        &["No MCP server"],
    );
}

#[test]
fn search_handles_edge_case_queries_and_limits() {
    let env = create_env_with_sample_tools();
    for query in ["", "the of", "?!", "\u{1f600}\u{301}", &"qz".repeat(50_000)] {
        assert_eq!(search_tool_names(&env, query), [""; 0]);
    }
    let long = String::from_iter((0..10_000).map(|n| format!("invoice{n} ")));
    assert_eq!(search_tool_names(&env, &format!("invoices {long}"))[0], "srv__list_invoices");
    env.add_fixture_server("bulk", &["--generate", "80"]);
    let tool_count = env.run(&["tools", "list"]).assert_exit_code(0).stdout.matches("mcp__bulk__").count();
    for (limit, count) in [(0, 0), (70, 70), (usize::MAX, tool_count)] {
        let results = env
            .run(&["tools", "search", "bulk", "--json", "--limit", &limit.to_string()])
            .assert_exit_code(0)
            .json();
        assert_eq!(
            get_tool_names(&results).iter().filter(|name| name.starts_with("mcp__bulk__")).count(),
            count
        );
    }
}

#[test]
fn index_is_built_lazily_and_only_matching_tool_lists_are_read() {
    let env = create_env_with_sample_tools();
    env.add_fixture_server("other", &[]);
    env.run(&["tools", "list"]).assert_exit_code(0);
    env.run_tool_calls(&[], [("mcp__srv__get", json!({}))]);
    assert!(!env.file_exists(INDEX_DIRECTORY));
    search_tool_names(&env, "image");
    let inodes = || {
        Vec::from_iter(list_files(&env, INDEX_DIRECTORY).iter().map(|file| file.metadata().unwrap().ino()))
    };
    let original_inodes = inodes();

    // Truncate the other server's cached list. Reading it would then start that server.
    let is_other_server_list =
        |list: &PathBuf| !String::from_utf8_lossy(&fs::read(list).unwrap()).contains("resize_image");
    modify_file(
        &list_files(&env, TOOL_LIST_DIRECTORY).into_iter().find(is_other_server_list).unwrap(),
        |bytes| bytes.truncate(100),
    );
    assert_contains_all(
        &env.run(&["tools", "search", "image", "--limit", "1"]).assert_exit_code(0).stdout,
        &["resize_image"],
    );
    env.run(&["tools", "show", "srv.resize_image"]).assert_exit_code(0);
    env.run(&["tools", "call", "srv.resize_image"]).assert_exit_code(0);
    assert_eq!((env.count_server_starts("other"), inodes()), (1, original_inodes));
    assert_eq!(
        (search_tool_names(&env, "other.echo")[0].as_str(), env.count_server_starts("other")),
        ("other__echo", 2)
    );
}

#[test]
fn corrupt_index_is_rebuilt_without_starting_its_server() {
    let env = create_env_with_sample_tools();
    let (expected, index) = (search_tool_names(&env, "calendar"), &list_files(&env, INDEX_DIRECTORY)[0]);
    let original_bytes = fs::read(index).unwrap();
    let corruptions: [fn(&mut Vec<u8>); 4] =
        [Vec::clear, |bytes| bytes.truncate(999), |bytes| bytes[999] ^= 1, |bytes| bytes.fill(0)];
    for corrupt in corruptions {
        modify_file(index, corrupt);
        assert_eq!(search_tool_names(&env, "calendar"), expected);
        assert!(fs::read(index).unwrap() == original_bytes);
    }
    fs::remove_dir_all(env.resolve_path(INDEX_DIRECTORY)).unwrap();
    env.write(INDEX_DIRECTORY, "a file where the directory should be");
    assert_eq!((search_tool_names(&env, "calendar"), env.count_server_starts("srv")), (expected, 1));
}

#[test]
fn index_is_invalidated_by_tool_list_and_settings_changes() {
    let env = create_env_with_sample_tools();
    let is_found = |name: &str| search_tool_names(&env, name).contains(&format!("srv__{name}"));
    for disabled in [&["tq"][..], &[]] {
        env.merge_settings(json!({ "mcpServers": { "srv": { "disabled_tools": disabled } } }));
        assert_eq!(is_found("tq"), disabled.is_empty());
    }

    env.write("~/tools.json", json!([make_tool("second", "")]).to_string());
    assert!(!is_found("second"));
    let list = File::open(&list_files(&env, TOOL_LIST_DIRECTORY)[0]).unwrap();
    list.set_modified(SystemTime::now() - Duration::from_secs(90_000)).unwrap();
    assert!(is_found("second") && !is_found("tq"));

    // A call between two searches of one run starts the server, which returns its new tool list.
    env.write("~/tools.json", json!([make_tool("third", "")]).to_string());
    let search = || ("search_tools", json!({ "query": "third" }));
    let (_, [before, _, after]) =
        env.run_tool_calls(&["--mode", "full"], [search(), ("mcp__srv__get", json!({})), search()]);
    assert!(!before.contains("srv__third") && after.starts_with("## mcp__srv__third"), "{before}\n{after}");
}

#[test]
fn concurrent_index_builds_agree_when_some_are_killed() {
    let env = create_environment();
    env.add_fixture_server("big", &["--generate", "200"]);
    env.run(&["tools", "list"]).assert_exit_code(0);
    let search = ["tools", "search", "close an invoice"];
    let mut children = Vec::from_iter((0..16).map(|_| env.spawn(&search)));
    let mut outputs = Vec::new();
    while let (Some(finishing), Some(mut killed)) = (children.pop(), children.pop()) {
        killed.kill();
        killed.wait_for_exit();
        outputs.push(finishing.wait_for_output().assert_exit_code(0).stdout);
    }
    let expected = env.run(&search).assert_exit_code(0).stdout;
    assert!(expected.contains("Close one invoice") && outputs.iter().all(|output| *output == expected));
}
