//! Measures the latency that `tenon serve` adds to a call, and checks that clients share server processes.
//!
//! `cargo build --workspace --release --example fixture-server && cargo bench --workspace --bench serve`

use std::{process::Command, time::Instant};

use futures::future::join_all;
use serde_json::{Value, json};
use tenon_test_support::{
    TestEnvironment, create_http_client, locate_fixture_server,
    serve::{ServeProcess, build_call_params, get_result_text, spawn_and_initialize},
};

const CALL_COUNT: usize = 2_000;
const CLIENT_COUNT: usize = 20;
const SERVER_NAMES: [&str; 3] = ["srv", "second", "third"];
/// Long enough to be scanned for credentials, as real results are.
const TEXT: &str = "https://tracker.example/issues/1234 is open";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let env = TestEnvironment::with_binary(env!("CARGO_BIN_EXE_tenon"));
    SERVER_NAMES.iter().for_each(|name| env.add_fixture_server(name, &["--generate", "100"]));
    let (direct_call, proxied_call) = (
        json!({ "name": "echo", "arguments": { "text": TEXT } }),
        build_call_params("echo", json!({ "text": TEXT })),
    );

    let serve = ServeProcess::start(&env);
    let started = Instant::now();
    join_all((0..CLIENT_COUNT).map(|_| use_every_server(&serve))).await;
    let (elapsed, start_count) =
        (started.elapsed(), SERVER_NAMES.iter().map(|name| env.count_server_starts(name)).sum::<usize>());
    println!(
        "{CLIENT_COUNT} clients made {CALL_COUNT} calls to {} servers in {elapsed:.2?}, with {start_count} server processes",
        SERVER_NAMES.len()
    );
    assert_eq!(start_count, SERVER_NAMES.len());

    let mut server = spawn_and_initialize(
        Command::new(locate_fixture_server(env!("CARGO_BIN_EXE_tenon").as_ref())),
        json!({}),
    );
    let (mut stdio, http) =
        (spawn_and_initialize(env.build_command(&["serve"]), json!({})), create_http_client());
    // Interleave the routes, so that changes in system load affect all of them equally.
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..CALL_COUNT {
        times[0].push(measure_call_ms(async { server.call_method("tools/call", direct_call.clone()) }).await);
        times[1].push(measure_call_ms(async { stdio.call_method("tools/call", proxied_call.clone()) }).await);
        times[2].push(measure_call_ms(serve.call_tool(&http, proxied_call.clone())).await);
    }
    times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
    println!("\n{:<16}{:>12}{:>12}{:>12}", "route", "median ms", "p99 ms", "added ms");
    for (route, route_times) in ["direct", "serve, stdio", "serve, HTTP"].iter().zip(&times) {
        let (median, p99) = (route_times[CALL_COUNT / 2], route_times[CALL_COUNT * 99 / 100]);
        println!("{route:<16}{median:>12.3}{p99:>12.3}{:>12.3}", median - times[0][CALL_COUNT / 2]);
    }
}

async fn use_every_server(serve: &ServeProcess) {
    let client = create_http_client();
    for server in SERVER_NAMES.iter().cycle().take(CALL_COUNT / CLIENT_COUNT) {
        let arguments = json!({ "name": format!("mcp__{server}__echo"), "arguments": { "text": TEXT } });
        assert_eq!(
            get_result_text(
                &serve.call_tool(&client, json!({ "name": "call_tool", "arguments": arguments })).await
            ),
            TEXT
        );
    }
}

/// Returns the duration of `call` in milliseconds, and asserts that it echoes `TEXT`.
async fn measure_call_ms(call: impl Future<Output = Value>) -> f64 {
    let started = Instant::now();
    let result = call.await;
    let elapsed = started.elapsed();
    assert_eq!(get_result_text(&result), TEXT);
    elapsed.as_secs_f64() * 1e3
}
