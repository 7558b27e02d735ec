import assert from 'node:assert/strict'
import { randomBytes, randomUUID } from 'node:crypto'
import { describe, it } from 'node:test'
import { create, e2b, hasRoot, output, setting } from './support.js'

// The SDK has a variable of its own for a volume's content, and would otherwise call a cloud.
process.env.E2B_VOLUME_API_URL = setting('E2B_API_URL')

const { Volume } = e2b
const fresh = () => Volume.create(`test-${randomUUID()}`)

describe('volumes', { concurrency: 4 }, () => {
  it('are made, found and destroyed', async () => {
    const { volumeId, name, token } = await fresh()
    assert.deepEqual((await Volume.list()).find((listed) => listed.name === name), { volumeId, name })
    assert.equal((await Volume.connect(volumeId)).token, token)
    await assert.rejects(Volume.create(name), /409.*already/)
    await assert.rejects(new Volume(volumeId, name, 'wrong').list('/'), e2b.AuthenticationError)
    assert.equal(await Volume.destroy(volumeId), true)
    assert.equal(await Volume.destroy(volumeId), false)
    await assert.rejects(Volume.getInfo(volumeId), /not found/)
  })

  it('keep files unchanged, however they are sent', async () => {
    const volume = await fresh()
    const content = new Uint8Array(randomBytes(3 << 20))
    for (const data of [content.buffer, new Blob([content]), new Blob([content]).stream()]) {
      assert.equal((await volume.writeFile('/deep/er/blob', data)).size, content.length)
      assert(Buffer.from(await volume.readFile('/deep/er/blob', { format: 'bytes' })).equals(content))
    }
    await volume.writeFile('/empty', '')
    assert.equal(await volume.readFile('/empty'), '')
    await volume.writeFile('/100% \u65e5+&', 'a stream')
    assert.equal(await new Response(await volume.readFile('/100% \u65e5+&', { format: 'stream' })).text(), 'a stream')
    await assert.rejects(volume.writeFile('/empty', 'x', { force: false }), /409.*already/)
    await assert.rejects(volume.readFile('/missing'), /not found/)
  })

  it('are described, listed and emptied', async () => {
    const volume = await fresh()
    assert.equal((await volume.makeDir('/a/b', { force: true, mode: 0o750 })).mode, 0o750)
    await volume.writeFile('/a/b/f', 'x')
    const { name, type, uid, mode, mtime } = await volume.updateMetadata('/a/b/f', { uid: 0, mode: 0o600 })
    assert.deepEqual([name, type, uid, mode], ['f', 'file', hasRoot ? 0 : 1000, 0o600])
    assert(Math.abs(mtime.getTime() - Date.now()) < 60_000)
    assert.deepEqual((await volume.list('/a', { depth: 2 })).map((entry) => entry.path), ['/a/b', '/a/b/f'])
    await volume.remove('/a')
    assert.equal(await volume.exists('/a'), false)
    assert.deepEqual(await volume.list('/'), [])
  })

  it('are mounted only where they are named', async (t) => {
    const volume = await fresh()
    await volume.writeFile('/in', 'from the API')
    const sandbox = await create(t, { volumeMounts: { '/mnt/data': volume } })
    assert.equal(await output(sandbox, 'cat /mnt/data/in && echo from inside >/mnt/data/out'), 'from the API')
    assert.equal(await volume.readFile('/out'), 'from inside\n')
    assert.equal(await (await create(t, { volumeMounts: { '/data': volume.name } })).files.read('/data/out'), 'from inside\n')
    assert.equal(await (await create(t)).files.exists('/mnt/data'), false)
    await assert.rejects(Volume.destroy(volume.volumeId), /409.*is mounted/)
  })
})
