//! The debug log, which `TENON_LOG` enables.
//!
//! Only events of Tenon's own crates are written. They contain no credentials, whereas the HTTP, MCP and ACP
//! libraries trace headers and bodies.

mod log_file;
mod writer;

use std::{env, io, path::PathBuf, sync::Arc};

use tenon_config::Paths;
use tracing::Subscriber;
use tracing_subscriber::{
    filter::{self, Targets},
    fmt,
    layer::SubscriberExt,
};

pub use self::writer::FlushGuard;
use self::{log_file::LogFile, writer::LogQueue};
use tenon_console::print_warning;

const FILTER_VARIABLE: &str = "TENON_LOG";
const FILTER_HINT: &str = "use a level such as `debug`, or a list such as `tenon_mcp=trace,info`";

pub fn get_log_directory(paths: &Paths) -> PathBuf {
    paths.cache.join("logs")
}

/// Starts logging if `TENON_LOG` is set and not empty. A failure is a warning, and leaves logging off.
pub fn start_logging() -> Option<FlushGuard> {
    let text = env::var_os(FILTER_VARIABLE).filter(|text| !text.is_empty())?;
    let targets = parse_filter(&text.to_string_lossy())
        .inspect_err(|error| {
            print_warning(&format!(
                "logging is off: invalid {FILTER_VARIABLE}: {error}\n  fix: {FILTER_HINT}"
            ));
        })
        .ok()?;
    for (target, _) in targets.iter().filter(|(target, _)| !is_own_target(target)) {
        print_warning(&format!("{FILTER_VARIABLE}: ignoring `{target}`, which is not one of Tenon's crates"));
    }
    install_subscriber(targets).inspect_err(|error| print_warning(&format!("logging is off: {error}"))).ok()
}

#[derive(Debug, thiserror::Error)]
enum FilterError {
    #[error("cannot parse `{filter}`: {cause}")]
    Syntax { filter: String, cause: filter::ParseError },
    #[error("`{filter}` names neither a level nor one of Tenon's crates")]
    MatchesNothing { filter: String },
}

fn parse_filter(text: &str) -> Result<Targets, FilterError> {
    let directives = Vec::from_iter(text.split(',').map(str::trim).filter(|directive| !directive.is_empty()));
    let targets: Targets =
        directives.join(",").parse().map_err(|cause| FilterError::Syntax { filter: text.into(), cause })?;
    // A misspelled level is valid syntax: it parses as the name of a target.
    if targets.default_level().is_none() && !targets.iter().any(|(target, _)| is_own_target(target)) {
        return Err(FilterError::MatchesNothing { filter: text.into() });
    }
    Ok(targets)
}

/// Returns `true` if `target`, a module path, belongs to one of Tenon's crates.
fn is_own_target(target: &str) -> bool {
    target.strip_prefix("tenon").is_some_and(|suffix| suffix.is_empty() || suffix.starts_with(['_', ':']))
}

fn install_subscriber(targets: Targets) -> io::Result<FlushGuard> {
    let file = LogFile::create_in(get_log_directory(&Paths::from_current_dir()?))?;
    let (queue, guard) = writer::spawn_writer(file)?;
    tracing::subscriber::set_global_default(build_subscriber(targets, queue)).map_err(io::Error::other)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "logging started");
    Ok(guard)
}

fn build_subscriber(targets: Targets, queue: Arc<LogQueue>) -> impl Subscriber + Send + Sync {
    tracing_subscriber::registry()
        .with(fmt::layer().with_writer(queue))
        .with(filter::filter_fn(|metadata| is_own_target(metadata.target())))
        .with(targets)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Returns the lines, without their timestamps, that `emit_events` logs under `filter`.
    fn capture_lines(filter: &str, emit_events: impl FnOnce()) -> Vec<String> {
        let directory = tempfile::tempdir().unwrap();
        let (queue, guard) =
            writer::spawn_writer(LogFile::create_in(directory.path().into()).unwrap()).unwrap();
        tracing::subscriber::with_default(
            build_subscriber(parse_filter(filter).unwrap(), queue),
            emit_events,
        );
        drop(guard);
        let file = fs::read_dir(&directory).unwrap().next().unwrap().unwrap();
        let text = fs::read_to_string(file.path()).unwrap();
        text.lines().map(|line| line.split_once(' ').unwrap().1.trim_start().into()).collect()
    }

    #[test]
    fn filter_selects_a_level_for_each_crate() {
        let lines = capture_lines("tenon_mcp=trace, info,", || {
            tracing::trace!(target: "tenon_mcp::pool", count = 1, "included");
            tracing::debug!(target: "tenon_model", "excluded");
            tracing::info!(target: "tenon_model", "included");
        });
        assert_eq!(lines, ["TRACE tenon_mcp::pool: included count=1", "INFO tenon_model: included"]);
    }

    #[test]
    fn third_party_events_and_spans_are_never_written() {
        let lines = capture_lines("trace,hyper=trace,rmcp=trace", || {
            let _span = tracing::error_span!(target: "rmcp::service", "request", body = "secret").entered();
            tracing::error!(target: "hyper::client", "authorization: secret");
            tracing::error!(target: "tenonlike", "secret");
            tracing::debug!(target: "tenon", "included");
        });
        assert_eq!(lines, ["DEBUG tenon: included"]);
    }

    #[test]
    fn event_with_control_characters_is_one_line_of_text() {
        let name = "a\nb\u{1b}[2J\u{202e}\0";
        let lines = capture_lines("debug", || tracing::debug!(target: "tenon", %name, "called"));
        let [line] = &lines[..] else { panic!("{lines:?}") };
        assert!(line.starts_with(r"DEBUG tenon: called name=a\nb\"), "{line}");
        assert!(line.ends_with(r"[2J\u{202e}\u{0}") && !line.contains(char::is_control), "{line}");
    }
}
