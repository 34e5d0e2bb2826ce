//! Parses the unified diffs in events into the old and new text that ACP requires.

/// A changed region with its context lines.
#[derive(Debug, PartialEq)]
pub struct Hunk {
    /// The 1-based start line in the new file.
    pub line: u32,
    /// `None` if the file was empty or did not exist.
    pub old: Option<String>,
    pub new: String,
}

pub fn parse_hunks(unified: &str) -> Vec<Hunk> {
    let mut hunks: Vec<Hunk> = Vec::new();
    let mut lines = unified.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        if let Some((old, new)) = line.strip_prefix("@@ -").and_then(|ranges| ranges.split_once(" +")) {
            let start = new.split([',', ' ']).next().and_then(|start| start.parse().ok());
            let old = (old != "0,0").then(String::new);
            hunks.push(Hunk { line: start.unwrap_or(1).max(1), old, new: String::new() });
        } else if let (Some(hunk), Some((prefix, mut text))) = (hunks.last_mut(), line.split_at_checked(1)) {
            if lines.next_if(|next| next.starts_with('\\')).is_some() {
                text = text.strip_suffix('\n').unwrap_or(text);
            }
            if let (" " | "-", Some(old)) = (prefix, &mut hunk.old) {
                old.push_str(text);
            }
            if let " " | "+" = prefix {
                hunk.new.push_str(text);
            }
        }
    }
    hunks
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use similar::TextDiff;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn applying_hunks_to_old_text_yields_new_text(old in TEXT, new in TEXT) {
            let unified = TextDiff::from_lines(&old, &new).unified_diff().context_radius(1).to_string();
            let mut patched = old.clone();
            for hunk in parse_hunks(&unified) {
                let start: usize = patched.split_inclusive('\n').take(hunk.line as usize - 1).map(str::len).sum();
                let before = hunk.old.unwrap_or_default();
                prop_assert!(patched[start..].starts_with(&before), "{unified}");
                patched.replace_range(start..start + before.len(), &hunk.new);
            }
            prop_assert_eq!(patched, new);
        }

        #[test]
        fn arbitrary_text_parses_without_panic(text in "(@@ -|[0-9,é+\\\\ \n-]){0,40}") {
            prop_assert!(parse_hunks(&text).len() <= text.matches("@@ -").count());
        }
    }

    /// Generates lines that resemble diff syntax, and a last line that may lack a newline.
    const TEXT: &str = "((a|b|é|-a|\\+b|\\\\|@@ -1 \\+1 @@|)\r?\n){0,14}(a|b|)";
}
