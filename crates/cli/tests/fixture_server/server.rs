//! An MCP server for tests, written without an SDK so that it can violate the protocol.
//!
//! | Flag | Effect |
//! |---|---|
//! | `--started FILE` | appends its process id at each start |
//! | `--received FILE` | appends each message that it receives |
//! | `--generate N` | adds the tools `tool_0` to `tool_N-1` |
//! | `--tools FILE` | adds the tools in a JSON array, which is read for each `tools/list` |
//! | `--delay-ms N` | sleeps N milliseconds at startup |
//! | `--revision DATE` | the MCP revision to use; by default 2025-11-25 |
//! | `--page N` | lists N items per page |
//! | `--instructions TEXT` | its instructions for the model |
//! | `--noisy` | prints non-protocol output between its messages |
//! | `--fragile` | exits if the first message is not `initialize` |
//! | `--closed` | returns an error for every well-formed request |
//! | `--stubborn` | keeps running after stdin is closed |
//! | `--library` | provides resources and prompts |
//! | `--quirks` | lists the tools that exercise the rest of the protocol |
//! | `--endless-task` | never finishes a task |
//! | `--http` | serves HTTP on loopback instead of stdio, and prints its base URL |
//! | `--json` | over HTTP, responds with JSON instead of an event stream |
//! | `--stateless` | over HTTP, has no sessions, and exits on `server/discover` |
//! | `--deaf` | over HTTP, accepts requests outside a session and never responds to them |
//! | `--token TEXT` | over HTTP, requires this bearer token |
//! | `--oauth` | over HTTP, requires an OAuth login |
//! | `--visit URL` | instead of serving, requests URL and prints the redirect location |
//! | `--browse URL` | instead of serving, follows redirects from URL, as a browser does |

mod http;
mod oauth;
mod protocol;
mod tools;

use std::{
    env,
    fs::OpenOptions,
    io::{self, BufRead, Write},
    process,
    sync::Arc,
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::protocol::{Server, Sink};

pub fn has_flag(name: &str) -> bool {
    env::args().any(|arg| arg == name)
}

pub fn get_option(name: &str) -> Option<String> {
    env::args().skip_while(|arg| arg != name).nth(1)
}

pub fn get_numeric_option(name: &str) -> Option<u64> {
    get_option(name).map(|value| value.parse().unwrap())
}

pub fn append_to_file(path: &str, text: &str) {
    OpenOptions::new().create(true).append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

/// Appends `line` to the file given by the option `name`. Does nothing if the option is absent.
pub fn record_line(name: &str, line: impl std::fmt::Display) {
    if let Some(path) = get_option(name) {
        append_to_file(&path, &format!("{line}\n"));
    }
}

fn main() {
    if let Some(url) = get_option("--visit") {
        return println!("{}", http::get_redirect_location(&url).unwrap_or_default());
    } else if let Some(url) = get_option("--browse") {
        return std::iter::successors(Some(url), |url| http::get_redirect_location(url)).for_each(drop);
    }
    record_line("--started", process::id());
    thread::sleep(Duration::from_millis(get_numeric_option("--delay-ms").unwrap_or(0)));
    if has_flag("--http") {
        http::serve_http()
    } else {
        serve_stdio()
    }
    while has_flag("--stubborn") {
        thread::park();
    }
}

fn serve_stdio() {
    let is_noisy = has_flag("--noisy");
    if is_noisy {
        println!("booting");
        println!(r#"{{"jsonrpc":"2.0","method":"notifications/message","params":{{"level":"verbose"}}}}"#);
        eprintln!("warming up");
    }
    let sink: Sink = Arc::new(move |message| {
        let prefix = if is_noisy { "working..." } else { "" };
        let _ = io::stdout().write_all(format!("{prefix}{message}\n").as_bytes());
    });
    let server = Arc::new(Server::default());
    for (line_index, line) in io::stdin().lock().lines().map_while(Result::ok).enumerate() {
        let message: Value = serde_json::from_str(&line).unwrap();
        if line_index == 0 && has_flag("--fragile") && message["method"] != "initialize" {
            process::exit(1);
        }
        record_line("--received", &line);
        if tools::is_blocking(&message) {
            let (server, sink) = (server.clone(), sink.clone());
            thread::spawn(move || server.handle_message(&message, &sink));
        } else {
            server.handle_message(&message, &sink);
        }
    }
}
