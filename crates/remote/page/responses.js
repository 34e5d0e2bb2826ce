// Shows the results of this device's requests.

import { restoreText } from "./composer.js";
import { renderDisplay } from "./displays.js";
import { createElement } from "./dom.js";
import { renderMarkdown } from "./markdown.js";
import { showPanel } from "./panel.js";
import { activateFirstQuestion } from "./questions.js";
import { appendNode, appendNotice } from "./transcript.js";

/** @import { PendingRequest } from "./outbox.js" */
/** @import { OutputBlock, RequestResult } from "./types.js" */

/** Events already show these outcomes: the turn was interrupted, the question closed, or the session ended. */
const SILENT_ERROR_CODES = ["interrupted", "stale", "session_closed"];

/**
 * Adds `result` to the transcript. Only the tab that is waiting for it also opens a panel or fills the composer,
 * so that a reload does not repeat those effects.
 * @param {RequestResult} result
 * @param {PendingRequest | undefined} pending The request, if this tab is waiting for its response.
 * @param {(text: string) => void} submitCommand Runs a panel's action.
 */
export function showResult(result, pending, submitCommand) {
  switch (result.type) {
    case "output":
      for (const block of result.blocks) {
        if (block.type !== "panel") appendBlock(block);
        else if (pending) showPanel(block.panel, submitCommand);
      }
      break;
    case "undone":
      appendNotice(result.report);
      if (pending) restoreText(result.prompt);
      break;
    case "error":
      if (!SILENT_ERROR_CODES.includes(result.code)) appendNotice(result.message, "error");
      if (pending) recoverFromError(pending, result.code);
      break;
  }
}

/** @param {Exclude<OutputBlock, { type: "panel" }>} block */
function appendBlock(block) {
  switch (block.type) {
    case "markdown":
      return appendNotice(renderMarkdown(block.nodes), "markdown");
    case "verbatim":
      return appendNode(createElement("pre", "", block.text));
    case "warning":
      return appendNotice(block.text, "warning");
    case "display":
      return appendNode(renderDisplay(block.display, { isCollapsed: true }));
  }
}

/**
 * Lets the user send a failed request again.
 * @param {PendingRequest} pending
 * @param {string} errorCode
 */
function recoverFromError({ request, restoresTextOnError }, errorCode) {
  if (request.type === "submit" && restoresTextOnError) restoreText(request.text);
  if ((request.type === "approve" || request.type === "answer") && errorCode !== "stale") activateFirstQuestion();
}
