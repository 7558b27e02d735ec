import assert from 'node:assert/strict'
import { describe, it } from 'node:test'
import { create, e2b, eventually, hasRoot, output } from './support.js'
import { withTimeToBegin } from './timeouts.js'

/** A command that leaves processes outside its group, its session and its family. */
const scatter = `setsid sleep 7171 & (setsid sleep 7172 &); sudo sleep 7173 & trap '' TERM; echo ready; sleep 7174 | cat`

const countSleepers = `grep -las '^sleep.717' /proc/[0-9]*/cmdline | wc -l`

/** @param {import('e2b').Sandbox} sandbox */
const sleepers = async (sandbox) => Number(await output(sandbox, countSleepers))

describe('commands', { concurrency: 4 }, () => {
  it('give their output and exit code', async (t) => {
    const sandbox = await create(t)
    const result = await sandbox.commands.run('echo $WORD $PWD; echo no >&2', { envs: { WORD: 'yes' }, cwd: '/tmp' })
    assert.deepEqual([result.stdout, result.stderr, result.exitCode], ['yes /tmp\n', 'no\n', 0])
    await assert.rejects(sandbox.commands.run('exit 3'), { name: 'CommandExitError', exitCode: 3, message: 'exit status 3' })
    await assert.rejects(sandbox.commands.run('true', { cwd: '/absent' }), e2b.InvalidArgumentError)
    await assert.rejects(sandbox.commands.run('true', { user: 'stranger' }), e2b.AuthenticationError)
  })

  it('keep a character whole that is written in two parts', async (t) => {
    const sandbox = await create(t)
    assert.equal((await sandbox.commands.run(String.raw`printf '\346\227'; sleep 0.2; printf '\245\n'`)).stdout, '\u65e5\n')
  })

  it('run as user or root, and sudo works', async (t) => {
    const sandbox = await create(t)
    const root = hasRoot ? '0' : '1000'
    assert.equal(await output(sandbox, 'id -un; sudo id -u; echo in | sudo -E cat; sudo sh -c "exit 7"; echo $?'), `user\n${root}\nin\n7`)
    assert.equal((await sandbox.commands.run('echo $(id -u) $HOME', { user: 'root' })).stdout, `${root} /root\n`)
    const read = await output(sandbox, `sudo sh -c 'umask 77; echo mine >/root/f'; cat /root/f; sudo cat /root/f`)
    assert.equal(read, `${hasRoot ? 'cat: /root/f: Permission denied' : 'mine'}\nmine`)
  })

  it('take input, and can be listed, left and found again', async (t) => {
    const sandbox = await create(t)
    const started = await sandbox.commands.run('tr a-z A-Z', { background: true, stdin: true })
    assert.deepEqual((await sandbox.commands.list()).map((p) => [p.pid, p.args.at(-1)]), [[started.pid, 'tr a-z A-Z']])
    assert.equal(await output(sandbox, `kill -0 ${started.pid} && echo there`), 'there')
    await started.disconnect()
    const again = await sandbox.commands.connect(started.pid)
    await sandbox.commands.sendStdin(started.pid, 'quiet')
    await sandbox.commands.closeStdin(started.pid)
    assert.equal((await again.wait()).stdout, 'QUIET')
    assert.deepEqual(await sandbox.commands.list(), [])
    assert.equal(await sandbox.commands.kill(started.pid), false)
  })

  it('are killed with their whole tree, and no other', async (t) => {
    const sandbox = await create(t)
    await sandbox.commands.run('sleep 7170 &')
    const command = await sandbox.commands.run(scatter, { background: true })
    await eventually('the tree', async () => (await sleepers(sandbox)) === 5)
    assert.equal(await command.kill(), true)
    await assert.rejects(command.wait(), { exitCode: -1, message: 'signal: killed' })
    await eventually('all but the other to go', async () => (await sleepers(sandbox)) === 1)
  })

  it('end with their whole tree at their timeout', async (t) => {
    const sandbox = await create(t)
    await withTimeToBegin(async (timeoutMs) => {
      let printed = ''
      const whole = `${scatter} & until [ $(${countSleepers}) -ge 4 ]; do sleep 0.02; done; echo all; wait`
      await assert.rejects(sandbox.commands.run(whole, { timeoutMs, onStdout: (text) => void (printed += text) }), e2b.TimeoutError)
      return printed === 'ready\nall\n'
    })
    await eventually('the tree to go', async () => (await sleepers(sandbox)) === 0)
  })

  it('get a terminal', async (t) => {
    const sandbox = await create(t)
    let shown = ''
    const shell = await sandbox.pty.create({ cols: 80, rows: 24, onData: (data) => void (shown += Buffer.from(data).toString()) })
    /** @param {string} line @param {string} answer */
    const type = async (line, answer) => {
      await sandbox.pty.sendInput(shell.pid, Buffer.from(line))
      await eventually(answer, () => shown.includes(answer))
    }
    await type('stty size\n', '24 80')
    await sandbox.pty.resize(shell.pid, { cols: 132, rows: 50 })
    await type('stty size\n', '50 132')
    await type(`sudo sh -c 'echo $((6 * 7))x; exec sleep 60'\n`, '42x')
    shown = ''
    await type('\x03', '$ ')
    await type('echo code $?\n', 'code 130')
    assert.equal(await sandbox.pty.kill(shell.pid), true)
    await assert.rejects(shell.wait(), e2b.CommandExitError)
  })

  it("serve the SDK's git", async (t) => {
    const sandbox = await create(t)
    await sandbox.git.init('/home/user/project')
    await sandbox.files.write('project/a', 'a')
    assert.deepEqual((await sandbox.git.status('/home/user/project')).fileStatus.map((file) => file.name), ['a'])
  })
})
