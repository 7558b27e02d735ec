// A data analysis by the npm SDK's client, over each way in. mcp_test.go starts the server.
import assert from 'node:assert/strict'
import { readFile } from 'node:fs/promises'
import { it } from 'node:test'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { CallToolResultSchema } from '@modelcontextprotocol/sdk/types.js'

const { HOTCELL = '', HOTCELL_HOME = '', OUT = '', E2B_API_URL = '', E2B_API_KEY = '' } = process.env
assert(HOTCELL && E2B_API_URL, 'run these tests with `go test -tags sdk ./test/sdk`')
const headers = { Authorization: `Bearer ${E2B_API_KEY}` }

/** @param {string[]} flags */
const stdio = (...flags) => new StdioClientTransport({ command: HOTCELL, args: ['mcp', ...flags], env: { HOTCELL_HOME, E2B_API_KEY } })

const ways = {
  'stdio with no server': () => stdio('--out', `${OUT}/local`),
  'stdio to a server': () => stdio('--out', `${OUT}/remote`, '--server', E2B_API_URL),
  HTTP: () => new StreamableHTTPClientTransport(new URL('/mcp', E2B_API_URL), { requestInit: { headers } }),
}

/**
 * Returns a file from where a reply says that it was saved.
 * @param {string} reply
 */
async function download(reply) {
  const where = String(reply.trim().split(' ').at(-1))
  return where.startsWith('/hotcell/v1/') ? (await fetch(E2B_API_URL + where, { headers })).text() : readFile(where, 'utf8')
}

for (const [way, connect] of Object.entries(ways)) {
  it(`analyses a CSV over ${way}`, async (t) => {
    const client = new Client({ name: 'analyst', version: '1' })
    const transport = connect()
    await client.connect(transport)
    t.after(async () => {
      if ('terminateSession' in transport) await transport.terminateSession()
      await client.close()
    })

    /**
     * @param {string} name
     * @param {Record<string, unknown>} input
     * @param {{ fails?: boolean, signal?: AbortSignal }} [options]
     */
    async function call(name, input, { fails = false, signal } = {}) {
      const { content, isError = false } = CallToolResultSchema.parse(await client.callTool({ name, arguments: input }, undefined, { signal }))
      const text = content.map((part) => (part.type === 'text' ? part.text : '')).join('')
      assert.equal(isError, fails, text)
      return { text, images: content.filter((part) => part.type === 'image') }
    }
    /** @param {string} code @param {string} [language] */
    const run = async (code, language) => (await call('run_code', { code, language })).text

    const { tools } = await client.listTools()
    assert.equal(tools.map((tool) => tool.name).join(' '), 'list_files read_file reset run_code run_command save_file write_file')
    assert.match(String(client.getInstructions()), /There is no network.*memory 2GiB/)

    await call('write_file', { path: 'sales.csv', content: '\uFEFFcity,amount\r\nZürich,10\r\n東京,25\r\nZürich,5\r\n' })
    assert.equal(await run('import pandas as pd\nsales = pd.read_csv("sales.csv")\nprint(len(sales), "rows")'), '3 rows\n')
    assert.match(await run('totals = sales.groupby("city", as_index=False).sum()\ntotals'), /Zürich +15\n.*東京 +25/)
    assert.match((await call('run_code', { code: 'sales["price"]' }, { fails: true })).text, /KeyError: 'price'/)

    const abort = new AbortController()
    const code = 'import time\ntry:\n    open("started", "w")\n    time.sleep(600)\nexcept KeyboardInterrupt:\n    ending = "interrupted"'
    const endless = call('run_code', { code }, { signal: abort.signal })
    await call('run_command', { command: 'until [ -e started ]; do sleep 0.02; done' })
    abort.abort()
    await assert.rejects(endless)
    assert.equal(await run('print(ending, totals.amount.sum())'), 'interrupted 40\n')

    const { images } = await call('run_code', { code: 'import matplotlib.pyplot as plt\nplt.bar(["a", "b"], totals.amount)\nplt.show()' })
    assert.equal(images.map((image) => image.mimeType).join(), 'image/png')
    const png = Buffer.from(String(images[0]?.data), 'base64')
    assert(png.toString('latin1', 1, 4) === 'PNG' && png.readUInt32BE(16) > 300, 'the plot is a PNG of some width')

    await run('totals.to_csv("totals.csv", index=False)')
    await run('const lines = require("fs").readFileSync("totals.csv", "utf8").trim().split("\\n")', 'javascript')
    assert.equal(await run('lines.length', 'javascript'), '3\n')
    assert.match((await call('list_files', {})).text, /^totals\.csv\t33$/m)
    assert.equal(await download((await call('save_file', { path: 'totals.csv' })).text), 'city,amount\nZürich,15\n東京,25\n')
  })
}
