// Tells the host of a cell's value, or of what it threw.
"use strict";

const { SystemExit } = require("./process.js");

// Characters of a result's text, and of its JSON.
const MAX_TEXT = 1 << 20;

/** @param {string} text */
function shorten(text) {
  if (text.length <= MAX_TEXT) return text;
  return `${text.slice(0, MAX_TEXT / 2)}\n[${text.length - MAX_TEXT} characters left out]\n${text.slice(-MAX_TEXT / 2)}`;
}

/** @param {unknown} value */
function inspect(value) {
  if (typeof value === "string" || typeof value === "boolean" || (typeof value === "number" && value !== 0)) return String(value);
  return require("./inspect.js").inspect(value, { depth: 4 });
}

/** @param {unknown} value */
function asJSON(value) {
  if (typeof value !== "object" || value === null) return undefined;
  if (!Array.isArray(value) && ![Object.prototype, null].includes(Object.getPrototypeOf(value))) return undefined;
  let room = MAX_TEXT;
  // It gives up early, or to show a large value could take all of the memory.
  const measure = (/** @type {string} */ _, /** @type {any} */ part) => {
    const isLong = typeof part === "string" || Array.isArray(part) || part instanceof Object.getPrototypeOf(Int8Array);
    room -= 1 + (isLong ? part.length : 0);
    if (room < 0) throw new RangeError("too large");
    return part;
  };
  try {
    const text = JSON.stringify(value, measure);
    return text.length <= MAX_TEXT ? text : undefined;
  } catch {
    return undefined; // That, a cycle, or a BigInt.
  }
}

/** @param {unknown} value */
function sendResult(value) {
  try {
    const json = asJSON(value);
    host.send(`{"type":"result","is_main_result":true,"text":${JSON.stringify(shorten(inspect(value)))}${json ? `,"json":${json}` : ""}}`);
  } catch (thrown) {
    sendError(thrown);
  }
}

/** @param {unknown} thrown */
function describe(thrown) {
  let [name, value, traceback] = ["Error", "(what was thrown cannot be described)", ""];
  try {
    if (thrown instanceof Error) [name, value, traceback] = [require("./errors.js").nameOf(thrown), String(thrown.message), inspect(thrown)];
    else value = inspect(thrown);
  } catch {
    // A getter threw.
  }
  return { name, value: shorten(value), traceback: shorten(traceback || `${name}: ${value}`) };
}

/** @param {unknown} thrown */
function sendError(thrown) {
  if (thrown instanceof SystemExit && thrown.message === "0") return;
  host.send(JSON.stringify({ __proto__: null, type: "error", ...describe(thrown) }));
}

/** @param {unknown} thrown is undefined if the cell was waiting */
function sendInterrupt(thrown) {
  const name = "KeyboardInterrupt";
  const traceback = name + (thrown instanceof Error ? require("./errors.js").framesOf(thrown) : "");
  host.send(JSON.stringify({ __proto__: null, type: "error", name, value: "", traceback }));
}

module.exports = { sendResult, sendError, sendInterrupt, describe };
