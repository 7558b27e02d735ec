// The part of Node's process that means something here.
"use strict";

/** What process.exit throws, since the context must outlive the cell. */
class SystemExit extends Error {
  name = "SystemExit";
}

/** @param {number} fd */
const output = (fd) => ({
  fd,
  /** @param {string | ArrayBufferView} data */
  write(data) {
    if (typeof data === "string") host.print(fd, data.toWellFormed());
    else host.write(fd, ...require("./text.js").bytesOf(data));
    return true;
  },
});

/** @param {[number, number]} since */
function hrtime(since = [0, 0]) {
  const nanoseconds = Math.round(performance.now() * 1e6) - since[0] * 1e9 - since[1];
  return [Math.floor(nanoseconds / 1e9), nanoseconds % 1e9];
}
hrtime.bigint = () => BigInt(Math.round(performance.now() * 1e6));

const process = {
  platform: "wasi",
  arch: "wasm32",
  versions: {},
  /** @type {string[]} */ argv: [],
  /** @type {Record<string, string>} */ env: {},
  /** @type {number | undefined} */ exitCode: undefined,
  stdout: output(1),
  stderr: output(2),
  cwd: () => "/",
  hrtime,
  uptime: () => performance.now() / 1000,
  /** @param {number} [status] */
  exit(status) {
    throw new SystemExit(String(status ?? process.exitCode ?? 0));
  },
  /** @param {Function} callback @param {unknown[]} values */
  nextTick(callback, ...values) {
    void Promise.resolve().then(() => callback(...values));
  },
};

/** @param {[string, string | undefined][]} variables */
function setVariables(variables) {
  for (const [name, value] of variables) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
}

module.exports = { process, setVariables, SystemExit };
