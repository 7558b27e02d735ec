// The part of Node's fs that takes whole files by their paths. No descriptor stays open.
"use strict";

const { Buffer } = require("./buffer.js");
const { systemError } = require("./errors.js");
const paths = require("./path.js");
const { process } = require("./process.js");
const { bytesOf } = require("./text.js");

const CHUNK = 1 << 16;

/** @typedef {string | {encoding?: string | null, flag?: string} | null} Options */

/**
 * Gives the host an absolute path, and makes an error of the code that it throws.
 * @template T
 * @param {string} syscall
 * @param {string} path
 * @param {(absolute: string) => T} action
 */
function at(syscall, path, action) {
  if (typeof path !== "string") throw new TypeError(`the path must be a string, and is ${typeof path}`);
  try {
    if (path === "") throw "ENOENT";
    return action(paths.isAbsolute(path) ? path : `${process.cwd()}/${path}`);
  } catch (thrown) {
    throw typeof thrown === "string" ? systemError(thrown, syscall, path) : thrown;
  }
}

/** @param {Options | undefined} options */
const settings = (options) => (typeof options === "string" ? { encoding: options } : (options ?? {}));

class Stats {
  /** @param {Status} status */
  constructor({ mode, size, mtimeMs }) {
    this.mode = mode;
    this.size = size;
    this.mtimeMs = mtimeMs;
    this.mtime = new Date(mtimeMs);
  }

  isFile() {
    return this.mode >> 12 === 0o10;
  }

  isDirectory() {
    return this.mode >> 12 === 0o04;
  }

  isSymbolicLink() {
    return this.mode >> 12 === 0o12;
  }
}

/** @param {string} path */
const statSync = (path) => at("stat", path, (absolute) => new Stats(JSON.parse(host.stat(absolute, 1))));

/** @param {string} path */
const lstatSync = (path) => at("lstat", path, (absolute) => new Stats(JSON.parse(host.stat(absolute, 0))));

/** @param {string} path */
function existsSync(path) {
  try {
    return Boolean(statSync(path));
  } catch {
    return false;
  }
}

function readStdin() {
  const chunks = [];
  for (const chunk = new Buffer(CHUNK); ; ) {
    const size = host.read(...bytesOf(chunk));
    if (!size) return Buffer.concat(chunks);
    chunks.push(chunk.slice(0, size));
  }
}

/** @param {string} absolute */
function readWhole(absolute) {
  const data = new Buffer(JSON.parse(host.stat(absolute, 1)).size);
  return new Buffer(data.buffer, 0, host.readFile(absolute, ...bytesOf(data)));
}

/**
 * @param {string | 0} path
 * @param {Options} [options]
 * @returns {any}
 */
function readFileSync(path, options) {
  const data = path === 0 || path === "/dev/stdin" ? readStdin() : at("open", path, readWhole);
  const { encoding } = settings(options);
  return encoding ? data.toString(encoding) : data;
}

/**
 * @param {string | 1 | 2} path
 * @param {string | ArrayBufferView} data
 * @param {Options} [options]
 */
function writeFileSync(path, data, options) {
  const { encoding, flag = "w" } = settings(options);
  const bytes = bytesOf(typeof data === "string" ? Buffer.from(data, encoding ?? "utf8") : data);
  if (path === 1 || path === 2) host.write(path, ...bytes);
  else at("open", path, (absolute) => host.writeFile(absolute, String(flag), ...bytes));
}

/** @type {typeof writeFileSync} */
const appendFileSync = (path, data, options) => writeFileSync(path, data, { flag: "a", ...settings(options) });

/**
 * @param {string} path
 * @returns {any[]}
 */
function readdirSync(path, { withFileTypes = false, recursive = false } = {}) {
  const names = at("scandir", path, host.readdir).split("/").slice(0, -1).sort();
  if (!withFileTypes && !recursive) return names;
  return names.flatMap((name) => {
    const entry = Object.assign(lstatSync(`${path}/${name}`), { name, parentPath: path });
    const inner = recursive && entry.isDirectory() ? readdirSync(paths.join(path, name), { withFileTypes, recursive }) : [];
    return withFileTypes ? [entry, ...inner] : [name, ...inner.map((rest) => `${name}/${rest}`)];
  });
}

/** @param {string} path */
function mkdirSync(path, { recursive = false } = {}) {
  if (recursive && existsSync(path) && statSync(path).isDirectory()) return;
  if (recursive && !existsSync(paths.dirname(path)) && paths.dirname(path) !== path) mkdirSync(paths.dirname(path), { recursive });
  at("mkdir", path, host.mkdir);
}

/** @param {string} path */
const unlinkSync = (path) => at("unlink", path, host.unlink);

/** @param {string} path */
const rmdirSync = (path) => at("rmdir", path, host.rmdir);

/** @param {string} path */
function rmSync(path, { recursive = false, force = false } = {}) {
  try {
    if (!lstatSync(path).isDirectory()) return unlinkSync(path);
  } catch (/** @type {any} */ thrown) {
    if (force && thrown.code === "ENOENT") return;
    throw thrown;
  }
  if (!recursive) throw systemError("EISDIR", "rm", path);
  for (const name of readdirSync(path)) rmSync(`${path}/${name}`, { recursive, force });
  rmdirSync(path);
}

const synchronous = {
  statSync,
  lstatSync,
  readFileSync,
  writeFileSync,
  appendFileSync,
  readdirSync,
  mkdirSync,
  unlinkSync,
  rmdirSync,
  rmSync,
  accessSync: (/** @type {string} */ path) => void at("access", path, (absolute) => host.stat(absolute, 1)),
  copyFileSync: (/** @type {string} */ from, /** @type {string} */ to) => writeFileSync(to, readFileSync(from)),
  renameSync: (/** @type {string} */ from, /** @type {string} */ to) => at("rename", from, (absolute) => host.rename(absolute, paths.resolve(to))),
};

/** @type {Record<string, Function>} */ const promises = {};
/** @type {Record<string, Function>} */ const withCallbacks = {};
for (const [key, action] of Object.entries(synchronous)) {
  const name = key.slice(0, -"Sync".length);
  promises[name] = async (/** @type {unknown[]} */ ...values) => Reflect.apply(action, undefined, values);
  withCallbacks[name] = (/** @type {any[]} */ ...values) => {
    const callback = values.pop();
    promises[name](...values).then((/** @type {unknown} */ result) => callback(null, result), callback);
  };
}

module.exports = { ...synchronous, ...withCallbacks, existsSync, promises };
