//! The Linux sandbox: bubblewrap's namespaces, and a system call filter.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use tenon_exec::Environment;
use tokio::process::Command;

pub use super::placeholders::PlaceholderGuard as Guard;
use super::{Access, SandboxError, SandboxPaths, placeholders::is_socket_placeholder};

pub fn find_program(environment: &Environment) -> Result<PathBuf, SandboxError> {
    environment.find_program("bwrap").ok_or(SandboxError::BubblewrapNotInstalled)
}

/// Appends the arguments that precede the sandboxed program. Returns the bytes for stdin and a guard.
pub fn add_sandbox_arguments(command: &mut Command, paths: &SandboxPaths) -> io::Result<(Vec<u8>, Guard)> {
    command.args(["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--seccomp", "0"]);
    command.args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]);
    let mut guard = Guard::default();
    let mut mounted: Vec<(&Path, Access)> = Vec::new();
    for (path, access) in paths.sort_by_precedence() {
        let (parent_mount, inherited) =
            (mounted.iter().copied().rfind(|(parent_mount, _)| path.starts_with(parent_mount)))
                .unwrap_or((Path::new("/"), Access::Read));
        if inherited == Access::None || (access, inherited) == (Access::Read, Access::Read) {
            continue;
        }
        let (path, access) = if inherited == Access::Write && access != Access::Write {
            let is_auto_executed = paths.auto_executed.iter().any(|other| other == path);
            let Some(reserved_path) = guard.reserve_path(path, is_auto_executed)? else { continue };
            (reserved_path, if reserved_path == path { access } else { Access::Read })
        } else if path.exists() {
            (path, access)
        } else {
            continue;
        };
        if access == Access::Write {
            guard.lock_root(path)?;
        }
        if inherited == Access::Write {
            // A mount point cannot be renamed, so bind-mounting the ancestors prevents replacing them.
            let is_intermediate =
                |directory: &&Path| directory.starts_with(parent_mount) && *directory != parent_mount;
            let intermediates: Vec<_> = path.ancestors().skip(1).take_while(is_intermediate).collect();
            for directory in intermediates.into_iter().rev() {
                command.arg("--bind").args([directory, directory]);
                mounted.push((directory, Access::Write));
            }
        }
        match access {
            Access::Write => command.arg("--bind").args([path, path]),
            _ if is_socket_placeholder(path) => command.arg("--ro-bind").args([&paths.empty_file, path]),
            Access::Read => command.arg("--ro-bind").args([path, path]),
            Access::None if path.is_dir() => {
                // Unreadable rather than empty, or git would report the files in it as deleted.
                command.args(["--perms", "0000", "--tmpfs"]).arg(path).arg("--remount-ro").arg(path)
            }
            Access::None => command.args(["--ro-bind", "/dev/null"]).arg(path),
        };
        mounted.push((path, access));
    }
    // bubblewrap reads the filter from standard input and closes it, so the command gets `/dev/null`.
    command.args(["--", "/bin/sh", "-c", r#"exec "$@" </dev/null"#, "sh"]);
    Ok((build_seccomp_filter().map_err(io::Error::other)?, guard))
}

/// Blocks Unix and vsock sockets. A socket file accepts connections even on a read-only mount, and many
/// belong to services that run commands: Docker, tmux, the session bus. Also blocks io_uring, which
/// creates sockets without the filtered system call.
fn build_seccomp_filter() -> Result<Vec<u8>, seccompiler::BackendError> {
    let match_family = |family: i32| {
        let condition = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, family as u64)?;
        SeccompRule::new(vec![condition])
    };
    const X32_ABI: i64 = 0x4000_0000;
    let mut rules = BTreeMap::new();
    for abi in [0, X32_ABI] {
        rules.insert(
            abi | libc::SYS_socket,
            vec![match_family(libc::AF_UNIX)?, match_family(libc::AF_VSOCK)?],
        );
        rules.insert(abi | libc::SYS_io_uring_setup, Vec::new());
    }
    let deny_action = SeccompAction::Errno(libc::EPERM as u32);
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, deny_action, std::env::consts::ARCH.try_into()?)?;
    let program = BpfProgram::try_from(filter)?;
    let bytes = program.iter().map(|instruction| {
        [&instruction.code.to_ne_bytes()[..], &[instruction.jt, instruction.jf], &instruction.k.to_ne_bytes()]
            .concat()
    });
    Ok(bytes.flatten().collect())
}
