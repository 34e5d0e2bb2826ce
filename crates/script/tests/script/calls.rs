//! Tool calls from scripts: targets, value conversion, concurrency and cancellation.

use std::sync::atomic::Ordering::SeqCst;

use tenon_script::{CallStatus, Engine, Limits};

use crate::support::TestHarness;

#[tokio::test]
async fn call_targets_match_the_property_paths() {
    let harness = TestHarness::new();
    let code = "const { s } = await tools; JSON.stringify([s, `${builtin}`]);
        await s.t(); await tools.p['my-server'].apply(); await tools['mcp__s__t'](); await builtin.read()";
    assert_eq!(harness.run(code).await.error.map(|error| error.to_string()), None);
    let calls = harness.recorded_calls.lock().unwrap();
    let targets: Vec<_> = calls.iter().map(|(target, _)| target).collect();
    assert_eq!(targets, ["tools.s.t", r#"tools.p["my-server"].apply"#, "tools.mcp__s__t", "builtin.read"]);
}

#[tokio::test]
async fn values_pass_between_tools_unchanged() {
    let harness = TestHarness::new();
    for json in [
        r#"{"id":9007199254740993,"low":-9223372036854775808,"high":18446744073709551615,"safe":9007199254740991}"#,
        "[100000000000000000001,-340282366920938463463374607431768211457]",
        r#"{"b":1,"10":2,"2":{"z":1,"0":2},"a":3}"#,
        r#"{"__proto__":{"admin":true},"constructor":1,"toJSON":2,"then":3}"#,
        r#"[0.1,1e+300,5e-324,-1.5,null,true,{},[]]"#,
        r#""nul \u0000, 😀, é, \" and \\ \n""#,
        &format!(r#"["\u0000",{{"b":"{}","1":"\u0000"}},"{}"]"#, "é\\n".repeat(20_000), "😀".repeat(20_000)),
        &format!("{}1{}", "[".repeat(100), "]".repeat(100)),
    ] {
        let code = format!(
            "const value = await tools.t.parse({{ json: {} }}); await tools.t.echo({{ value }}); [value]",
            serde_json::Value::from(json)
        );
        assert_eq!(harness.run(&code).await.format_report(), format!("[{json}]"));
        assert_eq!(harness.recorded_calls.lock().unwrap().last().unwrap().1["value"].to_string(), json);
    }
}

#[tokio::test]
async fn values_convert_between_json_and_javascript() {
    let cases = [
        (r#"JSON.stringify(await tools.t.parse({ json: '[9007199254740993]' }))"#, "[9007199254740993]"),
        (r#"(await tools.t.parse({ json: '{"__proto__":{"a":1}}' })).a ?? 'own key'"#, "own key"),
        (
            r#"const o = await tools.t.parse({ json: '{"b":1,"2":2,"c":3}' }); delete o.c; o.d = 4; o"#,
            r#"{"b":1,"2":2,"d":4}"#,
        ),
        (
            "tools.t.echo({ cut: '😀'.slice(0, 1), at: new Date(0), no: undefined })",
            "{\"cut\":\"\u{fffd}\",\"at\":\"1970-01-01T00:00:00.000Z\"}",
        ),
        (
            "try { await tools.t.fail() } catch (e) { return [e instanceof Error, e.message] }",
            r#"[true,"no such row"]"#,
        ),
    ];
    let harness = TestHarness::new();
    harness.assert_reports(&cases).await;
    let error_cases = [
        ("const a: any = {}; a.a = a; tools.t.echo(a)", "circular"),
        ("tools.t.echo({ texts: Array(100).fill('x'.repeat(1e6)) })", "at most 64000000 characters"),
        ("let a = {}; for (let i = 0; i < 200; i++) a = { a }; tools.t.echo(a)", "cannot be sent"),
    ];
    harness.assert_errors(&error_cases).await;
}

#[tokio::test]
async fn large_values_in_both_directions_do_not_deadlock() {
    let code = "const text = 'aé\\n'.repeat(100_000);
        const echoes = await Promise.all([1, 2, 3].map(() => tools.t.echo({ text })));
        echoes.map(echo => echo.text === text)";
    TestHarness::new().assert_reports(&[(code, "[true,true,true]")]).await;
}

#[tokio::test]
async fn calls_run_concurrently_up_to_the_limit() {
    let mut harness = TestHarness::new();
    harness.limits.concurrency = 3;
    let code = "const args = { i: 0 }, calls = [];
        for (; args.i < 9; args.i++) calls.push(tools.t.meet(args));
        (await Promise.all(calls)).length";
    harness.assert_reports(&[(code, "9")]).await;
    assert_eq!(harness.max_in_flight.load(SeqCst), 3);
    let order: Vec<_> =
        harness.recorded_calls.lock().unwrap().iter().map(|(_, args)| args["i"].clone()).collect();
    assert_eq!(order, (0..9).collect::<Vec<_>>());
}

#[tokio::test]
async fn scripts_run_concurrently() {
    let harness = TestHarness::new();
    let codes = [0, 1, 2].map(|n| format!("await tools.t.meet(); {n}"));
    let outcomes = futures::future::join_all(codes.iter().map(|code| harness.run(code))).await;
    assert_eq!(outcomes.iter().map(|outcome| outcome.format_report()).collect::<Vec<_>>(), ["0", "1", "2"]);
}

#[tokio::test]
async fn unawaited_calls_run_to_completion() {
    let harness = TestHarness::new();
    let outcome = harness.run("tools.t.slow({ ms: 20 }); return 1").await;
    assert_eq!((outcome.format_report().as_str(), outcome.calls[0].status), ("1", CallStatus::Completed));
    harness.assert_errors(&[("tools.t.fail(); return 1", "no such row")]).await;
}

#[tokio::test]
async fn failure_report_lists_every_call() {
    let code = "for (let n = 1; n <= 50; n++) await tools.t.create({ n });
await builtin.write({ path: 'a', content: 'x'.repeat(500) });
await Promise.all([
  tools.t.hang({ id: 1 }),
  tools.t.fail({ id: 2 }),
]);";
    let report = r#"Error: no such row
  at line 5: tools.t.fail({ id: 2 }),
Calls that completed (do not repeat their effects):
- tools.t.create, 50 times: {"n":1}, {"n":2}, …, {"n":49}, {"n":50}
- builtin.write({"path":"a","content":…})
Calls that failed:
- tools.t.fail({"id":2})
Calls cut off, outcome unknown (check before repeating):
- tools.t.hang({"id":1})"#;
    let harness = TestHarness::new();
    harness.assert_reports(&[(code, report)]).await;
    assert_eq!(harness.cancelled_count.load(SeqCst), 1);
}

#[tokio::test]
async fn cancellation_stops_the_script_and_its_calls() {
    let harness = TestHarness::new();
    let outcome = harness.run("console.log('before'); tools.t.interrupt(); for (;;);").await;
    assert_eq!(outcome.logs, "before\n");
    assert_eq!(outcome.error.unwrap().to_string(), "The script was cancelled.");
    assert_eq!((outcome.calls[0].status, harness.cancelled_count.load(SeqCst)), (CallStatus::Unknown, 1));
}

#[tokio::test]
async fn a_worker_that_cannot_start_is_an_error() {
    let harness = TestHarness::new();
    let engine = Engine::new(|| Ok(tokio::process::Command::new("/no/such/program")));
    let outcome = engine.run("1", &harness, Limits::default(), &harness.cancel).await;
    assert!(outcome.format_report().starts_with("The script's process did not start"), "{outcome:?}");
}

#[tokio::test]
async fn a_killed_worker_is_replaced_and_nothing_is_replayed() {
    let harness = TestHarness::new();
    harness.assert_reports(&[("1", "1")]).await;
    harness.kill_worker();
    harness.assert_reports(&[("2", "2")]).await;
    harness.assert_errors(&[("await tools.t.kill()", "ended unexpectedly")]).await;
    assert_eq!(harness.recorded_calls.lock().unwrap().len(), 1);
}
