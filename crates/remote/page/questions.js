// Approvals and questions. The oldest open one is shown above the composer.

import { renderArguments, renderDisplay } from "./displays.js";
import { createButton, createElement, getElement, renderVerbatim } from "./dom.js";
import { renderForm } from "./form.js";
import { scrollToEndIfFollowing } from "./scrolling.js";

/** @import { Child } from "./dom.js" */
/** @import { ApprovalRequest, Question, QuestionInput, SessionEvent, SessionRequest } from "./types.js" */

/** A card ignores input for this long, so that a tap intended for the previous content cannot answer it. */
const INPUT_DELAY_MS = 500;

const container = getElement("questions", HTMLElement);
/** @type {Map<number, HTMLFieldSetElement>} By question id, oldest first. */
const cards = new Map();

/**
 * @param {SessionEvent} event
 * @param {(request: SessionRequest) => void} sendRequest
 */
export function updateQuestions(event, sendRequest) {
  const sendAnswer = (/** @type {SessionRequest & { id: number }} */ request) => {
    cards.get(request.id)?.toggleAttribute("disabled", true);
    sendRequest(request);
  };
  if (event.type === "approval_requested") {
    const { id, approval } = event;
    addCard(id, renderApproval(approval, (decision) => sendAnswer({ type: "approve", id, decision })));
  } else if (event.type === "question_asked") {
    const { id, question } = event;
    addCard(id, renderQuestion(question, (answer) => sendAnswer({ type: "answer", id, answer })));
  } else if (event.type === "question_closed") {
    removeCard(event.id);
  }
}

export function hasOpenQuestion() {
  return cards.size > 0;
}

/** Scrolls to the top of the visible card, and enables it after `INPUT_DELAY_MS`. */
export function activateFirstQuestion() {
  const [card] = cards.values();
  container.scrollTop = 0;
  scrollToEndIfFollowing();
  if (card) setTimeout(() => (card.disabled = false), INPUT_DELAY_MS);
}

/**
 * @param {number} id
 * @param {Child[]} content
 */
function addCard(id, content) {
  const card = Object.assign(createElement("fieldset", "question", content), { disabled: true });
  cards.set(id, card);
  container.append(card);
  if (cards.size === 1) activateFirstQuestion();
}

/** @param {number} id */
function removeCard(id) {
  const card = cards.get(id);
  const wasVisible = card === container.firstElementChild;
  card?.remove();
  cards.delete(id);
  if (wasVisible) activateFirstQuestion();
}

/**
 * The buttons come last, so that the user must scroll past all of the call to reach them.
 * @param {ApprovalRequest} approval
 * @param {(decision: object) => void} onDecision
 */
function renderApproval({ tool, input, reason, rules, in_script, preview }, onDecision) {
  const denyReason = Object.assign(createElement("input"), {
    placeholder: "Reason for denying (optional)",
    ariaLabel: "Reason for denying",
  });
  const alwaysAllowLabel = ["Always allow", createElement("small", "", renderVerbatim(rules.join("\n")))];
  return [
    createElement("h2", "", "Allow ", renderVerbatim(tool), "?"),
    createElement("p", "reason", renderVerbatim(reason)),
    preview ? renderDisplay(preview) : renderArguments(input),
    preview && createElement("details", "", createElement("summary", "", "Arguments"), renderArguments(input)),
    createElement(
      "div",
      "choices",
      createElement(
        "div",
        "button-row",
        createButton("No", "", () => onDecision({ answer: "deny", reason: denyReason.value.trim() })),
        createButton("Allow once", "primary", () => onDecision({ answer: "once" })),
      ),
      in_script && createButton("Allow for this script", "", () => onDecision({ answer: "for_script" })),
      rules.length > 0 && createButton(alwaysAllowLabel, "", () => onDecision({ answer: "always", rules })),
      denyReason,
    ),
  ];
}

/**
 * @param {Question} question
 * @param {(answer: object) => void} onAnswer
 */
function renderQuestion({ title, body, input }, onAnswer) {
  const dismissButton = createButton("Dismiss", "secondary", () => onAnswer({ kind: "dismissed" }));
  return [
    createElement("h2", "", renderVerbatim(title)),
    createElement("p", "body", renderVerbatim(body)),
    createElement("div", "choices", renderControls(input, onAnswer), dismissButton),
  ];
}

/**
 * @param {QuestionInput} input
 * @param {(answer: object) => void} onAnswer
 */
function renderControls(input, onAnswer) {
  switch (input.kind) {
    case "choice":
      return input.options.map((option, index) => createButton(renderVerbatim(option), "", () => onAnswer({ kind: "chosen", index })));
    case "text": {
      const schema = { properties: { text: { title: "Your answer" } }, required: ["text"] };
      return renderForm(schema, ({ text }) => onAnswer({ kind: "text", text }), input.secret);
    }
    case "form":
      return renderForm(input.schema, (values) => onAnswer({ kind: "form", values }));
  }
}
