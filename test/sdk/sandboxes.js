import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { describe, it } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { create, e2b, eventually, output, setting } from './support.js'

const { Sandbox } = e2b

describe('sandboxes', { concurrency: 4 }, () => {
  it('are in the audit log under the run id and trace of their caller', async (t) => {
    const [runId, traceparent] = [randomUUID(), `00-${'1'.repeat(32)}-${'2'.repeat(16)}-01`]
    const sandbox = await create(t, { metadata: { 'hotcell.run_id': runId }, headers: { traceparent } })
    await sandbox.files.write('f', 'text')
    await sandbox.commands.run('cat f')
    const reply = await fetch(`${setting('E2B_API_URL')}/hotcell/v1/audit?run_id=${runId}&kind=file,command,exit`, {
      headers: { 'X-API-Key': setting('E2B_API_KEY') },
    })
    const [upload, command, exit] = JSON.parse(await reply.text())
    assert.deepEqual([command.command.argv.at(-1), exit.exit.stdout.sha256, exit.traceparent], ['cat f', upload.sha256, traceparent])
  })

  it('are created, described, connected to and killed', async (t) => {
    const sandbox = await create(t, { metadata: { 'a b': 'c&d' }, envs: { GREETING: 'hi' }, timeoutMs: 100_000 })
    const info = await sandbox.getInfo()
    assert.deepEqual([info.state, info.templateId, info.metadata, info.memoryMB], ['running', 'base', { 'a b': 'c&d' }, 2048])
    assert(Math.abs(+info.endAt - +info.startedAt - 100_000) < 20_000)

    const again = await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 1000 })
    assert.equal(await output(again, 'echo $GREETING $E2B_SANDBOX_ID $PWD'), `hi ${sandbox.sandboxId} /home/user`)
    assert.deepEqual((await again.getInfo()).endAt, info.endAt, 'a connect never shortens its life')

    assert.equal(await sandbox.isRunning(), true)
    assert.equal(await sandbox.kill(), true)
    assert.equal(await sandbox.isRunning(), false)
    assert.equal(await sandbox.kill(), false)
    await assert.rejects(sandbox.getInfo(), e2b.SandboxNotFoundError)
    await assert.rejects(Sandbox.connect(sandbox.sandboxId), e2b.SandboxNotFoundError)
  })

  it('take their limits from a template', async (t) => {
    const sandbox = await create(t, { template: 'small' })
    assert.equal((await sandbox.getInfo()).memoryMB, 128)
    await assert.rejects(sandbox.commands.run(`python3 -c 'x = b"1" * (512 << 20); import time; time.sleep(20)'`), /memory limit of 128MiB/)
    assert.equal(await output(sandbox, 'echo $MODE'), 'small')
    assert.equal(await e2b.Template.exists('small'), true)
    assert.equal(await e2b.Template.exists('absent'), false)
  })

  it('are refused with the errors that the SDK knows', async () => {
    await assert.rejects(Sandbox.create({ apiKey: 'e2b_' + '0'.repeat(40) }), e2b.AuthenticationError)
    await assert.rejects(Sandbox.create('absent'), /no template "absent"/)
    await assert.rejects(Sandbox.create({ metadata: { 'hotcell.tier': 'gvisr' } }), /gvisr/)
  })

  it('are listed by metadata and state, a page at a time', async (t) => {
    const metadata = { 'run id': `${randomUUID()}&=%+` }
    const made = [await create(t, { metadata }), await create(t, { metadata }), await create(t, { metadata })]
    await create(t, { metadata: { 'run id': 'another' } })
    const pages = []
    for (const paginator = Sandbox.list({ query: { metadata }, limit: 2 }); paginator.hasNext; ) {
      pages.push((await paginator.nextItems()).map((info) => info.sandboxId))
    }
    assert.deepEqual(pages, [[made[2].sandboxId, made[1].sandboxId], [made[0].sandboxId]])

    await made[1].pause()
    const paused = await Sandbox.list({ query: { metadata, state: ['paused'] } }).nextItems()
    assert.deepEqual(paused.map((info) => info.sandboxId), [made[1].sandboxId])
  })

  it('end at their timeout, and cut off a command', async (t) => {
    const sandbox = await create(t)
    const command = await sandbox.commands.run('sleep 60', { background: true })
    const cutOff = assert.rejects(command.wait(), e2b.TimeoutError)
    await sandbox.setTimeout(1000)
    await cutOff
    assert.equal(await sandbox.isRunning(), false)
  })

  it('stand still while they are paused', async (t) => {
    const sandbox = await create(t)
    await sandbox.commands.run('while :; do date +%s%3N >>ticks; sleep 0.02; done & until [ -s ticks ]; do :; done')
    assert.equal(await sandbox.pause(), true)
    const from = Date.now()
    assert.equal(await sandbox.pause(), false)
    assert.equal(await sandbox.isRunning(), false)
    assert.equal((await sandbox.getInfo()).state, 'paused')
    await sleep(600)
    const to = Date.now()
    await sandbox.connect()
    const ticks = async () => (await sandbox.files.read('ticks')).split('\n').map(Number)
    await eventually('a tick after the pause', async () => (await ticks()).some((tick) => tick > to))
    assert.deepEqual((await ticks()).filter((tick) => tick > from + 50 && tick < to), [])
  })

  it('pause at their deadline, and wake for a request', async (t) => {
    const sandbox = await create(t, { lifecycle: { onTimeout: 'pause', autoResume: true } })
    await sandbox.files.write('kept', 'still here')
    await sandbox.setTimeout(1000)
    await eventually('the pause', async () => (await sandbox.getInfo()).state === 'paused')
    assert.equal(await sandbox.files.read('kept'), 'still here')
    assert.equal((await sandbox.getInfo()).state, 'running')
  })

  it('report what they use', async (t) => {
    const sandbox = await create(t)
    await sandbox.commands.run('head -c 20M /dev/urandom >big')
    await sandbox.commands.run(`python3 -c 'x = b"1" * (50 << 20); import time; time.sleep(60)'`, { background: true })
    await eventually('the use to show', async () => {
      const latest = (await sandbox.getMetrics()).at(-1)
      return latest && latest.memUsed > 50 << 20 && latest.diskUsed > 19 << 20 && latest.diskTotal === 10 * 2 ** 30 && latest.cpuCount > 0
    })
  })
})
