// structuredClone, with no transfers.
"use strict";

/**
 * @param {any} value
 * @param {Map<unknown, unknown>} copies of the objects met so far
 * @returns {any}
 */
function clone(value, copies) {
  if (typeof value === "function" || typeof value === "symbol" || [Promise, WeakMap, WeakSet].some((kind) => value instanceof kind)) {
    throw new DOMException(`${String(value)} could not be cloned`, "DataCloneError");
  }
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  const copy = shellOf(value, copies);
  copies.set(value, copy);
  if (value instanceof Map) for (const [key, item] of value) copy.set(clone(key, copies), clone(item, copies));
  else if (value instanceof Set) for (const item of value) copy.add(clone(item, copies));
  else if (!ArrayBuffer.isView(value)) {
    for (const [key, item] of Object.entries(value)) {
      Object.defineProperty(copy, key, { value: clone(item, copies), writable: true, enumerable: true, configurable: true });
    }
  }
  return copy;
}

/**
 * Returns a copy that lacks the properties and the entries.
 * @param {any} value
 * @param {Map<unknown, unknown>} copies
 */
function shellOf(value, copies) {
  if (Array.isArray(value)) return Object.assign([], { length: value.length });
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof Date) return new Date(value);
  if (value instanceof RegExp) return new RegExp(value);
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (value instanceof Error) return Object.assign(new Error(value.message), { name: value.name, stack: value.stack });
  if (ArrayBuffer.isView(value)) {
    return Reflect.construct(value.constructor, [clone(value.buffer, copies), value.byteOffset, Reflect.get(value, "length") ?? value.byteLength]);
  }
  return {};
}

module.exports = { structuredClone: (/** @type {unknown} */ value) => clone(value, new Map()) };
