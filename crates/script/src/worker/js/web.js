// The web globals for text encoding, URLs and structured cloning. Loaded when a script first accesses one.

/**
 * @typedef {Record<string, string>} UrlParts
 *
 * @typedef {object} Natives See web.rs.
 * @property {(text: string) => Uint8Array} encode
 * @property {(bytes: Uint8Array, fatal: boolean) => string} decode
 * @property {(input: string, base: string | undefined) => UrlParts | undefined} parseUrl
 * @property {(href: string, part: string, value: string) => UrlParts | undefined} changeUrl
 * @property {(query: string) => string[][]} parseQuery
 * @property {(pairs: string[][]) => string} formatQuery
 */

const URL_PARTS = "href origin protocol username password host hostname port pathname search hash".split(" ");

const toUsvString = (/** @type {unknown} */ value) => String(value).toWellFormed();

/**
 * @param {unknown} value
 * @param {Map<unknown, unknown>} copies Maps each visited object to its copy.
 * @returns {unknown}
 */
function cloneValue(value, copies) {
  if (typeof value === "function" || typeof value === "symbol" || value instanceof Promise) {
    throw new TypeError("Functions, symbols and promises cannot be cloned");
  }
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  const copy = createEmptyCopy(value);
  copies.set(value, copy);
  if (value instanceof Map && copy instanceof Map) {
    for (const [key, child] of value) copy.set(cloneValue(key, copies), cloneValue(child, copies));
  } else if (value instanceof Set && copy instanceof Set) {
    for (const child of value) copy.add(cloneValue(child, copies));
  } else if (!ArrayBuffer.isView(value)) {
    for (const [key, child] of Object.entries(value)) {
      const field = { value: cloneValue(child, copies), writable: true, enumerable: true, configurable: true };
      Object.defineProperty(copy, key, field);
    }
  }
  return copy;
}

/**
 * Returns a copy of `value` without its child values.
 * @param {object} value
 * @returns {object}
 */
function createEmptyCopy(value) {
  if (Array.isArray(value)) return new Array(value.length);
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (value instanceof DataView) {
    return new DataView(value.buffer.slice(0), value.byteOffset, value.byteLength);
  }
  if (value instanceof Error) {
    return Object.setPrototypeOf(new Error(value.message), Object.getPrototypeOf(value));
  }
  const hasCopyConstructor = value instanceof Date || value instanceof RegExp || ArrayBuffer.isView(value);
  return hasCopyConstructor ? Reflect.construct(value.constructor, [value]) : {};
}

