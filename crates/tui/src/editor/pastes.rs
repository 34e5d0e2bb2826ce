//! Storage for long pastes and images, which the editor shows as short placeholders.

use std::ops::Range;

use base64::{Engine, prelude::BASE64_STANDARD};
use tenon_protocol::Content;

use crate::render::format_count;

const MAX_INLINE_LINES: usize = 10;
const MAX_INLINE_BYTES: usize = 1500;

#[derive(Default)]
pub struct PasteStore {
    entries: Vec<(String, Content)>,
    last_id: usize,
}

impl PasteStore {
    /// Returns the text to insert into the editor: `text` itself if it is short, else a placeholder.
    pub fn add_text(&mut self, text: &str) -> String {
        match text.lines().count() {
            ..=MAX_INLINE_LINES if text.len() <= MAX_INLINE_BYTES => text.into(),
            line_count => self.add_entry(
                "Pasted",
                &format!(", {}", format_count(line_count, "line")),
                Content::from_text(text),
            ),
        }
    }

    pub fn add_image(&mut self, png: &[u8]) -> String {
        self.add_entry(
            "Image",
            "",
            Content::Image { media_type: "image/png".into(), data: BASE64_STANDARD.encode(png) },
        )
    }

    fn add_entry(&mut self, kind: &str, size_suffix: &str, content: Content) -> String {
        self.last_id += 1;
        let placeholder = format!("[{kind} #{}{size_suffix}]", self.last_id);
        self.entries.push((placeholder.clone(), content));
        placeholder
    }

    fn find_placeholders<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (Range<usize>, &'a Content)> {
        text.match_indices('[').filter_map(move |(offset, _)| {
            let (name, content) = self.entries.iter().find(|(name, _)| text[offset..].starts_with(name))?;
            Some((offset..offset + name.len(), content))
        })
    }

    /// Returns the byte range of the placeholder that `cursor` is inside or directly after.
    pub fn placeholder_at(&self, text: &str, cursor: usize) -> Option<Range<usize>> {
        self.find_placeholders(text)
            .map(|(range, _)| range)
            .find(|range| range.start < cursor && cursor <= range.end)
    }

    pub fn is_text(&self, placeholder: &str) -> bool {
        self.find_placeholders(placeholder).any(|(_, content)| content.as_text().is_some())
    }

    /// Returns `text` with each text placeholder replaced by its content. Image placeholders remain.
    pub fn expand_placeholders(&self, text: &str) -> String {
        let (mut expanded, mut copied_length) = (String::new(), 0);
        for (range, content) in self.find_placeholders(text) {
            expanded.extend([
                &text[copied_length..range.start],
                content.as_text().unwrap_or(&text[range.clone()]),
            ]);
            copied_length = range.end;
        }
        expanded + &text[copied_length..]
    }

    /// Returns the images whose placeholders occur in `text`. They stay stored until the next prompt, in
    /// case this prompt is returned to the editor.
    pub fn take_images(&mut self, text: &str) -> Vec<Content> {
        self.entries.retain(|(name, _)| text.contains(name));
        self.entries
            .iter()
            .map(|(_, content)| content)
            .filter(|content| content.as_text().is_none())
            .cloned()
            .collect()
    }
}
