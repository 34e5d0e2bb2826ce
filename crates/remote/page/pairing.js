// Pairing, and the credentials that it stores in `localStorage`.

import { readMessages } from "./network.js";

/** @import { PairingMessage } from "./types.js" */

// Paired browsers hold data under these names, so they must not change.
const DEVICE_KEY_ITEM = "key";
const TOKEN_ITEM = "pass";

/**
 * Exchanges a pairing code for a session token, and stores the token. Throws if the network fails.
 * @param {string} pairingCode
 * @param {(verificationCode: string) => void} onWaiting Called if the terminal must confirm this device.
 * @returns {Promise<string | undefined>} The reason that the server refused, if it did.
 */
export async function pairDevice(pairingCode, onWaiting) {
  const headers = { authorization: `Bearer ${pairingCode}`, "device-key": localStorage.getItem(DEVICE_KEY_ITEM) ?? "" };
  const response = await fetch("pair", { method: "POST", headers });
  if (response.status === 401) return "This link has been used or has expired.";
  /** @type {AsyncGenerator<PairingMessage>} */
  const messages = readMessages(response);
  for await (const message of messages) {
    if (message.type === "waiting") onWaiting(message.verification_code);
    if (message.type === "refused") return message.reason;
    if (message.type === "paired") {
      localStorage.setItem(DEVICE_KEY_ITEM, message.device_key);
      localStorage.setItem(TOKEN_ITEM, message.token);
      return undefined;
    }
  }
  throw new Error("the pairing response ended without an outcome");
}

export function loadToken() {
  return localStorage.getItem(TOKEN_ITEM);
}

/**
 * Deletes the stored token, unless another tab has replaced it with a newer one.
 * @param {string} token
 */
export function deleteToken(token) {
  if (loadToken() === token) localStorage.removeItem(TOKEN_ITEM);
}
