//! Code shared by `edit` and `write`: decoding a file in any encoding, and replacing its contents safely.

use std::{borrow::Cow, io, path::PathBuf, time::Duration};

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use similar::TextDiff;
use tenon_config::files;
use tenon_platform::blocking::run_blocking;
use tenon_protocol::{ToolDisplay, ToolOutput, truncate_chars};

use super::{
    ToolContext, ToolError, ToolResult,
    read_tracker::{MAX_FILE_BYTES, ReadState, Replacement},
};

/// The maximum length of a diff that is displayed.
const MAX_DIFF_CHARS: usize = 200_000;

/// Returns the encoding of `bytes`, their byte order mark, and the rest.
fn split_bom(bytes: &[u8]) -> (&'static Encoding, &[u8], &[u8]) {
    let (encoding, length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    (encoding, &bytes[..length], &bytes[length..])
}

/// Returns the contents after the byte order mark. UTF-16 is converted to UTF-8, or yields `None` if it is
/// invalid. Other encodings are unchanged.
fn decode_text(bytes: &[u8]) -> Option<Cow<'_, [u8]>> {
    let (encoding, _, bytes) = split_bom(bytes);
    if encoding == UTF_8 {
        return Some(bytes.into());
    }
    Some(
        encoding.decode_without_bom_handling_and_without_replacement(bytes)?.into_owned().into_bytes().into(),
    )
}

/// A file's contents before a change.
pub struct OriginalFile {
    /// The path as given in the tool's arguments.
    pub name: String,
    pub path: PathBuf,
    /// `None` if the file does not exist.
    bytes: Option<Vec<u8>>,
    pub read_state: ReadState,
}

impl OriginalFile {
    pub fn open(name: &str, cx: &ToolContext) -> Result<Self, ToolError> {
        let path = files::real_path(&cx.runtime.paths.resolve(name));
        let bytes = match files::read_limited(&path, MAX_FILE_BYTES) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            bytes => Some(bytes.map_err(|cause| ToolError::OpenForChange { path: name.into(), cause })?),
        };
        let read_state = bytes
            .as_ref()
            .map_or(ReadState::Unread, |bytes| cx.call_context.read_tracker.get_read_state(&path, bytes));
        if read_state == ReadState::Changed {
            return Err(ToolError::StaleRead { path: name.into() });
        }
        Ok(Self { name: name.into(), path, bytes, read_state })
    }

    pub fn exists(&self) -> bool {
        self.bytes.is_some()
    }

    /// Returns `true` if the file is missing or has no bytes.
    pub fn is_empty(&self) -> bool {
        self.bytes.as_ref().is_none_or(Vec::is_empty)
    }

    pub fn decode_text(&self) -> Result<Cow<'_, [u8]>, ToolError> {
        decode_text(self.bytes.as_deref().unwrap_or_default())
            .ok_or_else(|| ToolError::InvalidUtf16 { path: self.name.clone() })
    }

    /// Prepares to replace the contents with `text`, which is encoded like the result of
    /// [`decode_text`]. `inserted_text` is the part of `text` that the caller supplied.
    pub fn prepare_change(
        self,
        text: Vec<u8>,
        inserted_text: &str,
        cx: &ToolContext,
    ) -> Result<FileChange, ToolError> {
        let old = self.decode_text()?;
        let before = String::from_utf8_lossy(&old);
        if let Some(placeholder) = cx
            .runtime
            .redactor
            .find_placeholder(inserted_text)
            .filter(|placeholder| !before.contains(placeholder))
        {
            return Err(ToolError::PlaceholderInText { placeholder });
        }
        if matches!(before, Cow::Owned(_)) && !inserted_text.is_ascii() {
            return Err(ToolError::MixedEncodings { path: self.name.clone() });
        }
        let after = String::from_utf8_lossy(&text);
        let diff = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(&*before, &*after);
        let unified = truncate_chars(&diff.unified_diff().to_string(), MAX_DIFF_CHARS).into_owned();
        let (encoding, bom, _) = split_bom(self.bytes.as_deref().unwrap_or_default());
        let to_bytes = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        let mut bytes = bom.to_vec();
        match encoding == UTF_8 {
            true => bytes.extend(&text),
            false => bytes.extend(after.encode_utf16().flat_map(to_bytes)),
        }
        let detail =
            ToolDisplay::Diff { path: cx.runtime.paths.display_relative(&self.path).into(), unified };
        let replacement = Replacement::from_texts(&old, &text);
        let is_caller_text =
            memchr::memmem::find(inserted_text.as_bytes(), &text[replacement.new.clone()]).is_some();
        Ok(FileChange { original: self, bytes, replacement, is_caller_text, detail })
    }
}

/// A validated change that has not been written yet.
pub struct FileChange {
    original: OriginalFile,
    bytes: Vec<u8>,
    replacement: Replacement,
    /// Whether the caller supplied all of the new bytes. With `replace_all`, they include the text between matches.
    is_caller_text: bool,
    pub detail: ToolDisplay,
}

impl FileChange {
    pub fn apply(self, summary: String, cx: &ToolContext) -> Result<ToolResult, ToolError> {
        let Self { original, bytes, replacement, is_caller_text, detail } = self;
        if let Some(session) = &cx.call_context.session {
            session
                .record_change(&original.path, original.bytes.as_deref(), &bytes)
                .map_err(ToolError::RecordChange)?;
        }
        files::write_preserving_metadata(&original.path, &bytes)
            .map_err(|cause| ToolError::Write { path: original.name.clone(), cause })?;
        let tracker = &cx.call_context.read_tracker;
        if original.is_empty() {
            tracker.record_received(&original.path, &bytes, replacement.new);
        } else {
            // An edit does not show the rest of the file, so the unread parts stay unread.
            tracker.record_replacement(&original.path, &bytes, &replacement, |ranges| {
                is_caller_text || ranges.contains_range(&replacement.old)
            });
        }
        Ok(ToolOutput { detail: Some(detail), ..ToolOutput::from_text(summary) }.into())
    }
}

/// A file's contents after an edit and before that edit's `afterTool` hooks run.
pub struct EditedFile {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl EditedFile {
    pub async fn read(path: PathBuf) -> Option<Self> {
        run_blocking(move || {
            files::read_limited(&path, MAX_FILE_BYTES).ok().map(|bytes| Self { path, bytes })
        })
        .await
    }

    /// Treats changes made by hooks, such as a formatter, as part of the edit, for both the stale-read check
    /// and undo. They cannot be told apart from a concurrent save by the user, so `write` treats them as unread,
    /// and undo keeps a copy.
    pub async fn adopt_changes(self, cx: &ToolContext) {
        let cx = cx.clone();
        run_blocking(move || self.record_current_contents(&cx)).await;
    }

    fn record_current_contents(&self, cx: &ToolContext) {
        let current_bytes = files::read_limited(&self.path, MAX_FILE_BYTES).ok();
        let Some(current_bytes) = current_bytes.filter(|current_bytes| *current_bytes != self.bytes) else {
            return;
        };
        let tracker = &cx.call_context.read_tracker;
        if let ReadState::Unchanged(_) = tracker.get_read_state(&self.path, &self.bytes)
            && let Some((old, new)) = decode_text(&self.bytes).zip(decode_text(&current_bytes))
        {
            tracker.record_replacement(
                &self.path,
                &current_bytes,
                &Replacement::from_texts(&old, &new),
                |_| false,
            );
        }
        if let Some(session) = &cx.call_context.session
            && let Err(error) = session.record_change(&self.path, Some(&self.bytes), &current_bytes)
        {
            cx.call_context.emit_warning(error.to_string());
        }
    }
}
