//! Tests for the prompt editor: newlines, pastes and completion.

use super::{
    TerminalEnvironment, in_both_views, last_prompt,
    pty::{DOWN, ENTER},
};
use crate::environment::create_environment;

#[test]
fn newline_is_decoded_in_the_kitty_xterm_and_legacy_encodings() {
    let env = create_environment();
    let model = env.start_counting_model();
    let mut tenon = env.open_terminal(&[]);
    tenon.send("a\x1b[13;2ub\x1b[27;2;13~c\x1b\rd").wait_for_text("\n  d\n");
    tenon.send("\n").wait_for_screen("a fifth row", |screen| screen.cursor_position().1 == 2);
    tenon.submit_and_wait("e", "Reply 1.");
    assert_eq!(last_prompt(&model), "a\nb\nc\nd\ne");
}

#[test]
fn bracketed_and_unbracketed_pastes_never_submit() {
    for pasted in ["\x1b[200~one\rtwo\rthree\r\x1b[201~", "one\rtwo\rthree\r", "one\r\ntwo\r\nthree\r\n"] {
        in_both_views(|env| {
            let model = env.start_counting_model();
            let mut tenon = env.open_terminal(&[]);
            tenon.send(pasted).wait_for_text("❯ one\n  two\n  three\n");
            tenon.submit_and_wait("four", "Reply 1.");
            assert_eq!((model.requests().len(), last_prompt(&model).as_str()), (1, "one\ntwo\nthree\nfour"));
        });
    }
}

#[test]
fn long_paste_becomes_a_placeholder_that_can_be_submitted_or_expanded() {
    in_both_views(|env| {
        let (model, text) = (env.start_counting_model(), "a row\n".repeat(12) + "last");
        let mut tenon = env.open_terminal(&[]);
        tenon.paste_text(&text).wait_for_texts(&["❯ [Pasted #1, 13 lines]", "tab expands the paste"]);
        tenon.submit_and_wait("", "Reply 1.");
        assert_eq!(last_prompt(&model), text);
        tenon.paste_text(&text).send("\t\x17").submit_and_wait("edited", "Reply 2.");
        assert_eq!(last_prompt(&model), text.replace("last", "edited"));
    });
}

#[test]
fn slash_suggests_commands_with_their_descriptions() {
    in_both_views(|env| {
        env.write(
            "~/.config/tenon/commands/review.md",
            "---\ndescription: Look for bugs\n---\nReview $ARGUMENTS",
        );
        let model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.send("/re").wait_for_texts(&[
            "/resume [ID]",
            "Go on with a saved session",
            "/review",
            "Look for bugs",
        ]);
        tenon.send(DOWN).send(DOWN).send("\t").submit_and_wait("the cart", "Reply 1.");
        assert_eq!(last_prompt(&model).trim(), "Review the cart");
    });
}

#[test]
fn at_sign_suggests_files_and_attaches_the_selected_one() {
    in_both_views(|env| {
        env.write("src/my cart.rs", "struct Cart;");
        env.write("target/cart.o", "");
        env.write(".gitignore", "target");
        let model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        assert!(!tenon.send("explain @cart").wait_for_text("src/my cart.rs").text().contains("cart.o"));
        tenon.send(ENTER).wait_for_text("❯ explain @\"src/my cart.rs\"");
        tenon.submit_and_wait("", "Reply 1.");
        assert!(model.requests()[0].contains("struct Cart;"));
    });
}
