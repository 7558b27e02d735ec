import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { it } from 'node:test'
import { setting } from './support.js'

/**
 * Runs E2B's own command line.
 * @param {string[]} args
 * @param {{ input?: string, status?: number }} [options]
 */
function cli(args, { input = '', status = 0 } = {}) {
  const env = { ...process.env, NO_UPDATE_NOTIFIER: '1', NO_COLOR: '1' }
  const result = spawnSync(process.execPath, ['node_modules/@e2b/cli/dist/index.js', ...args], { env, input, encoding: 'utf8', timeout: 60_000 })
  assert.equal(result.status, status, `e2b ${args.join(' ')}: ${result.stdout}${result.stderr}`)
  return result.stdout
}

it(`the CLI manages a sandbox of ${setting('SERVER_USER')}'s server`, () => {
  assert.match(cli(['template', 'list']), /small/)
  const id = String(cli(['sandbox', 'create', '--detach', 'base']).match(/\b[a-z0-9]{26}\b/)?.[0])
  assert.equal(cli(['sandbox', 'exec', id, 'tr a-z A-Z; curl -s public.lab.test; exit 3'], { input: 'piped\n', status: 3 }), 'PIPED\n')
  assert.match(cli(['sandbox', 'logs', id]), /denied public.lab.test[^]*ended: exit status 3/)
  assert.match(cli(['sandbox', 'metrics', id]), /Memory: +\d+ \/ 2048 /)

  cli(['sandbox', 'pause', id])
  assert.match(cli(['sandbox', 'list', '--state', 'paused']), new RegExp(id))
  cli(['sandbox', 'resume', id])
  assert.match(cli(['sandbox', 'info', id]), /running/)
  cli(['sandbox', 'kill', id])
  assert.doesNotMatch(cli(['sandbox', 'list']), new RegExp(id))
})
