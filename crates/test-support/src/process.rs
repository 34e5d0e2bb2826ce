//! Child processes.

use std::{
    env,
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc::RecvTimeoutError,
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::{
    output::{ProcessOutput, assert_contains_all},
    pipe::{InputPipe, OutputPipe},
    timeout::{TEST_TIMEOUT, poll_condition},
};

/// How long a failing test waits for the last output of a process that it has killed.
const FAILURE_OUTPUT_TIMEOUT: Duration = Duration::from_millis(500);

/// A child process whose stdout and stderr are captured. It is killed on drop, and when a wait times out.
pub struct Process {
    child: Child,
    /// The program and its arguments, for failure messages.
    command_line: String,
    timeout: Duration,
    stdin: Option<InputPipe>,
    stdout: OutputPipe,
    stderr: OutputPipe,
}

impl Process {
    /// Starts `command` with the stdin that it specifies.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let command_line = Vec::from_iter(words.map(|word| word.to_string_lossy())).join(" ");
        let mut child = match command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start `{command_line}`: {error}"),
        };
        Self {
            stdin: child.stdin.take().map(InputPipe::new),
            stdout: OutputPipe::new(child.stdout.take().unwrap()),
            stderr: OutputPipe::new(child.stderr.take().unwrap()),
            timeout: TEST_TIMEOUT,
            command_line,
            child,
        }
    }

    /// Starts `command` with a pipe as its stdin, for [`Self::write_stdin`].
    #[track_caller]
    pub fn spawn_with_stdin(command: &mut Command) -> Self {
        Self::spawn(command.stdin(Stdio::piped()))
    }

    /// Replaces [`TEST_TIMEOUT`] as the limit of each wait for this process.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_exited(&mut self) -> bool {
        self.get_exit_status().is_some()
    }

    fn get_exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// Sends SIGKILL, unless the process has exited.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
    }

    /// Sends the signal `name`, such as `INT`.
    #[track_caller]
    pub fn send_signal(&self, name: &str) {
        send_signal(self.id(), name);
    }

    #[track_caller]
    pub fn write_stdin(&self, bytes: impl Into<Vec<u8>>) {
        self.stdin.as_ref().expect("stdin is not an open pipe").write(bytes);
    }

    /// Returns the next line of stdout without its terminator, or `None` at end of file.
    #[track_caller]
    pub fn read_stdout_line(&mut self) -> Option<String> {
        self.read_line("a line on stdout", |process| &process.stdout)
    }

    /// Returns the next line of stderr without its terminator, or `None` at end of file.
    #[track_caller]
    pub fn read_stderr_line(&mut self) -> Option<String> {
        self.read_line("a line on stderr", |process| &process.stderr)
    }

    pub(crate) fn read_stdout_line_before(&self, deadline: Instant) -> Result<String, RecvTimeoutError> {
        self.stdout.read_line(deadline)
    }

    #[track_caller]
    fn read_line(&mut self, description: &str, select_pipe: fn(&Self) -> &OutputPipe) -> Option<String> {
        match select_pipe(self).read_line(Instant::now() + self.timeout) {
            Ok(line) => Some(line.trim_end_matches(['\r', '\n']).into()),
            Err(RecvTimeoutError::Disconnected) => None,
            Err(RecvTimeoutError::Timeout) => {
                self.kill_and_panic(&format!("timed out waiting for {description}"))
            }
        }
    }

    /// Waits for the exit without closing stdin. Returns the exit code, or `None` after a fatal signal.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Option<i32> {
        if !poll_condition(self.timeout, || self.has_exited()) {
            self.kill_and_panic("timed out waiting for the exit");
        }
        self.get_exit_status()?.code()
    }

    /// Closes stdin, then waits until stdout and stderr are closed and the process has exited. The output
    /// omits the lines that were already read.
    #[track_caller]
    pub fn wait_for_output(mut self) -> ProcessOutput {
        self.stdin = None;
        let (mut stdout, mut stderr) = (String::new(), String::new());
        let deadline = Instant::now() + self.timeout;
        if !(self.stdout.read_to_end(&mut stdout, deadline) && self.stderr.read_to_end(&mut stderr, deadline))
        {
            let awaited =
                if self.has_exited() { "a descendant to close stdout and stderr" } else { "the exit" };
            self.kill_and_panic_with_output(&format!("timed out waiting for {awaited}"), stdout, stderr);
        }
        ProcessOutput { code: self.wait_for_exit(), stdout, stderr }
    }

    /// Kills the process, and panics with `message`, the command line and the unread output.
    #[track_caller]
    pub fn kill_and_panic(&mut self, message: &str) -> ! {
        self.kill_and_panic_with_output(message, String::new(), String::new())
    }

    #[track_caller]
    fn kill_and_panic_with_output(&mut self, message: &str, mut stdout: String, mut stderr: String) -> ! {
        self.kill();
        self.stdout.read_to_end(&mut stdout, Instant::now() + FAILURE_OUTPUT_TIMEOUT);
        self.stderr.read_to_end(&mut stderr, Instant::now() + FAILURE_OUTPUT_TIMEOUT);
        panic!("{message}\ncommand: {}\nstdout: {stdout}\nstderr: {stderr}", self.command_line)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        poll_condition(self.timeout, || !matches!(self.child.try_wait(), Ok(None)));
    }
}

