//! The `tenon` binary: wiring and subcommands.

mod app;
mod args;
mod command_line;
mod commands;
mod exit;
mod frontends;
mod helpers;
mod logging;
mod output;
mod progress;
mod signals;

use std::process::ExitCode;

use clap::CommandFactory;

use crate::{command_line::Args, exit::ExitStatus};

fn main() -> ExitCode {
    tenon_platform::memory::configure_allocator();
    if let Some(code) = helpers::run_helper_if_requested() {
        return code;
    }
    let args = Args::parse_or_exit();
    let _log_guard = logging::start_logging();
    // Single-threaded: Tenon is I/O-bound, and handoffs between threads would add latency to every step.
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = executor.map_err(Into::into).and_then(|executor| {
        let result = executor.block_on(dispatch_command(args));
        // Do not wait for blocking threads, because one may be blocked reading stdin.
        executor.shutdown_background();
        result
    });
    tenon_exec::reaper::stop_reaper();
    result.unwrap_or_else(|error| ExitStatus::report_error(&error)).into()
}

async fn dispatch_command(args: Args) -> anyhow::Result<ExitStatus> {
    match args.command {
        Some(_) if args.run.print.is_some() => {
            Err(ExitStatus::UsageError.with_message("-p cannot be used with a subcommand"))
        }
        Some(command) => commands::run_subcommand(command, &args.permissions, Args::command).await,
        None if args.run.print.is_some() => frontends::run_headless(args.run, &args.permissions).await,
        None => frontends::run_terminal(args.run, &args.permissions).await,
    }
}
