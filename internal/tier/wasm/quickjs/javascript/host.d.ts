/** What the host gives the kernel's modules: see functions.go. One that fails throws a code such as "ENOENT". */
interface Host {
  /** Returns one of the files beside this one, as a function of the globals that gives a function to run it. */
  load(name: string): (stock: object) => (host: Host, require: (id: string) => any, module: object) => void;
  /** Evaluates a script in the global scope. If it may await, that gives a promise of {value}. */
  evaluate(script: string, filename: string, mayAwait: number): any;
  /** 0 if it is pending, 1 if fulfilled and 2 if rejected. */
  promiseState(promise: Promise<unknown>): number;
  promiseResult(promise: Promise<unknown>): unknown;
  encode(text: string): ArrayBuffer;
  decode(...bytes: Bytes): string;
  random(...bytes: Bytes): void;
  /** Only the host calls this, to do work of its own on the sandbox's time. */
  work(): void;

  print(fd: number, text: string): void;
  write(fd: number, ...bytes: Bytes): void;
  /** Reads from stdin, and returns how much. */
  read(...bytes: Bytes): number;
  /** Sends a message of the kernel protocol. */
  send(json: string): void;
  exit(status: number): never;
  /** Calls an operation with JSON, and returns the JSON of the reply. */
  call(name: string, key: string, json: string): string;

  readFile(path: string, ...bytes: Bytes): number;
  writeFile(path: string, flag: string, ...bytes: Bytes): void;
  /** Returns the JSON of a {@link Status}. */
  stat(path: string, follow: number): string;
  /** Returns names, each before a slash. */
  readdir(path: string): string;
  mkdir(path: string): void;
  rmdir(path: string): void;
  unlink(path: string): void;
  rename(from: string, to: string): void;
}

type Bytes = [buffer: ArrayBufferLike, offset: number, length: number];
type Status = { mode: number; size: number; mtimeMs: number };

declare const host: Host;
declare const performance: { now(): number };
declare const DOMException: new (message: string, name: string) => Error;

interface Uint8Array {
  toBase64(options?: { alphabet?: string; omitPadding?: boolean }): string;
  toHex(): string;
}
interface Uint8ArrayConstructor {
  fromBase64(text: string): Uint8Array<ArrayBuffer>;
  fromHex(text: string): Uint8Array<ArrayBuffer>;
}
