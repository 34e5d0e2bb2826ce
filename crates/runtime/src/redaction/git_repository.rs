//! Reads a repository's objects, with git commands that run no configured program and never fetch.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tenon_config::files;
use tenon_exec::{Environment, Run, RunOutcome, Stream};
use tenon_platform::{FileFingerprint, blocking::run_blocking};
use tenon_policy::is_secret_project_path;
use tokio_util::sync::CancellationToken;

use super::{heuristics::LONG_SECRET_BYTES, known_secrets::is_whole_word};

const GIT_TIMEOUT: Duration = Duration::from_secs(600);
/// The subcommands used here run no filter, diff driver or signature check, which leaves these programs.
const GIT_OPTIONS: [&str; 6] =
    ["--no-pager", "--no-replace-objects", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"];
/// A git that predates `GIT_NO_LAZY_FETCH` cannot fetch either, because no protocol is allowed.
const GIT_VARIABLES: [(&str, &str); 3] =
    [("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", ""), ("GIT_OPTIONAL_LOCKS", "0")];

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git: {0}")]
    Spawn(#[from] io::Error),
    #[error("git exited with code {code}: {stderr}")]
    Failed { code: i32, stderr: String },
    #[error("git did not finish in {} seconds", GIT_TIMEOUT.as_secs())]
    TimedOut,
    #[error("the call was interrupted")]
    Interrupted,
}

#[derive(Clone)]
pub struct GitRepository {
    pub work_tree: PathBuf,
    git_directory: PathBuf,
    /// Contains objects and branches. Equal to `git_directory`, except in a linked worktree.
    common_directory: PathBuf,
}

impl GitRepository {
    /// Returns `None` if `work_tree` is not the root of a repository. Blocks.
    pub fn open(work_tree: &Path) -> Option<Self> {
        let dot_git = work_tree.join(".git");
        let git_directory = match read_trimmed(&dot_git) {
            Some(text) => work_tree.join(text.strip_prefix("gitdir:")?.trim()),
            None => dot_git,
        };
        let common_directory =
            git_directory.join(read_trimmed(&git_directory.join("commondir")).unwrap_or_default());
        (git_directory.join("HEAD").is_file() && common_directory.join("objects").is_dir()).then(|| Self {
            work_tree: work_tree.into(),
            git_directory,
            common_directory,
        })
    }

    /// Returns the commit id of `HEAD` without starting a process. Returns `None` before the first commit, and
    /// if [`Self::uses_reftable`]. Blocks.
    pub fn read_head_commit(&self) -> Option<String> {
        let head = read_trimmed(&self.git_directory.join("HEAD"))?;
        let commit = match head.strip_prefix("ref: ") {
            None => head,
            Some(branch) => read_trimmed(&self.common_directory.join(branch)).or_else(|| {
                let packed = files::read_limited(&self.common_directory.join("packed-refs"), 1 << 30).ok()?;
                let end = memchr::memmem::find(&packed, format!(" {branch}\n").as_bytes())?;
                String::from_utf8(packed[..end].rsplit(|byte| *byte == b'\n').next()?.into()).ok()
            })?,
        };
        commit.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(commit)
    }

    pub fn uses_reftable(&self) -> bool {
        self.common_directory.join("reftable").is_dir()
    }

    pub fn is_shallow(&self) -> bool {
        self.common_directory.join("shallow").exists()
    }

    /// Returns the fingerprints of the paths that change when an object or a commit is added. Blocks.
    pub fn fingerprint_objects(&self) -> Vec<FileFingerprint> {
        let objects = fs::read_dir(self.common_directory.join("objects")).into_iter().flatten().flatten();
        let paths = objects.map(|entry| entry.path()).chain([self.git_directory.join("logs/HEAD")]);
        paths.map(|path| FileFingerprint::from_path(&path)).collect()
    }

    /// Runs git with `arguments` and `input`, and returns its stdout.
    pub async fn run_git(
        &self,
        arguments: &[&str],
        input: &[u8],
        cancel: &CancellationToken,
    ) -> Result<Vec<u8>, GitError> {
        let environment = Environment::inherit_essential();
        let program = environment.find_program("git").ok_or(io::Error::from(io::ErrorKind::NotFound))?;
        let mut command = environment.build_command(program);
        command.envs(GIT_VARIABLES).env("GIT_DIR", &self.git_directory).current_dir(&self.work_tree);
        command.args(GIT_OPTIONS).args(arguments);
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let on_output = |stream, bytes: &[u8]| match stream {
            Stream::Stdout => stdout.extend_from_slice(bytes),
            Stream::Stderr => stderr.extend(bytes.iter().take(1024_usize.saturating_sub(stderr.len()))),
        };
        match (Run { command, input, timeout: GIT_TIMEOUT, merge_streams: false })
            .wait(cancel, on_output)
            .await?
        {
            RunOutcome::Exited(0) => Ok(stdout),
            RunOutcome::Exited(code) => {
                Err(GitError::Failed { code, stderr: String::from_utf8_lossy(&stderr).trim().into() })
            }
            RunOutcome::TimedOut => Err(GitError::TimedOut),
            RunOutcome::Cancelled => Err(GitError::Interrupted),
        }
    }

    /// Returns those of `values` that `commit` has in a file that is not a likely secret. If git fails or finds
    /// no match, returns none.
    pub async fn find_public_values(&self, commit: String, values: Vec<Arc<str>>) -> HashSet<Arc<str>> {
        #[rustfmt::skip]
        let arguments = [
            "grep", "--no-textconv", "--no-recurse-submodules", "--no-color", "--no-line-number", "--no-column", "-I",
            "-z", "-F", "-f", "-", &commit, "--",
        ];
        // The values go to stdin, because other users can read a process's arguments.
        let output = self.run_git(&arguments, values.join("\n").as_bytes(), &CancellationToken::new()).await;
        run_blocking(move || {
            let output = String::from_utf8_lossy_owned(output.unwrap_or_default());
            // The format is `COMMIT:path\0line`.
            let matches = output
                .lines()
                .filter_map(|line| line.strip_prefix(&commit)?.strip_prefix(':')?.split_once('\0'));
            let lines = Vec::from_iter(matches.filter(|(path, _)| !is_secret_project_path(Path::new(path))));
            let occurs_in = |value: &str, line: &str| {
                let mut offsets = line.match_indices(value).map(|(offset, _)| offset);
                offsets.any(|offset| {
                    value.len() >= LONG_SECRET_BYTES || is_whole_word(line, offset, offset + value.len())
                })
            };
            values.into_iter().filter(|value| lines.iter().any(|(_, line)| occurs_in(value, line))).collect()
        })
        .await
    }
}

fn read_trimmed(file: &Path) -> Option<String> {
    Some(String::from_utf8(files::read_limited(file, 4096).ok()?).ok()?.trim().into())
}
