//! Replaces text in bytes of any ASCII-compatible encoding, preserving their line endings.

use memchr::{memchr, memchr_iter, memmem, memrchr};

use crate::tools::read_tracker::MAX_FILE_BYTES;

pub struct SpliceResult {
    pub text: Vec<u8>,
    pub replacement_count: usize,
    pub first_line: usize,
}

#[derive(Debug, PartialEq)]
pub enum SpliceError {
    NotFound,
    Ambiguous { lines: Vec<usize> },
    InsideCharacter { line: usize },
    TooLarge,
}

/// Text with each CRLF converted to LF, and the data needed to map offsets back to the original.
struct NormalizedText {
    text: Vec<u8>,
    /// The offset in `text` of each LF that was preceded by a CR.
    crlf_offsets: Vec<usize>,
}

impl NormalizedText {
    fn new(original: &[u8]) -> Self {
        let (mut text, mut crlf_offsets, mut copied_end) =
            (Vec::with_capacity(original.len()), Vec::new(), 0);
        for offset in memmem::find_iter(original, "\r\n") {
            text.extend(&original[copied_end..offset]);
            crlf_offsets.push(text.len());
            copied_end = offset + 1;
        }
        text.extend(&original[copied_end..]);
        Self { text, crlf_offsets }
    }

    fn original_offset(&self, offset: usize) -> usize {
        offset + self.crlf_offsets.partition_point(|&line_end| line_end < offset)
    }

    /// Whether the line at `offset` ends in CRLF. An unterminated last line uses the previous line's ending.
    fn is_crlf(&self, offset: usize) -> bool {
        let end = memchr(b'\n', &self.text[offset..])
            .map(|end| offset + end)
            .or_else(|| memrchr(b'\n', &self.text));
        end.is_some_and(|end| self.crlf_offsets.binary_search(&end).is_ok())
    }

    fn line_number_at(&self, offset: usize) -> usize {
        memchr_iter(b'\n', &self.text[..offset]).count() + 1
    }
}

/// Replaces `old`, which must not be empty, with `new`. Their common prefix and suffix are not rewritten, so
/// in a file with mixed line endings those lines keep their original endings.
pub fn replace_text(
    original: &[u8],
    old: &str,
    new: &str,
    replace_all: bool,
) -> Result<SpliceResult, SpliceError> {
    // If `old` and `new` differ only in line endings, the edit targets those, so skip normalization.
    let is_literal = NormalizedText::new(old.as_bytes()).text == NormalizedText::new(new.as_bytes()).text;
    let normalize = |text: &[u8]| {
        if is_literal {
            NormalizedText { text: text.into(), crlf_offsets: Vec::new() }
        } else {
            NormalizedText::new(text)
        }
    };
    let (file, old, new) =
        (normalize(original), normalize(old.as_bytes()).text, normalize(new.as_bytes()).text);
    // In Shift-JIS, GBK and Big5, what looks like ASCII can be the second byte of a character.
    let may_be_trail_byte = str::from_utf8(original).is_err() && matches!(old[0], b'0'..=b'9' | b'@'..=b'~');
    let finder = memmem::Finder::new(&old);
    let first = finder.find(&file.text).ok_or(SpliceError::NotFound)?;
    // Overlapping matches count: `aa` in `aaa` is ambiguous.
    let find_next =
        |&offset: &usize| finder.find(&file.text[offset + 1..]).map(|distance| offset + 1 + distance);
    if !replace_all && find_next(&first).is_some() {
        let lines = std::iter::successors(Some(first), find_next)
            .take(10)
            .map(|offset| file.line_number_at(offset))
            .collect();
        return Err(SpliceError::Ambiguous { lines });
    }

    let prefix_length = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let reversed_pairs = old[prefix_length..].iter().rev().zip(new[prefix_length..].iter().rev());
    let suffix_length = reversed_pairs.take_while(|(a, b)| a == b).count();
    let inserted = &new[prefix_length..new.len() - suffix_length];

    let (mut text, mut copied_end, mut replacement_count) = (Vec::with_capacity(original.len()), 0, 0);
    let mut uses_crlf = None;
    for offset in finder.find_iter(&file.text) {
        if may_be_trail_byte && file.text[..offset].last().is_some_and(|byte| !byte.is_ascii()) {
            return Err(SpliceError::InsideCharacter { line: file.line_number_at(offset) });
        }
        let (start, end) = (offset + prefix_length, offset + old.len() - suffix_length);
        let between = &original[copied_end..file.original_offset(start)];
        // Detect the ending once per line. Otherwise many matches on one long line would take quadratic time.
        if uses_crlf.is_none() || between.contains(&b'\n') || old.contains(&b'\n') {
            uses_crlf = Some(file.is_crlf(start));
        }
        text.extend(between);
        for &byte in inserted {
            text.extend((byte == b'\n' && uses_crlf == Some(true)).then_some(b'\r'));
            text.push(byte);
        }
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(SpliceError::TooLarge);
        }
        (copied_end, replacement_count) = (file.original_offset(end), replacement_count + 1);
    }
    text.extend(&original[copied_end..]);
    Ok(SpliceResult { text, replacement_count, first_line: file.line_number_at(first + prefix_length) })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Generates bytes without `%` or `#`, with many line endings and invalid UTF-8 sequences.
    fn arbitrary_surrounding_bytes() -> impl Strategy<Value = Vec<u8>> {
        let fragments = prop::sample::select(vec![&b"\r\n"[..], b"\n", b"\r", b"a", b"\xe9", b"\xff", b" "]);
        prop::collection::vec(fragments, 0..12).prop_map(|fragments| fragments.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_the_match_changes(before in arbitrary_surrounding_bytes(), after in arbitrary_surrounding_bytes(), crlf: bool) {
            let ending = if crlf { "\r\n" } else { "\n" };
            let file = |middle: String| [&before[..], middle.as_bytes(), &after[..]].concat();
            let spliced = replace_text(&file(format!("%1{ending}%2")), "%1\n%2", "#1\n#x\n#2", false).unwrap();
            prop_assert_eq!(spliced.text, file(format!("#1{ending}#x{ending}#2")));
        }
    }
}
