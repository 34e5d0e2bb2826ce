//! The `grep` tool.

use std::{
    fmt::Write,
    io,
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use globset::GlobMatcher;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use tenon_protocol::truncate_chars;
use tenon_tools::GrepArguments;
use tenon_walk::{Entry, EntryKind, WalkControl};

use super::{
    ToolContext, ToolError, ToolResult,
    action::Tool,
    file_walk,
    skipped_paths::{MAX_SEARCHED_LINE_BYTES, SkipReason, SkippedPaths},
};

const MAX_MATCHES_FOR_MODEL: usize = 1_000;
const MAX_MATCHES_FOR_SCRIPT: usize = 200_000;
const MAX_LINE_LENGTH: usize = 400;

impl Tool for GrepArguments {
    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        cx.run_blocking(move |cx| search_files(&self, cx)).await
    }
}

fn search_files(arguments: &GrepArguments, cx: &ToolContext) -> Result<ToolResult, ToolError> {
    let root = cx.runtime.paths.resolve(&arguments.path);
    let mut regex = RegexMatcherBuilder::new();
    regex.case_insensitive(arguments.ignore_case).multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    let regex = regex.build(&arguments.pattern)?;
    let filter = GlobFilter::new(arguments.glob.as_deref().unwrap_or_default())?;
    let is_readable = cx.runtime.permissions.create_read_filter(&root);
    let limit = if cx.is_in_script() { MAX_MATCHES_FOR_SCRIPT } else { MAX_MATCHES_FOR_MODEL };
    let (match_count, file_results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));

    let (skipped_paths, is_single_file) = (SkippedPaths::default(), root.is_file());

    let mut searcher = SearcherBuilder::new();
    // Search an explicitly named file even if it looks binary, because logs often contain a stray NUL
    // byte.
    let binary = if is_single_file { BinaryDetection::convert(0) } else { BinaryDetection::quit(0) };
    searcher.binary_detection(binary).heap_limit(Some(MAX_SEARCHED_LINE_BYTES));
    searcher.before_context(arguments.context.min(50)).after_context(arguments.context.min(50));
    let is_selected = |entry: &Entry| {
        entry.kind == EntryKind::Directory
            || filter.is_included(entry, &cx.runtime.paths.cwd)
            || (entry.kind == EntryKind::Symlink && entry.path.is_dir())
    };
    let search_file = |searcher: &mut Searcher, regex: &RegexMatcher, entry: &Entry| {
        if entry.kind == EntryKind::Symlink {
            return Err(SkipReason::Symlink);
        }
        // An explicitly named file has already passed the permission check.
        if !is_single_file && !is_readable(entry.path) {
            return Err(SkipReason::Restricted);
        }
        let mut sink = FileMatchSink {
            arguments,
            regex,
            cx,
            path: entry.path,
            match_count: &match_count,
            limit,
            display_path: None,
            text: String::new(),
            has_binary_data: false,
        };
        let search_result = searcher.search_path(regex, entry.path, &mut sink);
        let has_matches = sink.display_path.is_some();
        if let Some(name) = sink.display_path {
            file_results.lock().expect("not poisoned").push((name, sink.text));
        }
        match search_result {
            Err(error) if error.raw_os_error().is_some() => Err(SkipReason::Unreadable),
            // The heap limit is the only error that does not come from the operating system.
            Err(_) => Err(SkipReason::LineTooLong),
            Ok(()) if is_single_file || !sink.has_binary_data => Ok(()),
            Ok(()) if has_matches => Err(SkipReason::BinaryAfterMatch),
            Ok(()) => Err(SkipReason::Binary),
        }
    };
    file_walk::walk_files(&root, cx, &skipped_paths, is_selected, || {
        let (mut searcher, regex) = (searcher.build(), regex.clone());
        let (search_file, skipped_paths, match_count) = (&search_file, &skipped_paths, &match_count);
        move |entry: Entry| {
            if let Err(reason) = search_file(&mut searcher, &regex, &entry) {
                skipped_paths.insert(reason, entry.path);
            }
            if match_count.load(Relaxed) > limit { WalkControl::Stop } else { WalkControl::Continue }
        }
    })?;

    let mut file_results = file_results.into_inner().expect("not poisoned");
    file_results.sort_unstable();
    let mut text: String = file_results.into_iter().map(|(_, text)| text).collect();
    let has_matches = !text.is_empty();
    if match_count.into_inner() > limit {
        text += &format!("[Stopped after {limit} matches. Narrow the search.]");
    } else if !has_matches && !cx.is_in_script() {
        text += "No matches.";
    }
    let mut result = ToolResult::from_text(text);
    skipped_paths.add_notes(&mut result, has_matches, cx);
    Ok(result)
}

