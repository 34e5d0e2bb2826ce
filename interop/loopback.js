// Preloaded into third-party Node.js servers to bind them to loopback instead of every interface.
// With ANNOUNCE_ADDRESS set, it prints each server's URL, so that a test can request any free port.

import { Server } from "node:net";

// Passing a host to `listen` would make it asynchronous, which its callers do not expect.
const prototype = /** @type {any} */ (Server.prototype);
const bind = prototype._listen2;

prototype._listen2 = function (/** @type {unknown[]} */ ...args) {
  const [, port, , ...rest] = args;
  bind.call(this, "127.0.0.1", port, 4, ...rest);
  if (process.env.ANNOUNCE_ADDRESS) console.log(`http://127.0.0.1:${this.address().port}`);
};
