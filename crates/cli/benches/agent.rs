//! Measures the binary's overhead with a zero-latency mock model: hooks, long histories, resume, long runs.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tenon_test_support::{TestEnvironment, USER_SETTINGS_PATH, accept_connection, run_with_timeout};

/// The measurements of one run, taken by the mock model.
#[derive(Default)]
struct Measurements {
    time_to_first_request: Duration,
    /// The time from each reply to the next request.
    step_times: Vec<Duration>,
    last_request_bytes: usize,
    compaction_count: usize,
    peak_kib: u64,
}

impl Measurements {
    /// The median of the last `count` steps.
    fn median_step_time(&self, count: usize) -> Duration {
        compute_median(self.step_times[self.step_times.len() - count..].to_vec())
    }
}

fn compute_median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// Runs Tenon in `env` with a mock model that reads `line_count` lines of a file, `step_count` times.
fn measure_run(
    env: &TestEnvironment,
    mut settings: Value,
    context_window: u64,
    step_count: usize,
    line_count: usize,
    flags: &[&str],
) -> Measurements {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
    settings["model"] = "instant/model".into();
    settings["providers"] = json!({ "instant": { "baseUrl": base_url, "contextWindow": context_window } });
    env.write(USER_SETTINGS_PATH, settings.to_string());
    env.write("code", "    let total = items.iter().map(Item::price).sum();\n".repeat(3_000));

    let mut started_at = Instant::now();
    let tenon = env.spawn(&[&["-p", "go"], flags].concat());
    let mut connection = BufReader::new(accept_connection(&listener));
    let (mut measurements, mut step) = (Measurements::default(), 0);
    while step <= step_count {
        let headers = connection.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let length = headers.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).max();
        let mut body = vec![0; length.expect("Tenon closed the connection")];
        connection.read_exact(&mut body).unwrap();
        match step {
            0 if measurements.compaction_count == 0 => {
                measurements.time_to_first_request = started_at.elapsed()
            }
            _ => measurements.step_times.push(started_at.elapsed()),
        }
        measurements.last_request_bytes = body.len();
        let delta = if body[..body.len().min(2_000)].windows(8).any(|word| word == b"handover") {
            measurements.compaction_count += 1;
            json!({ "content": "A summary. ".repeat(100) })
        } else {
            step += 1;
            let arguments =
                json!({ "path": "code", "offset": step % 2_000 + 1, "limit": line_count }).to_string();
            let call = json!({ "index": 0, "id": format!("call_{step}"), "function": { "name": "read", "arguments": arguments } });
            if step > step_count { json!({ "content": "done" }) } else { json!({ "tool_calls": [call] }) }
        };
        if step > step_count {
            let status = fs::read_to_string(format!("/proc/{}/status", tenon.id())).unwrap_or_default();
            let peak = status
                .lines()
                .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
            measurements.peak_kib = peak.unwrap_or_default();
        }
        let events = format!(
            "data: {}\n\ndata: [DONE]\n\n",
            json!({ "choices": [{ "delta": delta, "finish_reason": "stop" }] })
        );
        let headers = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}\r\n\r\n",
            events.len()
        );
        started_at = Instant::now();
        connection.get_mut().write_all((headers + &events).as_bytes()).unwrap();
    }
    tenon.wait_for_output().assert_exit_code(0);
    measurements
}

fn main() {
    let create_environment = || TestEnvironment::with_binary(env!("CARGO_BIN_EXE_tenon"));

    let baseline_step =
        measure_run(&create_environment(), json!({}), 1_000_000, 300, 1, &[]).median_step_time(300);
    let hook = json!({ "hooks": { "beforeTool": [{ "command": "true" }] } });
    let step_with_hook =
        measure_run(&create_environment(), hook, 1_000_000, 300, 1, &[]).median_step_time(300);
    // One timeout covers the whole loop, so that it adds nothing to each measurement.
    let hook_time = run_with_timeout("300 runs of the hook", || {
        compute_median(Vec::from_iter((0..300).map(|_| {
            let start = Instant::now();
            Command::new("/bin/bash").args(["-c", "true"]).env_clear().stdin(Stdio::null()).status().unwrap();
            start.elapsed()
        })))
    });
    let overhead = step_with_hook.saturating_sub(baseline_step + hook_time);
    println!(
        "a step: {baseline_step:.2?}; with a hook: {step_with_hook:.2?}; the hook alone: {hook_time:.2?}; added to it: {overhead:.2?}"
    );

    let long_history = measure_run(&create_environment(), json!({}), 1_000_000, 260, 40, &[]);
    println!(
        "a step at about {} tokens of history: {:.2?}",
        long_history.last_request_bytes / 4,
        long_history.median_step_time(11)
    );

    let Measurements { compaction_count: summaries, peak_kib, .. } =
        measure_run(&create_environment(), json!({}), 32_000, 2_000, 40, &[]);
    println!(
        "2,000 steps in a window of 32,000 tokens: {summaries} compactions, peak memory {} MiB",
        peak_kib / 1024
    );

    let env = create_environment();
    measure_run(&env, json!({}), 200_000, 8_500, 100, &[]);
    let get_only_entry =
        |directory: std::path::PathBuf| fs::read_dir(directory).unwrap().next().unwrap().unwrap().path();
    let size =
        fs::metadata(get_only_entry(get_only_entry(env.resolve_path("~/.local/share/tenon/sessions"))))
            .unwrap()
            .len();
    let resume_times =
        (0..5).map(|_| measure_run(&env, json!({}), 200_000, 0, 0, &["--continue"]).time_to_first_request);
    println!(
        "resuming a session of {} MB, to its first request: {:.0?}",
        size / 1_000_000,
        compute_median(resume_times.collect())
    );
}
