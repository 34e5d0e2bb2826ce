//! The limits on time, memory, nesting, calls and logs.

use std::time::Duration;

use crate::support::TestHarness;

#[tokio::test]
async fn nonterminating_scripts_hit_the_time_limit() {
    let mut harness = TestHarness::new();
    harness.limits.time = Duration::from_millis(100);
    let scripts = [
        "for (;;) try { for (;;); } catch {} finally { continue }",
        "for (;;) await null",
        "const again = () => { Promise.resolve().then(again) }; again()",
        "/^(a+)+$/.test('a'.repeat(60) + 'b')",
        "Array.prototype.indexOf.call({ length: 2 ** 50 }, 1)",
        "'a'.repeat(2e6).indexOf('a'.repeat(1e6) + 'b')",
        "tools.t.hang(); for (;;);",
        "tools.t.hang(); setTimeout(() => { for (;;); }, 1)",
        "await new Promise(wake => setTimeout(wake, 1e9))",
        "for (;;) await new Promise(wake => setTimeout(wake, 5))",
        "setInterval(() => {}, 5)",
        "throw { get message() { for (;;); } }",
    ];
    harness.assert_errors(&scripts.map(|code| (code, "time limit of 100ms"))).await;
}

#[tokio::test]
async fn timeout_reports_the_line_of_an_infinite_loop() {
    let mut harness = TestHarness::new();
    harness.limits.time = Duration::from_secs(1);
    harness
        .assert_errors(&[(
            "spin();\n\nfunction spin() { Date.now(); for (;;); }",
            "near line 3: function spin",
        )])
        .await;
}

#[tokio::test]
async fn time_limit_excludes_waiting_for_calls() {
    let mut harness = TestHarness::new();
    harness.limits.time = Duration::from_secs(1);
    harness.assert_reports(&[("tools.t.slow({ ms: 1700 })", "slept")]).await;
}

#[tokio::test]
async fn unbounded_allocation_hits_the_memory_limit() {
    let mut harness = TestHarness::new();
    harness.limits.memory = 4 << 20;
    let scripts = [
        "const a = []; for (;;) a.push('x'.repeat(1e5) + a.length)",
        "let a = null; for (;;) a = { a }",
        "const m = new Map(); for (let i = 0; ; i++) m.set(i, [i])",
        "new Uint8Array(1e9)",
        "const a = []; for (;;) try { a.push(new Array(1e4).fill(0)) } catch {}",
        "const a = []; for (;;) a.push(new TextEncoder().encode('x'.repeat(1e5)))",
        "let a: any = 'x'.repeat(1e4); for (let i = 0; i < 40; i++) a = [a, a]; console.log(a)",
        "let a: any = 'x'.repeat(1e4); for (let i = 0; i < 40; i++) a = [a, a]; return a",
        "const a = []; for (;;) a.push(await tools.t.echo({ text: 'x'.repeat(1e5) }))",
        "const more = async () => { await null; more(); more() }; more()",
    ];
    harness.assert_errors(&scripts.map(|code| (code, "memory limit of 4 MiB"))).await;
}

#[tokio::test]
async fn excessive_nesting_and_source_size_are_errors() {
    let nested = |open: &str, close: &str| format!("{}1{}", open.repeat(200_000), close.repeat(200_000));
    let cases = [
        (&*nested("(", ")"), "nested too deeply"),
        (&nested("[", "]"), "nested too deeply"),
        (&nested("1+", ""), "nested too deeply"),
        ("const f = (): number => f() + 1; f()", "stack size exceeded\n  at line 1"),
        ("JSON.parse('['.repeat(1e6))", "stack size exceeded"),
        (&" ".repeat(5 << 20), "longer than 4 MiB"),
    ];
    TestHarness::new().assert_errors(&cases).await;
}

#[tokio::test]
async fn the_limit_on_calls_cannot_be_caught() {
    let mut harness = TestHarness::new();
    harness.limits.calls = 5;
    harness.assert_errors(&[("for (;;) try { await tools.t.echo() } catch {}", "limit of 5 calls")]).await;
    assert_eq!(harness.recorded_calls.lock().unwrap().len(), 5);
}

#[tokio::test]
async fn logs_keep_their_start_and_end() {
    let mut harness = TestHarness::new();
    harness.limits.logs = 8;
    let outcome = harness.run("for (let n = 0; n < 10; n++) console.log(n)").await;
    assert_eq!(outcome.logs, "0\n1\n[14 bytes of output were discarded here]\n9\n");
}
