// Installs a script's globals, and returns the functions that event_loop.rs calls to run the script.

/**
 * @typedef {object} Natives
 * @property {(text: string) => void} log
 * @property {(id: number, root: string, path: string[], args: Arguments) => void} call
 * @property {() => number} now Milliseconds on a monotonic clock.
 * @property {(stack: string) => void} tooManyCalls
 * @property {() => typeof import("./inspect.js")} loadInspect
 * @property {() => Record<string, unknown>} loadWeb
 * @property {string} noModules
 * @property {number} longText See wire.rs.
 * @property {string} gap See wire.rs.
 *
 * @typedef {{ json: string, texts: string[], size: number }} Arguments
 * @typedef {{ resolve(value: unknown): void, reject(error: Error): void, error: Error, size: number }} Call
 * @typedef {{ id: number, dueTime: number, run: () => void, interval?: number }} Timer
 */

const MAX_NAME_LENGTH = 256;
// These bound a call's memory use in the main process, which the script's memory limit does not cover.
const MAX_ARGUMENT_CHARACTERS = 64e6;
const MAX_ARGUMENT_VALUES = 1e6;
const MAX_DELAY_MS = 2 ** 31 - 1;
const WEB_GLOBALS = ["TextEncoder", "TextDecoder", "URL", "URLSearchParams", "structuredClone"];

const { parse, stringify } = JSON;
const { rawJSON } = /** @type {JSON & { rawJSON: (text: string) => object }} */ (JSON);


/**
 * The original key order of the result objects whose keys JavaScript would reorder.
 * @type {WeakMap<object, string[]>}
 */
const keyOrder = new WeakMap();

/**
 * Serializes `root`, including the maps, sets and errors that `JSON.stringify` would silently turn into `{}`.
 * @param {unknown} root
 * @param {(value: unknown, key: string) => unknown} [transform] Runs last on each value.
 * @returns {string | undefined}
 */
function toJson(root, transform = (value) => value) {
  /** @type {Map<object, object>} One replacement per object, so that cycles are still detected. */
  const replacements = new Map();
  /** @type {(key: string, value: unknown) => unknown} */
  const replace = (key, value) => {
    if (typeof value === "string") {
      if (!value.isWellFormed()) value = value.toWellFormed();
    } else if (typeof value === "object" && value !== null) {
      if (value instanceof Promise) throw new TypeError(`"${key}" is a promise: await it first`);
      const data = replacements.get(value) ?? toPlainData(value);
      if (data !== value) replacements.set(value, data);
      value = data;
    }
    return transform(value, key);
  };
  return stringify(root, replace);
}

/**
 * Like `JSON.parse`, but an integer that is not safe as a double becomes a `BigInt`, as in a tool's result.
 * @param {string} text
 * @param {(this: unknown, key: string, value: unknown, context: { source?: string }) => unknown} [reviver]
 */
function parseJson(text, reviver) {
  // A reviver is slow, and every integer of up to 15 digits is safe.
  if (!/\d{16}/.test(text)) return parse(text, reviver);
  /** @type {NonNullable<typeof reviver>} */
  const reviveInteger = function (key, value, context) {
    const source = context?.source ?? "";
    if (typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source)) value = BigInt(source);
    return typeof reviver === "function" ? reviver.call(this, key, value, context) : value;
  };
  return parse(text, reviveInteger);
}

/**
 * @param {unknown} args
 * @param {Natives} native
 * @returns {Arguments}
 */
function encodeArguments(args, { longText, gap }) {
  /** @type {string[]} */
  const texts = [];
  let size = 0;
  let valueCount = 0;
  const json = toJson(args, (value, key) => {
    size += key.length + (typeof value === "string" ? value.length : 0);
    if (size > MAX_ARGUMENT_CHARACTERS || ++valueCount > MAX_ARGUMENT_VALUES) {
      throw new RangeError(`A call takes at most ${MAX_ARGUMENT_CHARACTERS} characters and ${MAX_ARGUMENT_VALUES} values`);
    }
    if (typeof value !== "string" || (value.length < longText && value !== gap)) return value;
    texts.push(value);
    return gap;
  });
  return { json: json ?? "", texts, size };
}

/**
 * @param {object} value
 * @returns {object}
 */
function toPlainData(value) {
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Error) return { ...value, name: value.name, message: value.message };
  const order = keyOrder.get(value);
  if (!order) return value;
  return new Proxy(value, { ownKeys: () => [...new Set([...order, ...Reflect.ownKeys(value)])] });
}

/**
 * Returns a stub for a Node.js or web global. Any use throws a `ReferenceError` with `message`.
 * @param {string} message
 */