/// Runs `command` to completion, like [`Command::output`] with a timeout.
#[track_caller]
pub fn run_command(command: &mut Command) -> ProcessOutput {
    Process::spawn(command).wait_for_output()
}

/// Sends the signal `name`, such as `INT`, to a process that the test started.
#[track_caller]
pub fn send_signal(pid: u32, name: &str) {
    run_command(Command::new("sh").arg("-c").arg(format!("kill -{name} {pid}"))).assert_exit_code(0);
}

/// Returns `true` if the process `pid` exists and is not a zombie.
pub fn is_process_alive(pid: &str) -> bool {
    let state = run_command(Command::new("ps").args(["-o", "stat=", "-p", pid.trim()])).stdout;
    !state.is_empty() && !state.trim().starts_with('Z')
}

/// Reruns the current test in a subprocess with a cleared environment, asserts that it passes and returns
/// `true`. Returns `false` in that subprocess. For in-process tests of code that reads environment variables.
#[track_caller]
pub fn rerun_with_cleared_env() -> bool {
    if env::var_os("TEST_IS_CLEARED").is_some() {
        return false;
    }
    let (home, mut test) = (TempDir::new().unwrap(), Command::new(env::current_exe().unwrap()));
    test.args(["--exact", thread::current().name().unwrap()]).env_clear().env("TEST_IS_CLEARED", "1");
    test.env("HOME", home.path()).env("PATH", "/usr/bin:/bin");
    // The longer timeout lets a wait inside the subprocess fail first, with its more specific message.
    let output = Process::spawn(&mut test).with_timeout(2 * TEST_TIMEOUT).wait_for_output();
    assert_contains_all(&output.assert_exit_code(0).stdout, &["1 passed"]);
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spawn_script(script: &str) -> Process {
        Process::spawn_with_stdin(Command::new("sh").args(["-c", script]))
    }

    #[test]
    fn input_and_output_may_exceed_the_pipe_buffer() {
        let (process, input) = (spawn_script("cat; echo end >&2; exit 3"), "line\n".repeat(100_000));
        process.write_stdin(input.clone());
        let output = process.wait_for_output().assert_exit_code(3);
        assert!(output.stdout == input && output.stderr == "end\n");
    }

    #[test]
    #[should_panic = "timed out waiting for the exit\ncommand: sh -c printf '\\npartial'; exec sleep 60\nstdout: partial"]
    fn timeout_reports_the_command_and_its_unread_output() {
        let mut process = spawn_script(r"printf '\npartial'; exec sleep 60");
        assert_eq!(process.read_stdout_line().unwrap(), "");
        process.with_timeout(Duration::from_millis(50)).wait_for_output();
    }

    #[test]
    #[should_panic = "timed out waiting for a line on stderr"]
    fn reading_a_line_times_out() {
        spawn_script("read line").with_timeout(Duration::from_millis(50)).read_stderr_line();
    }

    #[test]
    fn drop_kills_the_process() {
        let process = spawn_script("exec sleep 60");
        let pid = process.id().to_string();
        assert!(is_process_alive(&pid));
        drop(process);
        assert!(!is_process_alive(&pid));
    }
}
