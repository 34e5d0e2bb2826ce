// Converts the Markdown node tree that the server has parsed into DOM nodes.

import { appendChildren, createElement } from "./dom.js";

/** @import { MarkdownNode, StreamUpdate } from "./types.js" */

const TAG_NAMES = /** @type {const} */ ({
  paragraph: "p",
  heading: "h2",
  block_quote: "blockquote",
  code_block: "pre",
  rule: "hr",
  item: "li",
  table_row: "tr",
  emphasis: "em",
  strong: "strong",
  strikethrough: "s",
  code: "code",
});
/** The elements that unparsed text may continue. */
const BLOCK_SELECTOR = "p, h2, blockquote, pre, ul, ol, li, .table";

/**
 * @param {MarkdownNode[]} nodes
 * @returns {(HTMLElement | string)[]}
 */
export function renderMarkdown(nodes) {
  return nodes.map(renderNode);
}

/**
 * @param {HTMLElement} container Has one child element for each top-level block of a streaming reply.
 * @param {StreamUpdate} update
 */
export function applyStreamUpdate(container, update) {
  if (update.type === "append") return void appendChildren(findLastBlock(container), update.text);
  // `container` has a text child if text was appended after a rule.
  while (container.childNodes[update.start_index]) container.lastChild?.remove();
  appendChildren(container, renderMarkdown(update.nodes));
}

/**
 * Returns the innermost block at the end of `element`, or `element` itself.
 * @param {Element} element
 * @returns {Element}
 */
function findLastBlock(element) {
  const { lastChild } = element;
  return lastChild instanceof Element && lastChild.matches(BLOCK_SELECTOR) ? findLastBlock(lastChild) : element;
}

/** @param {MarkdownNode} node */
function renderNode(node) {
  if (typeof node === "string") return node;
  const children = renderMarkdown(node.children);
  switch (node.type) {
    case "list":
      if (node.start === null) return createElement("ul", "", children);
      return Object.assign(createElement("ol", "", children), { start: node.start });
    case "table":
      return createElement("div", "table", createElement("table", "", children));
    case "table_cell":
      return createElement(node.is_header ? "th" : "td", `align-${node.alignment}`, children);
    case "link":
      return renderLink(node.url, children);
    default:
      return createElement(TAG_NAMES[node.type], "", children);
  }
}

/**
 * A touch screen has no hover, so a link always displays its host.
 * @param {string} url
 * @param {(HTMLElement | string)[]} label
 */
function renderLink(url, label) {
  if (!URL.canParse(url)) return createElement("span", "", label.length > 0 ? label : url);
  const { href, host, username, password } = new URL(url);
  const isHostHidden = label.length > 0 || Boolean(username || password);
  const link = createElement("a", "", label.length > 0 ? label : href, isHostHidden && createElement("small", "", ` (${host})`));
  return Object.assign(link, { href, target: "_blank", rel: "noopener noreferrer" });
}
