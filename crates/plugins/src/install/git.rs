//! Fetches one commit of a repository with the user's own `git` and its credentials.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use regex::regex;
use tenon_config::files;
use tenon_protocol::{Diagnostic, SourceLocation};

/// Disables hooks and helper programs, and aborts a transfer that stalls for 60 seconds.
#[rustfmt::skip]
const GIT_CONFIG: &[&str] = &[
    "core.hooksPath=/dev/null", "core.fsmonitor=false", "core.autocrlf=false", "protocol.ext.allow=never",
    "gc.auto=0", "maintenance.auto=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=60",
];
/// Inside a git hook these variables are set, and would make git operate on the user's own repository.
const REPOSITORY_ENV_VARS: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

pub struct SourceTree {
    pub directory: PathBuf,
    pub commit: Option<String>,
}

/// Removes the username and password from every URL in `text`.
pub fn without_credentials(text: &str) -> String {
    regex!(r"://[^/\s]*@").replace_all(text, "://").into_owned()
}

/// Checks out `source`, a git URL with an optional `#ref`, into the new directory `destination`.
pub fn fetch_commit(source: &str, destination: &Path) -> Result<SourceTree, Diagnostic> {
    let to_diagnostic = |message: &str, fix| {
        SourceLocation::from_file(without_credentials(source))
            .to_diagnostic(without_credentials(message), fix)
    };
    let (url, reference) = source.split_once('#').unwrap_or((source, "HEAD"));
    if !regex!(r"^(/|(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:)").is_match(url) || reference.starts_with('-')
    {
        return Err(to_diagnostic(
            "this is neither a directory nor a git URL",
            "give a directory, or a full URL such as https://github.com/OWNER/REPO",
        ));
    }
    files::create_private_dir(destination)
        .map_err(|error| files::write_error_diagnostic(destination, &error))?;
    let run_git = |args: &[&str]| {
        let mut command = Command::new("git");
        command
            .args(GIT_CONFIG.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .current_dir(destination);
        REPOSITORY_ENV_VARS.iter().for_each(|name| _ = command.env_remove(name));
        let output = command.env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null()).output();
        let output =
            output.map_err(|error| to_diagnostic(&format!("cannot run git: {error}"), "install git"))?;
        if !output.status.success() {
            let message =
                format!("git {} failed: {}", args[0], String::from_utf8_lossy(&output.stderr).trim());
            return Err(to_diagnostic(&message, "check the URL, and that `git clone` can reach it"));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    run_git(&["init", "--quiet", "--template="])?;
    run_git(&["fetch", "--quiet", "--depth=1", "--no-tags", "--", url, reference])?;
    run_git(&["checkout", "--quiet", "--detach", "FETCH_HEAD"])?;
    Ok(SourceTree {
        directory: files::real_path(destination),
        commit: Some(run_git(&["rev-parse", "HEAD"])?),
    })
}
