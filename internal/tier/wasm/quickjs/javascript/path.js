// Node's path, for POSIX.
"use strict";

const { process } = require("./process.js");

/** @param {string} path */
const isAbsolute = (path) => path.startsWith("/");

/** Returns the names in a path, less each . and all the .. that can go. @param {string} path */
function namesIn(path) {
  const names = [];
  for (const name of path.split("/")) {
    if (name === ".." && names.length && names.at(-1) !== "..") names.pop();
    else if (name === ".." ? !isAbsolute(path) : name && name !== ".") names.push(name);
  }
  return names;
}

/** @param {string} path */
function normalize(path) {
  const inner = namesIn(path).join("/");
  const slash = path.endsWith("/") ? "/" : "";
  return isAbsolute(path) ? `/${inner}${inner && slash}` : (inner || ".") + slash;
}

/** @param {string[]} paths */
const join = (...paths) => normalize(paths.filter(Boolean).join("/"));

/** @param {string[]} paths */
const resolve = (...paths) => `/${namesIn(paths.reduce((base, path) => (isAbsolute(path) ? path : `${base}/${path}`), process.cwd())).join("/")}`;

/** @param {string} from @param {string} to */
function relative(from, to) {
  const [up, down] = [namesIn(resolve(from)), namesIn(resolve(to))];
  let shared = 0;
  while (shared < up.length && up[shared] === down[shared]) shared++;
  return [...up.slice(shared).fill(".."), ...down.slice(shared)].join("/");
}

/** @param {string} path */
const dirname = (path) => path.replace(/\/*[^/]*\/*$/, "") || (isAbsolute(path) ? "/" : ".");

/** @param {string} path */
function basename(path, suffix = "") {
  const name = path.split("/").findLast(Boolean) ?? "";
  return suffix && name !== suffix && name.endsWith(suffix) ? name.slice(0, -suffix.length) : name;
}

/** @param {string} path */
function extname(path) {
  const name = basename(path);
  return name.lastIndexOf(".") > 0 && name !== ".." ? name.slice(name.lastIndexOf(".")) : "";
}

/** @param {string} path */
function parse(path) {
  const ext = extname(path);
  return { root: isAbsolute(path) ? "/" : "", dir: path.includes("/") ? dirname(path) : "", base: basename(path), ext, name: basename(path, ext) };
}

module.exports = { sep: "/", delimiter: ":", isAbsolute, normalize, join, resolve, relative, dirname, basename, extname, parse };
