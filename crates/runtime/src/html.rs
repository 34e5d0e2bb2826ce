//! Converts HTML to Markdown in a helper process. A small page with deep nesting, many attributes or a wide
//! table can cost the parser hours or gigabytes, and a thread, unlike a process, cannot be killed.

use std::{
    io::{self, Write},
    process::{Command, ExitCode},
    sync::OnceLock,
    time::Duration,
};

use htmd::{
    HtmlToMarkdown,
    options::{NestingDepthLimit, Options},
};
use tenon_exec::{Run, RunOutcome, Stream};
use tenon_platform::process::{Resource, set_resource_limit};
use tokio_util::sync::CancellationToken;

/// The converter uses stack space for each level of nested elements.
const MAX_NESTING_DEPTH: usize = 200;
const MAX_CPU_SECONDS: usize = 5;
const MAX_MEMORY_BYTES: usize = 512 << 20;
const FAILURE_EXIT_CODE: u8 = 1;

static LAUNCHER: OnceLock<fn() -> io::Result<Command>> = OnceLock::new();

/// Registers the function that builds the command for a process that calls [`run_helper`].
pub fn set_launcher(launcher: fn() -> io::Result<Command>) {
    let _ = LAUNCHER.set(launcher);
}

/// The entry point of the helper process. Reads HTML from stdin and writes Markdown to stdout.
pub fn run_helper() -> ExitCode {
    set_resource_limit(Resource::CoreDumpBytes, 0);
    set_resource_limit(Resource::CpuSeconds, MAX_CPU_SECONDS);
    set_resource_limit(Resource::HeapBytes, MAX_MEMORY_BYTES);
    let options =
        Options { nesting_depth_limit: NestingDepthLimit::Error(MAX_NESTING_DEPTH), ..Options::default() };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(vec!["script", "style", "noscript", "svg"])
        .build();
    let convert = || -> Result<(), Box<dyn std::error::Error>> {
        let markdown = converter.convert(io::read_to_string(io::stdin())?.as_str())?;
        Ok(io::stdout().write_all(markdown.as_bytes())?)
    };
    convert().map_or_else(
        |error| {
            eprint!("{error}");
            FAILURE_EXIT_CODE.into()
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Converts `html` in a helper process. Dropping the future kills the process.
pub(crate) async fn convert_to_markdown(html: &str, timeout: Duration) -> io::Result<String> {
    let mut command = LAUNCHER.get().ok_or(io::ErrorKind::Unsupported)?()?;
    command.env_clear();
    let (mut markdown, mut stderr) = (Vec::new(), Vec::new());
    let run = Run { command: command.into(), input: html.as_bytes(), timeout, merge_streams: false };
    let on_output = |stream, bytes: &[u8]| match stream {
        Stream::Stdout => markdown.extend(bytes),
        Stream::Stderr => stderr.extend(bytes),
    };
    match run.wait(&CancellationToken::new(), on_output).await? {
        RunOutcome::Exited(0) => String::from_utf8(markdown).map_err(io::Error::other),
        RunOutcome::Exited(code) if code == i32::from(FAILURE_EXIT_CODE) => {
            Err(io::Error::other(String::from_utf8_lossy(&stderr)))
        }
        _ => Err(io::Error::other(format!(
            "converting it takes more than the limit of {MAX_CPU_SECONDS} s or {} MiB",
            MAX_MEMORY_BYTES >> 20
        ))),
    }
}
