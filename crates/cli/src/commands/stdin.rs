//! Reads piped standard input.

use std::{
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result};
use tenon_config::files::{self, MAX_TEXT_BYTES};

/// The name that error messages use for stdin instead of a file name.
pub const DISPLAY_NAME: &str = "standard input";

/// Reads stdin to EOF as text. The size limit for text files applies.
pub fn read_text() -> Result<String> {
    let mut bytes = Vec::new();
    let read_result = io::stdin().take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes);
    read_result
        .and_then(|length| {
            if length as u64 > MAX_TEXT_BYTES { Err(files::too_large_error(MAX_TEXT_BYTES)) } else { Ok(()) }
        })
        .with_context(|| format!("cannot read {DISPLAY_NAME}"))?;
    Ok(files::decode_text(Path::new(DISPLAY_NAME), &bytes)?)
}
