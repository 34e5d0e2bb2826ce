//! The TypeScript syntax, globals and error messages that scripts get.

use crate::support::TestHarness;

#[tokio::test]
async fn runs_common_script_styles() {
    let cases = [
        ("const n: number = await Promise.resolve(2); return n * 21", "42"),
        ("return 'a \"text\"'", "a \"text\""),
        ("const a = [1, 2];\n({ a, b: null })", r#"{"a":[1,2],"b":null}"#),
        ("'lone text'", "lone text"),
        ("let rows; console.log('read'); rows = await tools.t.echo({ a: 1 })", "read"),
        ("return tools.t.echo", "[Function tools.t.echo]"),
        ("```ts\nreturn 1\n```\n", "1"),
        ("\n````typescript\nreturn '```'\n````", "```"),
        ("#!/usr/bin/env node\nreturn 1 // done", "1"),
        ("async function main() { return (await tools.t.echo({ a: 1 })).a }\nmain();", "1"),
        ("main();\nasync function main() { return 1 }", "1"),
        ("(async () => { await tools.t.echo(); console.log('late') })(); let x", "late"),
        ("async () => { return (await tools.t.echo({ a: 1 })).a }", "1"),
        ("export default async function () { return 1 }", "1"),
        ("export default async function main() { return 1 }", "1"),
        ("export default { a: 1 }", r#"{"a":1}"#),
        (
            "enum C { A, B = 'b' }\nconst enum D { X = 5, Y }\nreturn [C.A, C[0], C.B, D.Y]",
            r#"[0,"A","b",6]"#,
        ),
        ("class P { constructor(private x: number) {} }\nreturn new P(1) satisfies P", r#"{"x":1}"#),
        ("namespace N { export const a = 1 }\ninterface I {}\nreturn <number>N.a", "1"),
        ("import type { T } from 'x';\nexport const a: T = 1;\nexport {};\nreturn a", "1"),
        ("declare const tools: any;\nreturn tools.t.echo({ a: 1 })", r#"{"a":1}"#),
        ("total = 0; for (i of [1, 2]) total += i; return total", "3"),
        ("const tools = 1, console = 2; return tools + console", "3"),
        ("return [new Map([['a', 1]]), new Set([2]), 2n ** 70n]", r#"[{"a":1},[2],1180591620717411303424]"#),
        ("const a: any = { n: 1 }; a.a = a; return a", r#"{"n":1,"a":[Circular]}"#),
        ("return [tools.t.echo()]", "[[Promise: await it to get its value]]"),
        ("return 'a\\ud800\\0'", "a\u{fffd}\0"),
        (
            "await tools.t.echo(); let x",
            "The script made 1 call and gave no output. Only what it returns or passes to console.log is shown.",
        ),
    ];
    TestHarness::new().assert_reports(&cases).await;
}

#[tokio::test]
async fn console_prints_values() {
    let cases = [
        ("console.log('a', 1, undefined, null); console.error('b'); return 2", "a 1 undefined null\nb\n2"),
        ("console.log({ a: { b: { c: { d: ['e'] } } } })", r#"{"a":{"b":{"c":{"d":["e"]}}}}"#),
        ("console.log('%s has %d (100%%)', 'x', 2, 3)", "x has 2 (100%) 3"),
        (
            "console.log(2n ** 64n, NaN, Symbol('s'), function f() {})",
            "18446744073709551616 NaN Symbol(s) [Function f]",
        ),
        ("console.log(new Map([[1, new Set(['a'])]]))", r#"Map {1 => Set {"a"}}"#),
        ("const s = {}, a = [s, s]; a.push(a); console.log(a)", "[{},{},[Circular]]"),
        ("console.log(new TypeError('a', { cause: new Error('b') }))", "TypeError: a (caused by Error: b)"),
        (
            "console.log(new Date(0), /a/g, new Uint8Array(2))",
            "1970-01-01T00:00:00.000Z /a/g Uint8Array [0,0]",
        ),
        ("console.log(new (class P { x = 1 })(), Object.create(null))", r#"P {"x":1} {}"#),
        ("console.table([{ a: 1 }, { a: 2 }])", "{\"a\":1}\n{\"a\":2}"),
    ];
    TestHarness::new().assert_reports(&cases).await;
}

#[tokio::test]
async fn timers_fire_in_order() {
    let cases = [
        (
            "setTimeout(console.log, 0, 'a'); setTimeout(console.log, 0, 'b'); setTimeout(console.log, 9, 'c')",
            "a\nb\nc",
        ),
        (
            "clearTimeout(setTimeout(console.log, 0, 'a')); await new Promise(r => setTimeout(r, 2)); return 1",
            "1",
        ),
        (
            "let n = 0; const id = setInterval(() => { console.log(++n); if (n > 1) clearInterval(id) })",
            "1\n2",
        ),
        (
            "return Promise.race([tools.t.echo(), new Promise((_, no) => setTimeout(no, 20_000))])",
            "[1 pending timer(s) dropped when the script ended]\n{}",
        ),
        // A timer that is always due does not starve the calls.
        (
            "let done; tools.t.echo().then(() => done = 1); while (!done) await new Promise(r => setTimeout(r)); done",
            "1",
        ),
    ];
    TestHarness::new().assert_reports(&cases).await;
}

#[tokio::test]
async fn provides_web_utility_globals() {
    let cases = [
        ("[...new TextEncoder().encode('añ')]", "[97,195,177]"),
        ("new TextDecoder().decode(new Uint8Array([0, 97, 195, 177, 255]).subarray(1))", "añ\u{fffd}"),
        ("[btoa('hi'), atob('aGk='), new TextEncoder().encode('ñ').toBase64()]", r#"["aGk=","hi","w7E="]"#),
        (
            "const a: any = { m: new Map([[1, [new Date(0)]]]) }; a.a = a; const b = structuredClone(a);
             [b !== a, b.a === b, b.m.get(1) !== a.m.get(1), +b.m.get(1)[0]]",
            "[true,true,true,0]",
        ),
        (
            "const u = new URL('../b?x=1&y=2&x=3#h', 'https://example.com:8/a/c/');
             u.searchParams.set('x', 'a b&'); u.port = '443'; [u, u.pathname, u.searchParams.get('y')]",
            r#"["https://example.com/a/b?x=a+b%26&y=2#h","/a/b","2"]"#,
        ),
        (
            "const p = new URLSearchParams({ b: 1, a: 'é' }); p.append('c', ''); p.delete('b'); `${p}`",
            "a=%C3%A9&c=",
        ),
        ("[URL.canParse('no'), Object.fromEntries(new URLSearchParams('?a=1'))]", r#"[false,{"a":"1"}]"#),
    ];
    TestHarness::new().assert_reports(&cases).await;
}

#[tokio::test]
async fn errors_quote_the_original_source_line() {
    let cases = [
        (
            "interface A {\n  a: 1\n}\n\n\nconst a: any = null;\n  a.b as string;",
            "TypeError: cannot read property 'b' of null\n  at line 7: a.b as string;",
        ),
        (
            "```ts\n\nthrow new RangeError('no')\n```",
            "RangeError: no\n  at line 3: throw new RangeError('no')",
        ),
        ("```ts\r\nlet a;\r\nlet b = ;\r\n```", "SyntaxError: Unexpected token\n  at line 3: let b = ;"),
        (
            "[1]\n  .map(x => x)\n  .map(x => nope)\n  .join()",
            "ReferenceError: nope is not defined\n  at line 3: .map(x => nope)",
        ),
        ("let a;\n\nlet a;", "SyntaxError: Identifier `a` has already been declared\n  at line 3: let a;"),
        ("throw null", "Uncaught null"),
        ("console.log(1)\nthrow { code: 7 }", "1\nUncaught {\"code\":7}"),
        ("setTimeout(() => {\n throw Error('late') })", "Error: late\n  at line 2: throw Error('late') })"),
        (
            "(async () => {\n throw Error('lost') })();\nreturn 1",
            "Error: lost\n  at line 2: throw Error('lost') })();",
        ),
        (
            "const p = Promise.reject(1); await tools.t.echo(); return p.catch(() => 'caught late')",
            "caught late",
        ),
    ];
    TestHarness::new().assert_reports(&cases).await;
}

#[tokio::test]
async fn errors_suggest_the_supported_alternative() {
    let cases = [
        ("import fs from 'fs'; fs.readFileSync('a')", "builtin.read"),
        ("await import('node:fs')", "builtin.read"),
        ("await import('std')", "builtin.read"),
        ("require('fs')", "builtin.read"),
        ("await fetch('https://example.com')", "builtin.fetch"),
        ("process.env.HOME", "builtin.shell"),
        ("Buffer.from('a')", "TextEncoder"),
        ("Object.keys(tools)", "search_tools"),
        ("await new Promise(() => {})", "nothing can settle"),
        ("tools.t.echo('text')", "tools.t.echo takes one object"),
        ("tools.a.b.c.d({})", "tools.<server>.<tool>"),
        ("tools.t.echo({ rows: tools.t.echo() })", "\"rows\" is a promise"),
    ];
    TestHarness::new().assert_errors(&cases).await;
}

#[tokio::test]
async fn worker_is_reused_without_sharing_state() {
    let harness = TestHarness::new();
    assert_eq!(harness.launch_count(), 0);
    let cases = [
        ("globalThis.a = 1; Array.prototype.b = 2; URL.c = 3; console.log = null; return 'set'", "set"),
        ("console.log(typeof a, [].b, URL.c)", "undefined undefined undefined"),
    ];
    harness.assert_reports(&cases).await;
    assert_eq!(harness.launch_count(), 1);

    // A worker with high memory usage is replaced.
    harness.assert_reports(&[("new Uint8Array(2e7).length", "20000000"), ("1", "1")]).await;
    assert_eq!(harness.launch_count(), 2);
}
