//! The test harness: a script engine with a host that provides mock tools.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tenon_script::{CallTarget, Engine, Host, Limits, ScriptOutcome, ToolCallError};
use tokio::{process::Command, sync::Barrier};
use tokio_util::sync::CancellationToken;

const WORKER_ENV_VAR: &str = "TENON_TEST_WORKER";

/// Not a test: the worker's main function, when this binary is started by [`TestHarness`].
#[test]
#[ignore = "started by the other tests as their worker process"]
#[expect(unsafe_code, reason = "std cannot replace standard output")]
fn worker_main() {
    unsafe extern "C" {
        #[link_name = "dup2"]
        safe fn duplicate_fd(from: i32, to: i32) -> i32;
    }
    if std::env::var_os(WORKER_ENV_VAR).is_some() {
        assert_eq!(duplicate_fd(3, 1), 1);
        tenon_script::run_worker();
    }
}

/// A script engine, and a host with mock tools.
pub struct TestHarness {
    engine: Engine,
    /// The file to which each worker appends its process ID.
    pid_file: NamedTempFile,
    pub limits: Limits,
    pub cancel: CancellationToken,
    /// The target and the arguments of each call.
    pub recorded_calls: Mutex<Vec<(String, Value)>>,
    /// The number of calls that observed their cancellation.
    pub cancelled_count: AtomicUsize,
    pub max_in_flight: AtomicUsize,
    in_flight: AtomicUsize,
    barrier: Barrier,
}

impl TestHarness {
    pub fn new() -> Self {
        let pid_file = NamedTempFile::new().unwrap();
        let path = pid_file.path().to_owned();
        let engine = Engine::new(move || {
            // libtest prints a header to stdout, so the pipe is kept on descriptor 3 until the worker starts.
            let shell_script = r#"echo $$ >>"$1"; exec "$0" --exact support::worker_main --ignored --nocapture 3>&1 >/dev/null"#;
            let mut command = Command::new("/bin/sh");
            command
                .args(["-c", shell_script])
                .arg(std::env::current_exe()?)
                .arg(&path)
                .env_clear()
                .env(WORKER_ENV_VAR, "1");
            Ok(command)
        });
        Self {
            engine,
            pid_file,
            limits: Limits::default(),
            cancel: CancellationToken::new(),
            recorded_calls: Mutex::default(),
            cancelled_count: 0.into(),
            max_in_flight: 0.into(),
            in_flight: 0.into(),
            barrier: Barrier::new(3),
        }
    }

    pub async fn run(&self, code: &str) -> ScriptOutcome {
        self.engine.run(code, self, self.limits, &self.cancel).boxed().await
    }

    pub fn launch_count(&self) -> usize {
        self.read_worker_pids().len()
    }

    fn read_worker_pids(&self) -> Vec<Pid> {
        let ids = std::fs::read_to_string(&self.pid_file).unwrap();
        ids.lines().map(|id| Pid::from_raw(id.parse().unwrap()).unwrap()).collect()
    }

    /// Kills the newest worker and waits for it to exit, without reaping it or notifying the engine.
    pub fn kill_worker(&self) {
        let worker = self.read_worker_pids().pop().unwrap();
        kill_process(worker, Signal::KILL).unwrap();
        waitid(WaitId::Pid(worker), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
    }

    /// Runs each script, and asserts that its report equals the expected text.
    pub async fn assert_reports(&self, cases: &[(&str, &str)]) {
        let mut failures = String::new();
        for (code, expected) in cases {
            let report = self.run(code).await.format_report();
            if report != *expected {
                failures += &format!("\n{code}\n--- expected\n{expected}\n--- got\n{report}\n");
            }
        }
        assert!(failures.is_empty(), "{failures}");
    }

    /// Runs each script, and asserts that its error contains the expected text and the engine still works.
    pub async fn assert_errors(&self, cases: &[(&str, &str)]) {
        let mut failures = String::new();
        for (code, expected) in cases {
            let outcome = self.run(code).await;
            if !outcome.error.as_ref().is_some_and(|error| error.to_string().contains(expected)) {
                failures += &format!(
                    "\n{code:.200}\n--- expected\n{expected}\n--- got\n{:.600}\n",
                    outcome.format_report()
                );
            }
            let next = self.engine.run("6 * 7", self, Limits::default(), &CancellationToken::new()).await;
            assert_eq!(next.format_report(), "42", "after {code:.200}");
        }
        assert!(failures.is_empty(), "{failures}");
    }

    async fn call_mock_tool(
        &self,
        tool: &str,
        arguments: Value,
        cancel: CancellationToken,
    ) -> Result<Value, String> {
        match tool {
            "tools.t.parse" => Ok(serde_json::from_str(arguments["json"].as_str().unwrap()).unwrap()),
            "tools.t.kill" => {
                self.kill_worker();
                Ok(Value::Null)
            }
            "tools.t.fail" => Err("no such row".into()),
            "tools.t.slow" => {
                tokio::time::sleep(Duration::from_millis(arguments["ms"].as_u64().unwrap())).await;
                Ok(json!("slept"))
            }
            // Returns only when three calls are in flight together.
            "tools.t.meet" => Ok(json!(self.barrier.wait().await.is_leader())),
            "tools.t.hang" | "tools.t.interrupt" => {
                if tool == "tools.t.interrupt" {
                    self.cancel.cancel();
                }
                cancel.cancelled().await;
                tokio::task::yield_now().await;
                self.cancelled_count.fetch_add(1, SeqCst);
                Err("cancelled".into())
            }
            _ => Ok(arguments),
        }
    }
}

impl Host for TestHarness {
    fn call_tool(
        &self,
        target: CallTarget,
        arguments: Value,
        cancel: CancellationToken,
    ) -> BoxFuture<'_, Result<Value, ToolCallError>> {
        self.recorded_calls.lock().unwrap().push((target.to_string(), arguments.clone()));
        self.max_in_flight.fetch_max(self.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        Box::pin(async move {
            let result = self.call_mock_tool(&target.to_string(), arguments, cancel).await;
            self.in_flight.fetch_sub(1, SeqCst);
            result.map_err(ToolCallError::new)
        })
    }
}
