// Tests the page against the real binary in a terminal. crates/cli/tests/cli/terminal/remote.rs starts this
// script, and scripts the model's replies. The arguments are the test's name and the pairing link.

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

const [testName, link] = process.argv.slice(2);

const terminal = {
  waitForText: (/** @type {string} */ text) => callHarness("wait_for_text", { text }),
  waitForNoText: (/** @type {string} */ text) => callHarness("wait_for_no_text", { text }),
  submitText: (/** @type {string} */ text) => callHarness("submit_text", { text }),
  pressEscape: () => callHarness("press_escape"),
  answerDialog: (/** @type {string} */ text, /** @type {string} */ keys) => callHarness("answer_dialog", { text, keys }),
};

/** @type {Record<string, () => Promise<void>>} */
const tests = {
  async "shared session"() {
    const markup = await callHarness("read_file", { path: "page.html" });
    const proxy = await startProxy(link);
    const page = await openPhone(proxy.link);
    await waitForText(page, "Confirm in the terminal");
    await terminal.answerDialog(`shows ${await page.locator("#verification-code").textContent()}`, "2");
    await waitForText(page, "Ready when you are.");
    await terminal.waitForText("Paired Chrome on Android");
    await waitForText(await openPhone(link), "has been used");

    await submitText(page, "Write the notes");
    await waitForText(page, "+first line");
    await terminal.waitForText("first line");
    await checkLayout(page, "real-approval");
    await tapButton(page, "Allow once");

    // The terminal answers first, while the phone is offline. The phone's denial is then stale.
    await page.locator(".question", { hasText: "tee -a" }).waitFor();
    await checkLayout(page, "real-command");
    assert.equal(await page.locator("#scroll-to-end").isVisible(), false);
    proxy.disconnect();
    await waitForText(page, "Reconnecting");
    await tapButton(page, "No");
    await terminal.answerDialog("▌ echo second line", "y");
    await terminal.waitForText("Both are written.");
    await submitText(page, "Sent from a tunnel");
    proxy.reconnect();
    await terminal.waitForText("Got it.");
    await waitUntilEqual(
      () => getTexts(page, ".user-message, .reply"),
      ["Hello", "Ready when you are.", "Write the notes", "Both are written.", "Sent from a tunnel", "Got it."],
    );
    assert.equal(await page.locator(".call.done").count(), 2);
    await checkLayout(page, "real-turn");

    await submitText(page, "Take your time");
    await page.locator(".reply").nth(3).waitFor();
    await tapButton(page, "Interrupt");
    await waitForText(page, "Interrupted");

    await submitText(page, "Read the page");
    await waitForText(page, `It says this: ${markup}`);
    await page.locator("summary", { hasText: "page.html" }).tap();
    await page.locator(".call pre", { hasText: markup }).waitFor();
    assert.equal(await page.locator("#transcript :is(img, script)").count(), 0);
    await checkLayout(page, "real-markup");

    await submitText(page, "/help");
    await waitForText(page, "/remote [devices");
    await checkLayout(page, "real-help");
    await submitText(page, "/remote devices");
    await page.locator("#panel summary", { hasText: "connected" }).tap();
    await checkLayout(page, "real-devices");
    await tapButton(page, "Revoke");
    await waitForText(page, "was revoked");
    await terminal.waitForText("Revoked Chrome on Android");
  },

  async "undo"() {
    const page = await openPhone(link);
    await submitText(page, "Write the notes");
    await tapButton(page, "Allow once");
    await waitForText(page, "Written.");
    await submitText(page, "/undo");
    await page.locator(".notice", { hasText: "notes.txt" }).waitFor();
    await waitUntilEqual(() => getComposerText(page), "Write the notes");
    assert.deepEqual(await getTexts(page, ".user-message, .reply"), ["Hello", "Ready when you are."]);
  },

  async "model picker"() {
    const page = await openPhone(link);
    await submitText(page, "/model");
    await waitForText(page, "Another provider");
    // A picker in the terminal would consume these keys.
    await terminal.submitText("Typed in the terminal");
    await terminal.waitForText("Got it.");
    await terminal.waitForNoText("Another provider");
  },

  async "delayed interrupt"() {
    const proxy = await startProxy(link);
    const page = await openPhone(proxy.link);
    await submitText(page, "First turn");
    await page.locator(".reply").nth(1).waitFor();
    proxy.disconnect();
    await waitForText(page, "Reconnecting");
    await tapButton(page, "Interrupt");

    await terminal.pressEscape();
    await terminal.waitForText("Interrupted");
    await terminal.submitText("Second turn");
    await terminal.waitForText("tee notes.txt");
    // The interrupt precedes the approval in the outbox, so it arrives during the second turn.
    proxy.reconnect();
    await tapButton(page, "Allow once");
    await waitForText(page, "The second turn finished.");
  },
};

await runTests({ [testName]: tests[testName] });
