// What test/release asks of a server that was installed as a user would install it.
import assert from 'node:assert/strict'
import { Sandbox } from '@e2b/code-interpreter'

// Without these the SDK would call a cloud.
assert(process.env.E2B_API_URL && process.env.E2B_SANDBOX_URL, 'run this with `go test -tags release ./test/release`')

const sandbox = await Sandbox.create()
try {
  await sandbox.files.write('x.csv', 'x\n1\n2\n3\n')
  assert.equal((await sandbox.commands.run('wc -l <x.csv')).stdout, '4\n')
  assert.equal((await sandbox.runCode('import pandas as pd; int(pd.read_csv("x.csv").x.sum())')).text, '6')
} finally {
  await sandbox.kill()
}
assert.equal(await sandbox.isRunning(), false)
