//! Helper processes. Each is the `tenon` binary, started with a hidden first argument.

use std::{
    env, io,
    process::{Command, ExitCode},
};

const HTML_ARG: &str = "__html";
const REAPER_ARG: &str = "__reaper";
const SCRIPT_ARG: &str = "__script";
const SUPERVISOR_ARG: &str = "__supervisor";

/// Registers the commands that start helpers. If this process is a helper, runs it and returns its exit code.
pub fn run_helper_if_requested() -> Option<ExitCode> {
    tenon_exec::reaper::set_launcher(|| build_helper_command(REAPER_ARG));
    tenon_model::enable_supervisor(|| build_helper_command(SUPERVISOR_ARG));
    tenon_runtime::html::set_launcher(|| build_helper_command(HTML_ARG));
    let mut args = env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned());
    let (helper, argument) = (args.next()?, args.next_back().unwrap_or_default());
    match helper.as_str() {
        HTML_ARG => return Some(tenon_runtime::html::run_helper()),
        REAPER_ARG => tenon_exec::reaper::run_reaper(&argument),
        SCRIPT_ARG => tenon_script::run_worker(),
        SUPERVISOR_ARG => {
            return Some(ExitCode::from(u8::from(tenon_model::run_supervisor(argument.as_ref()).is_err())));
        }
        _ => return None,
    }
    Some(ExitCode::SUCCESS)
}

pub fn create_script_engine() -> tenon_script::Engine {
    tenon_script::Engine::new(|| {
        let mut command = build_helper_command(SCRIPT_ARG)?;
        command.env_clear();
        Ok(command.into())
    })
}

fn build_helper_command(helper: &str) -> io::Result<Command> {
    let mut command = tenon_platform::process::build_current_exe_command("tenon")?;
    command.arg(helper);
    Ok(command)
}
