// Tests `tenon serve` with a client built on the official MCP SDK. Exits with an error if an assertion fails.
// Arguments: the MCP revision, then either the path of the Tenon binary, or a URL and its bearer token.

import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [revision, target, token] = process.argv.slice(2);
const client = new Client(
  { name: "interop", version: "1" },
  {
    capabilities: { elicitation: { form: {} } },
    versionNegotiation: { mode: revision < "2026" ? "legacy" : { pin: revision } },
  },
);

/** @type {string[]} */
const elicitationMessages = [];
client.setRequestHandler("elicitation/create", ({ params: { message } }) => {
  elicitationMessages.push(message);
  if (message.includes("mcp__srv__fail")) return { action: "decline" };
  /** @type {Record<string, string>} */
  const content = message.includes("color") ? { color: "red" } : { allow: "script" };
  return { action: "accept", content };
});

const requestInit = { headers: { Authorization: `Bearer ${token}` } };
await client.connect(
  token
    ? new StreamableHTTPClientTransport(new URL(target), { requestInit })
    : new StdioClientTransport({ command: target, args: ["serve"] }),
);
assert.equal(client.getNegotiatedProtocolVersion(), revision);

/**
 * Calls the tool `name`, and returns the text of its result.
 * @param {string} name
 * @param {Record<string, unknown>} args
 * @param {import("@modelcontextprotocol/client").CallToolRequestOptions} [options]
 */
async function callTool(name, args, options) {
  const { content } = await client.callTool({ name, arguments: args }, options);
  return content.map((block) => (block.type === "text" ? block.text : "")).join("\n");
}

const { tools } = await client.listTools();
assert.deepEqual(tools.map((tool) => tool.name).sort(), ["call_tool", "run_script", "search_tools", "skill"]);
assert.match(await callTool("search_tools", { query: "sum of two numbers" }), /tools\.everything\.get_sum\(/);

const code = `
  await tools.srv.set({ value: "17" });
  const a = Number(await tools.srv.get({}));
  await tools.srv.set({ value: "25" });
  return await tools.everything.get_sum({ a, b: Number(await tools.srv.get({})) });`;
assert.match(await callTool("run_script", { code }), /is 42/);
assert.match(await callTool("call_tool", { name: "mcp__srv__fail" }), /declined/);
assert.match(await callTool("call_tool", { name: "mcp__srv__ask" }), /red/);
assert.deepEqual(
  elicitationMessages.map((message) => message.match(/mcp__\w+|color/)?.[0]),
  ["mcp__srv__set", "mcp__srv__fail", "color"],
);

const abortController = new AbortController();
const longRunningCall = { name: "mcp__srv__steps", arguments: { count: 1e6, ms: 20 } };
const onprogress = () => abortController.abort("progress was seen");
await assert.rejects(callTool("call_tool", longRunningCall, { signal: abortController.signal, onprogress }), /progress was seen/);
assert.match(await callTool("run_script", { code: "await builtin.shell({ command: 'true' })" }), /not available/);

await client.close();
