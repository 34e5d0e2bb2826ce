//! Renders Markdown as styled lines.

use std::mem;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::{highlight, table::Table};
use crate::text::{ColorRole, Line, Style};

/// Block quotes and lists nested deeper than this get no further indentation.
const MAX_NESTING_DEPTH: usize = 8;

fn create_parser(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS)
}

/// Returns the byte length of the prefix of the streaming `text` that consists of complete blocks, which
/// later text cannot change.
pub fn complete_blocks_length(text: &str) -> usize {
    // Ignore a partial last line, which could still become part of the preceding block.
    let text = &text[..text.rfind('\n').map_or(0, |index| index + 1)];
    let (mut depth, mut starts) = (0, Vec::new());
    for (event, range) in create_parser(text).into_offset_iter() {
        if depth == 0 {
            starts.push(range.start);
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    match starts[..] {
        [.., _, last] => text[..last].rfind('\n').map_or(0, |index| index + 1),
        _ => 0,
    }
}

pub fn render_markdown(text: &str, width: usize) -> Vec<Line> {
    let mut writer = Writer { width, ..Writer::default() };
    let mut events = create_parser(text);
    events.by_ref().for_each(|event| writer.handle_event(event));
    writer.end_block();
    // Show link reference definitions: the reference may be in another cell, and the URL would be lost.
    let mut definitions = Vec::from_iter(events.reference_definitions().iter().map(|(_, link)| &link.span));
    definitions.sort_by_key(|span| span.start);
    for span in definitions {
        writer.emit_lines(Line::new(&text[span.clone()], Style::MUTED).wrap_words(width));
    }
    writer.lines
}

/// The line prefixes of a block quote or list item: one for its next line, and one for all later lines.
struct Margin {
    next: Line,
    continuation: Line,
}

#[derive(Default)]
struct Writer {
    width: usize,
    lines: Vec<Line>,
    line: Line,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// For each open list, the next item number, or `None` if the list is unordered.
    lists: Vec<Option<u64>>,
    /// The URLs of the open links.
    links: Vec<String>,
    /// The language and text of an open code block.
    code: Option<(String, String)>,
    table: Option<Table>,
    needs_blank_line: bool,
}

impl Writer {
    fn handle_event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start_tag(tag),
            Event::End(tag) => self.end_tag(tag),
            Event::Text(text) | Event::InlineHtml(text) => match &mut self.code {
                Some((_, code)) => code.push_str(&text),
                None => self.line.push(&text, self.style()),
            },
            Event::Code(text) => self.line.push(&text, self.style().with_role(ColorRole::Accent)),
            Event::Html(text) => {
                self.line.push(text.trim_end(), self.style());
                self.end_line();
            }
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.end_block();
                self.emit_lines(vec![Line::new(&"─".repeat(self.available_width().min(40)), Style::MUTED)]);
                self.end_block();
            }
            Event::TaskListMarker(true) => self.line.push("✓ ", Style::SUCCESS),
            Event::TaskListMarker(false) => self.line.push("○ ", Style::MUTED),
            _ => {}
        }
    }

    fn start_tag(&mut self, tag: Tag) {
        let style = self.style();
        self.styles.push(match tag {
            Tag::Heading { level: HeadingLevel::H1, .. } => style.bold().underline(),
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => style.bold(),
            Tag::Emphasis | Tag::BlockQuote(_) => style.italic(),
            Tag::Strikethrough => style.strikethrough(),
            Tag::Link { .. } | Tag::Image { .. } => style.underline(),
            _ => style,
        });
        match tag {
            Tag::BlockQuote(_) => {
                self.end_line();
                self.flush_blank_line();
                let bar = Line::new("│ ", Style::MUTED);
                self.margins.push(Margin { next: bar.clone(), continuation: bar });
            }
            Tag::List(first_number) => {
                self.end_line();
                self.lists.push(first_number);
            }
            Tag::Item => {
                self.flush_blank_line();
                let marker = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", mem::replace(number, *number + 1)),
                    _ => "• ".into(),
                };
                let next = Line::new(&marker, Style::MUTED);
                self.margins.push(Margin { continuation: Line::from_spaces(next.width()), next });
            }
            Tag::CodeBlock(kind) => {
                self.end_line();
                let info = if let CodeBlockKind::Fenced(info) = &kind { info } else { "" };
                self.code = Some((info.split([' ', ',']).next().unwrap_or_default().into(), String::new()));
            }
            Tag::Table(alignments) => {
                self.end_line();
                self.table = Some(Table { alignments, rows: Vec::new() });
            }
            Tag::TableHead | Tag::TableRow => {
                self.table.iter_mut().for_each(|table| table.rows.push(Vec::new()))
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.links.push(dest_url.into()),
            Tag::Paragraph | Tag::Heading { .. } | Tag::HtmlBlock => self.end_line(),
            _ => {}
        }
    }

    fn end_tag(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                if self.margins.last().is_some_and(|margin| margin.next != margin.continuation) {
                    self.emit_lines(vec![Line::default()]);
                }
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.needs_blank_line |= self.lists.is_empty();
            }
            TagEnd::CodeBlock => {
                let (language, code) = self.code.take().unwrap_or_default();
                let (code_width, margin) = (self.available_width().saturating_sub(2), Line::from_spaces(2));
                let lines = highlight::highlight_code(&language, &code)
                    .into_iter()
                    .flat_map(|line| line.wrap_chars(code_width));
                self.emit_lines(lines.map(|line| line.with_margin(&margin)).collect());
                self.end_block();
            }
            TagEnd::TableCell => {
                let row = self.table.as_mut().and_then(|table| table.rows.last_mut());
                row.into_iter().for_each(|row| row.push(mem::take(&mut self.line)));
            }
            TagEnd::Table => {
                let lines = self.table.take().map(|table| table.render(self.available_width()));
                self.emit_lines(lines.unwrap_or_default());
                self.end_block();
            }
            // Always show the URL, so that a label cannot disguise a link's target.
            TagEnd::Link | TagEnd::Image => {
                let label = self.line.spans().last().map(|(text, _)| text);
                if let Some(url) = self.links.pop().filter(|url| label != Some(url)) {
                    self.line.push(&format!(" ({url})"), Style::MUTED);
                }
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or(Style::PLAIN)
    }

    fn available_width(&self) -> usize {
        self.width.saturating_sub(
            self.margins.iter().take(MAX_NESTING_DEPTH).map(|margin| margin.continuation.width()).sum(),
        )
    }

    fn end_line(&mut self) {
        if self.line.width() > 0 {
            let lines = mem::take(&mut self.line).wrap_words(self.available_width());
            self.emit_lines(lines);
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        self.needs_blank_line = true;
    }

    fn flush_blank_line(&mut self) {
        if mem::take(&mut self.needs_blank_line) && !self.lines.is_empty() {
            self.emit_lines(vec![Line::default()]);
        }
    }

    fn emit_lines(&mut self, lines: Vec<Line>) {
        self.flush_blank_line();
        for mut line in lines {
            for margin in self.margins.iter_mut().take(MAX_NESTING_DEPTH).rev() {
                // A list marker counts as text, not as margin, so that copied text includes it.
                let is_text = !line.is_continuation && line.margin == 0;
                line = line.with_margin(&mem::replace(&mut margin.next, margin.continuation.clone()));
                if is_text {
                    line.margin = 0;
                }
            }
            self.lines.push(line);
        }
    }
}
