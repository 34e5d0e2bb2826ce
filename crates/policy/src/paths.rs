//! The directories that rules are relative to, and the classification of secret and configuration paths.

use std::path::{Path, PathBuf};

use crate::{
    FileSystem,
    git::Repository,
    lexical_path::{get_relative_bytes, is_separator, is_within, path_bytes, strip_directory_prefix},
};

/// Files and directories that contain credentials, relative to the home directory.
const CREDENTIAL_PATHS: &[&str] = &[
    ".ssh",
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".password-store",
    ".vault-token",
    ".bash_history",
    ".zsh_history",
    ".psql_history",
    ".mysql_history",
    ".my.cnf",
    ".s3cfg",
    ".boto",
    ".oci",
    ".docker/config.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/glab-cli",
    ".config/hub",
    ".config/doctl",
    ".config/sops",
    ".config/github-copilot",
    ".config/op",
    ".config/rclone",
    ".local/share/keyrings",
    ".local/share/opencode/auth.json",
    "Library/Keychains",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
];

#[rustfmt::skip]
const SECRET_NAMES: &[&str] = &[
    ".ssh", ".aws", ".gnupg", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".htpasswd",
    ".git-credentials", ".dockercfg", ".s3cfg", ".boto", ".terraformrc", ".sentryclirc", ".vault-token",
    ".vault_pass", ".vault-pass", ".dev.vars", "kubeconfig", "token.json", "local.settings.json", "wp-config.php",
];
#[rustfmt::skip]
const SECRET_EXTENSIONS: &[&str] = &[
    "env", "pem", "key", "p8", "p12", "pfx", "pkcs12", "ppk", "jks", "keystore", "keytab", "kdbx", "ovpn",
    "kubeconfig", "tfstate", "tfvars", "secret", "secrets",
];
const SECRET_DIRECTORIES: [&str; 3] = [".ssh", ".aws", ".gnupg"];
/// A data file is secret if its name, ignoring `-` and `_`, starts with one of these prefixes.
const SECRET_PREFIXES: [&str; 5] = ["secret", "credentials", "clientsecret", "serviceaccount", "privatekey"];
const DATA_EXTENSIONS: [&str; 9] = ["json", "toml", "yaml", "yml", "ini", "xml", "csv", "txt", "properties"];
const BACKUP_SUFFIXES: [&str; 5] = [".bak", ".backup", ".old", ".orig", "~"];
const SSH_KEY_PREFIXES: [&str; 5] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "ssh_host_"];
/// Name segments that mark an otherwise secret-looking file as public, as in `.env.example`.
const PUBLIC_MARKERS: [&str; 6] = ["example", "sample", "template", "dist", "defaults", "pub"];

/// Paths from which agents load settings and plugins, relative to a project or the home directory.
const AGENT_SETTINGS: &[&str] = &[
    ".tenon",
    ".agents",
    ".claude",
    ".claude.json",
    ".bitsrun",
    ".mcp.json",
    ".codex",
    ".cursor",
    ".gemini",
    ".opencode",
    "opencode.json",
    ".windsurf",
    ".continue",
];

/// The entries of `AGENT_SETTINGS` that Tenon loads from a trusted project.
pub const LOADED_FROM_PROJECT: [&str; 5] = [".tenon", ".bitsrun", ".agents", ".claude", ".mcp.json"];

/// For each other agent: the directory under home that indicates it is installed, and the project paths that
/// it loads.
const OTHER_AGENTS: [(&str, &[&str]); 7] = [
    (".claude", &[".claude", ".mcp.json"]),
    (".codex", &[".codex"]),
    (".cursor", &[".cursor"]),
    (".gemini", &[".gemini"]),
    (".config/opencode", &[".opencode", "opencode.json"]),
    (".codeium", &[".windsurf"]),
    (".continue", &[".continue"]),
];

/// Files in the home directory that a shell or `git` loads at startup.
const STARTUP_FILES: &[&str] = &[
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".gitconfig",
    ".config/git",
    ".config/fish",
];

/// The directories and files that a policy refers to. All paths are canonical.
#[derive(Debug, Clone)]
pub struct PolicyPaths {
    pub home: PathBuf,
    pub cwd: PathBuf,
    pub project: PathBuf,
    pub config: PathBuf,
    pub data: PathBuf,
    pub cache: PathBuf,
    pub secrets: PathBuf,
    /// Files that hook or server commands execute. Writing to them always requires approval.
    pub protected: Vec<PathBuf>,
    /// Directories that may be read without approval: loaded skills and saved tool results.
    pub readable: Vec<PathBuf>,
}

impl PolicyPaths {
    pub(crate) fn is_readable(&self, path: &Path) -> bool {
        self.readable.iter().any(|directory| is_within(path, directory))
    }

    pub(crate) fn is_likely_secret(&self, path: &Path) -> bool {
        let is_home_credential = |relative_path| {
            CREDENTIAL_PATHS
                .iter()
                .any(|name| strip_directory_prefix(relative_path, name.as_bytes()).is_some())
        };
        let is_process_state =
            || is_within(path, "/proc") && (path.ends_with("environ") || path.ends_with("mem"));
        let is_tenon_state = || {
            let in_config = get_relative_bytes(path, &self.config)
                .is_some_and(|relative_path| relative_path.starts_with(b"settings.json"));
            // A readable ancestor of Tenon's directories, such as a search root, does not expose them.
            let is_private = |tenon_directory: &PathBuf| {
                is_within(path, tenon_directory)
                    && !self
                        .readable
                        .iter()
                        .any(|readable| is_within(readable, tenon_directory) && is_within(path, readable))
            };
            in_config || is_private(&self.data) || is_private(&self.cache)
        };
        path.file_name().is_some_and(|name| is_secret_name(&name.to_string_lossy()))
            || self.has_component(path, &SECRET_DIRECTORIES)
            || get_relative_bytes(path, &self.home).is_some_and(is_home_credential)
            || path == Path::new("/etc/shadow")
            || is_process_state()
            || is_tenon_state()
    }

