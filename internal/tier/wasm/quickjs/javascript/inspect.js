// Values as text, much as Node's console shows them.
"use strict";

const { nameOf, framesOf } = require("./errors.js");

const WIDTH = 76;
const MAX_ITEMS = 100;
const CUSTOM = Symbol.for("nodejs.util.inspect.custom");

/** @param {string} text */
function quote(text) {
  const json = JSON.stringify(text);
  return text.includes("'") ? json : `'${json.slice(1, -1).replace(/\\(.)/g, (escape, letter) => (letter === '"' ? letter : escape))}'`;
}

/** @param {unknown} value */
function primitive(value) {
  if (typeof value === "string") return quote(value);
  if (typeof value === "bigint") return `${value}n`;
  return Object.is(value, -0) ? "-0" : String(value);
}

/** @param {string | symbol} key */
const label = (key) => (typeof key === "symbol" ? `[${String(key)}]` : /^[A-Za-z_$][\w$]*$/.test(key) ? key : quote(key));

/**
 * Shows the first of some items, and counts the rest.
 * @template T
 * @param {Iterable<T>} items
 * @param {number} count
 * @param {(item: T) => string} show
 */
function some(items, count, show) {
  const shown = [];
  for (const item of items) if (shown.push(show(item)) === MAX_ITEMS) break;
  if (count > shown.length) shown.push(`... ${count - shown.length} more item${count - shown.length > 1 ? "s" : ""}`);
  return shown;
}

/**
 * @param {string} open
 * @param {string[]} parts
 * @param {string} close
 * @param {number} indent
 */
function layOut(open, parts, close, indent) {
  if (!parts.length) return open + close;
  const line = `${open} ${parts.join(", ")} ${close}`;
  if (line.length + indent <= WIDTH && !line.includes("\n")) return line;
  // A long list of short items fills its lines.
  const fills = close === "]" && parts.length > 6 && parts.every((part) => part.length < WIDTH / 3 && !part.includes("\n"));
  /** @type {string[]} */
  const lines = [];
  for (const part of parts) {
    const last = lines.length - 1;
    if (fills && last >= 0 && indent + lines[last].length + part.length < WIDTH - 4) lines[last] += `, ${part}`;
    else lines.push(part);
  }
  return `${open}\n  ${lines.join(",\n").replaceAll("\n", "\n  ")}\n${close}`;
}

/**
 * Returns the whole text of an object that is no container, such as a date.
 * @param {any} value
 * @param {string} name
 */
function headOf(value, name) {
  if (typeof value === "function") {
    if (Function.prototype.toString.call(value).startsWith("class")) return `[class ${value.name || "(anonymous)"}]`;
    return `[${name}${value.name ? `: ${value.name}` : " (anonymous)"}]`;
  }
  if (value instanceof Error) return nameOf(value) + (value.message === "" ? "" : `: ${value.message}`) + framesOf(value);
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? "Invalid Date" : value.toISOString();
  if (value instanceof RegExp) return String(value);
  if ([Number, String, Boolean, BigInt, Symbol].some((box) => value instanceof box)) return `[${name}: ${primitive(value.valueOf())}]`;
  return undefined;
}

/**
 * Returns how a container opens, and what is in it apart from its properties.
 * @param {any} value
 * @param {string} name
 * @param {(inner: unknown) => string} show
 * @returns {[string, string[]]}
 */
function contentsOf(value, name, show) {
  if (isList(value)) {
    const items = some(Array.prototype.keys.call(value), value.length, (i) => (i in value ? show(value[i]) : "<empty>"));
    return [name === "Array" ? "[" : `${name}(${value.length}) [`, items];
  }
  if (value instanceof Set) return [`${name}(${value.size}) {`, some(value, value.size, show)];
  if (value instanceof Map) return [`${name}(${value.size}) {`, some(value, value.size, ([key, item]) => `${show(key)} => ${show(item)}`)];
  if (value instanceof ArrayBuffer || value instanceof DataView) return [`${name} {`, [`byteLength: ${value.byteLength}`]];
  if (value instanceof WeakMap || value instanceof WeakSet) return [`${name} {`, ["<items unknown>"]];
  if (value instanceof Promise) {
    const state = host.promiseState(value);
    return [`${name} {`, [state > 0 ? (state === 2 ? "<rejected> " : "") + show(host.promiseResult(value)) : "<pending>"]];
  }
  const tag = value[Symbol.toStringTag];
  if (typeof tag === "string" && tag !== name) return [`${name} [${tag}] {`, []];
  return [name === "Object" ? "{" : `${name} {`, []];
}

