// Template builds, from an image in a registry that templates_test.go has started.
import assert from 'node:assert/strict'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { it } from 'node:test'
import { create, e2b, hasRoot, output, setting } from './support.js'

const { Sandbox, Template } = e2b
const image = setting('IMAGE')
const savesMemory = setting('TIER') === 'gvisor'

/** @param {Record<string, string>} files */
function contextOf(files) {
  const fileContextPath = fs.mkdtempSync(path.join(os.tmpdir(), 'context-'))
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(fileContextPath, name)), { recursive: true })
    fs.writeFileSync(path.join(fileContextPath, name), content)
  }
  return { fileContextPath }
}

/**
 * Returns the lines of the log.
 * @param {import('e2b').TemplateClass} template
 * @param {string} name
 */
async function build(template, name) {
  /** @type {string[]} */
  const log = []
  await Template.build(template, name, { memoryMB: 256, onBuildLogs: (entry) => log.push(entry.message) })
  return log
}

/** @param {string[]} log */
const stepsOf = (log) => log.filter((line) => /\[\d+\/\d+\]/.test(line))

it('builds from a Dockerfile, starts it, and builds again from the cache', async (t) => {
  const dockerfile = `FROM ${image}
ENV GREETING=hello
WORKDIR /app
COPY site /app/site
RUN echo building && echo "$GREETING from the build" >/app/site/built && rm /etc/motd
USER user
`
  const template = Template(contextOf({ 'site/index.html': 'page' }))
    .fromDockerfile(dockerfile)
    .setStartCmd('echo $RANDOM$RANDOM >>/tmp/starts; exec httpd -f -p 127.0.0.1:8000 -h /app/site', 'wget -qO /dev/null 127.0.0.1:8000')
  const first = await build(template, 'site:v1')
  assert(first.includes('building'), first.join('\n'))
  assert(stepsOf(first).every((line) => !line.startsWith('CACHED')), first.join('\n'))

  const [one, two] = [await Sandbox.create('site:v1'), await Sandbox.create('site:v1')]
  assert.equal(await output(one, 'echo $GREETING $(id -un) $PWD; wget -qO- 127.0.0.1:8000 127.0.0.1:8000/built; ls /etc/motd 2>&-'), 'hello user /app\npagehello from the build')
  assert.equal((await one.getInfo()).memoryMB, 256)
  // From a snapshot, both have the one start that the build made.
  assert.equal((await one.files.read('/tmp/starts')) === (await two.files.read('/tmp/starts')), savesMemory)
  await two.kill()

  const second = await build(template, 'site:v2')
  assert.equal(stepsOf(second).length, stepsOf(first).length)
  assert(stepsOf(second).every((line) => line.startsWith('CACHED')) && !second.includes('building'), second.join('\n'))

  await Template.assignTags('site:v2', ['default', 'stable'])
  await Template.removeTags('site', ['v1'])
  assert.deepEqual((await Template.getTags('site')).map(({ tag }) => tag), ['default', 'stable', 'v2'])
  await assert.rejects(Sandbox.create('site:v1'), /no template/)
  // A sandbox outlives its template, and a snapshot of it rests on the same image.
  await one.files.write('/tmp/note', 'kept')
  const copy = await Sandbox.create((await one.createSnapshot()).snapshotId)
  assert.equal(await output(copy, 'cat /tmp/note /app/site/built'), 'kepthello from the build')
  await build(Template().fromTemplate('site').runCmd('echo more >/tmp/more'), 'more')
  assert.equal(await output(await create(t, { template: 'more' }), 'cat /tmp/more; wget -qO- 127.0.0.1:8000'), 'more\npage')
  await Promise.all([one.kill(), copy.kill()])
})

it('names the step that fails, and leaves no template', async () => {
  await assert.rejects(build(Template().fromImage(image).runCmd('true').runCmd('exit 3'), 'broken'), /step 2 \(RUN exit 3\)/)
  await assert.rejects(build(Template().fromImage(image).setStartCmd('exit 4', 'false'), 'broken'), /start command ended with exit status 4/)
  await assert.rejects(build(Template().fromImage('elsewhere.lab.test/image'), 'broken'), /does not offer/)
  assert.equal(await Template.exists('broken'), false)
})

it("gives a step what the tenant's policy lists, and no more", async () => {
  await build(Template().fromImage(image).runCmd('wget -qO /tmp/page http://public.lab.test/'), 'reaches')
  await assert.rejects(build(Template().fromImage(image).runCmd('wget -qO /tmp/page http://other.lab.test/'), 'strays'), /step 1/)
})

it("serves an evaluation harness's tasks all at once", async () => {
  const context = contextOf({ 'task/solve.sh': 'tr a-z A-Z <"$1"' })
  /** @type {Set<string>} */
  const builds = new Set()
  const task = async (/** @type {number} */ i) => {
    const alias = `task-${i % 4}`
    if (!(await Template.exists(alias))) {
      await build(Template(context).fromImage(image).copy('task', '/task').runCmd(`echo ${alias} $RANDOM$RANDOM >/task/name`, { user: 'root' }), alias)
    }
    const sandbox = await Sandbox.create(alias, { allowInternetAccess: false, timeoutMs: 600_000, requestTimeoutMs: 300_000 })
    await sandbox.files.write('/tmp/input', `task ${i}`)
    const ran = await sandbox.commands.run('id -u; bash /task/solve.sh /tmp/input >/task/output', { user: 'root' })
    if (hasRoot) assert.equal(ran.stdout, '0\n')
    const fetch = 'wget -qO- http://public.lab.test/ 2>&-'
    assert.equal(await output(sandbox, fetch), '')
    await sandbox.updateNetwork({ allowOut: ['public.lab.test'] })
    assert.equal(await output(sandbox, fetch), 'hello')
    assert.equal(await sandbox.files.read('/task/output'), `TASK ${i}`)
    builds.add(await sandbox.files.read('/task/name'))
    assert.equal(await sandbox.kill(), true)
  }
  await Promise.all(Array.from({ length: Number(setting('TASKS')) }, (_, i) => task(i)))
  assert.equal(builds.size, 4)
})
