// V8's generator and OpenSSL's cannot be seeded again, so in a copy of a sandbox what draws on them is replaced.
"use strict";

const crypto = require("node:crypto");
const fs = require("node:fs");

/**
 * @template {ArrayBufferView} T
 * @param {T} view
 */
function fill(view) {
  const device = fs.openSync("/dev/urandom", "r");
  try {
    const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
    for (let at = 0; at < bytes.length; ) at += fs.readSync(device, bytes, at, bytes.length - at, null);
  } finally {
    fs.closeSync(device);
  }
  return view;
}

function randomUUID() {
  const bytes = fill(Buffer.alloc(16));
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/**
 * @param {number} least
 * @param {number} end
 */
function between(least, end) {
  const range = end - least;
  for (;;) {
    const drawn = fill(Buffer.alloc(6)).readUIntBE(0, 6);
    if (drawn < 2 ** 48 - (2 ** 48 % range)) return least + (drawn % range);
  }
}

/**
 * @param {any} target
 * @param {number} [offset] in elements, as is the count
 * @param {number} [count]
 */
function fillPart(target, offset = 0, count) {
  const each = target.BYTES_PER_ELEMENT ?? 1;
  const length = count === undefined ? target.byteLength - offset * each : count * each;
  fill(new Uint8Array(target.buffer ?? target, (target.byteOffset ?? 0) + offset * each, length));
  return target;
}

/**
 * Has Node's own function check its arguments and call back, and then draws the result again.
 * @param {any} holder
 * @param {string} name
 * @param {(result: any, ...args: any[]) => unknown} redraw
 */
function replace(holder, name, redraw) {
  const original = holder[name].bind(holder);
  const value = (/** @type {any[]} */ ...args) => {
    const then = typeof args.at(-1) === "function" && args.pop();
    if (!then) return redraw(original(...args), ...args);
    return original(...args, (/** @type {unknown} */ error, /** @type {unknown} */ result) => (error ? then(error) : then(error, redraw(result, ...args))));
  };
  Object.defineProperty(holder, name, { value, configurable: true, writable: true });
}

let replaced = false;

function reseed() {
  const pool = new Uint32Array(4096);
  let left = 0;
  Math.random = () => {
    if (left === 0) left = fill(pool).length;
    left -= 2;
    return ((pool[left] >>> 5) * 2 ** 26 + (pool[left + 1] >>> 6)) / 2 ** 53;
  };
  if (replaced) return;
  replaced = true;
  for (const holder of [crypto, crypto.webcrypto]) replace(holder, "randomUUID", randomUUID);
  replace(crypto.webcrypto, "getRandomValues", fill);
  replace(crypto, "randomBytes", fill);
  for (const name of ["randomFill", "randomFillSync"]) replace(crypto, name, (_, target, offset, count) => fillPart(target, offset, count));
  replace(crypto, "randomInt", (_, first, second) => (second === undefined ? between(0, first) : between(first, second)));
  require("node:module").syncBuiltinESMExports();
}

module.exports = { reseed };
