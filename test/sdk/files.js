import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { describe, it } from 'node:test'
import { create, e2b, eventually, hasRoot, output } from './support.js'

describe('files', { concurrency: 4 }, () => {
  it('go in and come out unchanged, however they are sent', async (t) => {
    const { files } = await create(t)
    const content = new Uint8Array(randomBytes(3 << 20))
    for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
      const written = await files.write('deep/er/blob', new Blob([content]), options)
      assert.deepEqual([written.name, written.path], ['blob', '/home/user/deep/er/blob'])
      assert(Buffer.from(await files.read('~/deep/er/blob', { format: 'bytes', ...options })).equals(content))
      await files.write('deep/er/blob', '')
      assert.equal(await files.read('deep/er/blob'), '')
    }
    await files.write('streamed', new Blob(['a stream']).stream())
    assert.equal(await new Response(await files.read('streamed', { format: 'stream' })).text(), 'a stream')

    const names = ['/tmp/a/"quoted" \u65e5', '/tmp/b/100%']
    assert.deepEqual((await files.write(names.map((path) => ({ path, data: path })))).map((file) => file.path), names)
    assert.deepEqual(await Promise.all(names.map((path) => files.read(path))), names)
  })

  it('belong to the acting user, with their new parents', async (t) => {
    const sandbox = await create(t)
    await sandbox.files.write('/tmp/p/q/f.txt', 'x')
    assert.equal((await sandbox.commands.run('touch /tmp/p/q/g && rm -r /tmp/p')).exitCode, 0)
    const written = await sandbox.files.write('secret', 'x', { user: 'root' })
    assert.deepEqual([written.path, (await sandbox.files.getInfo(written.path)).owner], ['/root/secret', hasRoot ? 'root' : 'user'])
    assert.equal(await sandbox.files.read(written.path, { user: 'root' }), 'x')
    await sandbox.commands.run('chmod 0 /root/secret', { user: 'root' })
    await assert.rejects(sandbox.files.read(written.path), /permission denied/)
  })

  it('are described, listed, moved and removed', async (t) => {
    const sandbox = await create(t)
    const { files } = sandbox
    assert.equal(await files.makeDir('a/b'), true)
    assert.equal(await files.makeDir('a/b'), false)
    await files.write('a/b/c', 'four', { metadata: { colour: 'blue' } })
    await output(sandbox, 'ln -s b a/link')
    const info = await files.getInfo('a/b/c')
    assert.deepEqual([info.type, info.size, info.mode, info.permissions, info.group, info.metadata], ['file', 4, 0o644, '-rw-r--r--', 'user', { colour: 'blue' }])
    assert(Math.abs(Date.now() - Number(info.modifiedTime)) < 60_000)
    assert.deepEqual((await files.list('a')).map((e) => [e.name, e.type, e.symlinkTarget]), [['b', 'dir', undefined], ['link', 'dir', 'b']])
    assert.deepEqual((await files.list('a', { depth: 5 })).map((e) => e.name), ['b', 'c', 'link'])

    assert.equal((await files.rename('a/b/c', 'new/c')).path, '/home/user/new/c')
    await files.rename('new', '/tmp/elsewhere')
    assert.equal(await files.read('/tmp/elsewhere/c'), 'four')
    await files.remove('a')
    await files.remove('a')
    assert.equal(await files.exists('a'), false)
    for (const missing of [files.read('a'), files.list('a'), files.rename('a', 'b')].map((call) => assert.rejects(call, e2b.FileNotFoundError))) {
      await missing
    }
    await assert.rejects(files.read('/tmp'), e2b.InvalidArgumentError)
  })

  it('are watched', async (t) => {
    const sandbox = await create(t)
    await sandbox.files.makeDir('w')
    /** @type {Set<string>[]} */
    const [flat, deep] = [new Set(), new Set()]
    const watches = [
      await sandbox.files.watchDir('w', (e) => void flat.add(`${e.type} ${e.name}`)),
      await sandbox.files.watchDir('w', (e) => void deep.add(`${e.type} ${e.name}`), { recursive: true }),
    ]
    await output(sandbox, 'cd w; mkdir -p d/e; echo >d/e/f; echo >a; chmod +x a; mv a b; rm b')
    await eventually('the events', () => flat.has('remove b') && deep.has('create d/e/f'))
    assert.deepEqual([...flat], ['create d', 'create a', 'write a', 'chmod a', 'rename a', 'create b', 'remove b'])
    await Promise.all(watches.map((watch) => watch.stop()))
    await assert.rejects(sandbox.files.watchDir('absent', () => {}), e2b.FileNotFoundError)
  })

  it('pass by signed URLs, which allow nothing else', async (t) => {
    const sandbox = await create(t)
    const form = new FormData()
    form.append('file', new Blob(['signed']), '/tmp/other')
    const upload = await sandbox.uploadUrl('in box', { useSignatureExpiration: 60 })
    assert.equal((await fetch(upload, { method: 'POST', body: form })).status, 200)
    assert.equal(await sandbox.files.exists('/tmp/other'), false)
    const download = await sandbox.downloadUrl('in box')
    assert.equal(await (await fetch(download)).text(), 'signed')
    assert.equal(await (await fetch(download, { headers: { Range: 'bytes=2-4' } })).text(), 'gne')

    const others = [fetch(upload), fetch(download, { method: 'POST', body: 'x' }), fetch(download.replace('path=in', 'path=out')), fetch(`${download}&username=root`)]
    assert.deepEqual((await Promise.all(others)).map((reply) => reply.status), [401, 401, 401, 401])
    const expired = await fetch(await sandbox.downloadUrl('in box', { useSignatureExpiration: -10 }))
    assert.deepEqual(await expired.json(), { code: 401, message: 'signature is already expired' })
  })
})
