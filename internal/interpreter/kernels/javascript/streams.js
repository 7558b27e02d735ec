// The pipes to the host. Every write is synchronous, so prints, children's output and frames keep their order.
"use strict";

const { Buffer } = require("node:buffer");
const fs = require("node:fs");
const net = require("node:net");
const process = require("node:process");
const { Readable, Writable } = require("node:stream");

const PIPE_BUF = 4096;
const nap = new Int32Array(new SharedArrayBuffer(4));
let mark = "";

/**
 * @param {number} fd
 * @param {Uint8Array} bytes
 */
function write(fd, bytes) {
  for (let at = 0; at < bytes.length; ) {
    try {
      at += fs.writeSync(fd, bytes, at);
    } catch (error) {
      // A child has made the pipe non-blocking, and it is full.
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EAGAIN") throw error;
      Atomics.wait(nap, 0, 0, 1);
    }
  }
}

/**
 * Node's own stream queues what a full pipe will not take. This one keeps no state either, which
 * an interrupt could leave half changed.
 * @param {number} fd
 */
function output(fd) {
  /** @type {(chunk: any, encoding?: any, done?: any) => boolean} */
  const put = (chunk, encoding, done) => {
    if (typeof encoding === "function") [encoding, done] = [undefined, encoding];
    write(fd, typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk);
    if (done) process.nextTick(done);
    return true;
  };
  return Object.assign(new Writable({ write: put }), { fd, write: put });
}

/** Gives cells their streams, and returns the host's requests, moved out of their reach. */
function open() {
  let fd = 0;
  try {
    // Node has no dup. The next open takes the lowest number.
    fd = fs.openSync("/proc/self/fd/0", fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
    fs.closeSync(0);
    fs.openSync("/dev/null", "r");
  } catch {
    // Without /proc the requests stay where they are.
  }
  const stdin = Object.assign(Readable.from([]), { fd: 0 });
  for (const [name, value] of Object.entries({ stdin, stdout: output(1), stderr: output(2) })) {
    Object.defineProperty(process, name, { value, configurable: true, enumerable: true });
  }
  return new net.Socket({ fd, readable: true, writable: false }).setEncoding("utf8");
}

/** @param {string} digits */
function setMark(digits) {
  mark = `\x1e${digits}`;
}

/**
 * @param {object} message
 * @param {number} [fd]
 */
function send(message, fd = 1) {
  const text = Buffer.from(JSON.stringify(message));
  const room = PIPE_BUF - mark.length - "+\n".length;
  for (let at = 0; at < text.length; at += room) {
    const last = at + room >= text.length;
    const kind = last ? (at ? "=" : "") : "+";
    write(fd, Buffer.concat([Buffer.from(mark + kind), text.subarray(at, at + room), Buffer.from("\n")]));
  }
}

module.exports = { open, setMark, send };
