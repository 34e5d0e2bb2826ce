//! Parses a git index, in format versions 2 to 4, into its paths and its links to other repositories. No I/O.

use std::path::PathBuf;

const FILE_TYPE_MASK: usize = 0o170_000;
const GITLINK_MODE: usize = 0o160_000;
const DIRECTORY_MODE: usize = 0o040_000;
const MODE_OFFSET: usize = 24;
const OBJECT_ID_OFFSET: usize = 40;
const EXTENDED_FLAG: usize = 0x4000;
/// Bounds the expansion of version 4's prefix compression. No longer path can be opened.
const MAX_NAME_BYTES: usize = 4096;
const NAME_LENGTH_MASK: usize = 0xfff;

/// A part of a git index that leads to other repositories.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum IndexLink {
    /// The path of a submodule, relative to the work tree. `git status` enters it, whatever `.gitmodules` says.
    Submodule(PathBuf),
    /// A directory that may contain submodules whose paths the index does not state.
    Directory(PathBuf),
    /// The name of the file that holds the other entries of a split index.
    SharedIndex(String),
}

/// Returns the links in `index`, whose object ids have `hash_bytes` bytes. Returns `None` if it is malformed.
pub fn parse_index_links(index: &[u8], hash_bytes: usize) -> Option<Vec<IndexLink>> {
    parse_index(index, hash_bytes, |_| {})
}

/// Like [`parse_index_links`], and also calls `on_path` with the slash-separated path of each entry.
pub fn parse_index(
    index: &[u8],
    hash_bytes: usize,
    mut on_path: impl FnMut(&[u8]),
) -> Option<Vec<IndexLink>> {
    let read_u32 = |offset: usize| Some(u32::from_be_bytes(*index.get(offset..)?.first_chunk()?) as usize);
    let version = read_u32(4).filter(|version| index.starts_with(b"DIRC") && (2..=4).contains(version))?;
    let (mut links, mut name, mut offset) = (Vec::new(), Vec::new(), 12);
    // The offset of each entry, or `None` if its name depends on the previous entry.
    let mut entry_offsets = Vec::new();
    for _ in 0..read_u32(8)? {
        let flags_offset = offset + OBJECT_ID_OFFSET + hash_bytes;
        let flags = usize::from(u16::from_be_bytes(*index.get(flags_offset..)?.first_chunk()?));
        let mut name_offset = flags_offset + if flags & EXTENDED_FLAG == 0 { 2 } else { 4 };
        // Version 4 stores how much of the previous name to remove, followed by the suffix to append.
        let removed_bytes = if version == 4 { read_varint(index, &mut name_offset)? } else { name.len() };
        name.truncate(name.len().checked_sub(removed_bytes)?);
        entry_offsets.push(name.is_empty().then_some(offset));
        let suffix = std::ffi::CStr::from_bytes_until_nul(index.get(name_offset..)?).ok()?.to_bytes();
        name.extend_from_slice(suffix);
        if name.len() > MAX_NAME_BYTES || name.len().min(NAME_LENGTH_MASK) != flags & NAME_LENGTH_MASK {
            return None;
        }
        on_path(&name);
        match read_u32(offset + MODE_OFFSET)? & FILE_TYPE_MASK {
            // In a split index, an entry that replaces a shared one has no name.
            GITLINK_MODE if name.is_empty() => links.push(IndexLink::Directory(PathBuf::new())),
            GITLINK_MODE => links.push(IndexLink::Submodule(str::from_utf8(&name).ok()?.into())),
            DIRECTORY_MODE => links.push(IndexLink::Directory(str::from_utf8(&name).ok()?.into())),
            _ => {}
        }
        let entry_bytes = name_offset + suffix.len() + 1 - offset;
        offset += if version == 4 { entry_bytes } else { entry_bytes.next_multiple_of(8) };
    }

    // With several threads, git locates entries and extensions through `EOIE` and `IEOT`, so these must
    // agree with the sequential layout.
    let end = index.len().checked_sub(hash_bytes)?;
    if let Some(marker_offset) = end.checked_sub(12 + hash_bytes)
        && index[marker_offset..].starts_with(b"EOIE")
        && read_u32(marker_offset + 8)? != offset
    {
        return None;
    }
    while offset + 8 <= end {
        let data = index.get(offset + 8..)?.get(..read_u32(offset + 4)?)?;
        match &index[offset..offset + 4] {
            b"link" => {
                let id = data.get(..hash_bytes)?;
                if id.iter().any(|byte| *byte != 0) {
                    let id: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
                    links.push(IndexLink::SharedIndex(format!("sharedindex.{id}")));
                }
            }
            b"IEOT" => {
                let mut entry_index = 0;
                for block_offset in (offset + 12..offset + 8 + data.len()).step_by(8) {
                    if (*entry_offsets.get(entry_index)?)? != read_u32(block_offset)? {
                        return None;
                    }
                    entry_index += read_u32(block_offset + 4)?;
                }
                if entry_index != entry_offsets.len() {
                    return None;
                }
            }
            _ => {}
        }
        offset += 8 + data.len();
    }
    Some(links)
}

/// Reads git's variable-length integer at `offset`, and advances `offset` past it.
fn read_varint(bytes: &[u8], offset: &mut usize) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.get(*offset)?;
        *offset += 1;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
