// Describes a cell's value, or what it threw.
"use strict";

const util = require("node:util");

// Characters of a result's text, and of its JSON.
const MAX_TEXT = 1 << 20;

/** @param {string} text */
function shorten(text) {
  if (text.length <= MAX_TEXT) return text;
  return `${text.slice(0, MAX_TEXT / 2)}\n[${text.length - MAX_TEXT} characters left out]\n${text.slice(-MAX_TEXT / 2)}`;
}

/** @param {unknown} value */
function asJSON(value) {
  if (typeof value !== "object" || value === null) return undefined;
  if (!Array.isArray(value) && ![Object.prototype, null].includes(Object.getPrototypeOf(value))) return undefined;
  try {
    const text = JSON.stringify(value);
    return text.length <= MAX_TEXT ? JSON.parse(text) : undefined;
  } catch {
    return undefined; // A cycle, or a BigInt.
  }
}

/** @param {unknown} value */
function result(value) {
  const text = typeof value === "string" ? value : util.inspect(value, { depth: 4 });
  return { type: "result", is_main_result: true, text: shorten(text), json: asJSON(value) };
}

/** @param {unknown} thrown */
function error(thrown) {
  let [name, value, traceback] = ["Error", "(what was thrown cannot be described)", ""];
  try {
    if (thrown instanceof Error || util.types.isNativeError(thrown)) {
      [name, value] = [String(thrown.name), String(thrown.message)];
      if (name === "Error") name = thrown.constructor.name || name;
      // Unlike the stack, this has the cause and the code.
      traceback = withoutMachinery(util.inspect(thrown));
    } else {
      value = typeof thrown === "string" ? thrown : util.inspect(thrown);
    }
  } catch {
    // A getter threw.
  }
  return { type: "error", name, value: shorten(value), traceback: shorten(traceback || `${name}: ${value}`) };
}

/** @param {string} stack */
function withoutMachinery(stack) {
  return stack.replace(/\n +at [^\n]*?(<hotcell>\/|node:internal\/|node:vm:)[^\n{]*?( \{)?(?=\n|$)/g, "$2");
}

module.exports = { result, error };
