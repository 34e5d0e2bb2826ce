//! Tests of the `read`, `edit` and `write` tools.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::{Value, json};
use tenon_test_support::{Api, Step, assert_contains_all};

use crate::environment::create_environment;

const FULL_MODE: &[&str] = &["--mode", "full"];

fn read_call(path: &str) -> (&'static str, Value) {
    ("read", json!({ "path": path }))
}

fn edit_call(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit", json!({ "path": path, "old_string": old, "new_string": new }))
}

fn write_call(path: &str, content: &str) -> (&'static str, Value) {
    ("write", json!({ "path": path, "content": content }))
}

fn encode_utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn edit_preserves_all_bytes_outside_the_match() {
    let [le, be] = [u16::to_le_bytes, u16::to_be_bytes];
    type Bytes<'a> = &'a [u8];
    let cases: [(&str, Bytes, &str, &str, Bytes); 13] = [
        ("crlf to lf", b"a\r\nb", "\r\n", "\n", b"a\nb"),
        ("half of a shift-jis character", b"\x83A", "A", "B", b"\x83A"),
        ("crlf", b"a\r\nb\r\nc\r\nd\r\n", "b\nc", "B\nnew\nC", b"a\r\nB\r\nnew\r\nC\r\nd\r\n"),
        ("crlf text, lf file", b"a\nb\n", "a\r\nb", "A\r\nB", b"A\nB\n"),
        ("mixed", b"a\nb\r\nc\nd\r\n", "a\nb\nc\nd", "a\nb\nX\nd", b"a\nb\r\nX\nd\r\n"),
        ("a whole crlf line", b"a\r\nb\r\nc\r\n", "b\n", "", b"a\r\nc\r\n"),
        ("no last ending", b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        ("lone cr", b"a\rb\r", "b", "c", b"a\rc\r"),
        ("bom", b"\xef\xbb\xbfa\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n"),
        ("latin-1", b"caf\xe9 = 1\n\xff", "= 1", "= 2", b"caf\xe9 = 2\n\xff"),
        ("dollars", b"x\n", "x", "$0 $& \\1", b"$0 $& \\1\n"),
        ("utf-16le", &encode_utf16("añ😀\r\nb\r\n", le), "😀\nb", "ü\nc", &encode_utf16("añü\r\nc\r\n", le)),
        ("utf-16be", &encode_utf16("a\nb", be), "b", "é", &encode_utf16("a\né", be)),
    ];
    let env = create_environment();
    cases.iter().for_each(|(name, before, ..)| env.write(name, before));
    let (_, results) =
        env.run_tool_calls(FULL_MODE, cases.map(|(name, _, old, new, _)| edit_call(name, old, new)));
    for ((name, .., after), result) in cases.into_iter().zip(results) {
        assert_eq!(fs::read(env.resolve_path(name)).unwrap(), after, "{name}: {result}");
    }
}

#[test]
fn failed_edit_reports_the_cause_and_leaves_the_file_unchanged() {
    let env = create_environment();
    let code = "fn main() {\n\tlet total = compute(1);\n\tprint(total);\n}\naaa\n";
    env.write("main.rs", code);
    env.write("latin", b"caf\xe9 x\n");
    let (_, [spacing, typo, ambiguous, overlapping, missing, mixed]) = env.run_tool_calls(
        FULL_MODE,
        [
            edit_call("main.rs", "    let total = compute(1);\n    print(total);", "x"),
            edit_call("main.rs", "let totl = compute(2);", "x"),
            edit_call("main.rs", "total", "sum"),
            edit_call("main.rs", "aa", "b"),
            edit_call("mian.rs", "a", "b"),
            edit_call("latin", "x", "é"),
        ],
    );
    assert_contains_all(
        &spacing,
        &["only in whitespace", "2\t\tlet total = compute(1);\n3\t\tprint(total);"],
    );
    assert_contains_all(&typo, &["nearest text", "2\t\tlet total = compute(1);"]);
    assert_contains_all(&ambiguous, &["lines 2, 3", "replace_all"]);
    assert_contains_all(&overlapping, &["more than once"]);
    assert_contains_all(&missing, &["Did you mean main.rs"]);
    assert_contains_all(&mixed, &["not UTF-8"]);
    assert_eq!(env.read("main.rs"), code);
}

#[test]
fn replace_all_replaces_every_occurrence() {
    let env = create_environment();
    env.write("f", "x\r\nx x\n");
    let call = ("edit", json!({ "path": "f", "old_string": "x", "new_string": "y\nz", "replace_all": true }));
    assert_contains_all(&env.run_tool_calls(FULL_MODE, [call]).1[0], &["3 places"]);
    assert_eq!(env.read("f"), "y\r\nz\r\ny\nz y\nz\n");
}

#[test]
fn unread_or_stale_file_is_not_overwritten() {
    let env = create_environment();
    env.write("f", "one\n");
    let change = ("shell", json!({ "command": "echo theirs >> f" }));
    let calls = [
        write_call("f", "mine"),
        edit_call("f", "one", "two"),
        write_call("f", "mine"),
        read_call("f"),
        change,
        write_call("f", "mine"),
        edit_call("f", "two", "three"),
    ];
    let (_, [unread, edited, still_unread, _, _, stale_write, stale_edit]) =
        env.run_tool_calls(FULL_MODE, calls);
    assert_contains_all(&edited, &["Edited"]);
    [unread, still_unread].iter().for_each(|result| assert_contains_all(result, &["not read it"]));
    [stale_write, stale_edit].iter().for_each(|result| assert_contains_all(result, &["changed since"]));
    assert_eq!(env.read("f"), "two\ntheirs\n");
}

#[test]
fn write_preserves_permissions_links_and_line_endings() {
    let env = create_environment();
    env.write("run.sh", "\u{feff}old\r\n");
    fs::set_permissions(env.resolve_path("run.sh"), fs::Permissions::from_mode(0o750)).unwrap();
    symlink("run.sh", env.resolve_path("soft")).unwrap();
    env.write("original", "old");
    fs::hard_link(env.resolve_path("original"), env.resolve_path("hard")).unwrap();
    let calls = [
        read_call("soft"),
        write_call("soft", "a\nb\n"),
        read_call("hard"),
        write_call("hard", "n"),
        write_call("deep/er/new", "x"),
    ];
    env.run_tool_calls(FULL_MODE, calls).0.assert_exit_code(0);

    assert!(env.resolve_path("soft").is_symlink());
    assert_eq!(env.read("run.sh"), "\u{feff}a\r\nb\r\n");
    assert_eq!(fs::metadata(env.resolve_path("run.sh")).unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!((env.read("original"), env.read("deep/er/new")), ("n".into(), "x".into()));
}

#[test]
fn concurrent_edits_are_all_applied() {
    let env = create_environment();
    env.write("f", String::from_iter((0..30).map(|n| format!("<{n}>"))));
    let code = "await Promise.all([...Array(30).keys()].map(n =>
        builtin.edit({ path: 'f', old_string: `<${n}>`, new_string: '.' })))";
    env.run_tool_calls(FULL_MODE, [("run_script", json!({ "code": code }))]).0.assert_exit_code(0);
    assert_eq!(env.read("f"), ".".repeat(30));
}

