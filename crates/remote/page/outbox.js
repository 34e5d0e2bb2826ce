// Delivers requests exactly once and in order, and tracks each one until its response arrives.

import { waitBeforeRetry } from "./network.js";

/** @import { RequestResult, SessionRequest } from "./types.js" */

/**
 * @typedef {object} PendingRequest
 * @property {string} idempotencyKey
 * @property {SessionRequest} request
 * @property {boolean} isDelivered Whether the server has acknowledged the request.
 * @property {boolean} restoresTextOnError Whether the text of a failed `submit` returns to the composer.
 */

/**
 * @typedef {object} OutboxListener
 * @property {(texts: string[]) => void} onUnsentChanged Receives the submitted texts that are not delivered yet.
 * @property {(result: RequestResult, pending: PendingRequest) => void} onRejected
 *   Called for a request that the session will never receive.
 */

const REQUEST_TIMEOUT_MS = 30_000;
/** The server's limit. It may close the connection on a larger body, which would look like a retryable error. */
const MAX_BODY_BYTES = 2 * 1024 * 1024;

export class Outbox {
  #token;
  #listener;
  /** Pending requests survive a reload. The key contains the token, so they never go to another session. */
  #storageKey;
  /** @type {PendingRequest[]} */
  #pendingRequests;
  #isFlushing = false;
  #isClosed = false;

  /**
   * Starts to deliver the requests that were pending before a reload.
   * @param {string} token
   * @param {OutboxListener} listener
   */
  constructor(token, listener) {
    this.#token = token;
    this.#listener = listener;
    this.#storageKey = `outbox ${token}`;
    this.#pendingRequests = JSON.parse(sessionStorage.getItem(this.#storageKey) ?? "[]");
    void this.#flushRequests();
  }

  /**
   * Delivers `request` after all earlier requests, and retries until the server acknowledges it.
   * @param {SessionRequest} request
   */
  sendRequest(request, { restoresTextOnError = false } = {}) {
    const pending = { idempotencyKey: crypto.randomUUID(), request, isDelivered: false, restoresTextOnError };
    if (new Blob([encodeBody(pending)]).size > MAX_BODY_BYTES) {
      return this.#rejectRequest(pending, "it is larger than 2 MiB");
    }
    this.#pendingRequests.push(pending);
    void this.#flushRequests();
  }

  /**
   * Sends a request that is only an optimization, without retries.
   * @param {SessionRequest} request
   */
  sendBestEffort(request) {
    void this.#postRequest({ idempotencyKey: crypto.randomUUID(), request });
  }

  /**
   * Removes and returns a pending request. Returns `undefined` if another tab sent the request, or if this tab
   * already handled its response before a reload.
   * @param {string | null} idempotencyKey
   */
  takeRequest(idempotencyKey) {
    const index = this.#pendingRequests.findIndex((pending) => pending.idempotencyKey === idempotencyKey);
    if (index < 0) return undefined;
    const [pending] = this.#pendingRequests.splice(index, 1);
    this.#saveRequests();
    return pending;
  }

  /** Stops retrying. */
  close() {
    this.#isClosed = true;
  }

  async #flushRequests() {
    this.#saveRequests();
    if (this.#isFlushing) return;
    this.#isFlushing = true;
    let failureCount = 0;
    for (let pending; !this.#isClosed && (pending = this.#pendingRequests.find(({ isDelivered }) => !isDelivered)); ) {
      const response = await this.#postRequest(pending);
      // A tunnel responds with a 5xx status while it cannot reach the server.
      if (!response || response.status >= 500) {
        await waitBeforeRetry(failureCount++);
        continue;
      }
      failureCount = 0;
      pending.isDelivered = true;
      if (!response.ok && this.takeRequest(pending.idempotencyKey)) {
        this.#rejectRequest(pending, `the server responded with status ${response.status}`);
      }
      this.#saveRequests();
    }
    this.#isFlushing = false;
  }

  /**
   * @param {PendingRequest} pending
   * @param {string} reason
   */
  #rejectRequest(pending, reason) {
    this.#listener.onRejected({ type: "error", code: "failed", message: `The request was not sent: ${reason}.` }, pending);
  }

  #saveRequests() {
    this.#listener.onUnsentChanged(
      this.#pendingRequests.flatMap(({ request, isDelivered }) => (request.type === "submit" && !isDelivered ? request.text : [])),
    );
    // An answer to a question may be a secret, so it is never stored.
    const storable = this.#pendingRequests.filter(({ request }) => request.type !== "answer");
    try {
      sessionStorage.setItem(this.#storageKey, JSON.stringify(storable));
    } catch {
      // The storage is full. Delivery continues from memory.
    }
  }

  /**
   * Resolves to `undefined` on a network error or a timeout.
   * @param {{ idempotencyKey: string, request: SessionRequest }} pending
   */
  #postRequest(pending) {
    const headers = { authorization: `Bearer ${this.#token}`, "content-type": "application/json" };
    const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    return fetch("requests", { method: "POST", headers, body: encodeBody(pending), signal }).catch(() => undefined);
  }
}

/** @param {{ idempotencyKey: string, request: SessionRequest }} pending */
function encodeBody({ idempotencyKey, request }) {
  // The server rejects JSON that contains a lone surrogate.
  return JSON.stringify({ idempotency_key: idempotencyKey, request }, (_, value) =>
    typeof value === "string" ? value.toWellFormed() : value,
  );
}
