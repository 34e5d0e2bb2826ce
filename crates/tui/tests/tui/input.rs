//! Property tests for key names and the input decoder.

use proptest::{collection::vec, prelude::*, sample::select};
use tenon_tui::{Decoder, Key, TerminalInput};

use crate::seeded_config;

/// Keys that terminals send as `CSI number ; modifiers final_byte`.
const FUNCTIONAL_KEYS: [(&str, u8, char); 13] = [
    ("up", 1, 'A'),
    ("down", 1, 'B'),
    ("right", 1, 'C'),
    ("left", 1, 'D'),
    ("home", 1, 'H'),
    ("end", 1, 'F'),
    ("insert", 2, '~'),
    ("delete", 3, '~'),
    ("pageup", 5, '~'),
    ("pagedown", 6, '~'),
    ("f1", 1, 'P'),
    ("f5", 15, '~'),
    ("f12", 24, '~'),
];

/// Generates a key's name and one of its terminal encodings.
fn key_strategy() -> impl Strategy<Value = (String, String)> {
    let named = select(&[("enter", 13), ("tab", 9), ("escape", 27), ("backspace", 127)][..]);
    let coded = prop_oneof![
        named.prop_map(|(name, code)| (name.to_owned(), code)),
        (b'a'..=b'z').prop_map(|letter| (char::from(letter).to_string(), letter)),
    ];
    (0..8u8, coded, select(&FUNCTIONAL_KEYS[..]), 0..3).prop_map(
        |(bits, (coded, code), functional, encoding)| {
            let modifier_prefix = [("ctrl+", 4), ("alt+", 2), ("shift+", 1)]
                .map(|(name, bit)| if bits & bit != 0 { name } else { "" });
            let (modifier_prefix, modifiers, (name, number, final_byte)) =
                (modifier_prefix.concat(), bits + 1, functional);
            match encoding {
                0 => (modifier_prefix + &coded, format!("\x1b[{code};{modifiers}u")),
                1 => (modifier_prefix + &coded, format!("\x1b[27;{modifiers};{code}~")),
                _ => (modifier_prefix + name, format!("\x1b[{number};{modifiers}{final_byte}")),
            }
        },
    )
}

/// Generates bytes with many fragments of escape sequences.
fn sequence_fragments_strategy() -> impl Strategy<Value = Vec<u8>> {
    let fragments = "\x1b \x1b[ \x1b] \x1bO \x1b[200~ \x1b[201~ \x1b[< 11;rgb: 1 27 57399 99999999999 ; : u ~ M \r \n \x07 é 漢";
    let fragment = select(Vec::from_iter(fragments.split(' ').map(|fragment| fragment.as_bytes().to_vec())));
    vec(prop_oneof![4 => fragment, 1 => vec(any::<u8>(), 1)], 0..30).prop_map(|fragments| fragments.concat())
}

/// Decodes `bytes`, delivered in chunks of `chunk_size` with no delay between them.
fn decode_bytes(bytes: &[u8], chunk_size: usize) -> Vec<(TerminalInput, Vec<u8>)> {
    let mut decoder = Decoder::default();
    bytes.chunks(chunk_size).for_each(|chunk| decoder.push_bytes(chunk));
    decoder.take_inputs().into_iter().map(|decoded| (decoded.input, decoded.bytes)).collect()
}

fn decode_text(text: &str, chunk_size: usize) -> Vec<TerminalInput> {
    decode_bytes(text.as_bytes(), chunk_size).into_iter().map(|(input, _)| input).collect()
}

proptest! {
    #![proptest_config(seeded_config(1000))]

    #[test]
    fn key_name_parses_in_any_case_and_order_and_displays_canonically((name, _) in key_strategy()) {
        let mut words = Vec::from_iter(name.split('+'));
        words.split_last_mut().unwrap().1.reverse();
        prop_assert_eq!(words.join("+").to_uppercase().parse::<Key>().unwrap().to_string(), name);
    }

    #[test]
    fn parsed_key_round_trips_through_display(name in "(ctrl|alt|meta|\\+){0,4}(f[0-9]{1,2}|up|space|.{0,2})") {
        if let Ok(key) = name.parse::<Key>() {
            prop_assert_eq!(key.to_string().parse(), Ok(key));
        }
    }

    #[test]
    fn each_encoding_decodes_to_the_named_key(keys in vec(key_strategy(), 1..6), size in 1..12usize) {
        let (names, sent): (Vec<String>, String) = keys.into_iter().unzip();
        let expected = Vec::from_iter(names.iter().map(|name| TerminalInput::Key(name.parse().unwrap())));
        prop_assert_eq!(decode_text(&sent, size), expected);
    }

    #[test]
    fn decoding_is_lossless_and_independent_of_chunk_size(bytes in sequence_fragments_strategy(), size in 1..9usize) {
        let expected = decode_bytes(&bytes, usize::MAX);
        prop_assert_eq!(&decode_bytes(&bytes, size), &expected);
        prop_assert_eq!(Vec::from_iter(expected.into_iter().flat_map(|(_, bytes)| bytes)), bytes);
    }

    #[test]
    fn bracketed_paste_is_text_regardless_of_content(text in "(\x1b\\[A|\x1b\\[200~|\x03|\n|[a-z漢])*", size in 1..9usize) {
        prop_assert_eq!(decode_text(&format!("\x1b[200~{text}\x1b[201~"), size), [TerminalInput::Paste(text)]);
    }

    #[test]
    fn unbracketed_paste_produces_no_enter_key(text in "[a-z漢]{2,9}\n[a-z漢 \t\n]{0,30}", size in 1..9usize) {
        prop_assert_eq!(decode_text(&text.replace('\n', "\r"), size), [TerminalInput::Paste(text)]);
    }
}

#[test]
fn non_ascii_uppercase_key_matches_its_name() {
    assert_eq!(decode_text("\x1bÉ", 1), [TerminalInput::Key("Alt+É".parse().unwrap())]);
}

#[test]
fn invalid_key_names_are_rejected() {
    for name in ["", "ctrl", "ctrl+", "meta+a", "f0", "f13", "ab", "a+b", "ctrl + a"] {
        assert!(name.parse::<Key>().is_err(), "{name:?}");
    }
}
