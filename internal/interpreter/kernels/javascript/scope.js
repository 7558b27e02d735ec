// The scope that cells share. What they declare is global, unless Node has a global of that name:
// a cell's `const URL` must not take the class away from fetch.
"use strict";

const { builtinModules } = require("node:module");
const vm = require("node:vm");
const { rewrite } = require("./rewrite.js");

// node -e makes a global of each module, which a script would not have.
for (const name of builtinModules) {
  if (!["console", "crypto", "process"].includes(name)) Reflect.deleteProperty(globalThis, name);
}

/** Node's globals, less those that a cell has hidden. */
const stock = new Set(Object.getOwnPropertyNames(globalThis));
const stockSize = stock.size;

/** Runs a script, within a function whose parameters hide globals once there are any such. */
let evaluate = (/** @type {string} */ script) => vm.runInThisContext(script);

/** @type {Set<string>} */
const declared = new Set();

/** @param {string} name */
function declare(name) {
  if (declared.has(name)) return;
  if (stock.delete(name)) evaluate = evaluate(`(${name}) => (__hotcellScript) => eval(__hotcellScript)`)(Reflect.get(globalThis, name));
  else if (!(name in globalThis)) Reflect.set(globalThis, name, undefined);
  declared.add(name);
}

/**
 * @param {string} source
 * @param {string} filename
 * @param {(awaited: unknown) => Promise<unknown>} gate through which all that the cell awaits must pass
 * @returns {Promise<unknown>}
 */
function run(source, filename, gate) {
  const { names, declareFunctions, assignFunctions, body } = rewrite(source, filename);
  const named = (/** @type {string} */ script) => `${script}\n//# sourceURL=${filename}`;
  names.forEach(declare);
  const main = evaluate(named(body));
  // A declaration in an eval would be that eval's own.
  evaluate(named(stock.size === stockSize ? declareFunctions : assignFunctions));
  return main(gate);
}

module.exports = { run };
