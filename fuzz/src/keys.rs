//! Fuzzes the terminal input decoder and the parser of key names.

use tenon_tui::{Decoder, Key, TerminalInput};

/// Returns each decoded input with the bytes that encoded it.
fn decode_bytes(bytes: &[u8], chunk_size: usize) -> Vec<(TerminalInput, Vec<u8>)> {
    let mut decoder = Decoder::default();
    bytes.chunks(chunk_size).for_each(|chunk| decoder.push_bytes(chunk));
    let inputs = decoder.take_inputs();
    assert!(decoder.is_empty(), "input remained in the decoder's buffer");
    inputs.into_iter().map(|decoded| (decoded.input, decoded.bytes)).collect()
}

pub fn check_input(bytes: &[u8]) {
    let inputs = decode_bytes(bytes, usize::MAX);
    assert!(inputs.iter().flat_map(|(_, bytes)| bytes).eq(bytes), "bytes were lost or repeated");
    for chunk_size in [1, 7] {
        assert_eq!(decode_bytes(bytes, chunk_size), inputs, "the decoded input depends on the chunk size");
    }
    let keys = inputs.iter().filter_map(|(input, _)| match *input {
        TerminalInput::Key(key) => Some(key),
        _ => None,
    });
    for key in keys.chain(str::from_utf8(bytes).ok().and_then(|name| name.parse::<Key>().ok())) {
        assert_eq!(key.to_string().parse(), Ok(key), "the name that `keytest` prints binds another key");
    }
}
