// The common part of Node's assert. Every comparison is the strict one, except equal and notEqual.
"use strict";

const { inspect } = require("./inspect.js");

class AssertionError extends Error {
  name = "AssertionError";
}

/**
 * @param {any} a
 * @param {any} b
 * @param {[unknown, unknown][]} comparing the pairs that hold these two
 * @returns {boolean}
 */
function isDeepStrictEqual(a, b, comparing = []) {
  if (Object.is(a, b) || comparing.some(([x, y]) => x === a && y === b)) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b || Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
  /** @type {[unknown, unknown][]} */
  const path = [...comparing, [a, b]];
  const same = (/** @type {unknown} */ x, /** @type {unknown} */ y) => isDeepStrictEqual(x, y, path);
  if ((a instanceof RegExp || a instanceof Error) && String(a) !== String(b)) return false;
  if ([Date, Number, String, Boolean].some((kind) => a instanceof kind) && !Object.is(a.valueOf(), b.valueOf())) return false;
  if (a instanceof ArrayBuffer) return same(new Uint8Array(a), new Uint8Array(b));
  if (a instanceof Map || a instanceof Set) {
    const unmatched = [...b];
    for (const entry of a) {
      const at = unmatched.findIndex((other) => same(entry, other));
      if (at < 0) return false;
      unmatched.splice(at, 1);
    }
    if (unmatched.length) return false;
  }
  const keys = Object.keys(a);
  if (keys.length !== Object.keys(b).length || (Array.isArray(a) && a.length !== b.length)) return false;
  return keys.every((key) => Object.hasOwn(b, key) && same(a[key], b[key]));
}

/** @typedef {string | Error | undefined} Message */

/** @param {Message} message @returns {never} */
function fail(message = "Failed") {
  throw message instanceof Error ? message : new AssertionError(message);
}

/**
 * @param {string} relation
 * @param {(actual: any, expected: any) => boolean} holds
 */
const comparison = (relation, holds) => (/** @type {unknown} */ actual, /** @type {unknown} */ expected, /** @type {Message} */ message) => {
  if (!holds(actual, expected)) fail(message ?? `Expected ${inspect(actual, { depth: 4 })} ${relation} ${inspect(expected, { depth: 4 })}`);
};

/** @param {unknown} value @param {Message} [message] */
function ok(value, message) {
  if (!value) fail(message ?? `Expected ${inspect(value)} to be truthy`);
}

/** @param {any} thrown @param {any} expected a class, a pattern, a test or some properties */
function checkThrown(thrown, expected) {
  let matches = true;
  if (expected instanceof RegExp) matches = expected.test(String(thrown));
  else if (expected === Error || expected?.prototype instanceof Error) matches = thrown instanceof expected;
  else if (typeof expected === "function") matches = expected(thrown) === true;
  else if (typeof expected === "object") {
    matches = Object.entries(expected).every(([key, value]) => (value instanceof RegExp ? value.test(thrown[key]) : isDeepStrictEqual(thrown[key], value)));
  }
  if (!matches) fail(`Expected ${inspect(expected)} to be thrown, and not ${inspect(thrown)}`);
}

/** @param {() => unknown} action @param {unknown} [expected] */
function throws(action, expected) {
  try {
    action();
  } catch (thrown) {
    return checkThrown(thrown, expected);
  }
  fail("Missing expected exception");
}

/** @param {Promise<unknown> | (() => Promise<unknown>)} action @param {unknown} [expected] */
const rejects = async (action, expected) =>
  (typeof action === "function" ? action() : action).then(
    () => fail("Missing expected rejection"),
    (thrown) => checkThrown(thrown, expected),
  );

const strictEqual = comparison("to be", Object.is);
const notStrictEqual = comparison("not to be", (a, b) => !Object.is(a, b));
const deepStrictEqual = comparison("to deeply equal", isDeepStrictEqual);
const notDeepStrictEqual = comparison("not to deeply equal", (a, b) => !isDeepStrictEqual(a, b));
const shared = {
  AssertionError,
  ok,
  fail,
  throws,
  rejects,
  strictEqual,
  notStrictEqual,
  deepStrictEqual,
  notDeepStrictEqual,
  deepEqual: deepStrictEqual,
  notDeepEqual: notDeepStrictEqual,
  match: comparison("to match", (text, pattern) => pattern.test(text)),
};

const strict = Object.assign(ok.bind(null), shared, { equal: strictEqual, notEqual: notStrictEqual });
const assert = Object.assign(ok.bind(null), shared, {
  strict,
  equal: comparison("to equal", (a, b) => a == b),
  notEqual: comparison("not to equal", (a, b) => a != b),
});

module.exports = { assert, isDeepStrictEqual };
