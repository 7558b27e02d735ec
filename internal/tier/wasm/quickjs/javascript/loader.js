// Runs each of the kernel's modules when it is first required, so an instance pays only for those
// that its cells use. This one is a script, which the host calls.
"use strict";

/** @param {Host} host */
// oxlint-disable-next-line no-unused-vars
function boot(host) {
  // A cell may declare a Map or a Symbol of its own, so the modules are given the real ones.
  const names = Object.getOwnPropertyNames(globalThis).filter((name) => name[0] < "a" || name === "performance");
  const stock = Object.fromEntries(names.map((name) => [name, Reflect.get(globalThis, name)]));
  /** @type {Record<string, {exports: any}>} */
  const loaded = {};

  /** @param {string} id */
  function load(id) {
    if (!loaded[id]) {
      const name = id.slice("./".length);
      const run = host.evaluate(`({${names}}) => function (host, require, module) {${host.source(name)}}`, `<hotcell>/${name}`, 0);
      const module = { exports: {} };
      run(stock)(host, load, module);
      loaded[id] = module;
    }
    return loaded[id].exports;
  }

  return load("./kernel.js");
}
