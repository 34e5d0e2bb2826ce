//! Client-side handle to a model server that Tenon starts through a supervisor process.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tenon_config::{Paths, Provider, Settings, files};
use tenon_exec::Environment;
use tenon_platform::blocking::{assert_blocking_allowed, run_blocking};
use tenon_protocol::escape_control_chars;
use tokio::time::{Instant, sleep};
use tracing::{debug, warn};

use super::supervisor::{self, SupervisorConfig};
use crate::{
    Error,
    endpoint::{Endpoint, expand_template},
    limits,
};

/// Much longer than a supervisor takes to stop a server, which it kills if necessary.
const LEASE_TIMEOUT: Duration = Duration::from_secs(30);
const LEASE_RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// Number of trailing log lines included in an error message.
const LOG_TAIL_LINES: usize = 8;

pub struct ManagedServer {
    /// The Unix socket that the server listens on, if it does not use the provider's URL.
    pub socket: Option<PathBuf>,
    config: SupervisorConfig,
    /// File that stays locked while a supervisor is running the server.
    running_lock_path: PathBuf,
    /// File that contains the `running_lock_path` of the last server started at this address.
    owner_path: PathBuf,
    log_path: PathBuf,
    /// Never the project directory, because the project could then supply the executable.
    cwd: PathBuf,
    /// Environment variables that hold other providers' API keys. The server does not inherit them.
    withheld_env_vars: Vec<String>,
}

impl ManagedServer {
    /// Returns `None` if `provider` has no server for Tenon to start.
    pub fn for_provider(
        provider: &Provider,
        model: &str,
        settings: &Settings,
        paths: &Paths,
    ) -> Result<Option<Self>, Error> {
        let mut command = Vec::new();
        for argument in &provider.start_command {
            let argument = expand_template(provider, argument)?;
            command.push(if argument.starts_with("~/") {
                paths.resolve(argument).display().to_string()
            } else {
                argument
            });
        }
        if provider.runs_llama_server {
            let program = if command.is_empty() { "llama-server".into() } else { command.remove(0) };
            let window = limits::get_context_window(provider, model).to_string();
            // The user's arguments come last, so that they override the defaults.
            let default_arguments = [program, "--jinja".into(), "-c".into(), window];
            command.splice(..0, default_arguments.into_iter().chain(build_llama_model_args(model, paths)?));
        }
        if command.is_empty() {
            return Ok(None);
        }
        let command_hash = &files::sha256_hex(command.join("\0"))[..12];
        let runtime_path = |extension| paths.data.join("run").join(format!("{command_hash}.{extension}"));
        // Unlike a TCP port, the socket cannot be taken by another program or reached by other users or
        // web pages.
        let socket = provider.runs_llama_server.then(|| runtime_path("sock"));
        command.extend(socket.iter().flat_map(|socket| ["--host".into(), socket.display().to_string()]));
        let address =
            socket.as_ref().map_or(provider.base_url.to_string(), |socket| socket.display().to_string());
        let owner_path = paths.data.join("run").join(format!("{}.owner", &files::sha256_hex(address)[..12]));
        let mut withheld_env_vars = settings.api_key_variables();
        withheld_env_vars
            .retain(|name| provider.api_key_variables().all(|provider_variable| provider_variable != name));
        Ok(Some(Self {
            socket,
            config: SupervisorConfig { command, leases: runtime_path("leases") },
            running_lock_path: runtime_path("running"),
            owner_path,
            log_path: paths.cache.join("logs").join(format!("model-{command_hash}.log")),
            cwd: paths.home.clone(),
            withheld_env_vars,
        }))
    }

    /// Takes a shared lock on the lease file. The server is not stopped while the returned file is open.
    pub async fn acquire_lease(self: &Arc<Self>) -> Result<File, Error> {
        let deadline = Instant::now() + LEASE_TIMEOUT;
        // The lock is unavailable only while a supervisor is stopping the server.
        while Instant::now() < deadline {
            let server = self.clone();
            if let Some(lease) = run_blocking(move || server.try_acquire_lease()).await? {
                return Ok(lease);
            }
            sleep(LEASE_RETRY_INTERVAL).await;
        }
        Err(Error::Request {
            cause: format!(
                "timed out after {} s waiting for the lock on {}",
                LEASE_TIMEOUT.as_secs(),
                self.config.leases.display()
            ),
            fix: format!("try again, or kill the `{}` process that is being stopped", self.program_name()),
        })
    }

    fn try_acquire_lease(&self) -> Result<Option<File>, Error> {
        self.check_address_conflict()?;
        let file = open_lock_file(&self.config.leases)?;
        Ok(is_lock_acquired(file.try_lock_shared(), &self.config.leases)?.then_some(file))
    }

