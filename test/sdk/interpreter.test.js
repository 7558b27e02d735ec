// E2B's interpreter SDK, through a data analysis. interpreter_test.go starts the server.
import assert from 'node:assert/strict'
import { test } from 'node:test'

import { NotFoundError, Sandbox, TimeoutError } from '@e2b/code-interpreter'

import { withTimeToBegin } from './timeouts.js'

// Without these the SDK would call a cloud.
for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL']) {
  assert(process.env[name], `${name} is not set: run these tests with \`go test -tags sdk ./test/sdk\``)
}

// When a cell is refused, the SDK leaves the request's timer running, and Node would wait for it.
const untimed = { requestTimeoutMs: 0 }

/**
 * Makes a sandbox that is killed when the test ends, and a way to run cells that must succeed.
 * @param {import('node:test').TestContext} t
 * @param {import('e2b').SandboxOpts} [options]
 */
async function create(t, options) {
  const sandbox = await Sandbox.create(options)
  t.after(() => sandbox.kill())
  /** @param {string} code @param {import('@e2b/code-interpreter').RunCodeOpts & {language?: string, context?: import('@e2b/code-interpreter').Context}} [how] */
  const run = async (code, how) => {
    const execution = await sandbox.runCode(code, how)
    assert.equal(execution.error, undefined, `${code}\n${execution.error?.traceback}`)
    return execution
  }
  return { sandbox, run }
}

test('a data analysis', async (t) => {
  const { sandbox, run } = await create(t, { metadata: { 'hotcell.run_id': 'analysis' } })
  await sandbox.files.write('sales.csv', 'city,month,sold\nZürich,1,10\nZürich,2,30\n東京,1,5\n東京,2,20\n')

  await t.test('cells share their state', async () => {
    const read = await run("import pandas as pd\nsales = pd.read_csv('sales.csv')\nprint(len(sales), 'rows')")
    assert.deepEqual([read.executionCount, read.logs, read.results], [1, { stdout: ['4 rows\n'], stderr: [] }, []])

    const grouped = await run("totals = sales.groupby('city', as_index=False).sold.sum()\ntotals")
    const [table] = grouped.results
    assert.deepEqual([grouped.executionCount, table.isMainResult, table.data], [2, true, { city: ['Zürich', '東京'], sold: [40, 25] }])
    assert.match(table.html ?? '', /<td>東京<\/td>/)
    assert.match(table.text ?? '', /Zürich +40/)

    assert.deepEqual((await run("{'best': totals.city[0], 'all': [40, 25]}")).results[0].json, { best: 'Zürich', all: [40, 25] })
  })

  await t.test('an error has its traceback', async () => {
    const { error, logs } = await sandbox.runCode("print('before')\nsales['price']")
    assert.deepEqual([error?.name, error?.value, logs.stdout], ['KeyError', "'price'", ['before\n']])
    assert.match(error?.traceback ?? '', /sales\['price'\]/)
  })

  await t.test('a timeout interrupts the cell, and keeps the state', async () => {
    /** @type {string[]} */
    const seen = []
    await withTimeToBegin(async (timeoutMs) => {
      const endless = sandbox.runCode("import time\nreached = 'here'\nprint('working')\ntime.sleep(600)", { timeoutMs, onStdout: (m) => void seen.push(m.line) })
      await assert.rejects(endless, TimeoutError)
      return seen.length > 0
    })
    assert.deepEqual(seen, ['working\n'])
    assert.equal((await run("f'{reached} {sales.sold.sum()}'")).text, 'here 65')
  })

  await t.test('a plot has a picture and its data', async () => {
    const { results } = await run(`import matplotlib.pyplot as plt
months = sales.groupby('month').sold.sum()
plt.plot(months.index, months.values, label='all')
plt.title('Sales'); plt.xlabel('Month'); plt.ylabel('Sold (kg)')
plt.show()`)
    assert.equal(results.length, 1)
    assert.equal(Buffer.from(results[0].png ?? '', 'base64').toString('latin1', 0, 8), '\x89PNG\r\n\x1a\n')
    const { type, title, y_unit, elements } = /** @type {import('@e2b/code-interpreter').LineChart} */ (results[0].chart)
    assert.deepEqual([type, title, y_unit, elements], ['line', 'Sales', 'kg', [{ label: 'all', points: [[1, 15], [2, 50]] }]])
  })

  await t.test('a file that a cell wrote can be downloaded', async () => {
    await run("totals.to_csv('totals.csv', index=False)")
    assert.equal(await sandbox.files.read('totals.csv'), 'city,sold\nZürich,40\n東京,25\n')
  })
})

