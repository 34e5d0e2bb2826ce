//! Loads every version of a repository's likely secret and rule-protected files.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use tenon_platform::{FileFingerprint, blocking::run_blocking};
use tenon_policy::is_secret_project_path;
use tokio_util::sync::CancellationToken;

use super::{
    extraction::{Credential, extract_credentials},
    git_repository::{GitError, GitRepository},
    protected_lines::ProtectedLines,
};
use crate::permissions::ReadRestrictions;

/// The number of blobs that one `git cat-file` prints, which bounds the memory in use.
const BLOBS_PER_BATCH: usize = 256;
/// Subcommands that print no file contents if they have only [`METADATA_OPTIONS`].
const METADATA_SUBCOMMANDS: &str = "add branch checkout clone commit config fetch fsck gc init log ls-files mv pull push \
    remote restore rev-parse rm status switch tag";
const METADATA_OPTIONS: &str = "-- -A -a -am -b -m -n -q -qm -s -sb --all --amend --decorate --graph --name-only \
    --no-edit --oneline --porcelain --short --show-current --stat";

/// What has been loaded from one repository.
#[derive(Default)]
pub struct GitHistory {
    /// The result of [`GitRepository::fingerprint_objects`] before the last complete load.
    fingerprints: Option<Vec<FileFingerprint>>,
    /// `^COMMIT` lines that exclude the commits whose whole history has been loaded.
    excluded_commits: String,
    loaded_objects: HashSet<String>,
    /// The work tree files that have a loaded version, each with its fingerprint at the last read.
    files: HashMap<PathBuf, FileFingerprint>,
    pub protected_lines: ProtectedLines,
}

impl GitHistory {
    /// Loads the versions that were added since the previous call, and appends their credentials.
    pub async fn load_new_versions(
        &mut self,
        repository: &GitRepository,
        restrictions: &ReadRestrictions,
        cancel: &CancellationToken,
        credentials: &mut Vec<Credential>,
    ) -> Result<(), GitError> {
        let source = repository.clone();
        let fingerprints = run_blocking(move || source.fingerprint_objects()).await;
        let is_current = self.fingerprints.as_ref().is_some_and(|recorded| {
            recorded.len() == fingerprints.len()
                && recorded.iter().zip(&fingerprints).all(|(a, b)| a.matches(b))
        });
        if !is_current {
            self.load_objects(repository, restrictions, cancel, credentials).await?;
            self.fingerprints = Some(fingerprints);
        }
        self.load_work_tree_files().await;
        Ok(())
    }

    async fn load_objects(
        &mut self,
        repository: &GitRepository,
        restrictions: &ReadRestrictions,
        cancel: &CancellationToken,
        credentials: &mut Vec<Credential>,
    ) -> Result<(), GitError> {
        let all_commits = ["rev-list", "--ignore-missing", "--all", "--reflog"];
        let tips = repository.run_git(&[&all_commits[..], &["--no-walk"]].concat(), b"", cancel).await?;
        let arguments =
            [&all_commits[..], &["--objects", "--indexed-objects", "--missing=print", "--stdin"]].concat();
        let listing = repository.run_git(&arguments, self.excluded_commits.as_bytes(), cancel).await?;
        let (work_tree, restrictions) = (repository.work_tree.clone(), restrictions.clone());
        let (mut objects, has_missing_objects) = run_blocking(move || {
            let listing = String::from_utf8_lossy_owned(listing);
            let entries = listing.lines().filter_map(|line| line.split_once(' '));
            let mut cache = HashMap::new();
            let objects = entries.filter_map(|(id, path)| {
                let file = cache.entry(path).or_insert_with(|| {
                    Some(work_tree.join(path))
                        .filter(|file| !path.is_empty() && restrictions.may_restrict(file))
                });
                Some((id.to_owned(), Arc::<Path>::from(file.as_deref()?)))
            });
            (Vec::from_iter(objects), listing.lines().any(|line| line.starts_with('?')))
        })
        .await;
        objects.retain(|(id, _)| !self.loaded_objects.contains(id));
        for batch in objects.chunks(BLOBS_PER_BATCH) {
            let ids = String::from_iter(batch.iter().map(|(id, _)| format!("{id}\n")));
            let output = repository.run_git(&["cat-file", "--batch"], ids.as_bytes(), cancel).await?;
            let (work_tree, files) = (repository.work_tree.clone(), batch.to_vec());
            let (new_credentials, lines) =
                run_blocking(move || parse_blobs(&output, &files, &work_tree)).await;
            credentials.extend(new_credentials);
            self.protected_lines.extend(lines);
            for (id, file) in batch {
                self.loaded_objects.insert(id.clone());
                self.files.entry(file.to_path_buf()).or_default();
            }
        }
        // A later fetch can add objects to the history of a partial or shallow clone.
        if !has_missing_objects && !repository.is_shallow() {
            self.excluded_commits =
                String::from_utf8_lossy(&tips).lines().map(|id| format!("^{id}\n")).collect();
        }
        Ok(())
    }