    /// Fails if a different managed server is running at this address, since it would receive the requests.
    fn check_address_conflict(&self) -> Result<(), Error> {
        assert_blocking_allowed();
        let other_lock_path = PathBuf::from(fs::read_to_string(&self.owner_path).unwrap_or_default());
        if other_lock_path != self.running_lock_path
            && other_lock_path.is_file()
            && !is_lock_acquired(open_lock_file(&other_lock_path)?.try_lock_shared(), &other_lock_path)?
        {
            let cause =
                "a server that Tenon started with another `start` command is still running at this address";
            return Err(Error::new_setup(cause, "give each `start` its own port, or stop that server"));
        }
        Ok(())
    }

    /// Starts the server unless a supervisor is running it, and returns `true` if it did. If `was_launched`,
    /// a missing supervisor means that the server exited during startup, which is an error.
    pub fn ensure_running(&self, was_launched: bool, endpoint: &Endpoint) -> Result<bool, Error> {
        assert_blocking_allowed();
        let running_lock = open_lock_file(&self.running_lock_path)?;
        if !is_lock_acquired(running_lock.try_lock(), &self.running_lock_path)? {
            return Ok(false);
        }
        let provider = endpoint.provider.name.as_str();
        if was_launched {
            warn!(provider, log = %self.log_path.display(), "model server exited during startup");
            return Err(self.create_startup_error(endpoint));
        }
        self.launch_supervisor(running_lock, provider)?;
        debug!(provider, log = %self.log_path.display(), "model server launched");
        Ok(true)
    }

    /// Returns an error that includes the last lines of the server's log.
    fn create_startup_error(&self, endpoint: &Endpoint) -> Error {
        let log = fs::read(&self.log_path).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let last_lines = log.lines().rev().filter(|line| !line.is_empty()).take(LOG_TAIL_LINES);
        let mut tail: Vec<_> = last_lines.map(|line| endpoint.sanitize_text(line)).collect();
        tail.reverse();
        Error::Request {
            cause: format!("`{}` exited during startup:\n    {}", self.program_name(), tail.join("\n    ")),
            fix: format!("see the full log in {}", self.log_path.display()),
        }
    }

    fn program_name(&self) -> String {
        escape_control_chars(&self.config.command[0]).into_owned()
    }

    fn launch_supervisor(&self, running_lock: File, provider: &str) -> Result<(), Error> {
        let fix = format!("install it, or give its full path in `providers.{provider}.start`");
        let mut config = self.config.clone();
        if !config.command[0].contains('/') {
            let executable = Environment::inherit_essential().find_program(&config.command[0]);
            let executable = executable
                .ok_or_else(|| Error::new_setup(format!("`{}` is not on PATH", self.program_name()), &fix))?;
            config.command[0] = executable.display().to_string();
        }
        let log = files::open_private(&self.log_path, OpenOptions::new().write(true).truncate(true));
        let log = log.map_err(|error| files::write_error_diagnostic(&self.log_path, &error))?;
        let write_result =
            files::write_cache(&self.owner_path, self.running_lock_path.as_os_str().as_encoded_bytes());
        write_result.map_err(|error| files::write_error_diagnostic(&self.owner_path, &error))?;
        // The server cannot bind while the previous server's socket file exists.
        let _ = self.socket.as_ref().map(fs::remove_file);
        supervisor::spawn_supervisor(&config, running_lock, log, &self.cwd, &self.withheld_env_vars).map_err(
            |error| Error::new_setup(format!("cannot start `{}`: {error}", self.program_name()), fix),
        )
    }
}

/// Returns the llama-server arguments that select `model`, a file or a Hugging Face repository.
fn build_llama_model_args(model: &str, paths: &Paths) -> Result<[String; 2], Error> {
    let is_file = model.to_lowercase().ends_with(".gguf") || model.starts_with(['/', '.', '~']);
    if !is_file && model.matches('/').count() == 1 && !model.starts_with('-') {
        return Ok(["-hf".into(), model.into()]);
    }
    let path = paths.resolve(model);
    match path.canonicalize() {
        Ok(file) if file.is_file() => Ok(["-m".into(), file.display().to_string()]),
        _ => Err(Error::new_setup(
            format!("there is no model file {}", escape_control_chars(&path.display().to_string())),
            "write local/PATH.gguf for a file, or local/OWNER/REPOSITORY for one at Hugging Face",
        )),
    }
}

fn open_lock_file(path: &Path) -> Result<File, Error> {
    let file = files::open_private(path, OpenOptions::new().read(true).write(true));
    Ok(file.map_err(|error| files::write_error_diagnostic(path, &error))?)
}

fn is_lock_acquired(lock_result: Result<(), TryLockError>, path: &Path) -> Result<bool, Error> {
    match lock_result {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(error) => Err(files::write_error_diagnostic(path, &io::Error::from(error)).into()),
    }
}
