// A thread that waits for SIGINT, which a main thread in a busy loop would never hear of.
// See interrupts.js for the other side.
"use strict";

const vm = require("node:vm");
const { parentPort, workerData } = require("node:worker_threads");

/** @type {typeof import("./interrupts.js").shared} */
const { cell, began, RUNNING, ASKED, STOPPING, STOPPED } = workerData;

// How long the main thread has to end the cell by itself, and how often it is reminded, in milliseconds.
const PATIENCE = 100;
const REMINDER = 20;
// A signal may take this long to get here, so in a younger cell it may be meant for the one before.
const LAG = 40;

/** @type {import("node:inspector").Session | undefined} */
let session;

// A worker gets no signals, but a script can be told to break on this one.
const sleep = new vm.Script("Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)");

function stopMainThread() {
  if (!session) {
    session = new (require("node:inspector").Session)();
    session.connectToMainThread();
  }
  session.post("Runtime.terminateExecution");
}

function interrupt() {
  if (Atomics.compareExchange(cell, 0, RUNNING, ASKED) !== RUNNING) return;
  parentPort?.postMessage(null);
  Atomics.wait(cell, 0, ASKED, PATIENCE);
  if (Atomics.compareExchange(cell, 0, ASKED, STOPPING) !== ASKED) return;
  try {
    stopMainThread();
  } finally {
    Atomics.store(cell, 0, STOPPED);
  }
  // What is stopped may be the handler of a message, and what runs next another busy loop.
  for (let waited = 0; waited < 10 * PATIENCE; waited += REMINDER) {
    parentPort?.postMessage(null);
    if (Atomics.wait(cell, 0, STOPPED, REMINDER) !== "timed-out") return;
  }
  if (Atomics.compareExchange(cell, 0, STOPPED, RUNNING) === STOPPED) interrupt();
}

for (;;) {
  try {
    sleep.runInThisContext({ breakOnSigint: true });
  } catch {
    if ((Date.now() - Atomics.load(began, 0)) >>> 0 >= LAG) interrupt();
  }
}
