//! Creates, rotates and prunes log files.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    process,
};

use tenon_config::files;

/// A process continues in a new file once its current one reaches this size.
const MAX_FILE_BYTES: usize = 8 << 20;
/// The number of newest files that pruning keeps. It also keeps files that a process is still writing.
const MAX_FILE_COUNT: usize = 20;
const NAME_PREFIX: &str = "tenon-";
const NAME_SUFFIX: &str = ".log";

/// This process's current log file. It holds a shared lock, which marks the file as in use.
pub struct LogFile {
    directory: PathBuf,
    file: File,
    written_bytes: usize,
}

impl LogFile {
    /// Creates a private `tenon-TIMESTAMP-PID.log` in `directory`, and prunes the older files there.
    pub fn create_in(directory: PathBuf) -> io::Result<Self> {
        let timestamp = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        let path = directory.join(format!("{NAME_PREFIX}{timestamp}-{}{NAME_SUFFIX}", process::id()));
        let file = files::open_private(&path, OpenOptions::new().append(true)).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot create {}: {error}", path.display()))
        })?;
        // Without the lock, which some file systems do not support, the file can only be pruned too early.
        let _ = file.try_lock_shared();
        prune_files(&directory);
        Ok(Self { directory, file, written_bytes: 0 })
    }

    pub fn append_text(&mut self, text: &str) -> io::Result<()> {
        if self.written_bytes >= MAX_FILE_BYTES {
            *self = Self::create_in(self.directory.clone())?;
        }
        self.written_bytes += text.len();
        self.file.write_all(text.as_bytes())
    }
}

fn prune_files(directory: &Path) {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = (entries.filter_map(|entry| entry.file_name().into_string().ok()))
        .filter(|name| name.starts_with(NAME_PREFIX) && name.ends_with(NAME_SUFFIX))
        .collect();
    // The timestamp has a fixed width, so names sort by creation time.
    names.sort_unstable();
    for path in names.iter().rev().skip(MAX_FILE_COUNT).map(|name| directory.join(name)) {
        let is_in_use =
            File::open(&path).is_ok_and(|file| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)));
        if !is_in_use {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{thread, time::Duration};

    use super::*;

    #[test]
    fn pruning_keeps_the_newest_files_and_those_in_use() {
        let directory = tempfile::tempdir().unwrap();
        let get_path =
            |index: usize| directory.path().join(format!("tenon-2020{index:04}T000000.000Z-1.log"));
        (0..30).for_each(|index| fs::write(get_path(index), "").unwrap());
        let unrelated = directory.path().join("notes.log");
        fs::write(&unrelated, "").unwrap();
        let in_use = File::open(get_path(3)).unwrap();
        in_use.lock_shared().unwrap();

        LogFile::create_in(directory.path().into()).unwrap();

        let remaining = Vec::from_iter((0..30).filter(|&index| get_path(index).exists()));
        assert_eq!(remaining, Vec::from_iter([3].into_iter().chain(11..30)));
        assert!(unrelated.exists());
    }

    #[test]
    fn full_file_is_continued_in_a_new_one() {
        let directory = tempfile::tempdir().unwrap();
        let mut file = LogFile::create_in(directory.path().into()).unwrap();
        file.append_text(&"x".repeat(MAX_FILE_BYTES)).unwrap();
        // File names have millisecond resolution.
        thread::sleep(Duration::from_millis(2));
        file.append_text("next\n").unwrap();

        let entries = fs::read_dir(&directory).unwrap();
        let mut sizes =
            Vec::from_iter(entries.map(|entry| entry.unwrap().metadata().unwrap().len() as usize));
        sizes.sort_unstable();
        assert_eq!(sizes, [5, MAX_FILE_BYTES]);
    }
}
