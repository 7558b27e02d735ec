// Analyses sales.csv through E2B's code interpreter, and saves a plot as out/revenue.png.
import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { Sandbox } from '@e2b/code-interpreter'

if (!process.env.E2B_API_URL) throw new Error('start `hotcell serve`, and run the export lines that it prints')

const sandbox = await Sandbox.create()

/** Runs a cell, which sees the variables of those before it. @param {string} code */
async function cell(code) {
  const execution = await sandbox.runCode(code)
  if (execution.error) throw new Error(execution.error.traceback)
  return execution
}

try {
  await sandbox.files.write('sales.csv', await readFile(new URL('sales.csv', import.meta.url), 'utf8'))
  const table = await cell(`
import pandas as pd
sales = pd.read_csv("sales.csv")
revenue = (sales.units * sales.unit_price).groupby(sales.region).sum()
revenue`)
  console.log(table.text)

  const { results } = await cell('revenue.plot.bar(title="Revenue by region", rot=0);')
  const png = results.find((result) => result.png)?.png
  if (!png) throw new Error('the cell drew no plot')
  await mkdir('out', { recursive: true })
  await writeFile('out/revenue.png', png, 'base64')
  console.log('saved out/revenue.png')
} finally {
  await sandbox.kill()
}
