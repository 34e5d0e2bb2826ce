// The client under test for the official MCP conformance suite. It uses only Tenon's public commands.
// The suite passes the server's URL as the last argument, and the scenario in the environment.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const scenario = process.env.MCP_CONFORMANCE_SCENARIO ?? "";
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const home = mkdtempSync(join(tmpdir(), "tenon-conformance-"));
const browser = join(home, "browser");
process.on("exit", () => rmSync(home, { recursive: true }));

/**
 * Runs Tenon, forwards its stderr, and returns the process result.
 * @param {string[]} args
 */
function spawnTenon(...args) {
  const env = { HOME: home, PATH: process.env.PATH, BROWSER: browser };
  const run = spawnSync(process.env.TENON ?? "tenon", args, { cwd: home, env, encoding: "utf8" });
  assert.ifError(run.error);
  process.stderr.write(run.stderr);
  return run;
}

/**
 * Runs Tenon and returns its stdout. Exits with code 1 if Tenon fails.
 * @param {string[]} args
 */
function runTenon(...args) {
  const { status, stdout } = spawnTenon(...args);
  if (status !== 0) process.exit(1);
  return stdout;
}

/** @param {string} name */
function getInputSchema(name) {
  return JSON.parse(runTenon("tools", "show", name, "--json")).input_schema;
}

/** @returns {{ name: string, tool: string }[]} */
function listTools() {
  const { tools, unavailable } = JSON.parse(runTenon("tools", "list", "--json"));
  assert.deepEqual(unavailable, []);
  return tools;
}

/** Calls each tool with the suite's arguments, or else with an example value for each required parameter. */
function callEveryTool() {
  for (const { name, tool } of listTools()) {
    const suiteCall = context.toolCalls?.find((/** @type {{ name: string }} */ call) => call.name === tool);
    const { required = [], properties } = getInputSchema(name);
    const buildExampleEntry = (/** @type {string} */ key) => [key, properties[key].type === "string" ? "text" : 2];
    const args = suiteCall?.arguments ?? Object.fromEntries(required.map(buildExampleEntry));
    runTenon("tools", "call", "--accept-defaults", name, JSON.stringify(args));
  }
}

const oauth = {
  clientId: context.client_id,
  clientSecret: context.client_secret,
  clientMetadataUrl: "https://conformance-test.local/client-metadata.json",
};
mkdirSync(join(home, ".config/tenon"), { recursive: true });
const settings = { mcpServers: { suite: { url: process.argv.at(-1), oauth } } };
writeFileSync(join(home, ".config/tenon/settings.json"), JSON.stringify(settings));
// The suite's login page redirects immediately, so fetching it completes the login.
writeFileSync(browser, `#!/bin/sh\nexec node -e 'fetch(process.argv[1])' "$1"\n`, { mode: 0o755 });

if (scenario.startsWith("auth/")) {
  runTenon("tools", "call", "--login", "mcp__suite__test-tool");
} else if (scenario === "json-schema-ref-no-deref") {
  // Only argument validation could fetch the `$ref`, so make a call. The server has no handler for it.
  const { stderr } = spawnTenon("tools", "call", "mcp__suite__lookup_user", '{"id":"a","profile":{}}');
  assert.match(stderr, /error -32601/);
} else if (scenario === "json-schema-2020-12-preservation") {
  const [described, echo] = listTools();
  runTenon("tools", "call", echo.name, JSON.stringify({ schema: getInputSchema(described.name) }));
} else {
  callEveryTool();
}
if (scenario === "http-standard-headers") {
  const [{ uri }] = JSON.parse(runTenon("tools", "call", "mcp__suite__list_resources"));
  runTenon("tools", "call", "mcp__suite__read_resource", JSON.stringify({ uri }));
}
