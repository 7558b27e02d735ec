// The loop that serves the host's requests.
"use strict";

const process = require("node:process");
const { setImmediate } = require("node:timers");
const interrupts = require("./interrupts.js");
const packages = require("./packages.js");
const results = require("./results.js");
const scope = require("./scope.js");
const streams = require("./streams.js");

/** @typedef {{mark: string, environ?: string[], dir?: string}} Greeting */
/** @typedef {{count: number, code: string, env?: Record<string, string>}} Cell */

const exit = process.exit.bind(process);
const INTERRUPTED = { type: "error", name: "KeyboardInterrupt", value: "", traceback: "KeyboardInterrupt" };

/** What process.exit throws, since the context must outlive the cell. */
class SystemExit extends Error {
  name = "SystemExit";
}

/**
 * Ends the running cell, with a last frame if there is one.
 * @type {((last?: object) => void) | undefined}
 */
let end;

/**
 * @param {string} language
 * @param {string} watcher the text of watcher.js
 */
async function serve(language, watcher) {
  const requests = streams.open();
  interrupts.start(watcher, () => end?.());
  process.execArgv = [];
  process.exit = (status) => {
    throw new SystemExit(String(status ?? 0));
  };
  // What the cell awaits may never come now, so it ends as a script would.
  process.on("uncaughtException", (thrown) => (end ? end(failure(thrown)) : report(thrown)));
  process.on("unhandledRejection", report);

  let line = "";
  for await (const chunk of requests) {
    const parts = chunk.split("\n");
    for (const rest of parts.slice(0, -1)) {
      const request = JSON.parse(line + rest);
      line = "";
      if (request.renew) renew(request);
      else if (request.mark) greet(request, language);
      else await run(request);
    }
    line += parts.at(-1);
  }
  exit(0);
}

/** @param {unknown} thrown */
function failure(thrown) {
  // A child can die of the interrupt before the watcher has heard of it.
  if (thrown instanceof Error && Object.getOwnPropertyDescriptor(thrown, "signal")?.value === "SIGINT") return INTERRUPTED;
  return thrown instanceof SystemExit && thrown.message === "0" ? undefined : results.error(thrown);
}

/** @param {unknown} thrown */
function report(thrown) {
  const error = failure(thrown);
  if (error) process.stderr.write(`Uncaught ${error.traceback}\n`);
}

/** @param {Iterable<[string, string | undefined]>} variables */
function setVariables(variables) {
  for (const [name, value] of variables) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
}

/**
 * Makes a kernel that has been restored from a snapshot a new sandbox's own.
 * @param {{mark: string, env?: Record<string, string>, reseed?: boolean}} request
 */
function renew({ mark, env = {}, reseed }) {
  streams.setMark(mark);
  setVariables(Object.entries(env));
  if (reseed) require("./random.js").reseed();
  streams.send({ type: "done" }, 2);
  streams.send({ type: "done" });
}

/**
 * @param {Greeting} greeting
 * @param {string} language
 */
function greet({ mark, environ = [], dir = "." }, language) {
  streams.setMark(mark);
  for (const name of Object.keys(process.env)) delete process.env[name];
  setVariables(environ.map((entry) => [entry.split("=", 1)[0], entry.slice(entry.indexOf("=") + 1)]));
  try {
    process.chdir(dir);
  } catch (error) {
    process.stderr.write(`cannot enter ${dir}: ${/** @type {Error} */ (error).message}\n`);
    exit(1);
  }
  const { load, meta, globals } = packages.from(process.cwd());

  /** @type {(id: string, options?: object, wanted?: string[]) => Promise<object>} */
  const loadNames = async (id, options, wanted = []) => {
    const exported = await load(id, options);
    // In TypeScript it may be a type.
    const absent = language === "javascript" && wanted.find((name) => !(name in exported));
    if (absent) throw new SyntaxError(`The module '${id}' has no export named '${absent}'`);
    return exported;
  };
  Object.assign(globalThis, globals);
  Object.defineProperty(globalThis, "__hotcell", { value: { load: loadNames, meta } });
  streams.send({ type: "ready" });
}

/**
 * @param {Cell} cell
 * @returns {Promise<void>}
 */
function run({ count, code, env = {} }) {
  return new Promise((resolve) => {
    /** @type {[string, string | undefined][]} */
    const before = Object.keys(env).map((name) => [name, process.env[name]]);
    setVariables(Object.entries(env));

    /** @param {object} [last] */
    const endThis = (last) => {
      if (end !== endThis) return;
      if (interrupts.endCell()) last = INTERRUPTED;
      end = undefined;
      if (last) streams.send(last);
      setVariables(before);
      streams.send({ type: "done" }, 2);
      streams.send({ type: "done" });
      resolve();
    };
    /** Holds a cell that has been ended at its await, for ever. @param {unknown} awaited */
    const gate = (awaited) => Promise.resolve(awaited).finally(() => end === endThis || new Promise(() => {}));

    // In a task of its own: stopping a cell drops the microtasks around it, and serve's are among those.
    setImmediate(() => {
      end = endThis;
      interrupts.beginCell();
      evaluate(code, `cell-${count}`, gate)
        .then((value) => (value === undefined ? undefined : results.result(value)))
        .catch(failure)
        // One turn later, so that a rejection which nothing handles is reported in its own cell.
        .then((last) => setImmediate(endThis, last));
    });
  });
}

/**
 * @param {string} code
 * @param {string} filename
 * @param {(awaited: unknown) => Promise<unknown>} gate
 */
async function evaluate(code, filename, gate) {
  const source = code.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  return scope.run(source, filename, gate);
}

module.exports = { serve };
