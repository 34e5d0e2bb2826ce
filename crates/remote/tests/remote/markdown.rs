//! Tests for the Markdown node tree, and for its incremental updates.

use serde_json::json;
use tenon_remote::markdown::{ElementKind, MarkdownStream, Node, StreamUpdate, parse_markdown};

/// Formats `nodes` compactly, as `type[children]`.
fn format_nodes(nodes: &[Node]) -> String {
    let format_node = |node: &Node| match node {
        Node::Text(text) => text.clone(),
        Node::Element { kind, children } => {
            let label = match kind {
                ElementKind::Paragraph => "p".into(),
                ElementKind::Link { url } => format!("<{url}>"),
                ElementKind::List { start: Some(start) } => format!("list{start}"),
                ElementKind::TableCell { is_header: true, alignment } => format!("th-{alignment}"),
                ElementKind::TableCell { is_header: false, alignment } => format!("td-{alignment}"),
                _ => json!(kind)["type"].as_str().unwrap().into(),
            };
            format!("{label}[{}]", format_nodes(children))
        }
    };
    nodes.iter().map(format_node).collect()
}

fn measure_depth(nodes: &[Node]) -> usize {
    let depths = nodes.iter().map(|node| match node {
        Node::Text(_) => 0,
        Node::Element { children, .. } => 1 + measure_depth(children),
    });
    depths.max().unwrap_or(0)
}

fn check_cases(cases: &[(&str, &str)]) {
    for (markdown, expected) in cases {
        assert_eq!(format_nodes(&parse_markdown(markdown)), *expected, "{markdown}");
    }
}

/// Streams `markdown` in deltas of `delta_chars` characters, and returns every update.
fn collect_updates(markdown: &str, delta_chars: usize) -> Vec<StreamUpdate> {
    let (mut stream, mut updates) = (MarkdownStream::default(), Vec::new());
    for delta in Vec::from_iter(markdown.chars()).chunks(delta_chars) {
        stream.push_text(&String::from_iter(delta));
        updates.extend(stream.take_update());
    }
    updates.into_iter().chain(stream.finish()).collect()
}

#[test]
fn common_markdown_becomes_a_tree() {
    check_cases(&[
        ("**see `src/**/*.py` now**", "p[strong[see code[src/**/*.py] now]]"),
        ("Pass *args and **kwargs", "p[Pass *args and **kwargs]"),
        (
            "2 * 3 * 4, snake_case_name, *a* ~~b~~",
            "p[2 * 3 * 4, snake_case_name, emphasis[a] strikethrough[b]]",
        ),
        ("# Title\none\ntwo\n\n---\n> quote", "heading[Title]p[one\ntwo]rule[]block_quote[p[quote]]"),
        ("3. a\n   - [x] b\n4. c", "list3[item[alist[item[☑ b]]]item[c]]"),
        ("```sh\ncurl https://a.example\n```", "code_block[curl https://a.example\n]"),
        (
            "a | b\n--|--:\n`x\\|y` | 2",
            "table[table_row[th-left[a]th-right[b]]table_row[td-left[code[x|y]]td-right[2]]]",
        ),
        (" \n", ""),
    ]);
}

#[test]
fn only_http_urls_become_links() {
    check_cases(&[
        ("[Rust](https://a.example/Rust_(language))", "p[<https://a.example/Rust_(language)>[Rust]]"),
        ("(see https://a.example/f_(x)_y).", "p[(see <https://a.example/f_(x)_y>[]).]"),
        ("<http://a.example> `http://b.example`", "p[<http://a.example>[] code[http://b.example]]"),
        ("![logo](https://a.example/a.png)", "p[<https://a.example/a.png>[logo]]"),
        ("[![logo](https://a.example/a.png)](https://b.example)", "p[<https://b.example>[logo]]"),
        ("[*https://a.example*](https://b.example)", "p[<https://b.example>[emphasis[https://a.example]]]"),
        ("[a](javascript:alert(1)) [b](src/b.rs)", "p[a (javascript:alert(1)) b (src/b.rs)]"),
        (
            "![a](data:text/html,x) <JavaScript:x> file:///etc",
            "p[a (data:text/html,x) JavaScript:x file:///etc]",
        ),
    ]);
}

#[test]
fn raw_html_stays_text() {
    check_cases(&[
        ("<script>\nalert(1)\n</script>", "p[<script>\nalert(1)\n</script>]"),
        ("a <img src=x> **<b>**", "p[a <img src=x> strong[<b>]]"),
    ]);
}

#[test]
fn deep_nesting_is_flattened_without_losing_text() {
    for (prefix, suffix) in [("> ", ""), ("- ", ""), ("*a **b ", " b** a*"), ("![", "](https://a.example)")] {
        let markdown = format!("{}innermost{}\n\nafter", prefix.repeat(10_000), suffix.repeat(10_000));
        let nodes = parse_markdown(&markdown);
        let formatted = format_nodes(&nodes);
        assert!(measure_depth(&nodes) <= 18, "{prefix}");
        assert!(formatted.contains("innermost") && formatted.ends_with("p[after]"), "{prefix}");
    }
}

#[test]
fn a_stream_ends_with_the_same_tree_as_the_whole_text() {
    let markdown = "# Tïtle\none\n#two\n\n1. a\n\n2. b\n\n   c\n\n    d\n\n```\ne\n\nf\n```\ng\n\nh | i\n--|--\nj | k\n\n\
                    setext\n===\n\n    indented\n\n    code\n***\n> l\nm\r\n\r\n<div>\nn\n\n- o\n- **p";
    for delta_chars in 1..=20 {
        let mut blocks = Vec::new();
        for update in collect_updates(markdown, delta_chars) {
            if let StreamUpdate::Replace { start_index, nodes } = update {
                blocks.splice(start_index.., nodes);
            }
        }
        assert_eq!(format_nodes(&blocks), format_nodes(&parse_markdown(markdown)), "{delta_chars}");
    }
}

#[test]
fn unparsed_text_continues_the_last_block_with_its_whitespace() {
    let words = "word ".repeat(100);
    for (markdown, expected) in [(words.clone(), " next"), (format!("```\n{words}\n"), "next")] {
        let mut stream = MarkdownStream::default();
        stream.push_text(&markdown);
        assert!(matches!(stream.take_update(), Some(StreamUpdate::Replace { .. })));
        stream.push_text("next");
        assert_eq!(stream.take_update(), Some(StreamUpdate::Append { text: expected.into() }));
        assert_eq!(stream.take_update(), None);
    }
}

#[test]
fn the_size_of_a_streams_updates_is_linear_in_its_length() {
    for (start, line) in
        [("", "A paragraph.\n\n"), ("```\n", "let a = 1;\n"), ("", "- item\n"), ("", "word ")]
    {
        let [short_size, long_size] = [500, 4000].map(|line_count| {
            json!(collect_updates(&format!("{start}{}", line.repeat(line_count)), 4)).to_string().len()
        });
        // With quadratic cost, 8 times the text would need 64 times the bytes.
        assert!(long_size < short_size * 10, "{line:?}: {short_size} and {long_size} bytes");
    }
}
