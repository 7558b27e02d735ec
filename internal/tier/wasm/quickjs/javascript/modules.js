// What require and import can find: a few of Node's modules, and the sandbox's own files.
"use strict";

const paths = require("./path.js");
const { process } = require("./process.js");
const timers = require("./timers.js");

const fs = () => require("./fs.js");

/** @param {Function} action which takes a callback last */
const promisify =
  (action) =>
  (/** @type {unknown[]} */ ...values) =>
    new Promise((resolve, reject) => {
      if (action === timers.setTimeout) timers.setTimeout(resolve, Number(values[0]), values[1]);
      else action(...values, (/** @type {unknown} */ error, /** @type {unknown} */ value) => (error ? reject(error) : resolve(value)));
    });

/** @type {Record<string, () => any>} */
const BUILTINS = {
  assert: () => require("./assert.js").assert,
  "assert/strict": () => require("./assert.js").assert.strict,
  buffer: () => require("./buffer.js"),
  crypto: () => require("./crypto.js"),
  fs,
  "fs/promises": () => fs().promises,
  path: () => paths,
  perf_hooks: () => ({ performance }),
  process: () => process,
  "timers/promises": () => ({ setTimeout: promisify(timers.setTimeout) }),
  util() {
    const { TextEncoder, TextDecoder } = require("./text.js");
    const isDeepStrictEqual = (/** @type {unknown} */ a, /** @type {unknown} */ b) => require("./assert.js").isDeepStrictEqual(a, b);
    return { ...require("./inspect.js"), TextEncoder, TextDecoder, promisify, isDeepStrictEqual };
  },
};

/** @param {string} what @returns {never} */
function refuse(what) {
  const have = `This is QuickJS, with no network, subprocesses or packages; it has your own files, and of Node's modules ${Object.keys(BUILTINS).join(", ")}`;
  throw new Error(`the wasm tier has no ${what}: use the container or gvisor tier, which run Node. ${have}.`);
}

/**
 * Returns "node:" and a builtin's name, or a file's path.
 * @param {string} dir
 * @param {string} id
 */
function find(dir, id) {
  if (!/^\.{0,2}(\/|$)/.test(id)) {
    const name = id.replace(/^node:/, "");
    return Object.hasOwn(BUILTINS, name) ? `node:${name}` : refuse(`module '${id}'`);
  }
  const base = paths.resolve(dir, id);
  const found = ["", ".js", ".json", "/index.js"].find((ending) => fs().existsSync(base + ending) && fs().statSync(base + ending).isFile());
  if (found === undefined) throw Object.assign(new Error(`Cannot find module '${id}' from ${dir}`), { code: "MODULE_NOT_FOUND" });
  return base + found;
}

/** @param {string} path */
const textOf = (path) => fs().readFileSync(path, "utf8").replace(/^\uFEFF/, "").replace(/^#!/, "//");

/** @type {Map<string, {exports: any, loaded: boolean}>} */
const loaded = new Map();

/** @param {string} name as find gives it */
function load(name) {
  const known = loaded.get(name);
  if (known) return known.exports;
  const module = { exports: {}, loaded: false };
  loaded.set(name, module);
  try {
    if (name.startsWith("node:")) module.exports = BUILTINS[name.slice("node:".length)]();
    else if (name.endsWith(".json")) module.exports = JSON.parse(textOf(name));
    else {
      const run = host.evaluate(`(function (exports, require, module, __filename, __dirname) {${textOf(name)}\n})`, name, 0);
      run.call(module.exports, module.exports, requireFrom(paths.dirname(name)), module, name, paths.dirname(name));
    }
  } catch (thrown) {
    loaded.delete(name);
    throw thrown;
  }
  module.loaded = true;
  return module.exports;
}

/** Does for an interrupt, which nothing can catch, what load does for an error. */
function forgetUnfinished() {
  for (const [name, module] of loaded) if (!module.loaded) loaded.delete(name);
}

/** @param {string} dir */
const requireFrom = (dir) => (/** @type {string} */ id) => load(find(dir, id));

/**
 * Names the module that an import means.
 * @param {string} from a file's path, or a cell's name
 * @param {string} id
 */
const resolve = (from, id) => find(paths.isAbsolute(from) ? paths.dirname(from) : process.cwd(), id);

/** Returns the text of an ES module. For any other kind, that is one which exports what it does. @param {string} name */
function sourceOf(name) {
  if (/\.m?js$/.test(name)) {
    const text = textOf(name);
    if (name.endsWith(".mjs") || /^\s*(export\b|import\b\s*[^\s(.])/m.test(text)) return text;
  }
  const keys = name.endsWith(".json") ? [] : Object.keys(load(name) ?? {}).filter((key) => key !== "default");
  const named = keys.map((key, i) => `const _${i} = all[${JSON.stringify(key)}]; export {_${i} as ${JSON.stringify(key)}};`);
  return `const all = __hotcell.load(${JSON.stringify(name)}); export default all; ${named.join("")}`;
}

/** What a rewritten import calls, to fail as a real one would. @param {object} namespace @param {string[]} wanted */
function imported(namespace, wanted) {
  const absent = wanted.find((name) => !(name in namespace));
  if (absent !== undefined) throw new SyntaxError(`The module has no export named '${absent}'`);
  return namespace;
}

/** Gives a program the globals of a module of Node's, and an exit that is one. */
function becomeMain() {
  const __filename = paths.resolve(process.argv[1] ?? "-");
  const __dirname = paths.dirname(__filename);
  const main = { exports: {} };
  Object.assign(globalThis, { __filename, __dirname, module: main, exports: main.exports, require: Object.assign(requireFrom(__dirname), { main }) });
  process.exit = (status) => host.exit(Number(status ?? process.exitCode ?? 0) & 0xff);
}

module.exports = { refuse, requireFrom, resolve, sourceOf, becomeMain, forgetUnfinished, forScripts: { load, imported } };
