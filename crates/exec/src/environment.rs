use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use tenon_platform::process::SYSTEM_SHELL;
use tokio::process::Command;

/// The variables that any program needs to run, locate its files and access the network.
#[rustfmt::skip]
const ESSENTIAL_VARIABLES: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE",
    "TMPDIR", "TMP", "TEMP",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
];

/// Linux rejects a single argument of 128 KiB or more.
const MAX_ARGUMENT_BYTES: usize = 100_000;

/// The environment variables of a child process. It inherits no others.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// Copies the current environment, except the variables named in `withheld`.
    pub fn inherit_except(withheld: &[String]) -> Self {
        Self::inherit_matching(|name| !withheld.iter().any(|withheld| withheld == name))
    }

    /// Copies only `PATH`, `HOME`, and the locale, temp, proxy and certificate variables.
    pub fn inherit_essential() -> Self {
        Self::inherit_matching(|name| {
            name.starts_with("LC_")
                || ESSENTIAL_VARIABLES.iter().any(|essential| essential.eq_ignore_ascii_case(name))
        })
    }

    fn inherit_matching(predicate: impl Fn(&str) -> bool) -> Self {
        Self(env::vars_os().filter(|(name, _)| predicate(&name.to_string_lossy())).collect())
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    /// Returns a command that runs `program` in this environment.
    pub fn build_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.0);
        command
    }

    /// Searches this environment's `PATH` for `program`. Skips relative entries, because they would
    /// let a project supply the executable.
    pub fn find_program(&self, program: &str) -> Option<PathBuf> {
        let directories = env::split_paths(self.0.get(OsStr::new("PATH"))?);
        directories
            .filter(|directory| directory.is_absolute())
            .map(|directory| directory.join(program))
            .find(|path| path.is_file())
    }

    /// Returns the shell executable, followed by the arguments that make it run `script`.
    pub fn build_shell_arguments(&self, script: &str) -> Vec<OsString> {
        let mut arguments = vec![self.find_shell().into(), "-c".into(), "--".into()];
        if script.len() <= MAX_ARGUMENT_BYTES {
            arguments.push(script.into());
            return arguments;
        }
        // Split across arguments, because another command could modify a temporary file before the shell reads it.
        let (mut chunks, mut remaining) = (Vec::new(), script);
        while !remaining.is_empty() {
            let (chunk, tail) = remaining.split_at(remaining.floor_char_boundary(MAX_ARGUMENT_BYTES));
            chunks.push(chunk.into());
            remaining = tail;
        }
        let parameter_references: String =
            (1..=chunks.len()).map(|number| format!("${{{number}}}")).collect();
        arguments
            .extend([format!(r#"eval "set --; {parameter_references}""#).into(), self.find_shell().into()]);
        arguments.extend(chunks);
        arguments
    }

    /// Returns the shell for commands and hooks: `bash`, whose syntax models generate, else `sh`.
    pub fn find_shell(&self) -> PathBuf {
        self.find_program("bash").unwrap_or_else(|| SYSTEM_SHELL.into())
    }
}
