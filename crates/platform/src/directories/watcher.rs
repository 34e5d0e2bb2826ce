//! Notification of entries that are added to or removed from directories. Only Linux has an implementation.

use std::ffi::OsString;

pub use self::backend::DirectoryWatcher;

/// Identifies a watched directory. Two paths to one directory have the same id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct WatchId(i32);

/// The result of [`DirectoryWatcher::read_changes`].
#[derive(Debug, PartialEq, Eq)]
pub enum DirectoryChanges {
    /// The directory and name of each entry that was created, deleted or renamed.
    Entries(Vec<(WatchId, OsString)>),
    /// The kernel dropped events, so any directory may have changed.
    Overflow,
}

#[cfg(target_os = "linux")]
mod backend {
    use std::{
        collections::HashSet,
        ffi::OsStr,
        fs,
        mem::MaybeUninit,
        os::{fd::OwnedFd, unix::ffi::OsStrExt},
        path::Path,
    };

    use rustix::{
        fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
        io::{Errno, ioctl_fionread},
    };

    use super::{DirectoryChanges, WatchId};

    /// A watcher uses at most `max_user_watches / WATCH_LIMIT_DIVISOR` watches, because editors and development
    /// servers share that limit.
    const WATCH_LIMIT_DIVISOR: usize = 4;

    /// An inotify instance. The kernel queues an event before the system call that caused it returns.
    pub struct DirectoryWatcher {
        descriptor: OwnedFd,
        watches: HashSet<WatchId>,
        max_watches: usize,
    }

    impl DirectoryWatcher {
        /// Returns `None` if the system cannot provide a watcher.
        pub fn open() -> Option<Self> {
            let limit_text = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?;
            Some(Self {
                max_watches: limit_text.trim().parse::<usize>().ok()? / WATCH_LIMIT_DIVISOR,
                descriptor: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?,
                watches: HashSet::new(),
            })
        }

        /// Returns `None` if `directory` cannot be watched, or if the watch limit has been reached.
        pub fn add_watch(&mut self, directory: &Path) -> Option<WatchId> {
            if self.watches.len() >= self.max_watches {
                return None;
            }
            let flags = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ONLYDIR;
            let id = WatchId(inotify::add_watch(&self.descriptor, directory, flags).ok()?);
            self.watches.insert(id);
            Some(id)
        }

        pub fn remove_watch(&mut self, id: WatchId) {
            self.watches.remove(&id);
            // Fails if the kernel has already removed the watch of a deleted directory.
            _ = inotify::remove_watch(&self.descriptor, id.0);
        }

        /// Returns `true` if events are queued. Does not block.
        pub fn has_changes(&self) -> bool {
            ioctl_fionread(&self.descriptor) != Ok(0)
        }

        /// Removes and returns the queued events. Does not wait for more.
        pub fn read_changes(&mut self) -> DirectoryChanges {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let (mut reader, mut entries) = (inotify::Reader::new(&self.descriptor, &mut buffer), Vec::new());
            loop {
                match reader.next() {
                    Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                        let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
                        entries.extend(name.map(|name| (WatchId(event.wd()), name.to_owned())));
                    }
                    Err(Errno::AGAIN) => return DirectoryChanges::Entries(entries),
                    Ok(_) | Err(_) => return DirectoryChanges::Overflow,
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod backend {
    use std::path::Path;

    use super::{DirectoryChanges, WatchId};

    /// Has no values, so callers always poll.
    pub enum DirectoryWatcher {}

    impl DirectoryWatcher {
        pub fn open() -> Option<Self> {
            None
        }

        pub fn add_watch(&mut self, _: &Path) -> Option<WatchId> {
            match *self {}
        }

        pub fn remove_watch(&mut self, _: WatchId) {
            match *self {}
        }

        pub fn has_changes(&self) -> bool {
            match *self {}
        }

        pub fn read_changes(&mut self) -> DirectoryChanges {
            match *self {}
        }
    }
}
