//! Builds the node tree from `pulldown-cmark` events. Raw HTML stays text, and an image becomes a link.

use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{Alignment, Event, Options, Parser, Tag, TagEnd};
use serde::Serialize;
use url::Url;

/// The extensions that the terminal enables too.
const PARSER_OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
/// Deeper containers are replaced by their contents, because serializing and rendering a tree are recursive.
const MAX_DEPTH: usize = 16;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Node {
    Text(String),
    Element {
        #[serde(flatten)]
        kind: ElementKind,
        children: Vec<Node>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ElementKind {
    Paragraph,
    Heading,
    BlockQuote,
    CodeBlock,
    Rule,
    /// `start` is the first number of an ordered list.
    List {
        start: Option<u64>,
    },
    Item,
    Table,
    TableRow,
    /// `alignment` is a value of the CSS property `text-align`.
    TableCell {
        is_header: bool,
        alignment: &'static str,
    },
    Emphasis,
    Strong,
    Strikethrough,
    Code,
    /// `url` is a valid `http` or `https` URL. A link without children has no label other than `url`.
    Link {
        url: String,
    },
}

/// Returns one element for each top-level block of `markdown`.
pub fn parse_markdown(markdown: &str) -> Vec<Node> {
    parse_blocks(markdown).into_iter().map(|(_, block)| block).collect()
}

/// Returns the top-level blocks of `markdown`, each with the byte offset at which it starts.
pub(super) fn parse_blocks(markdown: &str) -> Vec<(usize, Node)> {
    let (mut builder, mut offsets) = (TreeBuilder::default(), Vec::new());
    for (event, range) in Parser::new_ext(markdown, PARSER_OPTIONS).into_offset_iter() {
        if builder.open_elements.is_empty() {
            offsets.push(range.start);
        }
        builder.handle_event(event);
    }
    offsets.into_iter().zip(builder.blocks).collect()
}

#[derive(Default)]
struct TreeBuilder {
    blocks: Vec<Node>,
    /// The ancestors of the next node, outermost first.
    open_elements: Vec<OpenElement>,
    /// The number of open tags beyond [`MAX_DEPTH`].
    excess_depth: usize,
    column_alignments: Vec<Alignment>,
    is_in_table_head: bool,
}

struct OpenElement {
    kind: ElementKind,
    children: Vec<Node>,
}

impl TreeBuilder {
    fn handle_event(&mut self, event: Event<'_>) {
        match event {
            Event::Start(_) if self.open_elements.len() == MAX_DEPTH => self.excess_depth += 1,
            Event::End(tag) if self.excess_depth > 0 => {
                self.excess_depth -= 1;
                if matches!(tag, TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Item | TagEnd::TableCell) {
                    self.append_text("\n");
                }
            }
            Event::Start(tag) => {
                let kind = self.convert_tag(tag);
                self.open_elements.push(OpenElement { kind, children: Vec::new() });
            }
            Event::End(_) => self.close_element(),
            Event::Code(code) => self.append_element(ElementKind::Code, vec![Node::Text(code.into())]),
            Event::Rule => self.append_element(ElementKind::Rule, Vec::new()),
            Event::SoftBreak | Event::HardBreak => self.append_text("\n"),
            Event::TaskListMarker(is_checked) => self.append_text(if is_checked { "☑ " } else { "☐ " }),
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.append_text(&text),
        }
    }

    fn convert_tag(&mut self, tag: Tag<'_>) -> ElementKind {
        match tag {
            Tag::Heading { .. } => ElementKind::Heading,
            Tag::BlockQuote(_) => ElementKind::BlockQuote,
            Tag::CodeBlock(_) => ElementKind::CodeBlock,
            Tag::List(start) => ElementKind::List { start },
            Tag::Item => ElementKind::Item,
            Tag::Table(alignments) => {
                self.column_alignments = alignments;
                ElementKind::Table
            }
            Tag::TableHead | Tag::TableRow => {
                self.is_in_table_head = tag == Tag::TableHead;
                ElementKind::TableRow
            }
            Tag::TableCell => {
                let column_index = self.open_elements.last().map_or(0, |row| row.children.len());
                let alignment = match self.column_alignments.get(column_index) {
                    Some(Alignment::Center) => "center",
                    Some(Alignment::Right) => "right",
                    _ => "left",
                };
                ElementKind::TableCell { is_header: self.is_in_table_head, alignment }
            }
            Tag::Emphasis => ElementKind::Emphasis,
            Tag::Strong => ElementKind::Strong,
            Tag::Strikethrough => ElementKind::Strikethrough,
            // `close_link` validates the URL.
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                ElementKind::Link { url: dest_url.into() }
            }
            // An HTML block is a paragraph of text. The other tags belong to disabled extensions.
            _ => ElementKind::Paragraph,
        }
    }

    fn close_element(&mut self) {
        let Some(OpenElement { kind, children }) = self.open_elements.pop() else { return };
        match kind {
            ElementKind::Link { url } => self.close_link(url, children),
            _ if kind == ElementKind::CodeBlock || self.is_in_link() => self.append_element(kind, children),
            _ => self.append_element(kind, children.into_iter().flat_map(split_at_urls).collect()),
        }
    }

    /// Appends a link. If `url` is not safe, or another link encloses this one, appends its text instead.
    fn close_link(&mut self, url: String, mut label: Vec<Node>) {
        if matches!(label.as_slice(), [Node::Text(text)] if *text == url) {
            label.clear();
        }
        if self.is_in_link() {
            return self.append_nodes(label);
        }
        if is_safe_url(&url) {
            return self.append_element(ElementKind::Link { url }, label);
        }
        let destination = if label.is_empty() || url.is_empty() { url } else { format!(" ({url})") };
        self.append_nodes(label);
        self.append_text(&destination);
    }

    fn is_in_link(&self) -> bool {
        self.open_elements.iter().any(|element| matches!(element.kind, ElementKind::Link { .. }))
    }

    fn append_nodes(&mut self, nodes: Vec<Node>) {
        for node in nodes {
            match node {
                Node::Text(text) => self.append_text(&text),
                Node::Element { kind, children } => self.append_element(kind, children),
            }
        }
    }

    fn append_element(&mut self, kind: ElementKind, children: Vec<Node>) {
        self.get_siblings().push(Node::Element { kind, children });
    }

    /// Adjacent text is merged, because the parser splits text at each character that could be markup.
    fn append_text(&mut self, text: &str) {
        let siblings = self.get_siblings();
        match siblings.last_mut() {
            Some(Node::Text(previous)) => previous.push_str(text),
            _ => siblings.push(Node::Text(text.into())),
        }
    }

    fn get_siblings(&mut self) -> &mut Vec<Node> {
        self.open_elements.last_mut().map_or(&mut self.blocks, |parent| &mut parent.children)
    }
}

fn is_safe_url(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

/// Converts the bare URLs in a text node to links, which CommonMark does not do.
fn split_at_urls(node: Node) -> Vec<Node> {
    let Node::Text(text) = &node else { return vec![node] };
    let mut finder = LinkFinder::new();
    let spans = finder.kinds(&[LinkKind::Url]).spans(text).map(|span| match span.as_str() {
        url if span.kind().is_some() && is_safe_url(url) => {
            Node::Element { kind: ElementKind::Link { url: url.into() }, children: Vec::new() }
        }
        text => Node::Text(text.into()),
    });
    spans.collect()
}
