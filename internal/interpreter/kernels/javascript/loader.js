// Runs the kernel's modules from their text, since a sandbox has none of its files.
"use strict";

/**
 * @param {Record<string, string>} sources each module's text, by its bare name
 * @param {string} language
 */
module.exports = (sources, language) => {
  /** @type {Record<string, {exports: any}>} */
  const loaded = {};
  const builtin = require;

  /** @param {string} id */
  function load(id) {
    if (!id.startsWith("./")) return builtin(id);
    const name = id.slice("./".length, -".js".length);
    if (!loaded[name]) {
      loaded[name] = { exports: {} };
      const run = builtin("node:vm").compileFunction(sources[name], ["require", "module"], {
        filename: `<hotcell>/${name}.js`,
      });
      run(load, loaded[name]);
    }
    return loaded[name].exports;
  }

  load("./kernel.js").serve(language, sources.watcher);
};