function createUnavailableGlobal(message) {
  const throwError = () => {
    throw new ReferenceError(message);
  };
  return new Proxy(function () {}, { get: throwError, apply: throwError, construct: throwError });
}

/**
 * @template T
 * @param {() => T} create
 * @returns {() => T}
 */
function memoize(create) {
  /** @type {T | undefined} */
  let cached;
  return () => (cached ??= create());
}

/** @param {Natives} native */
export default function install(native) {
  const { now } = native;
  const getInspector = memoize(native.loadInspect);
  const getWebGlobals = memoize(native.loadWeb);

  /** @param {unknown[]} values */
  function log(...values) {
    const isSingleString = values.length === 1 && typeof values[0] === "string";
    native.log(`${isSingleString ? values[0] : getInspector().format(values)}\n`.toWellFormed());
  }

  /** @type {Map<number, Call>} Calls that await a result, by id. */
  const calls = new Map();
  /** @type {Map<number, Parameters<Natives["call"]>>} The entries of `calls` that have not been sent. */
  const queuedCalls = new Map();
  const limits = { calls: 0, concurrency: 0 };
  let callCount = 0;
  let sentCount = 0;
  let sizeInFlight = 0;

  /**
   * @param {string} root
   * @param {string[]} path
   * @param {unknown} args
   */
  function callTool(root, path, args) {
    if (path.length === 0 || path.length > (root === "tools" ? 3 : 1) || path.join("").length > MAX_NAME_LENGTH) {
      throw new TypeError("Call a tool as tools.<server>.<tool>({…}) or builtin.<tool>({…})");
    }
    const encoded = encodeArguments(args ?? {}, native);
    if (encoded.json[0] !== "{") {
      throw new TypeError(`${root}.${path.join(".")} takes one object of named arguments`);
    }
    // Create the error now, so that its stack trace includes the line of the call.
    const error = new Error();
    if (callCount === limits.calls) {
      native.tooManyCalls(error.stack ?? "");
      throw error;
    }
    const { promise, resolve, reject } = Promise.withResolvers();
    calls.set(callCount, { resolve, reject, error, size: encoded.size });
    queuedCalls.set(callCount, [callCount, root, path.map((name) => name.toWellFormed()), encoded]);
    callCount += 1;
    sendCalls();
    return promise;
  }

  function sendCalls() {
    while (
      sentCount < callCount &&
      calls.size - queuedCalls.size < limits.concurrency &&
      sizeInFlight < MAX_ARGUMENT_CHARACTERS
    ) {
      const [id, root, path, args] = /** @type {Parameters<Natives["call"]>} */ (queuedCalls.get(sentCount));
      native.call(id, root, path, args);
      sizeInFlight += args.size;
      queuedCalls.delete(sentCount++);
    }
  }

  /** @param {number} id */
  function takeCall(id) {
    const pendingCall = /** @type {Call} */ (calls.get(id));
    calls.delete(id);
    sizeInFlight -= pendingCall.size;
    return pendingCall;
  }

  /**
   * @param {string} root
   * @param {string[]} path
   * @returns {unknown}
   */
  function createNamespace(root, path) {
    const name = () => [root, ...path].join(".");
    return new Proxy(() => {}, {
      get(_, key) {
        if (key === Symbol.toPrimitive) return name;
        // `await` and `JSON.stringify` read these properties, which must not trigger a tool call.
        if (typeof key === "symbol" || key === "then" || key === "toJSON") return undefined;
        return createNamespace(root, [...path, key]);
      },
      apply: (_, __, [args]) => callTool(root, path, args),
      ownKeys() {
        throw new TypeError(`${name()} cannot be listed. Find tools with search_tools, outside the script`);
      },
    });
  }

  /** @type {Timer[]} Sorted by `dueTime`. */
  const timers = [];
  let lastTimerId = 0;

  /** @param {Timer} timer */
  function scheduleTimer(timer) {
    timers.splice(timers.findLastIndex(({ dueTime }) => dueTime <= timer.dueTime) + 1, 0, timer);
  }

  /**
   * @param {boolean} repeats
   * @returns {(callback: unknown, delay?: unknown, ...args: unknown[]) => number}
   */
  function createTimerFunction(repeats) {
    return (callback, delay, ...args) => {
      if (typeof callback !== "function") throw new TypeError("A timer needs a function to call");
      const delayMs = Math.min(Math.max(Number(delay) || 0, repeats ? 1 : 0), MAX_DELAY_MS);
      const id = ++lastTimerId;
      scheduleTimer({ id, dueTime: now() + delayMs, run: () => callback(...args), interval: repeats ? delayMs : undefined });
      return id;
    };
  }

  /** @param {unknown} id */
  function clearTimer(id) {
    const index = timers.findIndex((timer) => timer.id === id);
    if (index >= 0) timers.splice(index, 1);
  }

  /** @type {Map<unknown, unknown>} Rejected promises that have no handler yet, with their reasons. */
  const unhandledRejections = new Map();

  const ignore = () => {};
  const unavailableProcess = createUnavailableGlobal(
    "Scripts have no process or environment. Use console.log, return, or builtin.shell({command})",
  );
  Object.assign(globalThis, {
    tools: createNamespace("tools", []),
    builtin: createNamespace("builtin", []),
    console: {
      ...{ log, info: log, debug: log, warn: log, error: log, trace: log, group: log },
      ...{ groupEnd: ignore, time: ignore, timeEnd: ignore },
      dir: (/** @type {unknown} */ value) => log(value),
      table: (/** @type {unknown} */ rows) => [rows].flat().forEach((row) => log(row)),
      assert: (/** @type {unknown} */ condition, /** @type {unknown[]} */ ...values) =>
        condition ? undefined : log("Assertion failed", ...values),
    },
    setTimeout: createTimerFunction(false),
    setInterval: createTimerFunction(true),
    clearTimeout: clearTimer,
    clearInterval: clearTimer,
    require: createUnavailableGlobal(native.noModules),
    fetch: createUnavailableGlobal("Scripts have no network of their own. Use builtin.fetch({url}) or a tool"),
    Buffer: createUnavailableGlobal("There is no Buffer. Use TextEncoder, TextDecoder, Uint8Array.fromBase64, toBase64"),
    process: unavailableProcess,
    Deno: unavailableProcess,
    Bun: unavailableProcess,
  });
  for (const name of WEB_GLOBALS) {
    Object.defineProperty(globalThis, name, {
      configurable: true,
      get: () => getWebGlobals()[name],
      set(value) {
        Object.defineProperty(globalThis, name, { value, writable: true });
      },
    });
  }
  JSON.parse = parseJson;
  // Large integers arrive as BigInt, which `JSON.stringify` would otherwise reject.
  Object.defineProperty(BigInt.prototype, "toJSON", {
    configurable: true,
    writable: true,
    value() {
      return rawJSON(String(this));
    },
  });

  return {
    toBigInt: BigInt,

    /** @type {(script: () => Promise<unknown>, calls: number, concurrency: number) => Promise<unknown>} */
    start(script, calls, concurrency) {
      Object.assign(limits, { calls, concurrency: Math.max(concurrency, 1) });
      return script();
    },

    /**
     * Returns whether any call is pending. Queued calls are sent here, after the script has handled the
     * last result without failing.
     */
    hasCalls() {
      sendCalls();
      return calls.size > 0;
    },

    /** @type {(id: number, value: unknown) => void} */
    resolve: (id, value) => takeCall(id).resolve(value),

    /** @type {(id: number, message: string) => void} */
    reject(id, message) {
      const { reject, error } = takeCall(id);
      reject(Object.defineProperty(error, "message", { value: message, writable: true, configurable: true }));
    },

    /** @type {(result: object, keys: string[]) => void} */
    keepOrder: (result, keys) => void keyOrder.set(result, keys),

    /** Returns the milliseconds until the next timer fires, or `undefined` if there is no timer. */
    nextTimer: () => (timers.length > 0 ? Math.max(timers[0].dueTime - now(), 0) : undefined),

    fireDueTimer() {
      if (timers.length === 0 || timers[0].dueTime > now()) return false;
      const timer = /** @type {Timer} */ (timers.shift());
      if (timer.interval) scheduleTimer({ ...timer, dueTime: now() + timer.interval });
      timer.run();
      return true;
    },

    /** @type {(promise: unknown, reason: unknown, handled: boolean) => void} */
    trackRejection: (promise, reason, handled) =>
      void (handled ? unhandledRejections.delete(promise) : unhandledRejections.set(promise, reason)),

    throwIfUnhandled() {
      if (unhandledRejections.size > 0) throw unhandledRejections.values().next().value;
    },

    /** @type {(value: unknown) => string | undefined} Formats the script's return value as text. */
    finish(value) {
      if (timers.length > 0) log(`[${timers.length} pending timer(s) dropped when the script ended]`);
      if (value === undefined) return undefined;
      if (typeof value === "string") return value.toWellFormed();
      try {
        return toJson(value) ?? getInspector().format([value]);
      } catch {
        // The script succeeded, so a cycle or a promise in its result must not discard the rest of it.
        return getInspector().format([value]);
      }
    },

    /** @type {(thrown: unknown) => string} */
    describe: (thrown) =>
      `${thrown instanceof Error ? "" : "Uncaught "}${getInspector().format([thrown])}`.toWellFormed(),
  };
}
