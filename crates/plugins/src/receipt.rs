//! The install record of `tenon plugins add`.

use serde::{Deserialize, Serialize};

/// The receipt is stored inside the plugin, so that one rename replaces both.
pub(crate) const RECEIPT_FILE: &str = ".tenon-receipt.json";

/// The record of where an installed plugin came from.
#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub version: u32,
    /// A directory, or a git URL with an optional `#ref`.
    pub source: String,
    /// The plugin's name in the marketplace at `source`.
    pub entry: Option<String>,
    pub commit: Option<String>,
    /// The hash of the plugin's files.
    pub digest: String,
}
