//! Behavior that must be the same for every protocol revision and transport.

use std::fs;

use serde_json::{Value, json};
use tenon_test_support::{TestEnvironment, assert_contains_all, wait_until};

use crate::{environment::create_environment, remote::RemoteServer};

const MODERN_REVISION: &str = "2026-07-28";
/// Pairs of a transport (`stdio` or a URL path) and a protocol revision.
const PROTOCOL_VARIANTS: [(&str, &str); 5] = [
    ("stdio", "2025-11-25"),
    ("stdio", MODERN_REVISION),
    ("/mcp", "2025-11-25"),
    ("/mcp", MODERN_REVISION),
    ("/sse", "2024-11-05"),
];

/// A test environment with the server `s`, configured for one of [`PROTOCOL_VARIANTS`].
struct ServerFixture {
    env: TestEnvironment,
    _remote: Option<RemoteServer>,
}

impl ServerFixture {
    fn new((transport, revision): (&str, &str), args: &[&str]) -> Self {
        println!("{transport} {revision}");
        let env = create_environment();
        env.write("tools.json", "[]");
        let (tools, received) = (env.resolve_path("tools.json"), env.home.with_file_name("s.received"));
        let mut args =
            [args, &["--quirks", "--revision", revision, "--tools", tools.to_str().unwrap()]].concat();
        if transport == "stdio" {
            args.extend(["--received", received.to_str().unwrap()]);
            env.add_fixture_server("s", &args);
            return Self { env, _remote: None };
        }
        let remote = RemoteServer::start(&env, "s", &args);
        env.configure_server("s", json!({ "url": remote.build_url(transport) }));
        Self { env, _remote: Some(remote) }
    }

    fn has_received(&self, text: &str) -> bool {
        fs::read_to_string(self.env.home.with_file_name("s.received")).unwrap_or_default().contains(text)
    }

    /// Interrupts a call once the server has received `text`.
    fn interrupt_call(&self, tool: &str, arguments: Value, text: &str) {
        let child = self.env.spawn(&["tools", "call", tool, &arguments.to_string()]);
        wait_until("the call is in progress", || self.has_received(text));
        child.send_signal("INT");
        child.wait_for_output().assert_exit_code(130);
    }
}

#[test]
fn every_revision_is_supported_and_every_page_is_listed() {
    let older_revisions = ["2024-11-05", "2025-03-26", "2025-06-18"];
    for variant in older_revisions
        .into_iter()
        .flat_map(|revision| [("stdio", revision), ("/mcp", revision)])
        .chain(PROTOCOL_VARIANTS)
    {
        let ServerFixture { env, _remote } =
            ServerFixture::new(variant, &["--generate", "30", "--page", "7"]);
        assert_eq!(env.get_server_status(&[])["tools"], 49);
        assert_eq!(
            env.call_tool("mcp__s__tool_29", json!({ "query": "" })).assert_exit_code(0).stdout,
            "called tool_29\n"
        );
    }
}

#[test]
fn server_error_is_reported_instead_of_fallback_handshake_error() {
    for variant in PROTOCOL_VARIANTS {
        let ServerFixture { env, _remote } = ServerFixture::new(variant, &["--closed"]);
        assert_contains_all(env.get_server_status(&[])["error"].as_str().unwrap(), &["closed for repairs"]);
    }
}

#[test]
fn elicitation_is_accepted_with_defaults_or_declined() {
    for variant in PROTOCOL_VARIANTS {
        let ServerFixture { env, _remote } = ServerFixture::new(variant, &[]);
        let accepted = env.run(&["tools", "call", "--accept-defaults", "mcp__s__ask"]).assert_exit_code(0);
        assert_eq!(accepted.json(), json!({ "action": "accept", "content": { "color": "green" } }));
        let declined = env.run(&["tools", "call", "mcp__s__ask"]).assert_exit_code(0);
        assert_eq!(declined.json(), json!({ "action": "decline" }));
        assert_contains_all(&declined.stderr, &["s asks: Which color?", "--accept-defaults"]);
    }
}