/// A comma-separated list of globs. A glob that starts with `!` excludes files.
struct GlobFilter {
    include: Vec<GlobMatcher>,
    exclude: Vec<GlobMatcher>,
}

impl GlobFilter {
    fn new(globs: &str) -> Result<Self, globset::Error> {
        let mut filter = Self { include: Vec::new(), exclude: Vec::new() };
        for pattern in
            globs.split(|c| c == ',' && !globs.contains('{')).map(str::trim).filter(|glob| !glob.is_empty())
        {
            match pattern.strip_prefix('!') {
                Some(pattern) => filter.exclude.push(file_walk::compile_matcher(pattern)?),
                None => filter.include.push(file_walk::compile_matcher(pattern)?),
            }
        }
        Ok(filter)
    }

    /// Tests both relative paths, because a glob may be relative to the search root or to the working
    /// directory.
    fn is_included(&self, entry: &Entry, cwd: &Path) -> bool {
        let matches = |glob: &GlobMatcher| {
            glob.is_match(entry.relative_path)
                || entry.path.strip_prefix(cwd).is_ok_and(|path| glob.is_match(path))
        };
        (self.include.is_empty() || self.include.iter().any(matches)) && !self.exclude.iter().any(matches)
    }
}

/// Collects the matches in one file.
struct FileMatchSink<'a> {
    arguments: &'a GrepArguments,
    regex: &'a RegexMatcher,
    cx: &'a ToolContext,
    path: &'a Path,
    /// The number of matches across all files.
    match_count: &'a AtomicUsize,
    limit: usize,
    /// Set at the first match.
    display_path: Option<String>,
    text: String,
    has_binary_data: bool,
}

impl FileMatchSink<'_> {
    /// Appends a line, and returns whether to continue searching the file.
    fn append_line(&mut self, separator: char, line_number: Option<u64>, line: &[u8]) -> bool {
        let name = self.display_path.get_or_insert_with(|| self.cx.runtime.paths.display_relative(self.path));
        let counts_as_match = separator == ':' || self.arguments.files_only;
        if counts_as_match && self.match_count.fetch_add(1, Relaxed) >= self.limit {
            return false;
        }
        if self.arguments.files_only {
            self.text = format!("{name}\n");
            return false;
        }
        let mut line = String::from_utf8_lossy(line.trim_ascii_end());
        if line.len() > MAX_LINE_LENGTH && !self.cx.is_in_script() {
            // Redact before truncating, because a partial credential would not match.
            let redacted = self.cx.runtime.redact_secrets(line.into_owned());
            let match_start = self
                .regex
                .find(redacted.as_bytes())
                .ok()
                .flatten()
                .map_or(0, |regex_match| regex_match.start());
            let start = redacted.floor_char_boundary(match_start.saturating_sub(MAX_LINE_LENGTH / 4));
            line = format!(
                "{}{}",
                if start > 0 { "…" } else { "" },
                truncate_chars(&redacted[start..], MAX_LINE_LENGTH)
            )
            .into();
        }
        writeln!(self.text, "{name}{separator}{}{separator}{line}", line_number.unwrap_or_default()).is_ok()
    }
}

impl Sink for FileMatchSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, sink_match: &SinkMatch<'_>) -> io::Result<bool> {
        Ok(self.append_line(':', sink_match.line_number(), sink_match.bytes()))
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.has_binary_data = true;
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, sink_context: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.append_line('-', sink_context.line_number(), sink_context.bytes()))
    }
}