/** @param {Natives} native */
export default function createWebGlobals(native) {
  class TextEncoder {
    encoding = "utf-8";

    encode(input = "") {
      return native.encode(toUsvString(input));
    }
  }

  class TextDecoder {
    encoding = "utf-8";

    constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
      if (!/^utf-?8$/i.test(label)) throw new RangeError("TextDecoder decodes only UTF-8");
      this.fatal = Boolean(fatal);
      this.ignoreBOM = ignoreBOM;
    }

    /** @param {ArrayBuffer | ArrayBufferView} input */
    decode(input = new Uint8Array(), { stream = false } = {}) {
      if (stream) throw new RangeError("TextDecoder does not stream: join the bytes first");
      const bytes = ArrayBuffer.isView(input)
        ? new Uint8Array(input.buffer, input.byteOffset, input.byteLength)
        : new Uint8Array(input);
      const decoded = native.decode(bytes, this.fatal);
      return !this.ignoreBOM && decoded.startsWith("\uFEFF") ? decoded.slice(1) : decoded;
    }
  }

  /** @type {WeakMap<URLSearchParams, { search: string }>} The URL or plain object that stores each query string. */
  const owners = new WeakMap();

  class URLSearchParams {
    /** @param {string | Iterable<unknown[]> | Record<string, unknown>} init */
    constructor(init = "") {
      owners.set(this, { search: typeof init === "string" ? toUsvString(init) : "" });
      if (typeof init === "object") this.#pairs = Symbol.iterator in init ? [...init] : Object.entries(init);
    }

    get #owner() {
      return /** @type {{ search: string }} */ (owners.get(this));
    }

    /** @returns {string[][]} */
    get #pairs() {
      return native.parseQuery(this.#owner.search.replace(/^\?/, ""));
    }

    /** @param {unknown[][]} pairs */
    set #pairs(pairs) {
      this.#owner.search = native.formatQuery(pairs.map(([name, value]) => [toUsvString(name), toUsvString(value)]));
    }

    get size() {
      return this.#pairs.length;
    }

    /** @param {unknown} name */
    getAll(name) {
      return this.#pairs.filter(([key]) => key === toUsvString(name)).map(([, value]) => value);
    }

    /** @param {unknown} name */
    get(name) {
      return this.getAll(name)[0] ?? null;
    }

    /** @type {(name: unknown, value?: unknown) => boolean} */
    has(name, value) {
      return this.getAll(name).some((candidate) => value === undefined || candidate === toUsvString(value));
    }

    /** @type {(name: unknown, value: unknown) => void} */
    append(name, value) {
      this.#pairs = [...this.#pairs, [name, value]];
    }

    /** @type {(name: unknown, value: unknown) => void} */
    set(name, value) {
      const firstIndex = this.#pairs.findIndex(([key]) => key === toUsvString(name));
      const others = this.#pairs.filter(([key]) => key !== toUsvString(name));
      this.#pairs = others.toSpliced(firstIndex < 0 ? others.length : firstIndex, 0, [toUsvString(name), toUsvString(value)]);
    }

    /** @type {(name: unknown, value?: unknown) => void} */
    delete(name, value) {
      const hasOtherValue = (/** @type {string} */ candidate) => value !== undefined && candidate !== toUsvString(value);
      this.#pairs = this.#pairs.filter(([key, candidate]) => key !== toUsvString(name) || hasOtherValue(candidate));
    }

    sort() {
      this.#pairs = this.#pairs.sort(([a], [b]) => Number(a > b) - Number(a < b));
    }

    /** @param {(value: string, name: string, params: URLSearchParams) => void} callback */
    forEach(callback) {
      for (const [name, value] of this) callback(value, name, this);
    }

    keys() {
      return this.#pairs.map(([name]) => name).values();
    }

    values() {
      return this.#pairs.map(([, value]) => value).values();
    }

    entries() {
      return this.#pairs.values();
    }

    [Symbol.iterator]() {
      return this.entries();
    }

    toString() {
      return native.formatQuery(this.#pairs);
    }
  }

  /** @type {(input: unknown, base: unknown) => UrlParts | undefined} */
  const parseUrl = (input, base) => native.parseUrl(toUsvString(input), base === undefined ? undefined : toUsvString(base));

  class URL {
    #parts;
    searchParams = new URLSearchParams();

    /**
     * @param {unknown} input
     * @param {unknown} [base]
     */
    constructor(input, base) {
      const parts = parseUrl(input, base);
      if (!parts) throw new TypeError(`Invalid URL: ${input}`);
      this.#parts = parts;
      owners.set(this.searchParams, /** @type {URL & { search: string }} */ (/** @type {unknown} */ (this)));
    }

    /** @type {(input: unknown, base?: unknown) => boolean} */
    static canParse(input, base) {
      return parseUrl(input, base) !== undefined;
    }

    toString() {
      return this.#parts.href;
    }

    toJSON() {
      return this.toString();
    }

    static {
      for (const part of URL_PARTS) {
        Object.defineProperty(this.prototype, part, {
          /** @this {URL} */
          get() {
            return this.#parts[part];
          },
          /** @this {URL} */
          set(value) {
            this.#parts = native.changeUrl(this.#parts.href, part, toUsvString(value)) ?? this.#parts;
          },
        });
      }
    }
  }

  const structuredClone = (/** @type {unknown} */ value) => cloneValue(value, new Map());
  return { TextEncoder, TextDecoder, URL, URLSearchParams, structuredClone };
}
