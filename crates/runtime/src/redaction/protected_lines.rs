//! Recognizes the lines of restricted files in git's output by their content, whatever its format.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    iter,
    path::Path,
    sync::Arc,
};

/// A line with fewer letters and digits, such as `}` or `end`, belongs to any file.
const MIN_ALPHANUMERIC_CHARS: usize = 4;
/// The maximum length of what git prints before a line, such as `REVISION:path:12:` or a blame annotation.
const MAX_PREFIX_BYTES: usize = 512;

/// Maps the hash of each trimmed line to a file that contains it.
#[derive(Clone, Default)]
pub struct ProtectedLines(Arc<HashMap<u64, Arc<Path>>>);

impl ProtectedLines {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert_file(&mut self, file: &Arc<Path>, contents: &[u8]) {
        if memchr::memchr(0, contents).is_some() {
            return;
        }
        let is_distinctive = |line: &&str| {
            line.chars().filter(|c| c.is_alphanumeric()).nth(MIN_ALPHANUMERIC_CHARS - 1).is_some()
        };
        let text = String::from_utf8_lossy(contents);
        Arc::make_mut(&mut self.0)
            .extend(text.lines().filter(is_distinctive).map(|line| (hash_line(line), file.clone())));
    }

    pub fn extend(&mut self, other: Self) {
        if !other.is_empty() {
            Arc::make_mut(&mut self.0).extend(Arc::unwrap_or_clone(other.0));
        }
    }

    /// Replaces each run of lines in `output` that come from a restricted file with a note.
    ///
    /// `get_restricted_name` returns the name to show for a file, or `None` if its lines may be shown.
    /// `read_public_file` returns the contents of a file that a diff names, unless it is restricted. A line that
    /// such a file also contains is kept.
    pub fn remove_from_output(
        &self,
        output: &str,
        get_restricted_name: impl Fn(&Path) -> Option<String>,
        read_public_file: impl Fn(&str) -> Option<String>,
    ) -> String {
        let (mut filtered, mut names, mut previous_name) = (String::new(), HashMap::new(), None);
        let (mut diff_path, mut public_lines) = (None, HashMap::new());
        for line in output.split_inclusive('\n') {
            diff_path = line.strip_prefix("+++ b/").map(str::trim_end).or(diff_path);
            let plain_line = strip_colors(line);
            let name = list_candidates(&plain_line).map(hash_line).find_map(|hash| {
                let file = self.0.get(&hash)?;
                let name = names.entry(file).or_insert_with(|| get_restricted_name(file)).as_ref()?;
                let is_public = diff_path.is_some_and(|path| {
                    let hash_lines =
                        || read_public_file(path).unwrap_or_default().lines().map(hash_line).collect();
                    let hashes: &HashSet<u64> = public_lines.entry(path).or_insert_with(hash_lines);
                    hashes.contains(&hash)
                });
                (!is_public).then(|| name.clone())
            });
            match &name {
                Some(_) if name == previous_name => {}
                Some(name) => {
                    filtered += &format!(
                        "[Lines of {name} are omitted: reading it is denied or requires approval.]\n"
                    )
                }
                None => filtered += line,
            }
            previous_name = name;
        }
        filtered
    }
}

fn hash_line(line: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    line.trim().hash(&mut hasher);
    hasher.finish()
}

/// Returns `line` and what remains of it after each possible prefix, and without the markers of `--word-diff`.
fn list_candidates(line: &str) -> impl Iterator<Item = &str> {
    let line = line.trim_end();
    let prefix_ends = line[..line.floor_char_boundary(MAX_PREFIX_BYTES)]
        .match_indices(['+', '-', ':', ')', '@', '<', '>', '\t', '\0']);
    let suffixes = iter::once(line).chain(prefix_ends.map(move |(offset, _)| &line[offset + 1..]));
    suffixes
        .flat_map(|suffix| iter::once(suffix).chain(suffix.strip_suffix("+}").or(suffix.strip_suffix("-]"))))
}

fn strip_colors(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let first = parts.next();
    first
        .into_iter()
        .chain(parts.map(|part| part.split_once(['m', 'K']).map_or(part, |(_, text)| text)))
        .collect()
}
