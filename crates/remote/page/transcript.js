// The conversation, the todo list, and the activity line below the conversation.

import { renderArguments, renderDisplay, renderTodoList } from "./displays.js";
import { createElement, getElement, setChildren } from "./dom.js";
import { applyStreamUpdate, renderMarkdown } from "./markdown.js";

/** @import { SessionEvent, StreamUpdate, Todo, ToolArguments, ToolOutput } from "./types.js" */

const MAX_PROGRESS_CHARS = 2000;
const PREVIEW_LINE_COUNT = 4;

const transcript = getElement("transcript", HTMLElement);
const activityLine = getElement("activity", HTMLElement);
const queuedPrompts = getElement("queued", HTMLElement);
const todoSection = getElement("todos", HTMLElement);

class ToolCallView {
  #body = createElement("div", "body");
  #outputPreview = createElement("pre", "progress");
  #outputText = "";
  #subcallCount = createElement("small");
  #subcalls = createElement("div", "subcalls");
  #details;

  /** @param {{ tool: string, summary: string, input: ToolArguments }} call */
  constructor({ tool, summary, input }) {
    const name = createElement("b", "", tool.replace(/^mcp__/, "").replace("__", " › "));
    const heading = createElement("summary", "", name, createElement("span", "", tool !== "todos" && summary), this.#subcallCount);
    this.#details = createElement("details", "", heading, this.#body);
    this.element = createElement("div", "call running", this.#details, this.#outputPreview, this.#subcalls);
    // The body is rendered lazily, because most calls are never expanded.
    this.#details.ontoggle = () =>
      setChildren(this.#body, renderArguments(input), this.#outputText && createElement("pre", "", this.#outputText));
  }

  /** @param {ToolCallView} subcall */
  appendSubcall(subcall) {
    this.#subcalls.append(subcall.element);
    const count = this.#subcalls.childElementCount;
    setChildren(this.#subcallCount, `${count} ${count === 1 ? "call" : "calls"}`);
  }

  /** @param {string} text */
  appendProgress(text) {
    this.#outputText = (this.#outputText + text).slice(-MAX_PROGRESS_CHARS);
    setChildren(this.#outputPreview, getLastLines(this.#outputText.trimEnd()));
  }

  /** @param {ToolOutput} output */
  showOutput({ content, is_error, detail }) {
    this.#outputText = content[0].text;
    this.element.classList.replace("running", is_error ? "failed" : "done");
    setChildren(this.#outputPreview, is_error && getLastLines(this.#outputText.trim()));
    if (this.#details.open) this.#details.dispatchEvent(new Event("toggle"));
    if (detail?.type === "diff") this.#details.after(renderDisplay(detail, { isCollapsed: true }));
    if (detail?.type === "todos") showTodos(detail.items);
  }
}

/** @type {HTMLElement | undefined} The reply that is streaming. */
let partialReply;
/** @type {Map<string, ToolCallView>} By call id. */
const runningCalls = new Map();
/** The activity line's text when there is no more specific activity. */
let defaultActivity = "";

/** @param {SessionEvent} event */
export function updateTranscript(event) {
  switch (event.type) {
    case "prompt":
      queuedPrompts.firstElementChild?.remove();
      return appendNode(createElement("div", "user-message", event.text));
    case "queued":
      return queuedPrompts.append(createElement("div", "user-message", event.text));
    case "reasoning_delta":
      return showActivity("Thinking");
    case "reply":
      removePartialReply();
      if (event.nodes.length > 0) appendNode(createElement("div", "reply markdown", renderMarkdown(event.nodes)));
      return showActivity();
    case "retrying":
      removePartialReply();
      return showActivity(`Retrying (attempt ${event.attempt}): ${event.reason}`);
    case "call_started": {
      const [call, parent] = [new ToolCallView(event), runningCalls.get(event.parent ?? "")];
      runningCalls.set(event.id, call);
      return parent ? parent.appendSubcall(call) : appendNode(call.element);
    }
    case "call_progress":
      return runningCalls.get(event.id)?.appendProgress(event.text);
    case "call_finished":
      runningCalls.get(event.id)?.showOutput(event.output);
      return void runningCalls.delete(event.id);
    case "waking":
      return showActivity(`Waking the model, ${Math.round(event.elapsed_ms / 1000)} s`);
    case "awake":
      return showActivity();
    case "compacting":
      return showActivity("Summarizing the conversation");
    case "compacted":
      appendNotice(`Compacted the conversation from ${event.tokens_before.toLocaleString()} to ${event.tokens_after.toLocaleString()} tokens.`);
      return showActivity();
    case "info":
      return appendNotice(renderMarkdown(event.nodes), "markdown");
    case "warning":
      appendNotice(event.text, "warning");
      // A failed cold start ends with a warning instead of `awake`.
      return showActivity();
    case "turn_ended":
      partialReply = undefined;
      if (event.outcome.status === "failed") appendNotice(event.outcome.error, "error");
      if (event.outcome.status === "interrupted") appendNotice("Interrupted.");
      if (event.outcome.status !== "done") setChildren(queuedPrompts);
      return showActivity();
    case "busy":
      defaultActivity = "Working";
      return showActivity();
    case "idle":
    case "exited":
      defaultActivity = "";
      setChildren(queuedPrompts);
      return showActivity();
    case "cleared":
      partialReply = undefined;
      runningCalls.clear();
      showTodos([]);
      return void setChildren(transcript);
  }
}

/** @param {StreamUpdate} update */
export function updatePartialReply(update) {
  partialReply ??= transcript.appendChild(createElement("div", "reply markdown"));
  applyStreamUpdate(partialReply, update);
  showActivity();
}

/** @param {Node} node */
export function appendNode(node) {
  transcript.append(node);
}

/**
 * @param {string | (Node | string)[]} content
 * @param {"" | "markdown" | "warning" | "error"} className
 */
export function appendNotice(content, className = "") {
  appendNode(createElement("div", `notice ${className}`, content));
}

function removePartialReply() {
  partialReply?.remove();
  partialReply = undefined;
}

function showActivity(text = defaultActivity) {
  if (activityLine.textContent !== text) setChildren(activityLine, text);
}

/** @param {Todo[]} items */
function showTodos(items) {
  const remainingItems = items.filter(({ status }) => status !== "done");
  const currentItem = remainingItems.find(({ status }) => status === "active") ?? remainingItems.at(0);
  const progress = createElement("b", "", `${items.length - remainingItems.length}/${items.length}`);
  const heading = createElement("summary", "", progress, createElement("span", "", currentItem?.text ?? "All done"));
  setChildren(todoSection, heading, renderTodoList(items));
  todoSection.hidden = items.length === 0;
}

/** @param {string} text */
function getLastLines(text) {
  return text.split("\n").slice(-PREVIEW_LINE_COUNT).join("\n");
}
