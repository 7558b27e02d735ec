// Randomness from the host. There are no hashes or ciphers.
"use strict";

const { bytesOf } = require("./text.js");

// The most that the host fills at once.
const CHUNK = 1 << 16;

/**
 * @template {ArrayBufferView} T
 * @param {T} array
 */
function getRandomValues(array) {
  const [buffer, offset, length] = bytesOf(array);
  for (let at = 0; at < length; at += CHUNK) host.random(buffer, offset + at, Math.min(CHUNK, length - at));
  return array;
}

function randomUUID() {
  const bytes = getRandomValues(new Uint8Array(16));
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

module.exports = {
  getRandomValues,
  randomUUID,
  randomBytes: (/** @type {number} */ size) => getRandomValues(require("./buffer.js").Buffer.alloc(size)),
  createHash: () => require("./modules.js").refuse("crypto.createHash"),
};
