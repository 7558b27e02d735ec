// The globals that QuickJS lacks, and that code written for Node or a browser expects.
"use strict";

const { process } = require("./process.js");
const { setTimeout, setInterval, setImmediate, clear } = require("./timers.js");

/** @param {string} name @param {unknown} value */
const define = (name, value) => Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });

const modules = () => require("./modules.js");

/** Each is made when it is first used. */
const lazy = {
  console: () => require("./console.js"),
  require: () => modules().requireFrom(process.cwd()),
  __hotcell: () => modules().forScripts,
  fetch: () => async () => modules().refuse("fetch"),
  hotcell: () => ({
    /** @param {string} name @param {object} args @param {unknown} [key] */
    call(name = "", args = {}, key) {
      // As text, all objects would be one key.
      if (typeof (key ??= "") !== "string") throw new TypeError("a key must be a string");
      return JSON.parse(host.call(name, String(key), JSON.stringify(args)));
    },
  }),
  Buffer: () => require("./buffer.js").Buffer,
  TextEncoder: () => require("./text.js").TextEncoder,
  TextDecoder: () => require("./text.js").TextDecoder,
  crypto: () => require("./crypto.js"),
  structuredClone: () => require("./clone.js").structuredClone,
};

function install() {
  const clearers = { clearTimeout: clear, clearInterval: clear, clearImmediate: clear };
  for (const [name, value] of Object.entries({ global: globalThis, process, setTimeout, setInterval, setImmediate, ...clearers })) {
    define(name, value);
  }
  for (const [name, make] of Object.entries(lazy)) {
    const get = () => Reflect.get(define(name, make()), name);
    const set = (/** @type {unknown} */ value) => void define(name, value);
    Object.defineProperty(globalThis, name, { get, set, configurable: true });
  }
}

module.exports = { install };
