// E2B's interpreter SDK on the wasm tier. wasm_test.go starts the server.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { test } from 'node:test'

import { Sandbox } from '@e2b/code-interpreter'

// Without the first two the SDK would call a cloud.
for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL', 'MODULE']) {
  assert(process.env[name], `${name} is not set: run these tests with \`go test -tags sdk ./test/sdk\``)
}

test('cells, files and a module work, and a shell is refused', async (t) => {
  const sandbox = await Sandbox.create({ metadata: { 'hotcell.tier': 'wasm' } })
  t.after(() => sandbox.kill())
  /** @param {string} code */
  const run = (code) => sandbox.runCode(code, { language: 'javascript' })

  await sandbox.files.write('numbers.json', '[1, 2, 3]')
  await run("const fs = require('fs'), sum = JSON.parse(fs.readFileSync('numbers.json', 'utf8')).reduce((a, b) => a + b)")
  const execution = await run("console.log('sum', sum); fs.writeFileSync('sum.txt', String(sum)); sum * 7")
  assert.deepEqual([execution.text, execution.logs.stdout.join('')], ['42', 'sum 6\n'])
  assert.equal(await sandbox.files.read('sum.txt'), '6')
  assert.deepEqual((await sandbox.files.list('.')).map((entry) => entry.name), ['numbers.json', 'sum.txt'])

  await sandbox.files.write('cat.wasm', new Blob([readFileSync(process.env.MODULE ?? '')]))
  assert.equal((await sandbox.commands.run('cat.wasm')).stdout, '6')
  assert.equal((await sandbox.commands.run("qjs -e 'console.log(6 * 7)'")).stdout, '42\n')
  await assert.rejects(sandbox.commands.run('ls'), /no shell.*container or gvisor/)
})
