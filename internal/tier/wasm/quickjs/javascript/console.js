// The console, which writes to stdout and stderr as Node's does.
"use strict";

let indent = "";
/** @type {Map<string, number>} */ const counts = new Map();
/** @type {Map<string, number>} */ const starts = new Map();

/** Plain text needs no inspection, which is the largest of the modules. @param {unknown[]} values */
function format(values) {
  const plain = values.every((value) => typeof value === "string" || typeof value === "boolean" || (typeof value === "number" && value !== 0));
  return plain && (values.length < 2 || !String(values[0]).includes("%")) ? values.join(" ") : require("./inspect.js").format(...values);
}

/** @param {number} fd */
const printer =
  (fd) =>
  (/** @type {unknown[]} */ ...values) => {
    const text = format(values).toWellFormed();
    host.print(fd, `${indent ? text.replace(/^/gm, indent) : text}\n`);
  };

const log = printer(1);
const error = printer(2);

/** @param {unknown[]} label */
function group(...label) {
  if (label.length) log(...label);
  indent += "  ";
}

/** @param {string} label */
function timeLog(label = "default") {
  const start = starts.get(label);
  if (start === undefined) error(`Warning: No such label '${label}'`);
  else log(`${label}: ${(performance.now() - start).toFixed(3)}ms`);
}

/** @param {unknown} data @param {string[]} [wanted] */
function table(data, wanted) {
  if (typeof data !== "object" || data === null) return log(data);
  const { inspect } = require("./inspect.js");
  const rows = Object.entries(data).map(([index, row]) => ({ index, fields: typeof row === "object" && row ? row : { Values: row } }));
  const columns = wanted ?? [...new Set(rows.flatMap(({ fields }) => Object.keys(fields)))];
  const cells = rows.map(({ index, fields }) => [index, ...columns.map((key) => (key in fields ? inspect(fields[key], { depth: 0 }) : ""))]);
  const head = ["(index)", ...columns];
  const widths = head.map((title, i) => cells.reduce((most, row) => Math.max(most, row[i].length), title.length));
  const lines = [head, widths.map((width) => "-".repeat(width)), ...cells];
  log(lines.map((row) => `| ${row.map((text, i) => text.padEnd(widths[i])).join(" | ")} |`).join("\n"));
}

module.exports = {
  log,
  info: log,
  debug: log,
  error,
  warn: error,
  table,
  group,
  groupCollapsed: group,
  groupEnd: () => void (indent = indent.slice(2)),
  dir: (/** @type {unknown} */ value, /** @type {{depth?: number | null}} */ options = {}) => log(require("./inspect.js").inspect(value, options)),
  trace: (/** @type {unknown[]} */ ...values) => error(Object.assign(new Error(format(values)), { name: "Trace" })),
  /** @param {unknown} held @param {unknown[]} values */
  assert(held, ...values) {
    if (!held) error(values.length ? `Assertion failed: ${format(values)}` : "Assertion failed");
  },
  count(label = "default") {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    log(`${label}: ${counts.get(label)}`);
  },
  countReset: (label = "default") => void counts.delete(label),
  time: (label = "default") => void starts.set(label, performance.now()),
  timeLog,
  timeEnd(label = "default") {
    timeLog(label);
    starts.delete(label);
  },
};
