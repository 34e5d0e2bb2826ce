// Creates DOM elements. A string always becomes a text node, so a model's output is never parsed as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/** Control characters, and the bidirectional controls that can reorder a line. */
const CONTROL_CHARACTER = /((?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069])/u;
/** Also zero-width characters, unusual spaces and line separators, and combining marks stacked over three deep. */
const INVISIBLE_CHARACTER = /((?![\n\t ])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]|(?<=\p{M}{3})\p{M})/u;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Child | Child[])[]} children
 */
export function createElement(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  return appendChildren(element, ...children);
}

/**
 * Replaces the children of `parent`, and returns `parent`.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {(Child | Child[])[]} children
 */
export function setChildren(parent, ...children) {
  parent.replaceChildren();
  return appendChildren(parent, ...children);
}

/**
 * Appends the truthy `children` to `parent`, and returns `parent`.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {(Child | Child[])[]} children
 */
export function appendChildren(parent, ...children) {
  for (const child of children.flat()) {
    if (!child) continue;
    parent.append(typeof child === "string" ? escapeCharacters(child.replaceAll("\r\n", "\n"), CONTROL_CHARACTER) : child);
  }
  return parent;
}

/**
 * Renders text that the user must review: every character is visible, and in logical order.
 * @param {string} text
 */
export function renderVerbatim(text) {
  return createElement("span", "verbatim", escapeCharacters(text, INVISIBLE_CHARACTER));
}

/**
 * Returns `text` with each match of `pattern` replaced by a `mark` element that shows its code point.
 * @param {string} text
 * @param {RegExp} pattern Matches one character, in a capture group.
 */
function escapeCharacters(text, pattern) {
  const fragment = new DocumentFragment();
  text.split(pattern).forEach((segment, index) => {
    const formatCodePoint = () => segment.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    fragment.append(index % 2 ? createElement("mark", "", `U+${formatCodePoint()}`) : segment);
  });
  return fragment;
}

/**
 * @param {Child | Child[]} label
 * @param {string} className
 * @param {() => void} onclick
 */
export function createButton(label, className, onclick) {
  return Object.assign(createElement("button", className, label), { type: "button", onclick });
}

/**
 * Returns the element of index.html with this `id`. Throws if it is not an instance of `elementClass`.
 * @template {HTMLElement} ElementType
 * @param {string} id
 * @param {new () => ElementType} elementClass
 */
export function getElement(id, elementClass) {
  const element = document.getElementById(id);
  if (!(element instanceof elementClass)) throw new TypeError(`#${id} is not an ${elementClass.name}`);
  return element;
}
