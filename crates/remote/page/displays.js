// Renders diffs, todo lists and tool arguments.

import { createButton, createElement, renderVerbatim, setChildren } from "./dom.js";

/** @import { Todo, ToolArguments, ToolDisplay } from "./types.js" */

const COLLAPSED_DIFF_LINE_COUNT = 24;
/** @type {Record<string, string>} By the first character of a line. */
const DIFF_LINE_CLASSES = { "+": "added", "-": "removed", "@": "hunk" };

/**
 * If `isCollapsed` is true, a long diff shows only its first lines and a button that expands it.
 * @param {ToolDisplay} display
 */
export function renderDisplay(display, { isCollapsed = false } = {}) {
  if (display.type === "todos") return renderTodoList(display.items);
  // The caption replaces the `---` and `+++` header lines.
  const lines = display.unified.replace(/^--- .*\n\+\+\+ .*\n/, "").replace(/\n$/, "").split("\n");
  const countLines = (/** @type {string} */ prefix) => lines.filter((line) => line.startsWith(prefix)).length;
  const caption = createElement(
    "figcaption",
    "",
    renderVerbatim(display.path),
    createElement("span", "success", `+${countLines("+")}`),
    createElement("span", "error", `−${countLines("-")}`),
  );
  const visibleLines = isCollapsed ? lines.slice(0, COLLAPSED_DIFF_LINE_COUNT) : lines;
  const body = createElement("div", "lines", renderDiffLines(visibleLines));
  if (visibleLines.length < lines.length) {
    body.append(createButton(`Show all ${lines.length} lines`, "expand", () => setChildren(body, renderDiffLines(lines))));
  }
  return createElement("figure", "diff", caption, body);
}

/** @param {string[]} lines */
export function renderDiffLines(lines) {
  return lines.map((line) => createElement("div", DIFF_LINE_CLASSES[line[0]] ?? "", renderVerbatim(line || " ")));
}

/** @param {Todo[]} items */
export function renderTodoList(items) {
  return createElement("ul", "todo-list", items.map(({ text, status }) => createElement("li", status, text)));
}

/** @param {ToolArguments} input */
export function renderArguments(input) {
  const entries = input.flatMap(([name, value]) => [
    createElement("dt", "", renderVerbatim(name)),
    createElement("dd", "", renderVerbatim(value)),
  ]);
  return createElement("dl", "arguments", entries);
}