    /// Returns the well-known credential paths, including Tenon's own.
    pub(crate) fn credential_paths(&self) -> impl Iterator<Item = PathBuf> {
        let tenon_paths = [self.secrets.clone(), self.config.join("settings.json")];
        tenon_paths.into_iter().chain(CREDENTIAL_PATHS.iter().map(|name| self.home.join(name)))
    }

    /// Returns `true` if any component of `path` is the name of an agent's settings or `.git`.
    pub(crate) fn has_settings_component(&self, path: &Path) -> bool {
        // All of `.git` counts: `commondir` or a `.git` file can redirect git to other hooks and config.
        self.has_component(path, AGENT_SETTINGS) || self.has_component(path, &[".git"])
    }

    /// Returns the canonical paths of the settings that control which programs run later.
    pub(crate) fn collect_settings_paths(
        &self,
        repository: &Repository,
        file_system: &dyn FileSystem,
    ) -> Vec<PathBuf> {
        // In a linked worktree `.git` is a file that points to the hooks and config.
        let git_file = file_system.read_file(&self.project.join(".git")).map(|_| &".git");
        let in_project = AGENT_SETTINGS.iter().chain(git_file);
        let in_home = AGENT_SETTINGS.iter().chain(STARTUP_FILES);
        let candidates =
            in_project.map(|name| self.project.join(name)).chain(in_home.map(|name| self.home.join(name)));
        let user_git_config = self.config.with_file_name("git/config");
        let candidates = candidates.chain(repository.collect_hook_and_config_paths(
            &self.project,
            &self.home,
            user_git_config,
            file_system,
        ));
        // A project inside a settings directory, such as `.claude/worktrees/…`, is not itself settings.
        let canonical_paths = candidates
            .map(|path| file_system.real_path(&path))
            .filter(|path| !is_within(&self.project, path));
        let tenon_paths = [&self.config, &self.data, &self.cache].into_iter().chain(&self.protected);
        canonical_paths.chain(tenon_paths.cloned()).collect()
    }

    /// Returns the agent settings paths that do not exist in the project. The flag is `true` if an installed
    /// agent would load that path.
    pub(crate) fn find_missing_settings(&self, file_system: &dyn FileSystem) -> Vec<(PathBuf, bool)> {
        let existing_names = file_system.list_directory(&self.project).unwrap_or_default();
        let installed_agents = OTHER_AGENTS
            .iter()
            .filter(|(directory, _)| file_system.list_directory(&self.home.join(directory)).is_some());
        let loaded_names: Vec<_> = installed_agents.flat_map(|(_, names)| *names).collect();
        // If the project is the home directory, these are user settings, which load without a trust prompt.
        let missing = AGENT_SETTINGS
            .iter()
            .filter(|name| self.project != self.home && !existing_names.contains(&name.into()));
        let missing = missing.map(|name| (self.project.join(name), loaded_names.contains(&name)));
        missing.filter(|(path, _)| !self.protected.contains(path)).collect()
    }

    /// Returns `true` if any component of `path` is in `names`. Ancestors of the project are ignored.
    fn has_component(&self, path: &Path, names: &[&str]) -> bool {
        let relative_path = get_relative_bytes(path, &self.project).unwrap_or(path_bytes(path));
        relative_path
            .split(is_separator)
            .any(|component| names.iter().any(|name| component.eq_ignore_ascii_case(name.as_bytes())))
    }

    /// Formats `path` for a reason: relative to the project, else relative to `~`, else absolute.
    pub(crate) fn format_path(&self, path: &Path) -> String {
        match (path.strip_prefix(&self.project), path.strip_prefix(&self.home)) {
            (Ok(relative_path), _) if relative_path.as_os_str().is_empty() => ".".into(),
            (Ok(relative_path), _) => relative_path.display().to_string(),
            (_, Ok(relative_path)) => format!("~/{}", relative_path.display()),
            _ => path.display().to_string(),
        }
    }
}

/// Returns `true` if `path`, which is relative to a project's root, is likely to contain secrets.
pub fn is_secret_project_path(path: &Path) -> bool {
    let mut components = path_bytes(path).rsplit(is_separator);
    let name = String::from_utf8_lossy(components.next().unwrap_or_default());
    let is_secret_directory = |component: &[u8]| {
        component.starts_with(b".")
            && SECRET_DIRECTORIES.iter().any(|name| component.eq_ignore_ascii_case(name.as_bytes()))
    };
    is_secret_name(&name) || components.any(is_secret_directory) && !name.ends_with(".pub")
}

/// Returns `true` if the file name `name` suggests that the file contains secrets.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let name = BACKUP_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    let is_secret_data = || {
        let stem = name.replace(['-', '_'], "");
        // A Kubernetes service account manifest in YAML contains no private key.
        (SECRET_PREFIXES.iter().any(|prefix| stem.trim_start_matches('.').starts_with(prefix))
            || stem.contains("adminsdk"))
            && !(stem.starts_with("serviceaccount") && extension != Some("json"))
    };
    let looks_secret = name.starts_with(".env")
        || SECRET_NAMES.contains(&name)
        || (extension.is_some_and(|extension| DATA_EXTENSIONS.contains(&extension)) && is_secret_data())
        || extension.is_some_and(|extension| SECRET_EXTENSIONS.contains(&extension))
        || (extension.is_none() && SSH_KEY_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
    looks_secret && !name.split(['.', '-', '_']).any(|segment| PUBLIC_MARKERS.contains(&segment))
}
