// The prompt input and its `/` menu.

import { createButton, createElement, getElement, setChildren } from "./dom.js";

/** @import { MenuItem } from "./types.js" */

const promptInput = getElement("prompt", HTMLTextAreaElement);
const sendButton = getElement("send", HTMLButtonElement);
const menu = getElement("menu", HTMLElement);
const form = getElement("composer", HTMLFormElement);

/** @type {MenuItem[]} */
let menuItems = [];
/** The text that `restoreText` has put at the start of the input. */
let restoredPrefix = "";

/** @param {{ onSubmit: (text: string) => void, onTypingStarted: (text: string) => void }} listener */
export function initializeComposer({ onSubmit, onTypingStarted }) {
  promptInput.oninput = () => {
    if (sendButton.disabled) onTypingStarted(promptInput.value);
    renderComposer();
  };
  // A touch keyboard has no Shift+Enter, so there Enter inserts a newline.
  promptInput.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const text = promptInput.value;
    restoredPrefix = "";
    setText("");
    if (text.trim()) onSubmit(text);
  };
}

/** @param {MenuItem[]} items */
export function setMenuItems(items) {
  menuItems = items;
  renderComposer();
}

/**
 * Inserts `text` after any text that was restored earlier, and before what the user is typing.
 * @param {string} text
 */
export function restoreText(text) {
  const joinParagraphs = (/** @type {string[]} */ ...paragraphs) => paragraphs.filter(Boolean).join("\n\n");
  if (!`${promptInput.value}\n\n`.startsWith(`${restoredPrefix}\n\n`)) restoredPrefix = "";
  const typedText = promptInput.value.slice(restoredPrefix ? restoredPrefix.length + "\n\n".length : 0);
  restoredPrefix = joinParagraphs(restoredPrefix, text);
  setText(joinParagraphs(restoredPrefix, typedText));
}

/** @param {string} text */
function setText(text) {
  promptInput.value = text;
  renderComposer();
}

function renderComposer() {
  const text = promptInput.value;
  sendButton.disabled = !text.trim();
  promptInput.style.height = "";
  if (text) promptInput.style.height = `${promptInput.scrollHeight}px`;
  const matchingItems = text ? menuItems.filter(({ name }) => `/${name}`.startsWith(text)) : [];
  setChildren(menu, matchingItems.map(renderMenuItem));
}

/** @param {MenuItem} item */
function renderMenuItem({ name, hint, description }) {
  const label = [createElement("b", "", `/${name} `, createElement("small", "", hint)), createElement("span", "", description)];
  return createButton(label, "row", () => {
    setText(`/${name} `);
    promptInput.focus();
  });
}
