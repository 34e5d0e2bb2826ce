//! Operating system calls behind a portable interface.
//!
//! The implementation supports Linux and macOS. No public signature contains a Unix type, so a port to
//! another system replaces function bodies and private fields without changing the callers.

pub mod blocking;
pub mod browser;
pub mod clipboard;
pub mod directories;
mod fingerprint;
pub mod fs;
pub mod lock;
pub mod memory;
pub mod pipe;
pub mod process;
pub mod random;
pub mod signal;
pub mod staged_file;
pub mod terminal;

pub use fingerprint::FileFingerprint;
