// Tests the page against a scripted session. crates/remote/tests/remote/browser.rs starts this script.

import assert from "node:assert/strict";
import {
  callHarness,
  checkLayout,
  getComposerText,
  getTexts,
  openPhone,
  runTests,
  startProxy,
  submitText,
  tapButton,
  waitForText,
  waitUntilEqual,
} from "./phone.js";

const TURN_COUNT = 300;
const usage = { input_tokens: 0, output_tokens: 0, cache_read_tokens: 0, cache_write_tokens: 0 };
const status = {
  model: "local/qwen3-coder",
  mode: "ask",
  modes: ["ask", "edit", "auto", "plan"],
  context_tokens: 23_000,
  context_window: 128_000,
  unhealthy_servers: [],
};
const diff = {
  type: "diff",
  path: "src/cart.ts",
  unified: `--- a/src/cart.ts
+++ b/src/cart.ts
@@ -12,3 +12,4 @@
 function total(items: Item[]) {
-  return sum(items.map(price));
+  const cents = items.map(inCents);
+  return sum(cents) / 100;
 }
`,
};

const publishEvents = (/** @type {object[]} */ ...events) => callHarness("publish_events", events);
const createReply = (/** @type {string} */ text) => ({ type: "reply", text, usage });
const createSubmit = (/** @type {string} */ text) => ({ type: "submit", text, attachments: [] });
const createDelta = (/** @type {string} */ text) => ({ type: "text_delta", text });
const createOutput = (/** @type {object[]} */ ...blocks) => ({ Ok: { type: "output", blocks } });
const createError = (/** @type {string} */ code, /** @type {string} */ message) => ({ Err: { code, message } });
const respondTo = (/** @type {object} */ request, /** @type {object} */ result) => callHarness("respond", { request, result });

/**
 * @param {string} id
 * @param {string} tool
 * @param {object} input
 * @param {{ text?: string, is_error?: boolean, detail?: object, parent?: string }} result
 */
function createCall(id, tool, input, { text = "ok", is_error = false, detail, parent } = {}) {
  return [
    { type: "call_started", id, tool, input, parent },
    { type: "call_finished", id, output: { content: [{ type: "text", text }], is_error, detail } },
  ];
}

/**
 * @param {number} id
 * @param {object} overrides
 */
function createApproval(id, overrides) {
  const defaults = { call_id: "call_0", tool: "shell", input: {}, reason: "No rule allows this.", rules: [], in_script: false };
  return { type: "approval_requested", id, approval: { ...defaults, ...overrides } };
}

/** Starts a new session, and pairs a phone with it through a proxy. */
async function pairPhone() {
  await callHarness("start_session");
  await publishEvents({ type: "status", status });
  const proxy = await startProxy(await callHarness("create_link"));
  const page = await openPhone(proxy.link);
  await waitForText(page, status.model);
  /** @type {{ type: string }[]} */
  const requests = [];
  /** Waits until exactly the `expected` requests have arrived since the last call. Ignores typing notifications. */
  const waitForRequests = async (/** @type {object[]} */ ...expected) => {
    const collectRequests = async () => {
      requests.push(...(await callHarness("take_requests")));
      return requests.filter(({ type }) => type !== "prepare_for_prompt" && type !== "refresh_menu");
    };
    await waitUntilEqual(collectRequests, expected);
    requests.length = 0;
  };
  /** Submits `text` on the phone, and waits until the session has received it. */
  const deliverText = async (/** @type {string} */ text) => {
    await submitText(page, text);
    await waitForRequests(createSubmit(text));
  };
  return { page, proxy, waitForRequests, deliverText };
}

