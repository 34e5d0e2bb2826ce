//! Plugins, skills, commands, subagent files and other agents' formats.
//!
//! Loading produces one immutable [`ExtensionSnapshot`] and executes nothing. This crate translates every
//! other agent's format into Tenon's own types.

mod body;
pub mod claude;
mod components;
mod cursor;
mod disk;
pub mod enablement;
mod entry;
mod entry_parser;
mod expand;
mod front_matter;
mod front_matter_keys;
pub mod import;
pub mod install;
mod layout;
mod near_misses;
mod origin;
mod plugin;
mod reader;
mod receipt;
mod render;
pub mod scaffold;
mod servers;
mod snapshot;
mod standard;

pub use components::Components;
pub use disk::ChangeTracker;
pub use entry::{Entry, EntryKind};
pub use expand::PromptPart;
// For the fuzz target.
#[doc(hidden)]
pub use front_matter::Document;
pub use origin::Scope;
pub use plugin::{Plugin, PluginState};
pub use snapshot::{AmbiguousName, DiscoveredExtensions, ExtensionSnapshot};
