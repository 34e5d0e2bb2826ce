//! The Markdown body below the front matter. Most skills are never used, so long bodies load lazily.

use std::{
    fs::{File, Metadata},
    io::Read,
    path::Path,
};

use tenon_config::files;
use tenon_platform::{FileFingerprint, blocking::assert_blocking_allowed};
use tenon_protocol::{Diagnostic, SourceLocation};

use crate::front_matter::{self, Document};

/// The number of bytes read from each file at startup, unless its front matter is longer.
const INITIAL_READ_BYTES: u64 = 4096;

#[derive(Debug, Clone)]
pub(crate) enum Body {
    InMemory(String),
    OnDisk(ContentVersion),
}

/// The start of a Markdown file: enough to list it, including all of its front matter.
pub(crate) struct FilePrefix {
    pub text: String,
    /// The file's version if `text` is only a prefix. `None` if `text` is the entire file.
    truncated_version: Option<ContentVersion>,
}

impl FilePrefix {
    pub fn read(file: &Path, metadata: &Metadata) -> Result<Self, Diagnostic> {
        match Self::try_read_prefix(file, metadata) {
            Some(prefix) => Ok(prefix),
            None => Ok(Self { text: files::read_text(file)?.unwrap_or_default(), truncated_version: None }),
        }
    }

    /// Reads the prefix with a single `read`. Returns `None` on failure, or if it does not reach the body.
    fn try_read_prefix(file: &Path, metadata: &Metadata) -> Option<Self> {
        assert_blocking_allowed();
        let length = metadata.is_file().then_some(metadata.len().min(INITIAL_READ_BYTES))?;
        let truncated_version = (length < metadata.len()).then(|| ContentVersion::new(file, metadata));
        let mut bytes = vec![0; length as usize];
        File::open(file).ok()?.read_exact(&mut bytes).ok()?;
        if truncated_version.is_some() {
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n')?);
        }
        let text = files::decode_text(file, &bytes).ok()?;
        (truncated_version.is_none() || front_matter::reaches_body(&text))
            .then_some(Self { text, truncated_version })
    }

    /// Returns the file's body. `document` must be parsed from `self.text`.
    pub fn to_body(&self, document: &Document) -> Body {
        self.truncated_version
            .clone()
            .map_or_else(|| Body::InMemory(document.body.trim().into()), Body::OnDisk)
    }
}

impl Body {
    /// Returns the body text. Fails if `file` changed after it was listed, because the rules and hooks of the
    /// new version are not active yet.
    pub fn load_text(&self, file: &Path) -> Result<String, Diagnostic> {
        let version = match self {
            Self::InMemory(text) => return Ok(text.clone()),
            Self::OnDisk(version) => version,
        };
        let text = files::read_text(file)?;
        let is_unchanged = text.as_deref().is_some_and(|text| version.is_current(file, text));
        let changed_error = || {
            SourceLocation::from_file(file)
                .to_diagnostic("it changed during this turn", "use it again in the next turn")
        };
        Ok(Document::parse(file, &text.filter(|_| is_unchanged).ok_or_else(changed_error)?)
            .body
            .trim()
            .into())
    }
}

/// Identifies the version of a file whose body is read later.
#[derive(Debug, Clone)]
pub(crate) struct ContentVersion {
    fingerprint: FileFingerprint,
    /// The hash of the text, computed only if `fingerprint` is not stable.
    digest: Option<String>,
}

impl ContentVersion {
    fn new(file: &Path, metadata: &Metadata) -> Self {
        let fingerprint = FileFingerprint::from_metadata(Some(metadata));
        let text = if fingerprint.is_stable() { None } else { files::read_text(file).ok().flatten() };
        Self { fingerprint, digest: text.map(files::sha256_hex) }
    }

    /// Returns `true` if `text`, which was just read from `file`, belongs to this version.
    fn is_current(&self, file: &Path, text: &str) -> bool {
        match &self.digest {
            Some(digest) => *digest == files::sha256_hex(text),
            None => self.fingerprint.matches(&FileFingerprint::from_path(file)),
        }
    }
}