test('output', async (t) => {
  const { run } = await create(t, { envs: { WIDE: 'sandbox' } })

  await t.test('that is not ASCII is whole, wherever the network cuts it', async () => {
    const { logs, text } = await run("print('é😀語' * 100_000); 'é😀語' * 50")
    assert(logs.stdout.join('') === `${'é😀語'.repeat(100_000)}\n`, 'it has changed')
    assert.equal(text, 'é😀語'.repeat(50))
  })

  await t.test('of children comes in its place', async () => {
    const { logs } = await run("import os, subprocess\nprint('a'); os.system('echo b; echo oops >&2'); print('c'); subprocess.run(['printf', 'd']);")
    assert.deepEqual([logs.stdout.join(''), logs.stderr.join('')], ['a\nb\nc\nd', 'oops\n'])
  })

  await t.test("shows a cell's variables in that cell alone", async () => {
    const code = "os.environ['WIDE'] + ' ' + os.environ.get('NARROW', 'unset')"
    assert.equal((await run(code, { envs: { NARROW: 'cell' } })).text, 'sandbox cell')
    assert.equal((await run(code)).text, 'sandbox unset')
  })
})

test('contexts', async (t) => {
  const { sandbox, run } = await create(t)
  const listed = async () => (await sandbox.listCodeContexts()).map((c) => `${c.language} ${c.cwd}`)
  assert.deepEqual(await listed(), ['python /home/user', 'javascript /home/user'])

  const context = await sandbox.createCodeContext({ cwd: '/tmp' })
  assert.deepEqual((await listed()).slice(2), ['python /tmp'])
  assert.equal((await run('import os; own = 1; os.getcwd()', { context })).text, '/tmp')
  assert.equal((await sandbox.runCode('own')).error?.name, 'NameError')

  await sandbox.restartCodeContext(context)
  const fresh = await sandbox.runCode('own', { context })
  assert.deepEqual([fresh.error?.name, fresh.executionCount], ['NameError', 1])

  await sandbox.removeCodeContext(context)
  await assert.rejects(sandbox.runCode('1', { context, ...untimed }), NotFoundError)
  await assert.rejects(sandbox.createCodeContext({ cwd: '/absent' }), /cannot enter .*absent/)
  assert.equal((await listed()).length, 2)
})

test('the other languages', async (t) => {
  const { sandbox, run } = await create(t)
  for (const [language, set, use, raise] of [
    ['JavaScript', 'const n = await Promise.resolve(6)', "console.log('é', n * 7)", "throw new RangeError('far')"],
    ['ts', 'interface Box { n: number }\nconst box: Box = { n: 6 }', "console.log('é', box.n * 7)", "throw new RangeError('far')"],
    ['bash', 'n=6', 'echo é $((n * 7))', 'false'],
  ]) {
    await t.test(language, async () => {
      await run(set, { language })
      assert((await sandbox.runCode(raise, { language })).error?.name, 'there is no error')
      assert.equal((await run(use, { language })).logs.stdout.join(''), 'é 42\n')
    })
  }
  assert.equal((await run('n + 1', { language: 'js' })).text, '7')
  for (const language of ['r', 'java']) {
    await assert.rejects(sandbox.runCode('1', { language, ...untimed }), /use python, javascript, typescript or bash/)
    await assert.rejects(sandbox.createCodeContext({ language }), /use python, javascript, typescript or bash/)
  }
})

test("a kernel's end is an error of the cell, and a sandbox's is not", async (t) => {
  const { sandbox, run } = await create(t)
  const { error } = await sandbox.runCode('import os; os._exit(3)')
  assert.equal(error?.name, 'DeadKernelError')
  assert.match(error.value, /exit status 3/)
  assert.equal((await run('1 + 1')).text, '2')

  await assert.rejects(sandbox.runCode("print('now')\nwhile True: pass", { onStdout: () => void sandbox.kill() }), /sandbox was killed/)
  await assert.rejects(sandbox.runCode('1', untimed), TimeoutError)
})
