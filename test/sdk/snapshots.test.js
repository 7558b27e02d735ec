// Forks and pauses on gVisor. snapshots_test.go runs this twice, and kills the server in between.
import assert from 'node:assert/strict'
import { it } from 'node:test'
import { Sandbox } from '@e2b/code-interpreter'
import { eventually, setting } from './support.js'

/** @param {Sandbox} sandbox @param {string} code @param {'python' | 'javascript'} [language] */
async function value(sandbox, code, language) {
  const execution = await sandbox.runCode(code, { language })
  assert.ifError(execution.error)
  return execution.text
}

/** @param {Sandbox} sandbox */
const count = async (sandbox) => Number((await sandbox.files.read('/tmp/count')).trim().split('\n').at(-1))

/** @param {Sandbox} sandbox */
async function expectCounting(sandbox) {
  const first = await count(sandbox)
  await eventually('the counter to go on', async () => (await count(sandbox)) > first)
}

const metadata = { job: 'overnight' }

it('forks ten copies, each with the variable, the counter and numbers of its own', { skip: setting('STAGE') !== 'before' }, async () => {
  const source = await Sandbox.create({ metadata })
  await value(source, 'import random, numpy; answer = 42; random.random(), numpy.random.rand()')
  await value(source, 'globalThis.answer = 43; Math.random() + crypto.randomUUID()', 'javascript')
  const counter = await source.commands.run('for ((n = 1; ; n++)); do echo $n >>/tmp/count; sleep 0.2; done', { background: true, timeoutMs: 0 })
  await eventually('the counter', () => source.files.exists('/tmp/count'))

  const copies = (await source.fork({ count: 10 })).map((copy) => (copy instanceof Error ? assert.fail(copy) : copy))
  assert.equal(copies.length, 10)
  await Promise.all(copies.map((copy, i) => value(copy, `answer += ${i}; open('/tmp/mine', 'w').write('${i}')`)))
  const drawn = await Promise.all(
    [...copies, source].map(async (copy, i) => {
      assert.equal(await value(copy, 'answer'), String(copy === source ? 42 : 42 + i))
      assert.equal(await value(copy, 'answer', 'javascript'), '43')
      assert.equal(await copy.files.read('/tmp/mine').catch(() => '10'), String(i))
      await expectCounting(copy)
      return [
        copy.sandboxId,
        await value(copy, 'random.random()'),
        await value(copy, 'numpy.random.rand()'),
        await value(copy, 'Math.random()', 'javascript'),
        await value(copy, 'crypto.randomUUID()', 'javascript'),
      ]
    }),
  )
  assert.equal(new Set(drawn.flat()).size, 55)
  assert.equal(await copies[0].commands.kill(counter.pid), true)
  await expectCounting(copies[1])
  await Promise.all(copies.map((copy) => copy.kill()))

  const { snapshotId } = await source.createSnapshot({ name: 'evening' })
  assert.deepEqual((await source.listSnapshots().nextItems()).map((listed) => listed.snapshotId), [snapshotId])
  await counter.disconnect()
  assert.equal(await source.pause(), true)
  assert.equal(await source.pause(), false)
})

it('resumes a paused sandbox after a restart', { skip: setting('STAGE') !== 'after' }, async () => {
  const [paused, ...rest] = await Sandbox.list({ query: { metadata } }).nextItems()
  assert.deepEqual([paused.state, rest], ['paused', []])
  for (const sandbox of [await Sandbox.connect(paused.sandboxId), await Sandbox.create('evening')]) {
    assert.equal(await value(sandbox, 'answer'), '42')
    await expectCounting(sandbox)
    await sandbox.kill()
  }
  assert.equal(await Sandbox.deleteSnapshot('evening'), true)
  assert.equal(await Sandbox.deleteSnapshot('evening'), false)
})