/** @param {unknown} value */
const isList = (value) => Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView));

/**
 * @param {any} value
 * @param {(inner: unknown) => string} show
 */
function propertiesOf(value, show) {
  const indexed = isList(value) || value instanceof String;
  // To find the other keys of a list would take a string for each index.
  if (indexed && value.length > MAX_ITEMS) return [];
  const parts = [];
  for (const key of Reflect.ownKeys(value)) {
    const { enumerable, get, set, value: held } = Object.getOwnPropertyDescriptor(value, key) ?? {};
    if (value instanceof Error && ["name", "message", "stack"].includes(String(key))) continue;
    if (value instanceof Error && (key === "cause" || key === "errors") && !enumerable) parts.push(`[${key}]: ${show(held)}`);
    if (!enumerable || (indexed && /^\d+$/.test(String(key)))) continue;
    parts.push(`${label(key)}: ${get || set ? `[${[get && "Getter", set && "Setter"].filter(Boolean).join("/")}]` : show(held)}`);
  }
  return parts;
}

/**
 * @param {any} value
 * @param {number} depth how many more levels are shown
 * @param {unknown[]} within the objects that hold it
 * @returns {string}
 */
function describe(value, depth, within) {
  if (Object(value) !== value) return primitive(value);
  if (within.includes(value)) return "[Circular]";
  const prototype = Object.getPrototypeOf(value);
  const name = prototype ? String(prototype.constructor?.name || "Object") : "[Object: null prototype]";
  // A prototype is an instance of its class's parent, with none of an instance's state.
  const isPrototype = Object.hasOwn(value, "constructor") && value.constructor?.prototype === value;
  if (!isPrototype && typeof value[CUSTOM] === "function") {
    const shown = value[CUSTOM](depth, { depth }, inspect);
    if (shown !== value) return typeof shown === "string" ? shown : describe(shown, depth, [...within, value]);
  }
  const head = isPrototype ? undefined : headOf(value, name);
  if (depth < 0) return head ?? (prototype ? `[${name}]` : name);
  const path = [...within, value];
  const show = (/** @type {unknown} */ inner) => describe(inner, depth - 1, path);
  const properties = propertiesOf(value, show);
  if (head !== undefined) return properties.length ? layOut(`${head} {`, properties, "}", 2 * within.length) : head;
  const [open, items] = isPrototype ? ["{", []] : contentsOf(value, name, show);
  return layOut(open, [...items, ...properties], open.endsWith("[") ? "]" : "}", 2 * within.length);
}

/**
 * @param {unknown} value
 * @param {{depth?: number | null}} options
 */
function inspect(value, { depth = 2 } = {}) {
  return describe(value, depth ?? Infinity, []);
}
inspect.custom = CUSTOM;

/** @param {unknown} value */
const plainly = (value) => (typeof value === "string" ? value : inspect(value));

/** @type {Record<string, (value: any) => string>} */
const VERBS = {
  s: plainly,
  d: (value) => primitive(typeof value === "bigint" ? value : Number(value)),
  i: (value) => primitive(typeof value === "bigint" ? value : Number.parseInt(value)),
  f: (value) => primitive(Number.parseFloat(value)),
  j: (value) => JSON.stringify(value),
  o: (value) => inspect(value, { depth: 4 }),
  O: inspect,
  c: () => "",
};

/** @param {unknown[]} values */
function format(...values) {
  if (typeof values[0] !== "string" || values.length < 2) return values.map(plainly).join(" ");
  const filled = String(values.shift()).replace(/%([sdifjoOc%])/g, (whole, verb) => (verb === "%" ? verb : values.length ? VERBS[verb](values.shift()) : whole));
  return [filled, ...values.map(plainly)].join(" ");
}

module.exports = { inspect, format };
