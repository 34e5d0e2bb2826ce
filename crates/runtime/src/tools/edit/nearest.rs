//! Finds the text most similar to an `old_string` that did not match.

use std::collections::HashMap;

use tenon_protocol::truncate_chars;

const MAX_HINT_LINES: usize = 30;
/// The number of leading characters by which lines are compared.
const MAX_COMPARED_CHARS: usize = 200;
/// A line that repeats more often than this does not help to locate the match.
const MAX_VOTES_PER_LINE: usize = 8;
const MAX_SEARCHED_LINES: usize = 200_000;

/// Formats the lines of `text` that are most similar to `expected`, with line numbers as in `read`.
/// `has_placeholder` is whether `expected` contains the placeholder of a redacted credential.
pub fn format_hint(text: &str, expected: &str, has_placeholder: bool) -> Option<String> {
    let (lines, expected_lines): (Vec<_>, Vec<_>) = (text.lines().collect(), expected.lines().collect());
    let start = find_by_shared_lines(&lines, &expected_lines)
        .or_else(|| find_by_similarity(&lines, &expected_lines))?;
    let nearest_lines = &lines[start..lines.len().min(start + expected_lines.len())];
    let cause = if nearest_lines
        .iter()
        .flat_map(|line| line.split_whitespace())
        .eq(expected.split_whitespace())
    {
        "It differs only in whitespace from"
    } else if expected.contains('\u{fffd}') || has_placeholder {
        "Redacted credentials and bytes that are not UTF-8 cannot be matched, so edit around them. The nearest text is"
    } else {
        "The nearest text is"
    };
    let numbered = (start + 1..).zip(nearest_lines).take(MAX_HINT_LINES);
    let formatted_lines = numbered.map(|(number, line)| format!("\n{number}\t{}", truncate_at_word(line)));
    Some(format!("{cause}:{}", String::from_iter(formatted_lines)))
}

/// Truncates a long line at a word boundary, because a partial credential would escape redaction.
fn truncate_at_word(line: &str) -> String {
    let truncated = truncate_chars(line, 500);
    if truncated.len() == line.len() {
        line.into()
    } else {
        truncated.trim_end_matches(|c: char| !c.is_whitespace()).to_owned() + "…"
    }
}

/// Returns the start index at which `lines` best matches `expected`, ignoring leading and trailing
/// whitespace.
fn find_by_shared_lines(lines: &[&str], expected: &[&str]) -> Option<usize> {
    let mut offsets: HashMap<&str, Vec<usize>> = HashMap::new();
    for (offset, line) in expected.iter().enumerate().filter(|(_, line)| line.trim().len() > 2) {
        offsets.entry(line.trim()).or_default().push(offset);
    }
    let mut votes: HashMap<usize, usize> = HashMap::new();
    for (index, line) in lines.iter().enumerate() {
        for offset in offsets.get(line.trim()).into_iter().flatten().take(MAX_VOTES_PER_LINE) {
            *votes.entry(index.saturating_sub(*offset)).or_default() += line.trim().len();
        }
    }
    votes.into_iter().max_by_key(|&(start, votes)| (votes, std::cmp::Reverse(start))).map(|(start, _)| start)
}

/// Returns the start index implied by the line most similar to the longest line of `expected`.
fn find_by_similarity(lines: &[&str], expected: &[&str]) -> Option<usize> {
    let (offset, anchor_line) = expected.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
    let anchor_line = truncate_chars(anchor_line.trim(), MAX_COMPARED_CHARS);
    let similarity =
        |line: &&str| strsim::sorensen_dice(&truncate_chars(line.trim(), MAX_COMPARED_CHARS), &anchor_line);
    let scores = lines.iter().take(MAX_SEARCHED_LINES).map(similarity).enumerate().rev();
    let (index, score) = scores.max_by(|a, b| a.1.total_cmp(&b.1))?;
    (score > 0.3).then(|| index.saturating_sub(offset))
}
