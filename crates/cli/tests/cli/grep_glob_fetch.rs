//! Tests of the `grep`, `glob` and `fetch` tools.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::symlink,
    thread,
};

use serde_json::json;
use tenon_test_support::{TEST_TIMEOUT, TestEnvironment, assert_contains_all};

use crate::environment::create_environment;

fn create_project() -> TestEnvironment {
    let env = create_environment();
    env.write(".gitignore", "built/\n");
    env.write("src/main.rs", "before\nfn Needle() {}\r\nafter\n");
    env.write("src/deep/lib.rs", "// needle\n");
    env.write(".github/ci.yml", "needle\n");
    for hidden in ["built/out.rs", ".git/config", ".env", "private/notes.md", "~/elsewhere.txt"] {
        env.write(hidden, "needle hidden\n");
    }
    env.write("binary", b"needle\0hidden");
    symlink(env.resolve_path("~/elsewhere.txt"), env.resolve_path("link.txt")).unwrap();
    env
}

#[test]
fn grep_skips_ignored_and_restricted_files() {
    let (output, [all, context, files, none, invalid]) = create_project().run_tool_calls(
        &["--deny", "read(private/**)"],
        [
            ("grep", json!({ "pattern": "needle" })),
            ("grep", json!({ "pattern": r"needle.*\}$", "ignore_case": true, "context": 1, "path": "src/main.rs" })),
            ("grep", json!({ "pattern": "eedle", "glob": "*.rs", "files_only": true })),
            ("grep", json!({ "pattern": "absent" })),
            ("grep", json!({ "pattern": "(" })),
        ],
    );
    output.assert_exit_code(0);
    let note = "[Not searched, because reading is denied or requires approval: .env, private/notes.md]";
    assert_eq!(all, format!(".github/ci.yml:1:needle\nsrc/deep/lib.rs:1:// needle\n\n{note}"));
    assert_eq!(context, "src/main.rs-1-before\nsrc/main.rs:2:fn Needle() {}\nsrc/main.rs-3-after\n");
    assert_eq!(files, "src/deep/lib.rs\nsrc/main.rs\n");
    assert_contains_all(&none, &["No matches.", note, "built]", "binary]", "link.txt]"]);
    assert_contains_all(&invalid, &["Invalid pattern"]);
}

