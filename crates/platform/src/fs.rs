//! File permissions, ownership, extended attributes, links and positioned I/O.

use std::{
    fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink},
    path::Path,
};

use rustix::fs::{Access, CWD, RenameFlags, access, renameat_with};

const OWNER_BITS: u32 = 0o700;

/// Who may access a new file or directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccessMode {
    /// Only the owner can read and write.
    PrivateFile,
    /// Only the owner can read, write and execute.
    PrivateExecutable,
    /// Only the owner can list, modify and enter.
    PrivateDirectory,
    /// The user's default for new files. Valid only at creation, when the umask applies.
    DefaultFile,
}

impl AccessMode {
    pub fn to_permissions(self) -> Permissions {
        Permissions::from_mode(self.to_bits())
    }

    pub(crate) fn to_bits(self) -> u32 {
        match self {
            Self::PrivateFile => 0o600,
            Self::PrivateExecutable | Self::PrivateDirectory => OWNER_BITS,
            Self::DefaultFile => 0o666,
        }
    }
}

/// Creates `path` and its missing ancestors, accessible only to the owner.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(AccessMode::PrivateDirectory.to_bits()).create(path)
}

/// Opens `path` with `options`. If it is missing, creates it accessible only to the owner.
pub fn open_private_file(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options.create(true).mode(AccessMode::PrivateFile.to_bits()).open(path)
}

/// Returns the permissions in `metadata` without those of the group and of other users.
pub fn get_owner_permissions(metadata: &Metadata) -> Permissions {
    Permissions::from_mode(metadata.mode() & OWNER_BITS)
}

/// Adds read, write and execute permission for the owner of `path`.
pub fn grant_owner_access(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(fs::metadata(path)?.mode() | OWNER_BITS))
}

/// Gives `target` the owner, group, extended attributes, ACL and mode of `source`. Fails if the current user may
/// not set one of them, such as another user's ownership.
pub fn copy_metadata(source: &File, target: &File) -> io::Result<()> {
    let (expected, actual) = (source.metadata()?, target.metadata()?);
    // Only differences are applied, because some file systems reject every `chown` and `chmod`.
    if (expected.uid(), expected.gid()) != (actual.uid(), actual.gid()) {
        fchown(target, Some(expected.uid()), Some(expected.gid()))?;
    }
    copy_extended_attributes(source, target)?;
    // Last, because the other changes can clear the setuid and setgid bits.
    if expected.mode() != target.metadata()?.mode() {
        target.set_permissions(expected.permissions())?;
    }
    Ok(())
}

/// Linux stores an ACL as an extended attribute.
#[cfg(target_os = "linux")]
fn copy_extended_attributes(source: &File, target: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fremovexattr, fsetxattr};

    let (expected, actual) = (read_extended_attributes(source)?, read_extended_attributes(target)?);
    // A new file inherits the default ACL of its directory, which `source` may not have.
    for name in actual.keys().filter(|name| !expected.contains_key(*name)) {
        fremovexattr(target, &name[..])?;
    }
    for (name, value) in expected.iter().filter(|(name, value)| actual.get(*name) != Some(value)) {
        fsetxattr(target, &name[..], value, XattrFlags::empty())?;
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn read_extended_attributes(file: &File) -> io::Result<std::collections::BTreeMap<Vec<u8>, Vec<u8>>> {
    use rustix::fs::{fgetxattr, flistxattr};

    /// The kernel's limit on one value, and on the list of names.
    const MAX_ATTRIBUTE_BYTES: usize = 1 << 16;
    /// These certify a file's contents, so the kernel drops or recomputes them on any write.
    const CONTENT_ATTRIBUTES: [&[u8]; 3] = [b"security.capability", b"security.evm", b"security.ima"];

    let mut buffer = vec![0_u8; MAX_ATTRIBUTE_BYTES];
    let names = match flistxattr(file, &mut buffer[..]) {
        Err(rustix::io::Errno::NOTSUP) => Vec::new(),
        length => buffer[..length?].to_vec(),
    };
    names
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty() && !CONTENT_ATTRIBUTES.contains(name))
        .map(|name| {
            let length = fgetxattr(file, name, &mut buffer[..])?;
            Ok((name.to_vec(), buffer[..length].to_vec()))
        })
        .collect()
}

#[cfg(target_os = "macos")]
#[expect(unsafe_code, reason = "the standard library cannot copy an ACL")]
fn copy_extended_attributes(source: &File, target: &File) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    let flags = libc::COPYFILE_ACL | libc::COPYFILE_XATTR;
    // SAFETY: both descriptors are open, and `fcopyfile` accepts a null state.
    match unsafe { libc::fcopyfile(source.as_raw_fd(), target.as_raw_fd(), std::ptr::null_mut(), flags) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Writes the file or directory at `path` through to the storage device. Does nothing if `path` is missing or
/// unreadable, or if its file system cannot sync it.
pub fn sync_path(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, NotFound, PermissionDenied, Unsupported};

    crate::blocking::assert_blocking_allowed();
    match File::open(path).and_then(|file| file.sync_all()) {
        Err(error) if matches!(error.kind(), NotFound | PermissionDenied | InvalidInput | Unsupported) => {
            Ok(())
        }
        result => result,
    }
}

/// Returns `true` if the file is marked executable for its owner.
pub fn has_executable_bit(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

/// Returns `true` if `path` exists and the current user may execute it.
pub fn is_executable(path: &Path) -> bool {
    access(path, Access::EXEC_OK).is_ok()
}

pub fn get_hard_link_count(metadata: &Metadata) -> u64 {
    metadata.nlink()
}

/// Creates a symlink at `link` that points to `target`.
pub fn create_symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    symlink(target, link)
}

/// What [`rename_path`] does with an existing destination.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RenameMode {
    Replace,
    /// Moves the destination, which must exist, to the source path.
    Exchange,
}

/// Renames `source` to `destination` atomically.
pub fn rename_path(source: &Path, destination: &Path, mode: RenameMode) -> io::Result<()> {
    let flags = match mode {
        RenameMode::Replace => RenameFlags::empty(),
        RenameMode::Exchange => RenameFlags::EXCHANGE,
    };
    Ok(renameat_with(CWD, source, CWD, destination, flags)?)
}

/// Fills `buffer` from `offset`, without moving the cursor of `file`.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Writes `bytes` at `offset`, without moving the cursor of `file`.
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}
