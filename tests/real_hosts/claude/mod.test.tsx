// The mod against the host's own engine, with a scripted resident. test_mod.py runs this file.
import { expect, mock, test } from 'claude-code/testing'

const WAKE = { prompt: 'the nudge' }
const GIST = '#1 notify from alice: secret words'
const UNREAD = { unread: 1200, due: true, mail: [GIST], news: GIST }
const ALL_READ = { unread: 0, due: false, mail: [], news: null }

async function session($, on, { isInteractive = true, submitTakes = 0, deaths = 0 } = {}) {
  const clock = mock.clock(on)
  const seen = { prompts: [], statuses: [], toasts: [], logs: [], starts: [], roles: [] }
  const heard = { byResident: [], byOnce: [], byHook: [] }
  const pieces: (string | null)[] = Array(deaths).fill(null)
  let relayed: string | undefined
  let onPiece = () => {}
  let onTaken = () => {}
  let onRequest = () => {}
  const give = (piece: string | null) => (pieces.push(piece), onPiece())

  on('process.hookEnv', () => ({ value: { CLAUDE_PID: '7' } }))
  on('process.open', (_, e) => {
    seen.starts.push(clock.now())
    seen.roles.push(e.argv.at(-1))
    return { value: { token: 'child' } }
  })
  on('process.read', async () => {
    onTaken()
    if (!pieces.length) await new Promise<void>(resolve => (onPiece = resolve))
    const text = pieces.shift()
    return { value: text === null ? { exit: { code: 1, signal: null } } : { stream: 'stdout', text } }
  })
  on('process.send', (_, e) => {
    const request = JSON.parse(e.text)
    if (request.event) heard.byResident.push(request), onRequest()
    else give(JSON.stringify({ id: request.id }) + '\n')
    if (request.role) seen.roles.push(request.role)
    return { value: undefined }
  })
  on('process.signal', () => (give(null), { value: undefined }))
  on('process.run', (_, e) => {
    heard.byOnce.push(e)
    return { value: { exitCode: 0, stdout: '{"id": 0, "context": "from once"}', stderr: '' } }
  })
  on('env.set', (_, e) => ((relayed = e.value), { value: {} }))
  const hook = e => {
    if (relayed !== '7') heard.byHook.push(e)
    return { additionalContext: ['from another hook'] }
  }
  on('classic.UserPromptSubmit', (_, e) => hook(e))
  on('classic.PostToolBatch', (_, e) => hook(e))
  on('env.get', () => ({ value: undefined }))
  on('prompt.submit', async (_, e) => {
    seen.prompts.push(e.text)
    if (submitTakes) await clock.sleep(submitTakes)
    return { text: e.text }
  })
  const record = (list, text) => (list.push(text), { value: undefined })
  on('ui.status', (_, e) => record(seen.statuses, e.text))
  on('ui.toast', (_, e) => record(seen.toasts, e.text))
  on('ui.log', (_, e) => record(e.to === 'debug' ? [] : seen.logs, e.text))
  on('command.register', (_, e) => ({ value: { command: e.name } }))
  on('session.start', (_, e) => ({ cwd: e.cwd }))
  on('turn.start', (_, e) => ({ turnId: e.turnId }))
  on('turn.complete', () => ({ text: '' }))

  await $.session.start({ cwd: '/', surface: isInteractive ? 'terminal' : null, isInteractive })

  // Not clock.settle(), which waits a whole second whenever the feed is open.
  async function write(text: string) {
    const taken = new Promise<void>(resolve => (onTaken = resolve))
    give(text)
    await taken
  }
  const ending = { answer: '', durationMs: 1, isAborted: false, reason: 'answer' }
  return {
    ...seen,
    handlers: () => Object.values(heard).map(events => events.length),
    /** Returns once the resident has been asked. */
    async type(raise = () => $.classic.UserPromptSubmit({ prompt: 'hello' })) {
      const asked = new Promise<void>(resolve => (onRequest = resolve))
      const result = raise()
      await Promise.race([asked, result])
      return { result, id: heard.byResident.at(-1)?.id }
    },
    clock,
    write,
    say: (...lines: object[]) => write(lines.map(line => JSON.stringify(line) + '\n').join('')),
    killFeed: () => (give(null), clock.settle()),
    startTurn: (loop = {}) => $.turn.start({ text: '', turnId: 't', ...loop }),
    async endTurn(loop = {}) {
      await $.turn.complete({ ...ending, turnId: 't', ...loop })
    },
    band: (props = {}) =>
      $.ui.mount({
        plugin: 'bus',
        surface: 'terminal',
        component: 'AbovePrompt',
        props: { hasSurvey: false, isWorking: false, bodyColumns: 80, maxRows: 10, ...props },
      }),
  }
}

test('an idle agent is woken at once, in the words of the feed', async ($, on) => {
  const bob = await session($, on)
  await bob.say(WAKE, UNREAD)
  expect(bob.prompts).toEqual([WAKE.prompt])
})

test('a prompt waits out the running turn, and is then submitted once', async ($, on) => {
  const bob = await session($, on)
  await bob.startTurn()
  await bob.say(WAKE, UNREAD, WAKE)
  await bob.endTurn({ agentId: 'subagent' })
  expect(bob.prompts).toEqual([])
  await bob.endTurn()
  await bob.endTurn()
  expect(bob.prompts).toEqual([WAKE.prompt])
})

