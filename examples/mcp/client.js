// Does what a model's MCP client does: starts `hotcell mcp`, and calls its tools.
import { fileURLToPath } from 'node:url'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { CallToolResultSchema } from '@modelcontextprotocol/sdk/types.js'

// Whoever starts it chooses what is inside. No tool can widen that.
const sales = fileURLToPath(new URL('../summary/sales.csv', import.meta.url))
const client = new Client({ name: 'example', version: '1' })
await client.connect(new StdioClientTransport({ command: 'hotcell', args: ['mcp', '--input', sales, '--preload='] }))

/** @param {string} name @param {Record<string, string>} input */
async function call(name, input) {
  const { content, isError } = CallToolResultSchema.parse(await client.callTool({ name, arguments: input }))
  const text = content.map((part) => (part.type === 'text' ? part.text : '')).join('')
  console.log(`${name}${isError ? ' failed' : ''}: ${text.trim()}`)
}

try {
  const { tools } = await client.listTools()
  console.log('tools:', tools.map((tool) => tool.name).join(' '))
  await call('run_code', { code: 'import csv\norders = list(csv.DictReader(open("sales.csv")))\nlen(orders)' })
  await call('run_code', { code: 'sum(int(order["units"]) for order in orders)' })
  await call('run_command', { command: 'echo forged >>sales.csv' })
} finally {
  await client.close()
}
