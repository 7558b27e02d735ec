// Runs each of the kernel's modules when it is first required, so an instance pays only for those
// that its cells use. This one is a script, which the host calls.
"use strict";

/** @param {Host} host */
// oxlint-disable-next-line no-unused-vars
function boot(host) {
  const stock = Object.fromEntries(Object.getOwnPropertyNames(globalThis).map((name) => [name, Reflect.get(globalThis, name)]));
  /** @type {Record<string, {exports: any}>} */
  const loaded = {};

  /** @param {string} id */
  function load(id) {
    if (!loaded[id]) {
      const module = { exports: {} };
      host.load(id.slice("./".length))(stock)(host, load, module);
      loaded[id] = module;
    }
    return loaded[id].exports;
  }

  return load("./kernel.js");
}
