// The entry point: pairs this device, then routes the feed's messages to the parts of the page.

import { initializeComposer, setMenuItems } from "./composer.js";
import { Connection } from "./connection.js";
import { createElement, getElement, setChildren } from "./dom.js";
import { Outbox } from "./outbox.js";
import { deleteToken, loadToken, pairDevice } from "./pairing.js";
import { closePanel } from "./panel.js";
import { hasOpenQuestion, updateQuestions } from "./questions.js";
import { showResult } from "./responses.js";
import { scrollToEnd } from "./scrolling.js";
import { updatePartialReply, updateTranscript } from "./transcript.js";

/** @import { FeedMessage, SessionEvent, SessionStatus } from "./types.js" */

const NEW_LINK_HINT = "Type /remote in Tenon for a new link.";

const pairingScreen = getElement("pairing-screen", HTMLElement);
const sessionScreen = getElement("session", HTMLElement);
const banner = getElement("banner", HTMLElement);
const projectName = getElement("project-name", HTMLElement);
const unsentMessages = getElement("unsent", HTMLElement);
const interruptButton = getElement("interrupt", HTMLButtonElement);
const modeSelect = getElement("mode", HTMLSelectElement);

// Opening a new link in the same tab changes only the fragment, which does not load the page again.
onhashchange = () => location.reload();
void runPage();

async function runPage() {
  const pairingCode = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  let pairingError;
  if (pairingCode) {
    showPairingScreen("Pairing…", "");
    pairingError = await pairDevice(pairingCode, (verificationCode) =>
      showPairingScreen("Confirm in the terminal", "The terminal shows the same number.", verificationCode),
    ).catch(() => "Tenon could not be reached.");
  }
  // If the link was opened twice, the token from the first time is still valid.
  const token = loadToken();
  let endReason;
  if (token) {
    showPairingScreen("Connecting…", "");
    endReason = await runSession(token);
    deleteToken(token);
  }

  closePanel();
  if (endReason === "revoked") {
    sessionScreen.remove();
    showPairingScreen("This device was revoked", NEW_LINK_HINT);
  } else if (sessionScreen.hidden) {
    showPairingScreen("Not paired", [pairingError, NEW_LINK_HINT].filter(Boolean).join("\n"));
  } else {
    sessionScreen.classList.add("ended");
    modeSelect.disabled = true;
    setChildren(banner, `Remote control has ended. ${NEW_LINK_HINT}`);
  }
}

/**
 * @param {string} title
 * @param {string} message
 */
function showPairingScreen(title, message, verificationCode = "") {
  pairingScreen.hidden = false;
  setChildren(getElement("pairing-title", HTMLElement), title);
  setChildren(getElement("pairing-message", HTMLElement), message);
  setChildren(getElement("verification-code", HTMLElement), verificationCode);
}

/**
 * Shows the session until its feed ends, and returns the reason for the end.
 * @param {string} token
 */
async function runSession(token) {
  const outbox = new Outbox(token, {
    onUnsentChanged: (texts) => setChildren(unsentMessages, texts.map((text) => createElement("div", "user-message", text))),
    onRejected: (result, pending) => showResult(result, pending, submitText),
  });

  /** @param {string} text */
  function submitText(text, { restoresTextOnError = false } = {}) {
    outbox.sendRequest({ type: "submit", text }, { restoresTextOnError });
    scrollToEnd();
  }

  /** @param {FeedMessage} message */
  function handleMessage(message) {
    switch (message.type) {
      case "hello":
        pairingScreen.hidden = true;
        sessionScreen.hidden = false;
        setChildren(projectName, message.project_name);
        return void setChildren(banner);
      case "event":
        return handleEvent(message.event);
      case "partial_reply":
        return updatePartialReply(message.update);
      case "response":
        return showResult(message.result, outbox.takeRequest(message.idempotency_key), submitText);
    }
  }

  /** @param {SessionEvent} event */
  function handleEvent(event) {
    updateTranscript(event);
    updateQuestions(event, (request) => outbox.sendRequest(request));
    if (event.type === "status") showStatus(event.status);
    if (event.type === "menu") setMenuItems(event.items);
    if (event.type === "idle") interruptButton.hidden = true;
    if (event.type === "busy") {
      interruptButton.hidden = false;
      // The interrupt names the work that the user sees, so a late delivery cannot stop a later turn.
      interruptButton.onclick = () => outbox.sendRequest({ type: "interrupt", request: event.request });
    }
    const title = `${hasOpenQuestion() ? "● " : ""}${projectName.textContent} · Tenon`;
    if (document.title !== title) document.title = title;
  }

  initializeComposer({
    // A shell command that fails may still have run, so it is not offered again.
    onSubmit: (text) => submitText(text, { restoresTextOnError: !text.trimStart().startsWith("!") }),
    onTypingStarted: (text) => outbox.sendBestEffort({ type: text.startsWith("/") ? "refresh_menu" : "prepare_for_prompt" }),
  });
  modeSelect.onchange = () => outbox.sendRequest({ type: "set_mode", mode: modeSelect.value });

  const onDisconnected = () => setChildren(banner, "Reconnecting…");
  const endReason = await new Connection(token, { onMessage: handleMessage, onDisconnected }).followFeed();
  outbox.close();
  return endReason;
}

/** @param {SessionStatus} status */
function showStatus({ model, mode, modes, context_tokens, context_window, unhealthy_servers }) {
  const contextUsage = `${Math.round((100 * context_tokens) / context_window)}% of ${Math.round(context_window / 1000)}k`;
  setChildren(
    getElement("status", HTMLElement),
    createElement("span", "", model || "No model"),
    context_window > 0 && createElement("span", "", contextUsage),
    unhealthy_servers.map(({ name, state }) => createElement("span", "error", `${name} ${state.replace("_", " ")}`)),
  );
  setChildren(modeSelect, modes.map((name) => new Option(name, name, false, name === mode)));
}
