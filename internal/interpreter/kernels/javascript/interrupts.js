// Interrupts, as the main thread sees them. The watcher first asks it to end the cell. If it is too
// busy to hear, the watcher has V8 stop whatever it is running, and asks again.
"use strict";

const process = require("node:process");
const { Worker } = require("node:worker_threads");

const shared = {
  // The state of the running cell, which is one of the rest.
  cell: new Int32Array(new SharedArrayBuffer(4)),
  // When it began, in milliseconds that wrap around.
  began: new Int32Array(new SharedArrayBuffer(4)),
  IDLE: 0,
  RUNNING: 1,
  ASKED: 2,
  STOPPING: 3,
  STOPPED: 4,
};
const { cell, began, IDLE, RUNNING, STOPPING, STOPPED } = shared;

/**
 * @param {string} watcher the text of watcher.js
 * @param {() => void} endCell
 */
function start(watcher, endCell) {
  // This holds Node's handler in place while the watcher is awake. Without it SIGINT would be fatal then.
  /** @type {any} */ (process).binding("contextify").startSigintWatchdog();
  // A cell's listener would take the handler's place for good, so Node is not told of it.
  for (const listener of process.listeners(/** @type {any} */ ("newListener"))) {
    process.off("newListener", listener);
    process.on("newListener", (event) => event === "SIGINT" || /** @type {Function} */ (listener)(event));
  }
  new Worker(watcher, { eval: true, workerData: shared, execArgv: [], env: {}, stdout: true, stderr: true })
    .on("message", () => Atomics.load(cell, 0) > RUNNING && endCell())
    .on("error", (error) => console.error(`cells cannot be interrupted: ${error}`));
}

function beginCell() {
  Atomics.store(began, 0, Date.now());
  Atomics.store(cell, 0, RUNNING);
}

/** Returns whether the cell was interrupted. Once it has returned, nothing will be stopped. */
function endCell() {
  for (;;) {
    const state = Atomics.load(cell, 0);
    // If the order to stop is still on its way, let it land here and not in a frame.
    if (state === STOPPED) for (const until = Date.now() + 5; Date.now() < until; );
    if (state !== STOPPING && Atomics.compareExchange(cell, 0, state, IDLE) === state) {
      Atomics.notify(cell, 0);
      return state > RUNNING;
    }
  }
}

module.exports = { shared, start, beginCell, endCell };
