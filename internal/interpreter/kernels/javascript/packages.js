// require and import, as a script in the working directory would have them, and global packages too.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const process = require("node:process");
const { pathToFileURL } = require("node:url");

/** @param {string} dir */
function from(dir) {
  const filename = path.join(dir, "cell.js");
  /** @type {any} */
  const script = new Module(filename);
  const { HOME = "/", NODE_PATH = "", NPM_CONFIG_PREFIX, npm_config_prefix } = process.env;
  const prefixes = [npm_config_prefix ?? NPM_CONFIG_PREFIX ?? `${HOME}/.local`, path.join(process.execPath, "../.."), "/usr/local"];
  script.filename = filename;
  script.paths = [
    .../** @type {any} */ (Module)._nodeModulePaths(dir),
    ...NODE_PATH.split(":").filter(Boolean),
    ...prefixes.map((prefix) => path.join(prefix, "lib/node_modules")),
  ];
  script._compile("module.exports = [require, (id, options) => import(id, options)]", filename);
  /** @type {[NodeJS.Require, (id: string, options?: object) => Promise<any>]} */
  const [nodeRequire, nodeImport] = script.exports;
  script.exports = {};

  /**
   * Node remembers that a package.json was missing, and would not see the package once it is installed.
   * @param {string} id
   */
  function mustExist(id) {
    const name = /^(@[^/]+\/)?[^./#:][^/:]*(?=\/|$)/.exec(id)?.[0];
    const folders = name && nodeRequire.resolve.paths(id);
    if (!folders || folders.some((folder) => ["", ".js"].some((end) => fs.existsSync(path.join(folder, name + end))))) return;
    throw Object.assign(new Error(`Cannot find module '${id}': run \`npm install ${name}\` in ${dir}`), { code: "MODULE_NOT_FOUND" });
  }

  /**
   * @param {string} id
   * @param {object} [options]
   */
  async function load(id, options) {
    mustExist(String(id));
    try {
      return await nodeImport(id, options);
    } catch (error) {
      // import does not look among the global packages.
      let found;
      try {
        if (/** @type {NodeJS.ErrnoException} */ (error).code === "ERR_MODULE_NOT_FOUND") found = nodeRequire.resolve(id);
      } catch {
        // The first error says it better.
      }
      if (!found) throw error;
      return nodeImport(pathToFileURL(found).href, options);
    }
  }

  /** @param {string} id */
  function require(id) {
    mustExist(id);
    return nodeRequire(id);
  }

  return {
    load,
    meta: { url: pathToFileURL(filename).href, filename, dirname: dir },
    globals: { require: Object.assign(require, nodeRequire), module: script, exports: script.exports, __filename: filename, __dirname: dir },
  };
}

module.exports = { from };
