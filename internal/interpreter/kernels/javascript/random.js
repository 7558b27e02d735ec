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

function reseed() {
  const pool = new Uint32Array(4096);
  let left = 0;
  Math.random = () => {
    if (left === 0) left = fill(pool).length;
    left -= 2;
    return ((pool[left] >>> 5) * 2 ** 26 + (pool[left + 1] >>> 6)) / 2 ** 53;
  };
  for (const holder of [crypto, crypto.webcrypto]) Object.defineProperty(holder, "randomUUID", { value: randomUUID, configurable: true, writable: true });
}

module.exports = { reseed };
