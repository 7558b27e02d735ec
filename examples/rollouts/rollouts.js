// Sets a task up once, then tries several fixes at once, each in its own copy of that snapshot.
import { readFile } from 'node:fs/promises'
import { CommandExitError, Sandbox } from 'e2b'

if (!process.env.E2B_API_URL) throw new Error('start `hotcell serve`, and run the export lines that it prints')

// A model would write these. Each takes the place of the last line of median.py.
const attempts = [
  'ordered[len(ordered) // 2 - 1]',
  '(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2',
  'ordered[len(ordered) // 2] - 0.5',
  'ordered[0]',
]

/** Returns the id of a snapshot that has the task's files. */
async function setUp() {
  const task = new URL('../fix-and-replay/', import.meta.url)
  const sandbox = await Sandbox.create()
  try {
    await sandbox.files.write('median.py', await readFile(new URL('project/median.py', task), 'utf8'))
    await sandbox.files.write('test_median.py', await readFile(new URL('test_median.py', task), 'utf8'))
    return (await sandbox.createSnapshot()).snapshotId
  } finally {
    await sandbox.kill()
  }
}

/** Returns 1 if the tests pass with an attempt, and else 0. @param {string} snapshot @param {string} attempt */
async function rollOut(snapshot, attempt) {
  const sandbox = await Sandbox.create(snapshot)
  try {
    const source = await sandbox.files.read('median.py')
    await sandbox.files.write('median.py', source.replace('ordered[len(ordered) // 2]', attempt))
    await sandbox.commands.run('python3 -m unittest')
    return 1
  } catch (error) {
    if (error instanceof CommandExitError) return 0
    throw error
  } finally {
    await sandbox.kill()
  }
}

const snapshot = await setUp()
try {
  const rewards = await Promise.all(attempts.map((attempt) => rollOut(snapshot, attempt)))
  attempts.forEach((attempt, i) => console.log(`reward ${rewards[i]}: ${attempt}`))
} finally {
  await Sandbox.deleteSnapshot(snapshot)
}