    /// Loads the uncommitted lines, which `git diff` and `git blame` print.
    async fn load_work_tree_files(&mut self) {
        if self.files.is_empty() {
            return;
        }
        let mut files = self.files.clone();
        let (files, lines) = run_blocking(move || {
            let mut lines = ProtectedLines::default();
            for (file, fingerprint) in &mut files {
                if fingerprint.update(file) && file.is_file() {
                    lines.insert_file(&file.as_path().into(), &fs::read(file).unwrap_or_default());
                }
            }
            (files, lines)
        })
        .await;
        self.files = files;
        self.protected_lines.extend(lines);
    }
}

/// Parses the output of `git cat-file --batch` for `objects`: `ID TYPE SIZE\nCONTENTS\n` or `ID missing\n`.
fn parse_blobs(
    mut output: &[u8],
    objects: &[(String, Arc<Path>)],
    work_tree: &Path,
) -> (Vec<Credential>, ProtectedLines) {
    let (mut credentials, mut lines) = (Vec::new(), ProtectedLines::default());
    for (_, file) in objects {
        let Some(header_end) = memchr::memchr(b'\n', output) else { break };
        let header = String::from_utf8_lossy(&output[..header_end]);
        output = &output[header_end + 1..];
        let Some(size) = header.split(' ').nth(2).and_then(|size| size.parse().ok()) else { continue };
        let Some((contents, rest)) = output.split_at_checked(size) else { break };
        output = rest.get(1..).unwrap_or_default();
        if header.contains(" blob ") {
            lines.insert_file(file, contents);
            if file.strip_prefix(work_tree).is_ok_and(is_secret_project_path) {
                extract_credentials(file, contents, &mut credentials).expect("reading a slice cannot fail");
            }
        }
    }
    (credentials, lines)
}

/// Returns `true` if `command` runs git in a way that could print the contents of a file.
pub fn may_print_history(command: &str) -> bool {
    let is_listed = |list: &str, word: &str| list.split(' ').any(|entry| entry == word);
    let is_count = |word: &str| word[1..].bytes().all(|byte| byte.is_ascii_digit());
    command.contains("git")
        && command.split(['|', '&', ';', '\n']).any(|simple_command| {
            let words = simple_command.split(|c: char| c.is_whitespace() || "'\"`()[],=".contains(c));
            let mut words = words.filter(|word| !word.is_empty());
            words.any(|word| word == "git" || word.ends_with("/git"))
                && !(words.next().is_some_and(|word| is_listed(METADATA_SUBCOMMANDS, word))
                    && words.all(|word| match word.starts_with('-') {
                        true => is_listed(METADATA_OPTIONS, word) || is_count(word),
                        false => word != "git" && !word.contains('$'),
                    }))
        })
}

/// Returns `true` if `output` has a diff or assigns to a secret name, as when a script has run git.
pub fn may_contain_history(output: &str) -> bool {
    let assigns_secret = |offset: usize| {
        let name_start =
            output[..offset].trim_end_matches(|c: char| c.is_ascii_uppercase() || c == '_').len();
        offset - name_start >= 3 && tenon_protocol::is_possible_secret_name(&output[name_start..offset])
    };
    memchr::memmem::find(output.as_bytes(), b"diff --git ").is_some()
        || memchr::memchr_iter(b'=', output.as_bytes()).any(assigns_secret)
}
