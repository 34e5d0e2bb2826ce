use std::{collections::VecDeque, fmt};

/// How far a cut may move to reach a boundary.
const MAX_CUT_ADJUSTMENT_BYTES: usize = 8192;

/// A bounded output buffer. Retains the first and last bytes, and counts those discarded in between.
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    half_limit: usize,
    discarded_bytes: usize,
}

/// The part of an output that a [`Capture`] discarded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DiscardedRange {
    /// The number of bytes that precede the range.
    pub offset: usize,
    pub byte_count: usize,
    /// The length of the whole output.
    pub total_bytes: usize,
}

impl fmt::Display for DiscardedRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { offset, byte_count, total_bytes } = self;
        write!(
            f,
            "{byte_count} of {total_bytes} bytes, after the first {offset}, were discarded and are not saved"
        )
    }
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), half_limit: limit / 2, discarded_bytes: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.half_limit - self.head.len()));
        self.head.extend_from_slice(head);
        let excess = (self.tail.len() + tail.len()).saturating_sub(self.half_limit);
        let buffered_excess = excess.min(self.tail.len());
        self.tail.drain(..buffered_excess);
        self.tail.extend(&tail[excess - buffered_excess..]);
        self.discarded_bytes += excess;
    }

    /// Like [`Self::take_output`], but returns only the text.
    pub fn take_text(&mut self) -> String {
        self.take_output().0
    }

    /// Returns the captured output as text and clears the buffer. If a range was discarded, a marker line
    /// replaces it. The range extends to the nearest line or word boundaries, because redaction would not
    /// match a partial credential.
    pub fn take_output(&mut self) -> (String, Option<DiscardedRange>) {
        let Self { mut head, mut tail, discarded_bytes, .. } =
            std::mem::replace(self, Self::new(self.half_limit * 2));
        let discarded_range = (discarded_bytes > 0).then(|| {
            let total_bytes = head.len() + discarded_bytes + tail.len();
            head.truncate(head.len() - find_boundary(head.iter().rev()).unwrap_or(0));
            tail.drain(..find_boundary(tail.iter()).map_or(0, |index| index + 1));
            let (offset, byte_count) = (head.len(), total_bytes - head.len() - tail.len());
            let separator = if head.ends_with(b"\n") { "" } else { "\n" };
            head.extend(format!("{separator}[{byte_count} bytes of output were discarded here]\n").bytes());
            DiscardedRange { offset, byte_count, total_bytes }
        });
        head.extend(tail);
        (String::from_utf8_lossy_owned(head), discarded_range)
    }
}

/// Returns the index of the first newline in `bytes` or, if none is near, of the first space or quote.
fn find_boundary<'a>(bytes: impl Iterator<Item = &'a u8> + Clone) -> Option<usize> {
    let mut bytes = bytes.take(MAX_CUT_ADJUSTMENT_BYTES);
    let newline_index = bytes.clone().position(|&byte| byte == b'\n');
    newline_index.or_else(|| bytes.position(|byte| byte.is_ascii_whitespace() || b"\"'".contains(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retains_head_and_tail_and_counts_discarded_bytes() {
        let mut capture = Capture::new(8);
        capture.push(b"abc");
        capture.push(b"defghij");
        capture.push(b"kl");
        assert_eq!(capture.take_text(), "abcd\n[4 bytes of output were discarded here]\nijkl");
        capture.push("añejo".as_bytes());
        assert_eq!(capture.take_output(), ("añejo".into(), None));
    }

    #[test]
    fn cuts_leave_no_partial_token() {
        for (output, head) in [("a\nSECRET\nSECRET\nz", "a\n"), ("a SECRET SECRET z", "a \n")] {
            let mut capture = Capture::new(10);
            capture.push(output.as_bytes());
            let expected_text = format!("{head}[14 bytes of output were discarded here]\nz");
            let expected_range = DiscardedRange { offset: 2, byte_count: 14, total_bytes: 17 };
            assert_eq!(capture.take_output(), (expected_text, Some(expected_range)));
        }
    }
}
