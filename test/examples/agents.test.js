// The OpenAI Agents SDK as docs/e2b.md sets it up, with a scripted model. node_test.go starts the server.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { it } from 'node:test'
import { run, setTracingDisabled } from '@openai/agents'
import { Manifest, SandboxAgent } from '@openai/agents/sandbox'
import { ScriptedModel, assistantMessage, functionCall } from '@openai/agents/testing'
import { E2BSandboxClient } from '@openai/agents-extensions/sandbox/e2b'
import { Sandbox } from 'e2b'

assert(process.env.E2B_API_URL, 'run these tests with `go test -tags sdk ./test/examples`')
setTracingDisabled(true)

const manifest = new Manifest({ entries: { 'src/sum.py': { type: 'file', content: 'print(6 + 7)\n' } } })

it('runs an agent that edits a file, runs it and uses a terminal', async () => {
  const diff = '@@\n-print(6 + 7)\n+print(6 * 7)\n'
  const model = new ScriptedModel([
    [{ type: 'apply_patch_call', callId: 'edit', status: 'completed', operation: { type: 'update_file', path: 'src/sum.py', diff } }],
    [functionCall('exec_command', { cmd: 'pwd; python3 src/sum.py; exit 3' }, { callId: 'run' })],
    [functionCall('exec_command', { cmd: 'tty; exit', tty: true }, { callId: 'terminal' })],
    [assistantMessage('done')],
  ])
  const agent = new SandboxAgent({ name: 'coder', model, defaultManifest: manifest })
  const result = await run(agent, 'Multiply', { sandbox: { client: new E2BSandboxClient() } })
  const [, ran, terminal] = result.newItems.flatMap((item) => (item.type === 'tool_call_output_item' ? [String(item.output)] : []))
  assert.match(String(ran), /code 3\n.*\/workspace\n42/s)
  assert.match(String(terminal), /\/dev\/pts\/\d/)
  assert.equal(result.finalOutput, 'done')
  assert.deepEqual(await Sandbox.list().nextItems(), [])
})

for (const workspacePersistence of /** @type {const} */ (['tar', 'snapshot'])) {
  it(`carries a workspace to another sandbox by ${workspacePersistence}`, async () => {
    const client = new E2BSandboxClient({ workspacePersistence })
    const [first, second] = await Promise.all([client.create(manifest), client.create(manifest)])
    await first.execCommand({ cmd: 'echo remembered >note' })
    await second.hydrateWorkspace(await first.persistWorkspace())
    assert.match(await second.execCommand({ cmd: 'cat note' }), /remembered/)
    await Promise.all([first.close(), second.close()])
  })
}

it('pauses a session at its end, and resumes it', async () => {
  const client = new E2BSandboxClient({ pauseOnExit: true, onTimeout: 'pause', autoResume: true })
  const first = await client.create(manifest)
  await first.execCommand({ cmd: 'echo remembered >note' })
  await first.close()
  assert.equal((await Sandbox.getInfo(first.state.sandboxId)).state, 'paused')
  assert.match(await (await client.resume(first.state)).execCommand({ cmd: 'cat note' }), /remembered/)
  await Sandbox.kill(first.state.sandboxId)
})

it('gives the address of an exposed port', async () => {
  const session = await new E2BSandboxClient({ exposedPorts: [8000] }).create(manifest)
  const { host, port, tls } = await session.resolveExposedPort(8000)
  assert.equal(tls, false)
  // curl takes any name under localhost for loopback, and Node leaves that to the resolver.
  await session.execCommand({ cmd: 'python3 -m http.server 8000 &>/dev/null &' })
  const served = execFileSync('curl', ['-fs', '--retry', '30', '--retry-delay', '1', '--retry-all-errors', `http://${host}:${port}/src/sum.py`])
  assert.equal(String(served), 'print(6 + 7)\n')
  await session.close()
})
