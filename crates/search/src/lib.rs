//! Ranks tools by keyword match (BM25) and embedding similarity. Performs no I/O.
//!
//! Each server has an independent [`Index`], which can be cached, shared between projects and rebuilt
//! separately. [`rank_tools`] searches any number of indexes together.

mod index;
mod lexicon;
mod names;
mod query;
mod rank;
mod rows;
mod tokenizer;
mod vector;

pub use index::{Document, Index};
pub use rank::{Hit, rank_tools};