await runTests({
  async "follows a turn, steers it and interrupts it"() {
    const { page, waitForRequests } = await pairPhone();
    assert.equal(new URL(page.url()).hash, "");
    await checkLayout(page, "empty");
    const items = ["done", "active", "pending"].map((status, index) => ({
      status,
      text: ["Find the rounding error", "Sum prices in cents", "Add a test"][index],
    }));
    const script = createCall("s", "run_script", { code: "for (const id of ids) await tools.tracker.get({ id })" });
    await publishEvents(
      { type: "busy", request: 7 },
      { type: "prompt", text: "The cart total is off by a cent. Fix it." },
      createReply("`total` adds **floats**, so the errors pile up."),
      ...createCall("1", "todos", {}, { detail: { type: "todos", items } }),
      ...createCall("2", "read", { path: "src/cart.ts" }, { text: "export const rate = 0.2;" }),
      script[0],
      ...[1, 2].flatMap((id) => createCall(`s${id}`, "mcp__tracker__get", { id }, { parent: "s" })),
      script[1],
      ...createCall("3", "edit", { path: "src/cart.ts" }, { detail: diff }),
      { type: "call_started", id: "4", tool: "shell", input: { command: "npm test" } },
      { type: "call_progress", id: "4", text: "✓ adds items\n✓ rounds to cents\n" },
    );
    await waitForText(page, "rounds to cents");
    await waitForText(page, "1/3");
    assert.deepEqual(await getTexts(page, ".removed"), ["-  return sum(items.map(price));"]);
    assert.deepEqual(await getTexts(page, ".subcalls summary b"), ["tracker › get", "tracker › get"]);
    await checkLayout(page, "turn");
    await page.locator("summary", { hasText: "read" }).tap();
    await waitForText(page, "export const rate");

    await submitText(page, "And the tax");
    await page.getByLabel("Mode").selectOption("edit");
    await waitForRequests(createSubmit("And the tax"), { type: "set_mode", mode: "edit" });
    await tapButton(page, "Interrupt");
    await waitForRequests({ type: "interrupt", request: 7 });
    await publishEvents(
      { type: "text_delta", text: "So far" },
      { type: "turn_ended", outcome: { status: "interrupted" } },
    );
    await respondTo(createSubmit("And the tax"), createError("interrupted", "the turn ended before this prompt"));
    await publishEvents({ type: "idle" });
    await waitForText(page, "So far");
    await waitUntilEqual(() => getComposerText(page), "And the tax");
    await page.getByLabel("Interrupt").waitFor({ state: "hidden" });
    assert.deepEqual(await getTexts(page, ".notice"), ["Interrupted."]);
  },

  async "sends a delayed interrupt for the turn that it was meant for"() {
    const { page, proxy, waitForRequests } = await pairPhone();
    await publishEvents({ type: "busy", request: 7 });
    await waitForText(page, "Working");
    proxy.disconnect();
    await waitForText(page, "Reconnecting");
    await tapButton(page, "Interrupt");
    await publishEvents({ type: "idle" }, { type: "busy", request: 9 }, { type: "prompt", text: "a later turn" });
    proxy.reconnect();
    await waitForRequests({ type: "interrupt", request: 7 });
    await respondTo({ type: "interrupt", request: 7 }, createError("stale", "that request has already finished"));
    await publishEvents(createReply("Still running"));
    await waitForText(page, "Still running");
    assert.deepEqual(await getTexts(page, ".notice"), []);
    await tapButton(page, "Interrupt");
    await waitForRequests({ type: "interrupt", request: 9 });
  },

  async "shows its own responses, and does not repeat their effects after a reload"() {
    const { page, deliverText } = await pairPhone();
    await deliverText("/undo");
    await publishEvents({ type: "cleared" });
    await respondTo(createSubmit("/undo"), { Ok: { type: "undone", report: "Restored a.txt", prompt: "Edit a.txt" } });
    await waitUntilEqual(() => getComposerText(page), "Edit a.txt");

    await callHarness("respond_to_terminal", createOutput({ type: "markdown", markdown: "For the terminal" }));
    await deliverText("/model");
    const output = createOutput(
      { type: "markdown", markdown: "**Bold**" },
      { type: "verbatim", text: "**literal**" },
      { type: "warning", text: "A provider is unreachable" },
      { type: "display", display: { type: "todos", items: [{ text: "A todo" }] } },
      { type: "panel", panel: { title: "Models", rows: [], picker: true } },
    );
    await respondTo(createSubmit("/model"), output);
    await waitForText(page, "Models");
    const expected = ["Restored a.txt", "Bold", "**literal**", "A provider is unreachable", "A todo"];
    assert.deepEqual(await getTexts(page, "#transcript > *"), expected);

    await page.reload();
    await publishEvents(createReply("Reloaded"));
    await waitUntilEqual(() => getTexts(page, "#transcript > *"), [...expected, "Reloaded"]);
    assert.deepEqual([await page.locator("#panel").isVisible(), await getComposerText(page)], [false, ""]);
  },

  async "restores failed prompts, also after a lost acknowledgment and a reload"() {
    const { page, proxy, waitForRequests, deliverText } = await pairPhone();
    const prompts = ["first", "!make", "second"];
    for (const text of prompts) await deliverText(text);
    await page.getByLabel("Message").fill("typed");
    for (const text of prompts) await respondTo(createSubmit(text), createError("interrupted", "interrupted"));
    await waitUntilEqual(() => getComposerText(page), "first\n\nsecond\n\ntyped");

    await deliverText("acknowledged");
    await waitUntilEqual(() => getTexts(page, "#unsent > *"), []);
    proxy.dropResponses();
    await deliverText("unacknowledged");
    await page.goto("about:blank");
    proxy.disconnect();
    await respondTo(createSubmit("acknowledged"), createError("model_not_configured", "No API key"));
    await respondTo(createSubmit("unacknowledged"), createError("session_closed", "the session has ended"));
    proxy.reconnect();
    await page.goto(new URL(proxy.link).origin);
    await waitUntilEqual(() => getComposerText(page), "acknowledged\n\nunacknowledged");
    assert.deepEqual(await getTexts(page, ".notice, #unsent > *"), ["No API key"]);
    await submitText(page, "last");
    await waitForRequests(createSubmit("last"));
  },

  async "renders Markdown"() {
    const { page } = await pairPhone();
    const lines = [
      ...["## What changed", "Prices are *now* summed in `cents`; 2 * 3 * 4 and snake_case stay.", ""],
      ...["1. Convert", "   - round **once**", "2. Sum", "", "> See [the guide](https://docs.example/money).", ""],
      ...["```ts", `const cents = Math.round(price * 100); // ${"wide ".repeat(20)}`, "```"],
      ...["Cart | Total", "---|--:", "`a\\|b` | 0.30", ""],
      "**Check `src/**/*.py`**, pass *args and **kwargs, and read [this](https://docs.example/a_(b)).",
    ];
    await publishEvents(createReply(lines.join("\n")), { type: "warning", text: "The server tracker needs a login." });
    await waitForText(page, "needs a login");
    const expected = {
      h2: ["What changed"],
      em: ["now"],
      "ol > li > ul > li strong": ["once"],
      "ol > li": ["Convertround once", "Sum"],
      "strong > code": ["src/**/*.py"],
      'p > a[href="https://docs.example/a_(b)"]': ["this (docs.example)"],
      "blockquote a": ["the guide (docs.example)"],
      pre: [`${lines[10]}\n`],
      td: ["a|b", "0.30"],
    };
    for (const [selector, texts] of Object.entries(expected)) assert.deepEqual(await getTexts(page, `.reply ${selector}`), texts);
    await waitForText(page, "pass *args and **kwargs");
    await checkLayout(page, "markdown");

    const pathologicalReplies = ["[", "**a ", "`` ", "> ", "- ", " ", "http://", "| a\n"].map((syntax) =>
      createReply(`${syntax.repeat(10_000)}.`),
    );
    await publishEvents(...pathologicalReplies, createReply("Still here"));
    await waitForText(page, "Still here");
  },

  async "renders a streaming reply without recreating its finished blocks"() {
    const { page } = await pairPhone();
    const code = "let a = 1;\n".repeat(50);
    await publishEvents(createDelta(`**First**\n\n\`\`\`\n${code}`));
    const firstBlock = await page.locator(".reply > p").elementHandle();
    await publishEvents(createDelta("let b"));
    await waitUntilEqual(() => getTexts(page, ".reply > *"), ["First", `${code}let b`]);
    await publishEvents(createDelta("\n```\n*Last*"), { type: "turn_ended", outcome: { status: "interrupted" } });
    await waitUntilEqual(() => getTexts(page, ".reply > *"), ["First", `${code}let b\n`, "Last"]);
    assert.equal(await firstBlock?.evaluate((block) => block.isConnected), true);
  },

  async "sends each approval decision, and removes an approval that another client answered"() {
    const { page, waitForRequests } = await pairPhone();
    const rules = ["shell(npm publish *)"];
    const decisions = {
      "Allow once": { answer: "once" },
      "Allow for this script": { answer: "for_script" },
      "Always allow": { answer: "always", rules },
      No: { answer: "deny", reason: "Not yet" },
    };
    await publishEvents({ type: "busy", request: 7 }, { type: "prompt", text: "Release it" }, createReply("The tests pass, so I will publish."));
    for (const [label, decision] of Object.entries(decisions)) {
      await publishEvents(createApproval(1, { input: { command: "npm publish --tag next" }, rules, in_script: true }));
      await page.getByLabel("Reason for denying").fill("Not yet");
      await checkLayout(page, "approval");
      await tapButton(page, label);
      await waitForRequests({ type: "approve", id: 1, decision });
      await publishEvents({ type: "question_closed", id: 1 });
      await page.locator(".question").waitFor({ state: "detached" });
    }
    await publishEvents(createApproval(2, { tool: "edit", preview: diff }), createApproval(3, { input: { command: "make clean" } }));
    await waitForText(page, "const cents");
    assert.deepEqual(await getTexts(page, ".question:visible button"), ["No", "Allow once"]);
    await checkLayout(page, "approval-diff");
    await publishEvents({ type: "question_closed", id: 2 });
    await waitForText(page, "make clean");
    await tapButton(page, "Allow once");
    await waitForRequests({ type: "approve", id: 3, decision: { answer: "once" } });
  },

  async "answers questions and browses panels"() {
    const { page, waitForRequests } = await pairPhone();
    const askQuestion = (/** @type {number} */ id, /** @type {object} */ input) =>
      publishEvents({ type: "question_asked", id, question: { title: "The server tracker asks", body: "Where should this go?", input } });
    const waitForAnswer = async (/** @type {number} */ id, /** @type {object} */ answer) => {
      await waitForRequests({ type: "answer", id, answer });
      await publishEvents({ type: "question_closed", id });
    };
    await askQuestion(1, { kind: "choice", options: ["Backlog", "This week"] });
    await tapButton(page, "This week");
    await waitForAnswer(1, { kind: "chosen", index: 1 });
    await askQuestion(2, { kind: "text", secret: true });
    await page.locator("input[type=password]").fill("a key");
    await tapButton(page, "Submit");
    await waitForAnswer(2, { kind: "text", text: "a key" });
    const properties = {
      team: { type: "string", title: "Team", oneOf: [{ const: "pay", title: "Payments" }] },
      points: { type: "integer", default: 3, description: "A rough size" },
      urgent: { type: "boolean" },
      note: { type: "string" },
    };
    await askQuestion(3, { kind: "form", schema: { properties, required: ["team", "urgent"] } });
    await page.getByLabel("Team").selectOption("Payments");
    await checkLayout(page, "form");
    await tapButton(page, "Submit");
    await waitForAnswer(3, { kind: "form", values: { team: "pay", points: 3, urgent: false } });

    const actions = [{ label: "Log in", command: "/mcp login tracker" }];
    const rows = [
      { label: "files", summary: "running, 14 tools", style: "success", details: "", actions: [] },
      { label: "tracker", summary: "needs login", style: "error", details: "From: settings.json:12", actions },
    ];
    const panel = { type: "panel", panel: { title: "MCP servers", rows, picker: false } };
    const items = ["mcp", "model", "undo"].map((name) => ({ name, hint: "", description: `What /${name} does` }));
    await callHarness("respond_to_terminal", createOutput(panel));
    await publishEvents({ type: "menu", items }, createReply("That panel was the terminal's."));
    await waitForText(page, "That panel was");
    assert.equal(await page.locator("#panel").isVisible(), false);
    await page.getByLabel("Message").fill("/m");
    assert.deepEqual(await getTexts(page, "#menu b"), ["/mcp ", "/model "]);
    await checkLayout(page, "menu");
    await tapButton(page, "/mcp");
    await tapButton(page, "Send");
    await waitForRequests(createSubmit("/mcp "));
    await respondTo(createSubmit("/mcp "), createOutput(panel));
    await page.locator("summary", { hasText: "tracker" }).tap();
    await checkLayout(page, "panel");
    await tapButton(page, "Log in");
    await waitForRequests(createSubmit("/mcp login tracker"));
  },

  async "resumes after network failures without losing or duplicating messages"() {
    const { page, proxy, waitForRequests } = await pairPhone();
    await publishEvents({ type: "prompt", text: "one" }, createDelta("tw"), createApproval(1, {}));
    await waitForText(page, "Allow once");
    proxy.dropResponses();
    await submitText(page, "arrives unacknowledged");
    await waitForRequests(createSubmit("arrives unacknowledged"));
    proxy.disconnect();
    await waitForText(page, "Reconnecting");
    await tapButton(page, "Allow once");
    await submitText(page, "written offline");
    await publishEvents({ type: "question_closed", id: 1 }, createDelta("o"), createReply("two"), createDelta("discarded"));
    await publishEvents({ type: "retrying", reason: "busy", attempt: 1, delay_ms: 0 }, createDelta("thr"), createDelta("ee"));
    proxy.reconnect();
    // The session receives the late decision, and rejects it because its question has closed.
    await waitForRequests({ type: "approve", id: 1, decision: { answer: "once" } }, createSubmit("written offline"));
    const getVisibleTexts = () => getTexts(page, "#transcript > *, #unsent > *, .question");
    await waitUntilEqual(getVisibleTexts, ["one", "two", "three"]);
    await publishEvents({ type: "retrying", reason: "overloaded", attempt: 2, delay_ms: 0 });
    await waitForText(page, "Retrying (attempt 2): overloaded");
    await publishEvents(createDelta("three"));

    // The idle timeout detects a connection that stops responding without closing.
    proxy.dropResponses();
    await submitText(page, "sent before a reload");
    await waitForRequests(createSubmit("sent before a reload"));
    await waitForText(page, "Reconnecting");
    await checkLayout(page, "offline");
    proxy.disconnect();
    proxy.reconnect();
    await page.reload();
    await waitUntilEqual(getVisibleTexts, ["one", "two", "three"]);
    await submitText(page, "last");
    await waitForRequests(createSubmit("last"));
    await publishEvents({ type: "cleared" }, { type: "prompt", text: "after clear" });
    await waitUntilEqual(getVisibleTexts, ["after clear"]);
  },

  async "restores an oversized message, and still sends later ones"() {
    const { page, waitForRequests } = await pairPhone();
    // Each of these characters takes six bytes in JSON.
    const oversizedText = "\u0001".repeat(350_000);
    await submitText(page, oversizedText);
    await waitForText(page, "larger than 2 MiB");
    assert.ok((await getComposerText(page)) === oversizedText);
    await submitText(page, "shorter");
    await waitForRequests(createSubmit("shorter"));
  },

  async "keeps the scroll position in a long session"() {
    const { page } = await pairPhone();
    const createTurn = (/** @type {number} */ number) => [
      { type: "prompt", text: `Question ${number}` },
      ...createCall(String(number), "edit", { path: diff.path }, { detail: diff }),
      createReply(`Answer **${number}**.`),
    ];
    await publishEvents(...Array.from({ length: TURN_COUNT }, (_, number) => createTurn(number)).flat());
    /** Returns the text of the last transcript entry, and whether it is in the viewport. */
    const getLastEntry = () =>
      page.$eval("#transcript > :last-child", (last) => [last.textContent, last.getBoundingClientRect().bottom < innerHeight]);
    await waitUntilEqual(getLastEntry, [`Answer ${TURN_COUNT - 1}.`, true]);
    await page.$eval("#scroller", (scroller) => scroller.scrollBy(0, -2000));
    await waitForText(page, "Latest");
    await publishEvents(createReply("New reply"));
    await waitUntilEqual(getLastEntry, ["New reply", false]);
    await checkLayout(page, "scrolled");
    await tapButton(page, "Latest");
    await waitUntilEqual(getLastEntry, ["New reply", true]);
  },

  async "stays scrolled to the end when one approval replaces another"() {
    const { page } = await pairPhone();
    await publishEvents(createReply("A line.\n".repeat(20)), createApproval(1, { input: { command: "first" } }));
    await tapButton(page, "Allow once");
    await publishEvents({ type: "question_closed", id: 1 }, createApproval(2, { input: { command: "second" } }));
    await waitForText(page, "second");
    await tapButton(page, "Allow once");
    assert.equal(await page.locator("#scroll-to-end").isVisible(), false);
  },

  async "shows markup as text, and every character of an approval"() {
    const { page } = await pairPhone();
    const markup = `<img src=x onerror=document.body.remove()><script>document.body.remove()</script>`;
    const links = "[a](javascript:document.body.remove()) ![b](https://other.example/b.png)";
    const input = { [markup]: markup, command: markup };
    await publishEvents(
      { type: "status", status: { ...status, model: markup } },
      ...["prompt", "queued", "warning", "text_delta"].map((type) => ({ type, text: markup })),
      createReply(`${markup}\n# ${markup}\n- **${markup}**\n\n${links}\n\`\`\`\n${markup}`),
      ...createCall("1", markup, input, { text: markup, is_error: true, detail: { type: "diff", path: markup, unified: markup } }),
      ...createCall("2", "todos", {}, { detail: { type: "todos", items: [{ text: markup }] } }),
      createApproval(1, { tool: markup, reason: markup, rules: [markup], input }),
    );
    await waitForText(page, "Allow once");
    assert.deepEqual(await getTexts(page, "#transcript .reply strong"), [markup]);
    assert.equal(await page.locator("#session script, #session img:not([src='icon.svg'])").count(), 0);
    assert.deepEqual(await getTexts(page, "a"), ["b (other.example)"]);
    // The Content Security Policy would block any use of `innerHTML`.
    const secondTab = await page.context().newPage();
    await secondTab.goto(page.url());
    await assert.rejects(secondTab.evaluate((text) => (document.body.innerHTML = text), markup), /TrustedHTML/);
    await secondTab.close();

    const command = `echo e${"\u0301".repeat(4)} \u202esafe\u202c\r\nr\u200bm\u00a0x\u001b[2K\u{e0041} א > ב${"\n".repeat(80)}the tail`;
    await publishEvents({ type: "question_closed", id: 1 }, createApproval(2, { input: { command } }));
    await waitForText(page, "the tail");
    const codePoints = ["0301", "202E", "202C", "000D", "200B", "00A0", "001B", "E0041"];
    assert.deepEqual(await getTexts(page, ".question mark"), codePoints.map((code) => `U+${code}`));
    const [first, second] = await page.locator(".question dd .verbatim").evaluate(({ lastChild }) =>
      [1, 5].map((offset) => {
        const range = new Range();
        range.setStart(/** @type {Node} */ (lastChild), offset);
        range.setEnd(/** @type {Node} */ (lastChild), offset + 1);
        return range.getBoundingClientRect();
      }),
    );
    assert.ok(first.y < second.y || first.x < second.x, "right-to-left letters swapped the operands");
    const allowButtonBox = await page.getByRole("button", { name: "Allow once" }).boundingBox();
    assert.ok(Number(allowButtonBox?.y) > Number(page.viewportSize()?.height), "the button is visible before the end of the command");
    await checkLayout(page, "invisible-characters");
  },

  async "rejects an unpaired device, a used link and a revoked device"() {
    await callHarness("start_session");
    await publishEvents({ type: "prompt", text: "private text" });
    const link = await callHarness("create_link");
    const pairedPhone = await openPhone(link);
    await waitForText(pairedPhone, "private text");
    assert.deepEqual(await pairedPhone.context().cookies(), []);
    for (const [url, expectedText] of [[new URL(link).origin, "Not paired"], [link, "has been used"]]) {
      const unpairedPhone = await openPhone(url);
      await waitForText(unpairedPhone, expectedText);
      assert.doesNotMatch(await unpairedPhone.content(), /private text|checkout/);
      await checkLayout(unpairedPhone, "unpaired");
    }
    await pairedPhone.goto("about:blank");
    await pairedPhone.goto(link);
    await waitForText(pairedPhone, "private text");
    await callHarness("revoke_device");
    await waitForText(pairedPhone, "was revoked");
    assert.doesNotMatch(await pairedPhone.content(), /private text/);
    await pairedPhone.reload();
    await waitForText(pairedPhone, "Not paired");
  },

  async "pairs over TLS after confirmation, and needs no confirmation the next time"() {
    await callHarness("start_session", { tls: true });
    const page = await openPhone(await callHarness("create_link", { requiresConfirmation: true }));
    await waitForText(page, "Confirm in the terminal");
    await checkLayout(page, "confirm");
    assert.deepEqual(await getTexts(page, "#verification-code"), [await callHarness("confirm_pairing")]);
    await waitForText(page, "checkout");
    assert.deepEqual(await page.evaluate(() => Object.keys(localStorage).sort()), ["key", "pass"]);
    await Promise.all([page.waitForResponse("**/pair"), page.goto(await callHarness("create_link", { requiresConfirmation: true }))]);
    await publishEvents(createReply("Welcome back"));
    await waitForText(page, "Welcome back");
    await callHarness("start_session");
    await waitForText(page, "Remote control has ended");
    await waitForText(page, "Welcome back");
  },
});
