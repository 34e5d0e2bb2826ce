//! Markdown formatting. Editors render Markdown, so text from files, tools and servers is wrapped in code
//! spans or blocks to keep it literal.

use tenon_protocol::{Panel, PanelRow, escape_control_chars, make_backtick_fence, truncate_chars};

const MAX_DETAILS_CHARS: usize = 2_000;

pub fn format_code_block(language: &str, text: &str) -> String {
    let fence = make_backtick_fence(text, 3);
    format!("{fence}{language}\n{}\n{fence}", escape_control_chars(text.trim_end_matches('\n')))
}

/// Formats `text` as an inline code span, with newlines replaced by spaces.
pub fn format_code_span(text: &str) -> String {
    let (ticks, padding) = (make_backtick_fence(text, 1), if text.contains('`') { " " } else { "" });
    format!("{ticks}{padding}{}{padding}{ticks}", escape_control_chars(text).replace('\n', " "))
}

/// Formats `panel` with every row expanded and its actions as slash commands, since the text is not clickable.
pub fn format_panel(panel: &Panel) -> String {
    let format_row = |PanelRow { label, summary, details, actions, .. }: &PanelRow| {
        let mut text = format!("\n\n**{}**", format_code_span(label));
        if !summary.is_empty() {
            text += &format!(" {}", format_code_span(summary));
        }
        for action in actions {
            text += &format!(" · {}: {}", action.label, format_code_span(&action.command));
        }
        if !details.trim().is_empty() {
            text += &format!("\n{}", format_code_block("", &truncate_chars(details, MAX_DETAILS_CHARS)));
        }
        text
    };
    format!("### {}{}", panel.title, String::from_iter(panel.rows.iter().map(format_row)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_escape_a_code_block_or_span() {
        assert_eq!(format_code_block("sh", "ls\n"), "```sh\nls\n```");
        assert_eq!(format_code_block("", "```\n![](x)\u{1b}"), "````\n```\n![](x)\\u{1b}\n````");
        assert_eq!(format_code_span("a\n\n# b"), "`a  # b`");
        assert_eq!(format_code_span("`a"), "`` `a ``");
    }
}
