//! The macOS sandbox: a Seatbelt profile. Untested.

use std::{ffi::OsString, io, path::PathBuf};

use tenon_exec::Environment;
use tokio::process::Command;

use super::{Access, SandboxError, SandboxPaths};

const PROGRAM: &str = "/usr/bin/sandbox-exec";
/// Later rules override earlier ones.
const PROFILE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read* sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"#;

/// Seatbelt needs no state while a command runs.
pub struct Guard;

pub fn find_program(_: &Environment) -> Result<PathBuf, SandboxError> {
    let program = PathBuf::from(PROGRAM);
    if program.is_file() { Ok(program) } else { Err(SandboxError::UnsupportedPlatform) }
}

/// Appends the arguments that precede the sandboxed program. Returns the bytes for stdin and a guard.
pub fn add_sandbox_arguments(command: &mut Command, paths: &SandboxPaths) -> io::Result<(Vec<u8>, Guard)> {
    let mut profile = PROFILE.to_owned();
    let mut parameter_count = 0;
    // Paths are passed as parameters, so that none can be parsed as profile syntax.
    let mut add_rule = |rule: &str, filter: &str, path: &std::path::Path| {
        parameter_count += 1;
        let mut definition = OsString::from(format!("P{parameter_count}="));
        definition.push(path);
        command.arg("-D").arg(definition);
        profile += &format!("({rule} ({filter} (param \"P{parameter_count}\")))\n");
    };
    let paths = paths.sort_by_precedence();
    for &(path, access) in &paths {
        let rule = match access {
            Access::Write => "allow file-write*",
            Access::Read => "deny file-write*",
            Access::None => "deny file-write* file-read*",
        };
        add_rule(rule, "subpath", path);
    }
    // Renaming a directory would move protected paths out of the scope of their rules.
    for (path, _) in paths.iter().filter(|(_, access)| *access != Access::Write) {
        path.ancestors()
            .skip(1)
            .for_each(|directory| add_rule("deny file-write-unlink", "literal", directory));
    }
    command.args(["-p", &profile, "--"]);
    Ok((Vec::new(), Guard))
}