test('a prompt whose mail was read during the turn is dropped', async ($, on) => {
  const bob = await session($, on)
  await bob.startTurn()
  await bob.say(WAKE, UNREAD)
  await bob.say(ALL_READ)
  await bob.endTurn()
  expect(bob.prompts).toEqual([])
})

test('a running subagent does not hold up a wake', async ($, on) => {
  const bob = await session($, on)
  await bob.startTurn({ agentId: 'subagent' })
  await bob.say(WAKE)
  expect(bob.prompts).toEqual([WAKE.prompt])
})

test('no second prompt joins one that the host has queued', async ($, on) => {
  const bob = await session($, on, { submitTakes: 6000 })
  await bob.say(WAKE)
  await bob.say(WAKE)
  await bob.clock.advance(6000)
  expect(bob.prompts).toEqual([WAKE.prompt])
})

test('a line that comes in two pieces is read whole', async ($, on) => {
  const bob = await session($, on)
  await bob.write('{"prompt": "the')
  await bob.write(' nudge"}\n')
  expect(bob.prompts).toEqual([WAKE.prompt])
})

test('the status line and the toast follow the feed', async ($, on) => {
  const bob = await session($, on)
  await bob.say(UNREAD)
  await bob.say({ ...UNREAD, due: false, news: null })
  await bob.say(ALL_READ)
  expect(bob.statuses).toEqual(['✉ 1,200 unread', undefined])
  expect(bob.toasts).toEqual([`✉ ${GIST}`])
  expect(bob.prompts).toEqual([])
})

test('the Read button submits nothing that a sender wrote', async ($, on) => {
  const bob = await session($, on)
  await bob.say(UNREAD)
  const band = await bob.band()
  expect((await band.find({ type: 'Text', text: /alice/ }))?.text).toBe(GIST)
  await band.press({ key: 'read' })
  expect(bob.prompts).toEqual(['Read your mail.'])
})

test('the band gives way to a survey and to a running turn', async ($, on) => {
  const bob = await session($, on)
  await bob.say(UNREAD)
  for (const props of [{ hasSurvey: true }, { isWorking: true }]) {
    const band = await bob.band(props)
    expect(await band.find({ type: 'Button' })).toBeUndefined()
    await band.unmount()
  }
})

test('/mail lists to the person alone', async ($, on) => {
  const bob = await session($, on)
  await bob.say(UNREAD)
  const { text, context } = await $.command.run({ command: 'mail' })
  expect([text, context]).toEqual([undefined, undefined])
  expect(bob.logs).toEqual(['✉ 1,200 unread, of which the first 1:', GIST])
})

test('a feed that keeps dying is started again, ever more slowly', async ($, on) => {
  const bob = await session($, on, { deaths: 8 })
  await bob.clock.advance(183_000)
  expect(bob.starts.map(ms => ms / 1000)).toEqual([0, 1, 3, 7, 15, 31, 63, 123, 183])
})

test('a dead feed leaves no count and no prompt behind', async ($, on) => {
  const bob = await session($, on)
  await bob.startTurn()
  await bob.say(WAKE, UNREAD)
  await bob.killFeed()
  await bob.endTurn()
  expect(bob.statuses.at(-1)).toBeUndefined()
  expect(bob.prompts).toEqual([])
})

test('a headless run leaves it to the resident whether to wake', async ($, on) => {
  const bob = await session($, on, { isInteractive: false })
  expect(bob.roles).toEqual(['batch'])
})

test('Esc hands the waking to the monitor until the person types', async ($, on) => {
  const bob = await session($, on)
  await bob.startTurn()
  await bob.endTurn({ isAborted: true, reason: 'aborted' })
  await bob.startTurn({ text: '<task-notification>' })
  await bob.endTurn()
  await bob.startTurn({ text: 'carry on' })
  await bob.say(ALL_READ)
  expect(bob.roles).toEqual(['mod', 'display', 'mod'])
})

test('the resident alone handles an event, and other hooks keep their say', async ($, on) => {
  const bob = await session($, on)
  const { result, id } = await bob.type()
  await bob.say({ id, context: 'mail' })
  expect((await result).additionalContext).toEqual(['from another hook', 'mail'])
  expect(bob.handlers()).toEqual([1, 0, 0])
})

test('a hung resident holds a prompt for two seconds', async ($, on) => {
  const bob = await session($, on)
  const { result } = await bob.type()
  await bob.clock.advance(2000)
  expect((await result).additionalContext).toEqual(['from another hook', 'from once'])
  expect(bob.handlers()).toEqual([1, 1, 0])
})

test('an event that the resident declines goes to a new process', async ($, on) => {
  const bob = await session($, on)
  const { result, id } = await bob.type()
  await bob.say({ id, declined: true })
  expect((await result).additionalContext).toEqual(['from another hook', 'from once'])
})

test('a tool call goes to the resident only while something waits', async ($, on) => {
  const bob = await session($, on)
  const call = () => $.classic.PostToolBatch({ tool_calls: [] })
  for (const isFlagged of [true, false]) {
    const { result, id } = await bob.type(call)
    await bob.say({ id, isFlagged })
    await result
  }
  await call()
  expect(bob.handlers()).toEqual([2, 0, 1])
  await bob.say(UNREAD)
  const { result, id } = await bob.type(call)
  await bob.say({ id })
  await result
  expect(bob.handlers()).toEqual([3, 0, 1])
})

test('with no resident the command hook alone handles an event', async ($, on) => {
  const bob = await session($, on)
  await bob.killFeed()
  await (await bob.type()).result
  expect(bob.handlers()).toEqual([0, 0, 1])
})
