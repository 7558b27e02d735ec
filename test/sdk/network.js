import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { describe, it } from 'node:test'
import { WebSocket } from 'ws'
import { create, e2b, eventually, open, output } from './support.js'

/**
 * Returns those of the lab's hosts that a sandbox reaches.
 * @param {import('e2b').Sandbox} sandbox
 */
async function reached(sandbox) {
  const urls = 'https://public.lab.test http://other.lab.test:8080 http://private.lab.test http://169.254.169.254'
  const found = await output(sandbox, `for url in ${urls}; do [ "$(curl -s $url)" = hello ] && echo $url; done`)
  return found.match(/public|other|private|169/g) ?? []
}

/** It answers with the request's headers, or echoes one short message of a WebSocket. */
const server = `
import base64, hashlib, http.server
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        key = self.headers["Sec-WebSocket-Key"]
        self.send_response(101 if key else 200)
        if key:
            digest = hashlib.sha1((key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode()).digest()
            self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
            self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade" if key else "close")
        self.end_headers()
        if not key:
            self.wfile.write(str(self.headers).encode())
            return
        head = self.rfile.read(6)
        text = bytes(b ^ head[2 + i % 4] for i, b in enumerate(self.rfile.read(head[1] & 127)))
        self.wfile.write(bytes([129, len(text)]) + text.upper())
        self.rfile.read()
http.server.ThreadingHTTPServer(("", 3000), Handler).serve_forever()
`

/** @param {import('e2b').Sandbox} sandbox */
async function serve(sandbox) {
  await sandbox.files.write('server.py', server)
  // It logs each request to the stderr of a command that has ended.
  await sandbox.commands.run('python3 server.py & until curl -so /dev/null localhost:3000; do sleep 0.02; done')
  return sandbox.getHost(3000)
}

describe('the network', { concurrency: 4 }, () => {
  it('is closed, whatever allowInternetAccess says', async (t) => {
    const sandbox = await create(t, { allowInternetAccess: true })
    assert.deepEqual(await reached(sandbox), [])
    await sandbox.updateNetwork({ allowInternetAccess: true })
    assert.deepEqual(await reached(sandbox), [])
  })

  it('opens to allowOut, which can change', async (t) => {
    const sandbox = await create(t, { network: { allowOut: ['public.lab.test', 'private.lab.test'], denyOut: [e2b.ALL_TRAFFIC] } })
    assert.deepEqual(await reached(sandbox), ['public'])
    const stream = await sandbox.commands.run('curl -sN https://public.lab.test/stream', { background: true })
    const cutOff = assert.rejects(stream.wait(), e2b.CommandExitError)
    await eventually('the stream', () => stream.stdout.includes('more'))
    await sandbox.updateNetwork({ allowOut: ['other.lab.test'] })
    await cutOff
    assert.deepEqual(await reached(sandbox), ['other'])
    await assert.rejects(sandbox.updateNetwork({ allowOut: ['10.1.2.3'] }), /--offer-host/)
    await assert.rejects(e2b.Sandbox.create({ network: { allowOut: ['169.254.169.254'] } }), /--offer-host/)
    assert.deepEqual((await sandbox.getInfo()).network?.allowOut, ['other.lab.test'])
  })

  it('opens to public addresses under --internet', async (t) => {
    assert.deepEqual(await reached(await create(t, { ...open, allowInternetAccess: false })), [])
    const sandbox = await create(t, open)
    assert.deepEqual(await reached(sandbox), ['public', 'other'])
    await sandbox.updateNetwork({ denyOut: ['203.0.113.0/24'] })
    assert.deepEqual(await reached(sandbox), ['other'])
    await sandbox.updateNetwork({ allowInternetAccess: false })
    assert.deepEqual(await reached(sandbox), [])
    await sandbox.updateNetwork({})
    assert.deepEqual(await reached(sandbox), ['public', 'other'])
  })

  it('uses a secret that the sandbox never has', { skip: !e2b.Secret && 'this release has no Secret' }, async (t) => {
    const { Secret } = e2b
    const made = await Secret.create('Token', 'first-value', { metadata: { use: 'test' } })
    assert.deepEqual([made.name, made.version, made.metadata], ['token', 1, { use: 'test' }])
    assert.deepEqual((await Secret.list().nextItems()).map((secret) => secret.secretId), [made.secretId])
    const rules = { 'public.lab.test': [{ transform: { headers: { Authorization: `Bearer ${Secret.fill('token')}` } } }] }
    const sandbox = await create(t, { network: { allowOut: ['*.lab.test'], rules } })
    /** @param {string} text */
    const digest = (text) => createHash('sha256').update(text).digest('hex')
    assert.equal(await output(sandbox, 'curl -s https://public.lab.test/digest'), digest('Bearer first-value'))
    assert.equal(await output(sandbox, 'curl -s https://public.lab.test/echo'), 'Bearer ***********')
    assert.equal(await output(sandbox, 'curl -s http://public.lab.test/echo https://other.lab.test/echo'), '')

    assert.equal((await Secret.update('token', 'second-value')).version, 2)
    assert.equal(await output(sandbox, 'curl -s https://public.lab.test/digest'), digest('Bearer second-value'))
    assert.equal((await Secret.getInfo(made.secretId)).version, 2)
    assert.equal(await Secret.destroy('token'), true)
    assert.equal(await Secret.exists('token'), false)
    assert.match(await output(sandbox, 'curl -s https://public.lab.test/digest'), /needs the secret "token"/)
  })

  it("passes requests and WebSockets to a sandbox's port", async (t) => {
    const sandbox = await create(t)
    const host = await serve(sandbox)
    assert.match(await (await fetch(`http://${host}`)).text(), new RegExp(`^Host: ${host}$`, 'm'))
    assert.equal((await fetch(`http://${sandbox.getHost(3001)}`)).status, 502)
    const socket = new WebSocket(`ws://${host}`)
    await once(socket, 'open')
    socket.send('ping')
    assert.equal(String((await once(socket, 'message'))[0]), 'PING')
    await Promise.all([once(socket, 'close'), sandbox.kill()])
  })

  it('keeps a private port for the traffic token', async (t) => {
    const sandbox = await create(t, { network: { allowPublicTraffic: false, maskRequestHost: 'inside:${PORT}' } })
    const url = `http://${await serve(sandbox)}`
    assert.equal((await fetch(url)).status, 403)
    const token = String(sandbox.trafficAccessToken)
    const seen = await (await fetch(url, { headers: { 'E2B-Traffic-Access-Token': token } })).text()
    assert.match(seen, /^Host: inside:3000$/m)
    assert(!seen.includes(token))
  })
})
