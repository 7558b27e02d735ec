// The common part of Node's Buffer: conversions, and no methods to read or write numbers.
"use strict";

const { encode, decode } = require("./text.js");

/** @typedef {{encode(text: string): Uint8Array<ArrayBuffer>, decode(bytes: Uint8Array): string}} Encoding */

/** @param {string} text */
const fromBase64 = (text) => Uint8Array.fromBase64(text.replaceAll("-", "+").replaceAll("_", "/").replace(/[^A-Za-z0-9+/]/g, ""));

/** @type {Encoding} */
const latin1 = {
  encode: (text) => Uint8Array.from({ length: text.length }, (_, i) => text.charCodeAt(i)),
  decode: (bytes) => Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""),
};

/** @type {Record<string, Encoding>} */
const ENCODINGS = {
  utf8: { encode, decode },
  hex: { encode: (text) => Uint8Array.fromHex(text), decode: (bytes) => bytes.toHex() },
  base64: { encode: fromBase64, decode: (bytes) => bytes.toBase64() },
  base64url: { encode: fromBase64, decode: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }) },
  latin1,
  binary: latin1,
  ascii: latin1,
};

function encodingNamed(name = "utf8") {
  const key = name.toLowerCase().replace("-", "");
  if (!Object.hasOwn(ENCODINGS, key)) throw new TypeError(`there is no encoding ${name} here: use one of ${Object.keys(ENCODINGS).join(", ")}`);
  return ENCODINGS[key];
}

// @ts-expect-error As in Node, its from is not that of Uint8Array.
class Buffer extends Uint8Array {
  /**
   * @param {string | ArrayBuffer | ArrayLike<number>} data
   * @param {any} [how] an encoding, or an offset into an ArrayBuffer
   * @param {number} [length]
   */
  static from(data, how, length) {
    if (typeof data === "string") return new Buffer(encodingNamed(how).encode(data).buffer);
    return Reflect.construct(Buffer, data instanceof ArrayBuffer ? [data, how, length] : [data]);
  }

  static alloc = (/** @type {number} */ size, fill = 0) => new Buffer(size).fill(fill);
  static isBuffer = (/** @type {unknown} */ value) => value instanceof Buffer;
  static byteLength = (/** @type {string | ArrayBufferView} */ data, encoding = "utf8") =>
    (typeof data === "string" ? encodingNamed(encoding).encode(data) : data).byteLength;

  /** @param {Uint8Array[]} parts */
  static concat(parts) {
    const all = new Buffer(parts.reduce((sum, part) => sum + part.length, 0));
    let at = 0;
    for (const part of parts) {
      all.set(part, at);
      at += part.length;
    }
    return all;
  }

  toString(encoding = "utf8", start = 0, end = this.length) {
    return encodingNamed(encoding).decode(this.subarray(start, end));
  }

  toJSON() {
    return { type: "Buffer", data: [...this] };
  }

  /** @param {Uint8Array} other */
  equals(other) {
    return this.length === other.length && this.every((byte, i) => byte === other[i]);
  }

  [Symbol.for("nodejs.util.inspect.custom")]() {
    const shown = this.toString("hex", 0, 50).replace(/../g, " $&");
    return `<Buffer${shown}${this.length > 50 ? ` ... ${this.length - 50} more bytes` : ""}>`;
  }
}

module.exports = { Buffer };