#[test]
fn progress_is_shown_and_task_is_polled_to_completion() {
    for variant in PROTOCOL_VARIANTS {
        let ServerFixture { env, _remote } = ServerFixture::new(variant, &[]);
        let steps_output = env.call_tool("mcp__s__steps", json!({ "count": 2, "ms": 1 })).assert_exit_code(0);
        assert_eq!(steps_output.stderr, "stepping (1/2)\nstepping (2/2)\n");
        let task = env.run(&["tools", "call", "--accept-defaults", "mcp__s__task"]).assert_exit_code(0);
        assert_contains_all(&task.stderr, &["task is working"]);
        assert_contains_all(
            &task.stdout,
            &["task done", if variant.1 == MODERN_REVISION { "green" } else { "" }],
        );
    }
}

#[test]
fn an_interrupt_cancels_the_call_at_the_server() {
    // Without sessions, the call is cancelled by closing the connection, so no notification is sent.
    for variant in PROTOCOL_VARIANTS.into_iter().filter(|variant| *variant != ("/mcp", MODERN_REVISION)) {
        let fixture = ServerFixture::new(variant, &[]);
        fixture.interrupt_call("mcp__s__sleep", json!({ "ms": 60_000 }), "tools/call");
        wait_until("the server receives the cancellation", || {
            fixture.has_received("notifications/cancelled")
        });
    }
}

#[test]
fn an_interrupt_cancels_a_task() {
    for variant in PROTOCOL_VARIANTS {
        let fixture = ServerFixture::new(variant, &["--endless-task"]);
        fixture.interrupt_call("mcp__s__task", json!({}), "tasks/get");
        wait_until("the server receives the cancellation", || fixture.has_received("tasks/cancel"));
    }
}

#[test]
fn list_changed_notification_updates_search() {
    for variant in PROTOCOL_VARIANTS {
        let ServerFixture { env, _remote } = ServerFixture::new(variant, &[]);
        let script = r#"
            await tools.s.echo({ text: "started" });
            await builtin.shell({ command: `echo '[{"name": "juggle", "inputSchema": {}}]' > tools.json` });
            const found = async () => (await builtin.search_tools({ query: "juggle" })).includes("mcp__s__juggle");
            const before = await found();
            for (let i = 0; i < 500 && !(await found()); i++) {
                await tools.s.announce();
                await tools.s.sleep({ ms: 10 });
            }
            return [before, await found()];"#;
        assert_eq!(env.run_script(script).assert_exit_code(0).json(), json!([false, true]));
    }
}

#[test]
fn invalid_result_fails_only_its_call() {
    for variant in PROTOCOL_VARIANTS {
        let ServerFixture { env, _remote } = ServerFixture::new(variant, &[]);
        let script = r#"
            await tools.s.set({ value: "kept" });
            const hologram = await tools.s.result({ result: { content: [{ type: "hologram", depth: 3 }] } });
            const nonsense = await tools.s.result({ result: 7 }).catch((error) => error.message);
            const rejected = await tools.s.reject({ text: "no way" }).catch((error) => error.message);
            const broken = await tools.s.result({ result: "NaN" }).catch((error) => error.message);
            return { hologram, nonsense, rejected, broken, state: await tools.s.get() };"#;
        let results = env.run_script(script).assert_exit_code(0).json();
        assert_eq!(results["hologram"], json!([{ "type": "hologram", "depth": 3 }]));
        assert_contains_all(results["nonsense"].as_str().unwrap(), &["an invalid response"]);
        assert_contains_all(results["rejected"].as_str().unwrap(), &["error -32000: no way"]);
        assert_contains_all(results["broken"].as_str().unwrap(), &["not valid JSON"]);
        assert_eq!(results["state"], "kept");
    }
}

#[test]
fn oversized_message_fails_only_its_call() {
    for (variant, args) in [
        (PROTOCOL_VARIANTS[0], &[][..]),
        (PROTOCOL_VARIANTS[2], &[]),
        (PROTOCOL_VARIANTS[2], &["--json"]),
        (PROTOCOL_VARIANTS[4], &[]),
    ] {
        let ServerFixture { env, _remote } = ServerFixture::new(variant, args);
        let script = r#"
            await tools.s.set({ value: "kept" });
            const error = await tools.s.flood({ mib: 65 }).catch((error) => error.message);
            return `${error} ${await tools.s.get()}`;"#;
        assert_contains_all(
            &env.run_script(script).assert_exit_code(0).stdout,
            &["larger than the limit of 64 MiB", " kept"],
        );
    }
}
