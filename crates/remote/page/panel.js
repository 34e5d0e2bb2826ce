// A modal list, such as the MCP servers or the models.

import { renderDiffLines } from "./displays.js";
import { createButton, createElement, getElement, setChildren } from "./dom.js";

/** @import { Panel, PanelRow } from "./types.js" */

const dialog = getElement("panel", HTMLDialogElement);

// A click on the backdrop targets the dialog element itself.
dialog.addEventListener("click", (event) => event.target === dialog && closePanel());

export function closePanel() {
  dialog.close();
}

/**
 * @param {Panel} panel
 * @param {(text: string) => void} submitCommand
 */
export function showPanel({ title, rows, picker }, submitCommand) {
  // If the panel is still relevant after an action, the action's response contains it again.
  const runAction = (/** @type {string | undefined} */ command) => {
    closePanel();
    if (command) submitCommand(command);
  };
  const renderRow = (/** @type {PanelRow} */ { label, summary, style, details, actions }) => {
    const heading = [createElement("b", "", label), createElement("span", style, summary)];
    if (picker) return createButton(heading, "row", () => runAction(actions.at(0)?.command));
    return createElement(
      "details",
      "",
      createElement("summary", "row", heading),
      details && createElement("div", "lines", renderDiffLines(details.split("\n"))),
      createElement("div", "actions", actions.map((action) => createButton(action.label, "", () => runAction(action.command)))),
    );
  };
  const header = createElement("header", "", createElement("h2", "", title), createButton("Close", "secondary", closePanel));
  setChildren(dialog, createElement("div", "", header, rows.map(renderRow)));
  if (!dialog.open) dialog.showModal();
}
