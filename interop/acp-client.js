// Tests `tenon acp` with a client built on the official ACP SDK. Exits with an error if an assertion fails.
// The argument is the path of the Tenon binary. The scripted model must write a file, reply, stall, and reply.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

/** @type {acp.NewSessionRequest} */
const sessionParams = { cwd: process.cwd(), mcpServers: [] };
/** @type {acp.SessionUpdate[]} */
const updates = [];
/** @type {acp.RequestPermissionRequest[]} */
const permissionRequests = [];
let onUpdate = () => {};

/**
 * Starts Tenon, runs `callback`, and asserts that Tenon exits with code 0 when its stdin closes.
 * @template T
 * @param {(agent: acp.ClientContext) => Promise<T>} callback
 */
async function withTenon(callback) {
  const tenon = spawn(process.argv[2], ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
  const input = /** @type {ReadableStream<Uint8Array>} */ (Readable.toWeb(tenon.stdout));
  const exited = once(tenon, "exit");
  const result = await acp
    .client({ name: "interop" })
    .onNotification("session/update", ({ params }) => {
      updates.push(params.update);
      onUpdate();
    })
    .onRequest("session/request_permission", ({ params }) => {
      permissionRequests.push(params);
      const optionId = params.options.find((option) => option.kind === "allow_once")?.optionId ?? "";
      return { outcome: { outcome: "selected", optionId } };
    })
    .connectWith(acp.ndJsonStream(Writable.toWeb(tenon.stdin), input), async (agent) => {
      await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
      const result = await callback(agent);
      tenon.stdin.end();
      return result;
    });
  assert.deepEqual(await exited, [0, null]);
  return result;
}

/**
 * Sends `text` as a prompt, and returns the turn's stop reason.
 * @param {acp.ClientContext} agent
 * @param {string} sessionId
 * @param {string} text
 */
async function sendPrompt(agent, sessionId, text) {
  return (await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })).stopReason;
}

/** @param {"user_message_chunk" | "agent_message_chunk"} kind */
function getStreamedText(kind) {
  const chunks = updates.flatMap((update) => (update.sessionUpdate === kind ? [update.content] : []));
  return chunks.map((chunk) => (chunk.type === "text" ? chunk.text : "")).join("");
}

const sessionId = await withTenon(async (agent) => {
  const { sessionId } = await agent.request("session/new", sessionParams);
  assert.equal(await sendPrompt(agent, sessionId, "Write it."), "end_turn");
  const diff = { type: "diff", path: join(sessionParams.cwd, "note.txt"), newText: "hello\n" };
  assert.deepEqual(
    permissionRequests.map((request) => request.toolCall.content?.[0]),
    [diff],
  );
  assert.equal(readFileSync("note.txt", "utf8"), "hello\n");
  assert.equal(getStreamedText("agent_message_chunk"), "Written.");
  assert.ok(updates.some((update) => update.sessionUpdate === "available_commands_update"));

  onUpdate = () => {
    if (!getStreamedText("agent_message_chunk").includes("Let me")) return;
    onUpdate = () => {};
    agent.notify("session/cancel", { sessionId });
  };
  assert.equal(await sendPrompt(agent, sessionId, "Think."), "cancelled");
  return sessionId;
});

updates.length = 0;
await withTenon(async (agent) => {
  await agent.request("session/load", { sessionId, ...sessionParams });
  assert.equal(getStreamedText("user_message_chunk"), "Write it.Think.");
  assert.ok(updates.some((update) => update.sessionUpdate === "tool_call" && update.kind === "edit"));
  assert.equal(await sendPrompt(agent, sessionId, "And now?"), "end_turn");
  assert.match(getStreamedText("agent_message_chunk"), /^Written\..*Still here\.$/s);
});
