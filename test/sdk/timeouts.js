import assert from 'node:assert/strict'

/**
 * Makes an attempt that must time out after it has begun. On a busy host the time may be up
 * before that, and the next attempt then has four times as much.
 * @param {(timeoutMs: number) => Promise<boolean>} attempt reports whether it had begun
 */
export async function withTimeToBegin(attempt) {
  for (let timeoutMs = 1000; !(await attempt(timeoutMs)); timeoutMs *= 4) {
    assert(timeoutMs < 60_000, 'it never began')
  }
}
