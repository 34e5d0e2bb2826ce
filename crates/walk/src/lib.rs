//! Parallel directory traversal for `grep`, `glob` and `@` completion.
//!
//! Inside a repository the ignore rules are git's, so a tracked file is never ignored. Outside one they are
//! ripgrep's. Git's files are parsed directly, so a repository's config cannot make a traversal run a program.

mod ignore_rules;
mod tracked_paths;
mod traversal;
mod work_queue;

pub use traversal::{Entry, EntryKind, WalkControl, walk_tree};