#[test]
fn read_numbers_lines_and_paginates() {
    let env = create_environment();
    env.write("short", "\u{feff}one\r\ntwo\r\nthree");
    env.write("wide", encode_utf16("añ\n", u16::to_le_bytes));
    env.write("long", "a line of some length\n".repeat(10_000));
    env.write("line", format!("{}END\n", "é".repeat(20_000)));
    env.write("binary", b"\x7fELF\0\0");
    env.write("empty", "");
    let (
        _,
        [full_file, part, past_end, utf16_file, long, line, line_remainder, binary, empty, directory, device],
    ) = env.run_tool_calls(
        FULL_MODE,
        [
            read_call("short"),
            ("read", json!({ "path": "short", "offset": 2, "limit": 1 })),
            ("read", json!({ "path": "short", "offset": 9, "limit": null })),
            read_call("wide"),
            read_call("long"),
            read_call("line"),
            ("read", json!({ "path": "line", "column": 35_600 })),
            read_call("binary"),
            read_call("empty"),
            read_call("."),
            read_call("/dev/zero"),
        ],
    );
    assert_eq!(full_file, "1\tone\n2\ttwo\n3\tthree\n");
    assert_eq!(part, "2\ttwo\n[More lines follow: continue with offset 3.]");
    assert_contains_all(&past_end, &["ends at line 3"]);
    assert_eq!(utf16_file, "1\tañ\n");
    assert!(long.len() <= 36_000 && long.ends_with(&format!("offset {}.]", long.lines().count())), "{long}");
    assert!(line.ends_with("é\n[Line truncated: continue with offset 1, column 35600.]"));
    assert_eq!(line_remainder, format!("1\t{}END\n", "é".repeat(20_000 - 17_800)));
    assert_contains_all(&binary, &["binary"]);
    assert_contains_all(&empty, &["empty"]);
    assert_contains_all(&directory, &["directory"]);
    assert_contains_all(&device, &["not a regular file"]);
}

/// Builds a one-pixel GIF whose header declares `width` and `height`.
fn build_gif(width: u16, height: u16) -> Vec<u8> {
    let image_data = b"\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    [&b"GIF89a"[..], &width.to_le_bytes(), &height.to_le_bytes(), image_data].concat()
}

#[test]
fn image_is_downscaled_and_sent_on_every_api() {
    for api in Api::ALL {
        let env = create_environment();
        env.write("picture.dat", build_gif(2_100, 2));
        let model = env.start_model(
            api,
            [Step::call_tool("read", read_call("picture.dat").1), Step::reply_text("seen")],
        );
        env.run(&["-p", "look"]).assert_exit_code(0);
        let request = &model.requests()[1];
        assert!(
            request.image_count() == 1 && request.contains("image/png"),
            "{api:?} did not receive the downscaled image"
        );
    }
}

#[test]
fn file_mentions_pass_the_permission_check() {
    let env = create_environment();
    env.write("my notes.txt", "the plan");
    env.write("kept.txt", "private words");
    let model = env.start_model(Api::Chat, [Step::reply_text("ok")]);
    env.run(&["-p", r#"see @"my notes.txt" and @kept.txt, mail a@b or @nobody"#, "--deny", "read(kept.txt)"])
        .assert_exit_code(0);
    let request = &model.requests()[0];
    assert!(request.contains("the plan") && request.contains("Denied") && !request.contains("private words"));
}

#[test]
fn read_state_survives_resume_and_excludes_script_reads() {
    let env = create_environment();
    ["same", "changed"].iter().for_each(|name| env.write(name, "old"));
    env.run_tool_calls(FULL_MODE, [read_call("same"), read_call("changed")]).0.assert_exit_code(0);
    env.write("changed", "old, and the user's");
    let script = json!({ "code": "return (await builtin.read({ path: 'changed' })).length" });
    let steps = [
        ("run_script", script),
        write_call("same", "new"),
        write_call("changed", "new"),
        edit_call("changed", "old", "new"),
    ];
    let _model = env.start_model(Api::Chat, [Step::call_tools(steps), Step::reply_text("ok")]);
    env.run(&["-p", "go on", "--continue", "--mode", "full"]).assert_exit_code(0);
    assert_eq!([env.read("same"), env.read("changed")], ["new", "old, and the user's"]);
}
