//! Measures the latency of a search over 10,000 cached tools, in a new process and in a running one.
//!
//! `cargo build --workspace --release --example fixture-server && cargo bench --workspace --bench search`

use std::{fs, time::Instant};

use serde_json::{Map, Value, json};
use tenon_test_support::{
    TestEnvironment, assert_contains_all,
    serve::{get_result_text, spawn_and_initialize},
};

const SERVER_COUNT: usize = 100;
const TOOLS_PER_SERVER: usize = 100;
const QUERIES: [&str; 5] = [
    "create an issue",
    "list the files in a directory",
    "why did the last command fail",
    "read the settings of a project, then save the results of each session to a log",
    "mcp__server-42__echo",
];

fn main() {
    let env = TestEnvironment::with_binary(env!("CARGO_BIN_EXE_tenon"));
    let mut words = generate_words();
    for server in 0..SERVER_COUNT {
        let file = format!("~/server-{server}.json");
        env.write(
            &file,
            Value::from_iter((0..TOOLS_PER_SERVER).map(|n| generate_tool(n, &mut words))).to_string(),
        );
        env.add_fixture_server(
            &format!("server-{server}"),
            &["--tools", env.resolve_path(&file).to_str().unwrap()],
        );
    }
    let listing = env.run(&["tools", "list", "--json"]).assert_exit_code(0).json();
    println!("{} tools of {SERVER_COUNT} servers\n", listing["tools"].as_array().unwrap().len());

    println!("{:<34}{:>12}{:>12}", "", "median ms", "p95 ms");
    let run = |args: &[&str]| env.run(args).assert_exit_code(0).stdout;
    measure_search("first search, which indexes", 1, |query| run(&["tools", "search", query]));
    measure_search("search from a cold process", 50, |query| run(&["tools", "search", query]));
    measure_search("show from a cold process", 50, |_| run(&["tools", "show", "mcp__server-42__echo"]));
    let mut client = spawn_and_initialize(env.build_command(&["serve"]), json!({}));
    measure_search("search_tools through `serve`", 500, |query| {
        let call = json!({ "name": "search_tools", "arguments": { "query": query } });
        get_result_text(&client.call_method("tools/call", call)).to_owned()
    });
}

/// Returns an infinite sequence of the manual's words, with their original frequencies but shuffled.
fn generate_words() -> impl Iterator<Item = String> {
    let pages = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap();
    let text = String::from_iter(pages.filter_map(|page| fs::read_to_string(page.unwrap().path()).ok()));
    let words = text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let words = Vec::from_iter(words.map(String::from));
    (0..).map(move |n| words[n * 7919 % words.len()].clone())
}

fn generate_tool(index: usize, words: &mut impl Iterator<Item = String>) -> Value {
    let mut take_words = |count| Vec::from_iter(words.by_ref().take(count));
    let properties =
        Map::from_iter(take_words(4).into_iter().map(|name| (name, json!({ "type": "string" }))));
    let (name, description) = (format!("{}_{index}", take_words(2).join("_")), take_words(40).join(" "));
    json!({ "name": name, "description": description, "inputSchema": { "type": "object", "properties": properties } })
}

fn measure_search(label: &str, run_count: usize, mut search: impl FnMut(&str) -> String) {
    let time_query = |query: &&str| {
        let started = Instant::now();
        assert_contains_all(&search(query), &["mcp__server-"]);
        started.elapsed().as_secs_f64() * 1e3
    };
    let mut times = Vec::from_iter(QUERIES.iter().cycle().take(run_count).map(time_query));
    times.sort_by(f64::total_cmp);
    println!("{label:<34}{:>12.2}{:>12.2}", times[run_count / 2], times[run_count * 95 / 100]);
}
