// Reads the server's feed, and resumes it after a network failure.

import { readMessages, waitBeforeRetry } from "./network.js";

/** @import { FeedMessage } from "./types.js" */
/** @typedef {"revoked" | "stopped" | "unauthorized"} EndReason */

/**
 * @typedef {object} FeedListener
 * @property {(message: FeedMessage) => void} onMessage Each connection starts with a `hello` message.
 * @property {() => void} onDisconnected
 */

/** The server sends a heartbeat every three seconds. */
const IDLE_TIMEOUT_MS = 10_000;

export class Connection {
  #token;
  #listener;
  #lastSequence = 0;
  #failureCount = 0;

  /**
   * @param {string} token
   * @param {FeedListener} listener
   */
  constructor(token, listener) {
    this.#token = token;
    this.#listener = listener;
  }

  /**
   * Passes each message to the listener once and in order, until the server ends the feed.
   * @returns {Promise<EndReason>}
   */
  async followFeed() {
    for (;;) {
      const endReason = await this.#readFeed().catch(() => undefined);
      if (endReason) return endReason;
      this.#listener.onDisconnected();
      await waitBeforeRetry(this.#failureCount++);
    }
  }

  /** @returns {Promise<EndReason | undefined>} `undefined` if the connection closed without an `end` message. */
  async #readFeed() {
    const controller = new AbortController();
    let idleTimer = 0;
    const resetIdleTimer = () => {
      clearTimeout(idleTimer);
      idleTimer = setTimeout(() => controller.abort(), IDLE_TIMEOUT_MS);
    };
    resetIdleTimer();
    const headers = { authorization: `Bearer ${this.#token}` };
    const response = await fetch(`feed/${this.#lastSequence}`, { headers, signal: controller.signal });
    if (response.status === 401) return "unauthorized";
    /** @type {AsyncGenerator<FeedMessage>} */
    const messages = readMessages(response, resetIdleTimer);
    for await (const message of messages) {
      if (message.type === "end") return message.reason;
      this.#failureCount = 0;
      if ("sequence" in message) this.#lastSequence = message.sequence;
      // A message that cannot be rendered must not block later messages.
      try {
        this.#listener.onMessage(message);
      } catch (error) {
        reportError(error);
      }
    }
    return undefined;
  }
}