#[test]
fn search_outside_the_project_requires_approval_and_skips_secrets() {
    let env = create_project();
    env.write("~/.ssh/id_rsa", "needle key\n");
    let outside =
        [("grep", json!({ "pattern": "needle", "path": "~" })), ("glob", json!({ "pattern": "../home/*" }))];
    let (output, results) = env.run_tool_calls(&[], outside);
    output.assert_exit_code(3);
    results.iter().for_each(|result| assert_contains_all(result, &["needs approval"]));

    let cli_output =
        env.run(&["tools", "call", "grep", r#"{"pattern": "needle", "path": "~"}"#]).assert_exit_code(0);
    let (matches, note) = cli_output.stdout.split_once("\n\n").unwrap();
    assert_eq!(matches, format!("{}:1:needle hidden", env.resolve_path("~/elsewhere.txt").display()));
    assert_contains_all(note, &["requires approval", ".ssh/id_rsa"]);
}

#[test]
fn glob_supports_common_patterns() {
    let patterns = ["*.rs", "src/*.rs", "./src/**/l*.{rs,md}", "**/*.yml", "src/main.rs", "*.none"];
    let (_, results) =
        create_project().run_tool_calls(&[], patterns.map(|pattern| ("glob", json!({ "pattern": pattern }))));
    let expected = [
        "src/deep/lib.rs\nsrc/main.rs",
        "src/main.rs",
        "src/deep/lib.rs",
        ".github/ci.yml",
        "src/main.rs",
        "No file matches.\n[Ignored, so not searched unless given as `path`: built]",
    ];
    assert_eq!(results, expected);
}

/// Serves pages on loopback until the test ends, and returns the port.
fn start_http_server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
            stream.set_write_timeout(Some(TEST_TIMEOUT)).unwrap();
            let head =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let html = "200 OK\r\nContent-Type: text/html; charset=ISO-8859-1";
            let (head, body): (String, Vec<u8>) = match Vec::from_iter(head)[0].split(' ').nth(1).unwrap() {
                "/page" => (html.into(), b"<script>x()</script><h1>Caf\xe9</h1><a href='/a'>link</a>".into()),
                "/meta" => {
                    ("200 OK\r\nContent-Type: text/html".into(), b"<meta charset=koi8-r>\xcd\xc9\xd2".into())
                }
                "/deep" => (html.into(), format!("{}bottom", "<div><b>".repeat(1_000)).into()),
                "/endless" => (html.into(), "<div>".repeat(1_000_000).into()),
                "/nested" => (html.into(), format!("{}bottom", "<ul><li>".repeat(95)).into()),
                "/huge" => ("200 OK".into(), vec![b'a'; 11 << 20]),
                "/moved" => ("302 Found\r\nLocation: /page".into(), Vec::new()),
                "/away" => (format!("302 Found\r\nLocation: http://localhost:{port}/page"), Vec::new()),
                _ => ("404 Not Found".into(), b"no such page".into()),
            };
            let head =
                format!("HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    port
}

#[test]
fn fetch_returns_markdown_and_stays_on_the_approved_host() {
    let (env, port) = (create_environment(), start_http_server());
    let fetch = |page| ("fetch", json!({ "url": format!("http://127.0.0.1:{port}/{page}") }));
    env.run_tool_calls(&[], [fetch("page")]).0.assert_exit_code(3);

    let pages = ["meta", "page", "moved", "away", "missing", "huge", "nested", "deep", "endless"];
    let (output, [meta, page, moved, other_host, missing, huge, nested, deep, endless]) =
        env.run_tool_calls(&["--allow", "fetch(127.0.0.1)"], pages.map(fetch));
    output.assert_exit_code(0);
    assert_eq!([page, moved], ["# Café\n\n[link](/a)"; 2]);
    assert_eq!(meta, "мир");
    assert_contains_all(&other_host, &["another host", "localhost"]);
    assert_contains_all(&missing, &["404", "no such page"]);
    assert_contains_all(&huge, &["limit of 10 MiB"]);
    assert_contains_all(&endless, &["Cannot read the page", "limit of 5 s or 512 MiB"]);
    assert_contains_all(&nested, &["bottom"]);
    assert_contains_all(&deep, &["Cannot read the page", "200"]);
}

#[test]
fn search_handles_glob_filters_special_names_and_long_lines() {
    let env = create_project();
    env.write("app/[id]/page.tsx", format!("{} far away", "x ".repeat(1_000)));
    let grep_files_call = |path: &str, glob: &str| {
        ("grep", json!({ "pattern": "eedle", "path": path, "glob": glob, "files_only": true }))
    };
    let (_, [from_cwd, negated, listed, binary, route, long]) = env.run_tool_calls(
        &["--deny", "read(private/**)"],
        [
            grep_files_call("src", "src/deep/*.rs"),
            grep_files_call(".", "!*.rs"),
            grep_files_call(".", "lib.rs, *.yml"),
            grep_files_call("binary", ""),
            ("glob", json!({ "pattern": "app/[id]/page.tsx" })),
            ("grep", json!({ "pattern": "far away" })),
        ],
    );
    let expected = [
        "src/deep/lib.rs\n",
        ".github/ci.yml\n\n[Not searched, because reading is denied or requires approval: .env, private/notes.md]",
        ".github/ci.yml\nsrc/deep/lib.rs\n",
        "binary\n",
        "app/[id]/page.tsx",
    ];
    assert_eq!([from_cwd, negated, listed, binary, route], expected);
    let long = long.split_inclusive('\n').next().unwrap();
    assert!(long.ends_with("far away\n") && long.len() < 500, "{long}");
}
