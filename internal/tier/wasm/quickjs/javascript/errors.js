// Errors as Node words them. In QuickJS a stack has only the frames.
"use strict";

/** @param {Error} error */
function nameOf(error) {
  const name = String(error.name);
  return name === "Error" ? String(error.constructor?.name || name) : name;
}

/** Returns a line end and a frame for each that is a cell's own. @param {Error} error */
function framesOf(error) {
  const lines = String(error.stack ?? "").split("\n");
  const own = lines.filter((line) => line.startsWith("    at ") && !line.includes("<hotcell>/"));
  while (own.at(-1)?.endsWith("(native)")) own.pop();
  while (own[0]?.endsWith("(native)")) own.shift();
  return own.map((line) => `\n${line}`).join("");
}

/** @type {Record<string, string>} */
const MEANINGS = {
  EACCES: "permission denied",
  EEXIST: "file already exists",
  EINVAL: "invalid argument",
  EISDIR: "illegal operation on a directory",
  ELOOP: "too many symbolic links",
  EMFILE: "too many open files",
  ENAMETOOLONG: "name too long",
  ENOENT: "no such file or directory",
  ENOSPC: "no space left on device",
  ENOTDIR: "not a directory",
  ENOTEMPTY: "directory not empty",
  EPERM: "operation not permitted",
  EROFS: "read-only file system",
};

/**
 * @param {string} code
 * @param {string} syscall
 * @param {string} path
 */
const systemError = (code, syscall, path) => Object.assign(new Error(`${code}: ${MEANINGS[code] ?? "failed"}, ${syscall} '${path}'`), { code, syscall, path });

module.exports = { nameOf, framesOf, systemError };
