// Formats values for `console`. Plain data becomes compact, untruncated JSON, because a model reads it.

const MAX_DEPTH = 128;

/**
 * @param {unknown[]} values The arguments of `console.log`.
 * @returns {string}
 */
export function format(values) {
  const remaining = [...values];
  const formatValue = (/** @type {unknown} */ value) => (typeof value === "string" ? value : inspect(value, []));
  if (typeof remaining[0] === "string" && remaining.length > 1) {
    const template = String(remaining.shift());
    const substituted = template.replace(/%[sdifjoO%]/g, (specifier) => {
      if (specifier === "%%") return "%";
      return remaining.length > 0 ? formatValue(remaining.shift()) : specifier;
    });
    remaining.unshift(substituted);
  }
  return remaining.map(formatValue).join(" ");
}

/**
 * @param {unknown} value
 * @param {object[]} ancestors
 * @returns {string}
 */
function inspect(value, ancestors) {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "function") {
    // Every property of a tool proxy, including `name`, is another proxy.
    return `[Function ${typeof value.name === "string" ? value.name || "(anonymous)" : value}]`;
  }
  if (typeof value !== "object" || value === null) return String(value);
  if (ancestors.includes(value)) return "[Circular]";
  if (ancestors.length === MAX_DEPTH) return "[Too deep]";
  ancestors.push(value);
  const text = inspectObject(value, (child) => inspect(child, ancestors));
  ancestors.pop();
  return text;
}

/**
 * @param {object} value
 * @param {(child: unknown) => string} formatValue
 * @returns {string}
 */
function inspectObject(value, formatValue) {
  const formatList = (/** @type {Iterable<unknown>} */ items) => Array.from(items, (item) => formatValue(item)).join(",");
  const formatFields = () => `{${Object.entries(value).map(([key, child]) => `${formatValue(key)}:${formatValue(child)}`)}}`;
  if (Array.isArray(value)) return `[${formatList(value)}]`;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) return formatFields();

  const className = prototype.constructor?.name ?? "Object";
  if (value instanceof Error) {
    const details = Object.keys(value).some((key) => key !== "name") ? ` ${formatFields()}` : "";
    const causes = value instanceof AggregateError ? value.errors : value.cause;
    return `${value}${details}${causes === undefined ? "" : ` (caused by ${formatValue(causes)})`}`;
  }
  if (value instanceof Map) {
    return `${className} {${Array.from(value, ([key, child]) => `${formatValue(key)} => ${formatValue(child)}`)}}`;
  }
  if (value instanceof Set) return `${className} {${formatList(value)}}`;
  if (value instanceof Promise) return "[Promise: await it to get its value]";
  if (value instanceof Date) return value.toJSON() ?? "Invalid Date";
  if (value instanceof ArrayBuffer) return `${className} [${new Uint8Array(value)}]`;
  if (ArrayBuffer.isView(value)) return `${className} [${value}]`;
  const hasCustomToString = typeof value.toString === "function" && value.toString !== Object.prototype.toString;
  return hasCustomToString ? String(value) : `${className} ${formatFields()}`;
}
