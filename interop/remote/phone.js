// Test helpers: an emulated phone, a TCP proxy that can fail, and calls to the Rust test that started the script.
// If SCREENSHOTS names a directory, screenshots of the page are saved there in both color schemes.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect, createServer } from "node:net";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium, devices } from "playwright-core";

/** @import { AddressInfo, Socket } from "node:net" */
/** @import { Page } from "playwright-core" */

const TEST_TIMEOUT_MS = 60_000;
const POLL_INTERVAL_MS = 25;

const harnessReplies = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const chromiumPaths = (process.env.PATH ?? "").split(delimiter).map((directory) => join(directory, "chromium"));
const browser = await chromium.launch({
  executablePath: chromiumPaths.find((path) => existsSync(path)) ?? assert.fail("chromium is not on PATH"),
  args: ["--disable-quic", "--no-proxy-server"],
});
/** @type {string[]} Uncaught exceptions, Content Security Policy violations and requests to other hosts. */
const pageErrors = [];

/**
 * Sends a command to the Rust test, and returns its reply.
 * @param {string} command
 * @param {unknown} commandArguments
 */
export async function callHarness(command, commandArguments = null) {
  console.log(JSON.stringify([command, commandArguments]));
  const { value: reply } = await harnessReplies.next();
  return JSON.parse(reply ?? assert.fail("the Rust test has closed stdin"));
}

/**
 * Runs each test, then exits with the number of failures. A test also fails on any entry in `pageErrors`.
 * @param {Record<string, () => Promise<void>>} tests
 */
export async function runTests(tests) {
  let failureCount = 0;
  for (const [name, runTest] of Object.entries(tests)) {
    try {
      await runTest();
      assert.deepEqual(pageErrors.splice(0), []);
      console.error(`ok: ${name}`);
    } catch (error) {
      failureCount++;
      console.error(`FAILED: ${name}\n`, error, pageErrors.splice(0));
    }
    await Promise.all(browser.contexts().map((context) => context.close()));
  }
  await browser.close();
  process.exit(failureCount);
}

/**
 * Opens `url` on an emulated phone with empty storage.
 * @param {string} url
 */
export async function openPhone(url) {
  const context = await browser.newContext({ ...devices["Pixel 7"], viewport: { width: 390, height: 760 }, ignoreHTTPSErrors: true });
  context.setDefaultTimeout(TEST_TIMEOUT_MS);
  const page = await context.newPage();
  page.on("pageerror", (error) => pageErrors.push(String(error)));
  page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && pageErrors.push(message.text()));
  page.on("request", (request) => new URL(request.url()).hostname !== "127.0.0.1" && pageErrors.push(request.url()));
  await page.goto(url);
  return page;
}

/**
 * @param {Page} page
 * @param {string} name
 */
export function tapButton(page, name) {
  return page.getByRole("button", { name: new RegExp(`${name}\\b`) }).tap();
}

/**
 * @param {Page} page
 * @param {string} text
 */
export function waitForText(page, text) {
  return page.getByText(text).filter({ visible: true }).first().waitFor();
}

/**
 * @param {Page} page
 * @param {string} selector
 */
export function getTexts(page, selector) {
  return page.locator(selector).allTextContents();
}

/** @param {Page} page */
export function getComposerText(page) {
  return page.getByLabel("Message").inputValue();
}

/**
 * @param {Page} page
 * @param {string} text
 */
export async function submitText(page, text) {
  await page.getByLabel("Message").fill(text);
  await tapButton(page, "Send");
}

/**
 * Polls `getActual` until its result is deeply equal to `expected`.
 * @param {() => unknown} getActual
 * @param {unknown} expected
 */
export async function waitUntilEqual(getActual, expected) {
  for (const deadline = Date.now() + TEST_TIMEOUT_MS; ; await sleep(POLL_INTERVAL_MS)) {
    try {
      return assert.deepEqual(await getActual(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/**
 * Asserts that nothing overflows horizontally, and saves screenshots under `name` if SCREENSHOTS is set.
 * @param {Page} page
 * @param {string} name
 */
export async function checkLayout(page, name) {
  const overflowingIds = await page.$$eval("html, #scroller, #questions, #panel", (containers) =>
    containers.filter((container) => container.scrollWidth > container.clientWidth).map((container) => container.id),
  );
  assert.deepEqual(overflowingIds, [], name);
  const outputDirectory = process.env.SCREENSHOTS;
  if (!outputDirectory) return;
  await page.locator(".question:disabled").first().waitFor({ state: "hidden" });
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(outputDirectory, `${name}-${colorScheme}.png`), scale: "css", animations: "disabled" });
  }
}

/**
 * Starts a TCP proxy to the server of `link`, like `ssh -L`. The returned `link` goes through the proxy.
 * @param {string} link
 */
export async function startProxy(link) {
  const url = new URL(link);
  const serverPort = Number(url.port);
  /** @type {Set<Socket>} */
  const sockets = new Set();
  /** @type {"connected" | "disconnected" | "dropping-responses"} */
  let state = "connected";
  const proxy = createServer((downstream) => {
    if (state === "disconnected") return downstream.destroy();
    const upstream = connect(serverPort, "127.0.0.1");
    downstream.pipe(upstream);
    upstream.on("data", (bytes) => state === "connected" && downstream.write(bytes));
    upstream.on("close", () => downstream.end());
    for (const socket of [downstream, upstream]) sockets.add(socket.on("error", () => socket.destroy()));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  url.port = String(/** @type {AddressInfo} */ (proxy.address()).port);
  return {
    link: url.href,
    /** Requests still reach the server, but the connections stay open and silent. */
    dropResponses: () => void (state = "dropping-responses"),
    disconnect() {
      state = "disconnected";
      sockets.forEach((socket) => socket.destroy());
    },
    reconnect: () => void (state = "connected"),
  };
}
