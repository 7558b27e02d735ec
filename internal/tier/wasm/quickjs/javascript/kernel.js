// What the host calls. It owns the event loop, and between its calls runs the promises' jobs.
"use strict";

const globals = require("./globals.js");
const { process, setVariables } = require("./process.js");
const timers = require("./timers.js");

const OVER = -1;
const STUCK = "nothing can settle the promise that is awaited, since no timer is pending";

/** @typedef {{filename: string, hasResult: boolean, env?: Record<string, string>}} Cell */
/** @typedef {{value: unknown} | {thrown: unknown}} Outcome */

/**
 * The cell that is running, with the variables that it has replaced.
 * @type {{before: [string, string | undefined][], began?: boolean, outcome?: Outcome}}
 */
let running = { before: [] };

/** Set when there are no cells, but one program. */
let isProgram = false;

/**
 * The reasons of the promises that were rejected, and that nothing has handled yet.
 * @type {Map<unknown, unknown>}
 */
const unhandled = new Map();

const results = () => require("./results.js");
const modules = () => require("./modules.js");

/** @param {string} json */
function start(json) {
  /** @type {{environ?: string[], dir: string, argv: string[], isProgram: boolean}} */
  const { environ = [], ...options } = JSON.parse(json);
  setVariables(environ.map((entry) => [entry.split("=", 1)[0], entry.slice(entry.indexOf("=") + 1)]));
  process.argv = options.argv;
  process.cwd = () => options.dir;
  globals.install();
  if ((isProgram = options.isProgram)) modules().becomeMain();
}

/**
 * Puts a cell behind the timers that fell due since the last.
 * @param {string} script
 * @param {string} json
 */
function begin(script, json) {
  /** @type {Cell} */
  const { filename, hasResult, env = {} } = JSON.parse(json);
  /** @type {typeof running} */
  const cell = (running = { before: Object.keys(env).map((name) => [name, process.env[name]]) });
  setVariables(Object.entries(env));
  timers.setImmediate(async () => {
    cell.began = true;
    try {
      const { value } = await host.evaluate(script, filename, 1);
      const awaited = hasResult ? await value : undefined;
      cell.outcome ??= { value: awaited };
    } catch (thrown) {
      cell.outcome ??= { thrown };
    }
  });
}

/** Does the next thing, and returns how many milliseconds to wait before the one after, or OVER. */
function step() {
  for (const [promise, reason] of unhandled) {
    unhandled.delete(promise);
    if (isProgram) running.outcome = { thrown: reason };
    else report(reason);
  }
  const { outcome } = running;
  // A program goes on while it has timers, and a cell leaves them for the next.
  if (outcome && (!isProgram || "thrown" in outcome || timers.idle())) return conclude(outcome);
  if (timers.idle()) return conclude({ thrown: new Error(STUCK) });
  try {
    return timers.runNext();
  } catch (thrown) {
    if (running.began) return conclude({ thrown });
    report(thrown);
    return 0;
  }
}

/** @param {unknown} thrown */
function report(thrown) {
  host.print(2, `Uncaught ${results().describe(thrown).traceback}\n`);
}

/** @param {Outcome} outcome */
function conclude(outcome) {
  if (isProgram) {
    if ("thrown" in outcome) report(outcome.thrown);
    process.exit("thrown" in outcome ? 1 : undefined);
  }
  if ("thrown" in outcome) results().sendError(outcome.thrown);
  else if (outcome.value !== undefined) results().sendResult(outcome.value);
  setVariables(running.before);
  running = { before: [] };
  return OVER;
}

/** Ends a cell that was interrupted. Its timers would wake it, so all are dropped. @param {unknown} thrown */
function abandon(thrown) {
  timers.clearAll();
  unhandled.clear();
  modules().forgetUnfinished();
  setVariables(running.before);
  running = { before: [] };
  results().sendInterrupt(thrown);
}

/**
 * @param {unknown} promise
 * @param {unknown} reason
 * @param {number} handled
 */
function rejected(promise, reason, handled) {
  if (handled) unhandled.delete(promise);
  else unhandled.set(promise, reason);
}

module.exports = {
  start,
  begin,
  step,
  abandon,
  rejected,
  /** A job throws only if it is a callback of queueMicrotask, or of a FinalizationRegistry. */
  threw: (/** @type {unknown} */ thrown) => void (running.outcome = { thrown }),
  resolve: (/** @type {string} */ from, /** @type {string} */ id) => modules().resolve(from, id),
  load: (/** @type {string} */ name) => modules().sourceOf(name),
};
