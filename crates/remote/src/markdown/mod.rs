//! Markdown as a tree of nodes, which the page converts to DOM nodes without parsing any markup.

mod stream;
mod tree;

pub use stream::{MarkdownStream, StreamUpdate};
pub use tree::{ElementKind, Node, parse_markdown};
