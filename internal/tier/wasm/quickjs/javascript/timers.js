// Timers, which run only while a cell does.
"use strict";

const LONGEST = 2 ** 31 - 1;

/** The pending timers, with the next to run last. @type {Timeout[]} */
let queue = [];
let count = 0;

class Timeout {
  id = ++count;
  due = 0;
  referenced = true;

  /**
   * @param {() => void} run
   * @param {number} delay
   * @param {boolean} repeats
   */
  constructor(run, delay, repeats) {
    this.run = run;
    this.delay = delay;
    this.repeats = repeats;
  }

  refresh() {
    clear(this);
    return schedule(this);
  }

  ref() {
    this.referenced = true;
    return this;
  }

  unref() {
    this.referenced = false;
    return this;
  }

  valueOf() {
    return this.id;
  }
}

/** @param {Timeout} timer */
function schedule(timer) {
  timer.due = performance.now() + timer.delay;
  let [low, high] = [0, queue.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (queue[middle].due > timer.due) low = middle + 1;
    else high = middle;
  }
  queue.splice(low, 0, timer);
  return timer;
}

/**
 * @param {Function} callback
 * @param {unknown} delay
 * @param {unknown[]} values
 * @param {boolean} repeats
 */
function set(callback, delay, values, repeats) {
  if (typeof callback !== "function") throw new TypeError("a timer's callback must be a function");
  return schedule(new Timeout(() => callback(...values), Math.min(Math.max(Number(delay) || 0, repeats ? 1 : 0), LONGEST), repeats));
}

/** @param {unknown} timer or its number */
function clear(timer) {
  const id = Number(timer);
  const at = queue.findLastIndex((pending) => pending.id === id);
  if (at >= 0) queue.splice(at, 1);
}

/** Runs the next timer if it is due, and returns how long to wait if not. There must be one. */
function runNext() {
  const timer = queue[queue.length - 1];
  const wait = timer.due - performance.now();
  if (wait > 0) return wait;
  queue.pop();
  if (timer.repeats) schedule(timer);
  timer.run();
  return 0;
}

/** @typedef {(callback: Function, delay?: number, ...values: unknown[]) => Timeout} Setter */

module.exports = {
  runNext,
  idle: () => !queue.some((timer) => timer.referenced),
  clearAll: () => void (queue = []),
  clear,
  /** @type {Setter} */
  setTimeout: (callback, delay, ...values) => set(callback, delay, values, false),
  /** @type {Setter} */
  setInterval: (callback, delay, ...values) => set(callback, delay, values, true),
  /** @type {(callback: Function, ...values: unknown[]) => Timeout} */
  setImmediate: (callback, ...values) => set(callback, 0, values, false),
};
