// What the tests share. sdk_test.go starts the servers, in a network of their own.
import assert from 'node:assert/strict'
import dns from 'node:dns'
import { setTimeout as sleep } from 'node:timers/promises'

/** @param {string} name */
export function setting(name) {
  const value = process.env[name]
  assert(value, `${name} is not set: run these tests with \`go test -tags sdk ./test/sdk\``)
  return value
}

// Without these the SDKs would call a cloud.
setting('E2B_API_URL')
setting('E2B_SANDBOX_URL')

/** @type {typeof import('e2b')} */
export const e2b = await import(setting('SDK'))

/** With one id, root is nominal and all files have one owner. */
export const hasRoot = setting('SERVER_USER') === 'root'

/** A second server, which was started with --internet. */
export const open = { apiUrl: setting('OPEN_URL'), sandboxUrl: setting('OPEN_URL'), apiKey: setting('OPEN_KEY') }

// The C library does not know that every name under localhost is loopback.
const lookup = dns.lookup
Object.assign(dns, {
  /** @param {string} name @param {unknown[]} rest */
  lookup: (name, ...rest) => Reflect.apply(lookup, dns, [name.endsWith('.localhost') ? '127.0.0.1' : name, ...rest]),
})

/**
 * Makes a sandbox that is killed when the test ends.
 * @param {import('node:test').TestContext} t
 * @param {import('e2b').SandboxOpts} [options]
 */
export async function create(t, options) {
  const sandbox = await e2b.Sandbox.create(options)
  t.after(() => sandbox.kill())
  return sandbox
}

/**
 * Returns what a command prints, whatever its exit code.
 * @param {import('e2b').Sandbox} sandbox
 * @param {string} command
 */
export async function output(sandbox, command) {
  return (await sandbox.commands.run(`{ ${command}\n} 2>&1 || true`)).stdout.trim()
}

/**
 * Waits for something that another process brings about.
 * @param {string} what
 * @param {() => unknown} done
 */
export async function eventually(what, done) {
  for (const deadline = Date.now() + 30_000; !(await done()); await sleep(25)) {
    assert(Date.now() < deadline, `still waiting for ${what}`)
  }
}
