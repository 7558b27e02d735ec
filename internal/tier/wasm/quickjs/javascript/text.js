// Text to and from UTF-8, which QuickJS's own C does for us.
"use strict";

/**
 * @param {ArrayBufferLike | ArrayBufferView} data
 * @returns {Bytes}
 */
function bytesOf(data) {
  if (ArrayBuffer.isView(data)) return [data.buffer, data.byteOffset, data.byteLength];
  if (data instanceof ArrayBuffer) return [data, 0, data.byteLength];
  throw new TypeError("the data must be a string, a Buffer, a typed array or an ArrayBuffer");
}

/** @param {string} text */
const encode = (text) => new Uint8Array(host.encode(text.toWellFormed()));

/** @param {ArrayBufferLike | ArrayBufferView} data */
const decode = (data) => host.decode(...bytesOf(data)).toWellFormed();

/** Returns where a character begins that the bytes end within, or their length. @param {Uint8Array} bytes */
function wholeLength(bytes) {
  for (let back = 1; back <= Math.min(3, bytes.length); back++) {
    const byte = bytes[bytes.length - back];
    if (byte >= 0xc0) return back < Math.clz32(~byte << 24) ? bytes.length - back : bytes.length;
    if (byte < 0x80) break;
  }
  return bytes.length;
}

class TextEncoder {
  encoding = "utf-8";

  encode(text = "") {
    return encode(String(text));
  }
}

class TextDecoder {
  encoding = "utf-8";
  #held = new Uint8Array();
  #begun = false;

  constructor(encoding = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^utf-?8$/i.test(encoding)) throw new RangeError(`TextDecoder has only UTF-8 here, and not ${encoding}`);
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  /** @param {ArrayBufferLike | ArrayBufferView} data */
  decode(data = new Uint8Array(), { stream = false } = {}) {
    const all = new Uint8Array(this.#held.length + data.byteLength);
    all.set(this.#held);
    all.set(new Uint8Array(...bytesOf(data)), this.#held.length);
    const whole = all.subarray(0, stream ? wholeLength(all) : all.length);
    const text = decode(whole);
    const dropsBOM = !this.#begun && !this.ignoreBOM && text.startsWith("\uFEFF");
    this.#held = all.slice(whole.length);
    this.#begun = stream && (this.#begun || text !== "");
    if (this.fatal && text.includes("\uFFFD") && encode(text).toHex() !== whole.toHex()) throw new TypeError("the data is not UTF-8");
    return dropsBOM ? text.slice(1) : text;
  }
}

module.exports = { bytesOf, encode, decode, TextEncoder, TextDecoder };
