// Holds this session's resident process (bus/resident.py), and relays between it and the host:
// hook events and tool calls one way, prompts and the unread count the other. Every decision about
// mail is made there. While there is no such process, the command hooks and the monitor stand in.
// It is one file, and shares no code with hooks/relay.js, because the oldest host that bus supports
// refuses a mod that passes `$` to another file.
import type { EngineInterface, Register } from 'claude-code'

/** `mail` and `news` hold a sender's words. They are for the person, and never for the model. */
type Mailbox = { unread: number; due: boolean; mail: string[]; news: string | null }
/** `ifStale` is what the prompt hook says as it drops a prompt whose mail has gone. */
type Prompt = { prompt: string; ifStale?: string }
type Answer = { id: number; declined?: true; isFlagged?: boolean } & {
  [field in 'context' | 'notice' | 'refusal' | 'result' | 'error']?: string
}
type Resident = { token: any; waiting: Map<number, (answer?: Answer) => void> }

/** As `display` it asks for no prompts, and so leaves the waking to the plugin's monitor. */
type Role = 'mod' | 'display'

// `bus install` fills this in from hooks/tools.json.
const TOOLS: Record<string, { description: string; inputSchema: any }> = JSON.parse("@TOOLS@")

const EMPTY: Mailbox = { unread: 0, due: false, mail: [], news: null }

// Not the nudge's words, so the prompt hook takes it as the person's and adds all unread mail.
const READ: Prompt = { prompt: 'Read your mail.' }

// The description of a trial call (see `objection`), and two reasons with which one can end.
const TRIAL = 'Send mail with a tool of bus'
const PASSED = 'bus: no hook objects'
const UNDECIDED = 'bus: a hook asks about the call, changes it or has failed'

const FIRST_PAUSE_MS = 1_000
const LONGEST_PAUSE_MS = 60_000
const PROMPT_TIMEOUT_MS = 2_000 // The person is waiting.
const TIMEOUT_MS = 20_000
const PING_EVERY_MS = 30_000
const LONGEST_LINE = 1_000_000 // Characters. The host writes at most 4 MiB at once.

let resident: Resident | undefined
let lastId = 0
let endFeed: (() => void) | undefined
let relaying = 0
let passing = 0
let isMarked = true // BUS_RELAYED may be set.
let isFlagged = true // The session's flag was raised, at the resident's last answer.
let isInteractive = false
let hookEnv: Record<string, string> | undefined // Unknown on a host too old to hold a resident.
let hasTools = false
let replyTool: string | undefined
let meterFolder: Promise<string | undefined> | undefined

let mailbox: Mailbox | undefined // Unknown while there is no resident.
let role: Role = 'mod'
let lastNews: string | undefined
let heldPrompt: Prompt | undefined
let isIdle = true
let isStopped = false // By Esc, after which the host takes no mod's prompt until the person types.
let isSubmitting = false

const count = (unread: number) => `✉ ${unread.toLocaleString('en-US')} unread`
const useTheCommand = (name: string) => `bus: use the \`bus ${name}\` command here instead`
const command = ($: EngineInterface, as: string) => ['/bin/sh', `${$.plugin.root}/resident.sh`, as]

function show($: EngineInterface, next: Mailbox | undefined) {
  const before = mailbox ?? EMPTY
  const { unread, due, mail, news } = next ?? EMPTY
  mailbox = next
  if (!due) heldPrompt = undefined
  if (!isInteractive) return
  if (news && news !== lastNews) $.ui.toast(`✉ ${news}`)
  lastNews = news ?? lastNews // A new resident repeats it.
  if (unread === before.unread && mail[0] === before.mail[0]) return
  $.ui.status(unread ? count(unread) : undefined)
  $.ui.invalidate('ui.render')
}

function changeRole($: EngineInterface, next: Role) {
  if (role === next) return
  role = next
  endFeed?.()
  void askResident($, { role }, TIMEOUT_MS)
}

/** One at a time, since a prompt that the host has queued cannot be taken back. */
async function submit($: EngineInterface, { prompt: text, ifStale }: Prompt) {
  if (isSubmitting) return
  isSubmitting = true
  const { drop } = await $.prompt.submit({ text }).catch(error => ({ drop: String(error) }))
  isSubmitting = false
  const isRefused = drop !== undefined && !(ifStale && drop.includes(ifStale))
  if (isRefused) changeRole($, 'display')
}

function wakeIfIdle($: EngineInterface) {
  if (!isIdle || heldPrompt === undefined) return
  void submit($, heldPrompt)
  heldPrompt = undefined
}

/** Returns what a line says, if anything: whatever Python loads as it starts may print too. */
function parsed(line: string): (Answer | Prompt | Mailbox)[] {
  try {
    const said = JSON.parse(line)
    return ['id', 'prompt', 'unread'].some(field => field in said) ? [said] : []
  } catch {
    return []
  }
}

/** Returns a function that takes a child's output piece by piece, and acts on each whole line. */
function listener($: EngineInterface, own?: Resident) {
  let unfinished = ''
  return ({ stream, text }: { stream: string; text: string }) => {
    if (stream === 'stderr') return $.ui.log(text, { to: 'debug' })
    const lines = (unfinished + text).split('\n')
    unfinished = lines.pop() ?? ''
    for (const said of lines.flatMap(parsed)) {
      if ('id' in said) own?.waiting.get(said.id)?.(said)
      else if ('prompt' in said) heldPrompt = said
      else show($, said)
    }
    wakeIfIdle($)
  }
}

/** Runs the resident until it ends. */
async function runResident($: EngineInterface, hasStarted: () => void) {
  const argv = command($, isInteractive ? role : 'batch')
  const { token } = await $.process.open({ argv, env: hookEnv })
  const own: Resident = (resident = { token, waiting: new Map() })
  const hear = listener($, own)
  hasStarted()
  try {
    for (let piece: any; !(piece = await $.process.read({ token })).exit; ) hear(piece)
  } catch (error) {
    await $.process.close({ token }).catch(() => {})
    throw error
  } finally {
    resident = undefined
    for (const giveUp of own.waiting.values()) giveUp()
  }
}

/** An older host cannot write to a child. There the child only wakes and draws, in one role. */
async function runFeed($: EngineInterface) {
  for (let startedAs: Role | undefined; startedAs !== role; ) {
    const argv = ['/bin/sh', `${$.plugin.root}/monitor.sh`, (startedAs = role)]
    // Any session id that it inherited would be an outer session's.
    const feed = $.process.spawn({ argv, env: { CLAUDE_CODE_SESSION_ID: '' } })
    const hear = listener($)
    endFeed = () => void feed.return({ code: null, signal: null })
    for await (const piece of feed) hear(piece)
  }
}

/** Runs the child, and again when it ends: ever more slowly, if it dies young. */
async function keepRunning($: EngineInterface, pause: number, hasStarted = () => {}) {
  try {
    const startedAt = await $.clock.now()
    const run = hookEnv ? runResident($, hasStarted) : runFeed($)
    await run.catch(error => $.ui.log(`its process failed: ${error}`, { to: 'debug' }))
    show($, undefined)
    const wait = (await $.clock.now()) - startedAt > LONGEST_PAUSE_MS ? FIRST_PAUSE_MS : pause
    $.clock.after(wait, () => void keepRunning($, Math.min(2 * wait, LONGEST_PAUSE_MS)))
  } catch {
    // The host has unloaded this module, and refuses its calls.
  }
  hasStarted()
}

/** Returns nothing if the resident has ended. One that does not answer in time is killed. */
async function askResident($: EngineInterface, request: object, timeout: number) {
  const own = resident
  const id = ++lastId
  const text = own && JSON.stringify({ id, ...request }) + '\n'
  if (!own || !text || text.length > LONGEST_LINE) return undefined
  const answered = new Promise<Answer | undefined>(resolve => own.waiting.set(id, resolve))
  const kill = () => void $.process.signal({ token: own.token, signal: 'SIGKILL' }).catch(() => {})
  $.process.send({ token: own.token, text }).catch(kill)
  const timer = $.clock.after(timeout, kill)
  const answer = await answered
  own.waiting.delete(id)
  timer.cancel()
  return answer
}

/** Asks the resident or, if that does not take it, a process that is started for this alone. */
async function ask($: EngineInterface, request: object, timeout = TIMEOUT_MS): Promise<Answer> {
  const answer = await askResident($, request, timeout)
  if (answer && !answer.declined) return answer
  const stdin = JSON.stringify({ id: 0, ...request }) + '\n'
  const once = $.process.run(command($, 'once'), { env: hookEnv, stdin, timeoutMs: TIMEOUT_MS })
  const failed = { id: 0, error: 'bus: it does not run; ask your user to run `bus doctor`' }
  const { stdout } = await once.catch(() => ({ stdout: '' }))
  return (stdout.split('\n').flatMap(parsed)[0] as Answer) ?? failed
}

/** Tells a child's supervisor what the session has cost: see bus/hosts/claude/meter.py. */
async function writeUsage($: EngineInterface, sessionId: string) {
  const folder = await (meterFolder ??= $.env.get('BUS_METER'))
  if (!folder) return
  const { cost, rateLimits } = await $.session.usage()
  const usage = JSON.stringify({ cost, rateLimits })
  await $.fs.write(`${folder}/${sessionId}.usage`, usage).catch(() => {}) // Its job may be over.
}

async function unmark($: EngineInterface) {
  await $.env.set('BUS_RELAYED', undefined)
  isMarked = relaying > 0
}

/** Leaves an event to the command hook. */
async function pass($: EngineInterface, e: any, next: (e: any) => Promise<any>) {
  passing++
  try {
    if (hookEnv && isMarked) await unmark($)
    return await next(e)
  } finally {
    passing--
  }
}

/**
 * Handles a hook event. Meanwhile a variable tells the command hook to leave it alone. All events
 * see that variable, so those that overlap go the same way. The hook's shell starts in any case,
 * so it is left a tool call that seems to need nothing: it tests the flag at no further cost.
 */
async function relay($: EngineInterface, e: any, next: (e: any) => Promise<any>, timeout: number) {
  const seemsQuiet = e.hook_event_name === 'PostToolBatch' && !isFlagged && !mailbox?.unread
  if (!relaying && (passing || !resident || seemsQuiet)) return pass($, e, next)
  relaying++
  isMarked = true
  try {
    const { deny } = await $.env.set('BUS_RELAYED', hookEnv?.CLAUDE_PID)
    if (deny) return await next(e)
    const [ours, theirs] = await Promise.all([ask($, { event: e, replyTool }, timeout), next(e)])
    isFlagged = ours.isFlagged ?? false
    // The host puts the name of the plugin before each line.
    if (ours.notice && isInteractive) $.ui.log(ours.notice.replace(/^bus: /, ''))
    if (ours.refusal) return { ...theirs, block: ours.refusal }
    if (!ours.context) return theirs
    return { ...theirs, additionalContext: [...(theirs.additionalContext ?? []), ours.context] }
  } finally {
    if (!--relaying) void unmark($).catch(() => {})
  }
}

function shellWord(value: unknown) {
  const text = `${value}`
  return /^[\p{L}\p{N}@._:][\p{L}\p{N}@._:-]*$/u.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`
}

/** Returns the `bus` command that does the same as a tool's call. */
function commandFor(name: string, { id, to, queue, kind, body, ...rest }: Record<string, unknown>) {
  const options = Object.entries({ to, queue, kind, ...rest }).flatMap(([key, given]) => {
    const flag = `--${shellWord(key.replaceAll('_', '-'))}`
    const values = [given].flat().filter(Boolean)
    return values.map(value => (value === true ? flag : `${flag} ${shellWord(value)}`))
  })
  return ['bus', name, ...(id === undefined ? [] : [shellWord(id)]), ...options, shellWord(body)].join(' ')
}

/** A tool does only what the same caller could do unasked with the `bus` command. */
async function mayCall($: EngineInterface, name: string, input: Record<string, unknown> = {}) {
  // Some texts make the host ask about a command that its rules allow.
  const { id, to, queue, kind } = input
  const asCommand = { tool: 'Bash', input: { command: commandFor(name, { id, to, queue, kind, body: 'TEXT' }) } }
  const checks = [asCommand, { tool: `mcp__bus__${name}`, input }].map(call => $.tool.check(call as any))
  const [ofCommand, own] = await Promise.all(checks).catch(() => [])
  const isRestricted = own?.rule !== undefined && own.decision !== 'allow'
  return ofCommand?.decision === 'allow' && !isRestricted
}

/**
 * Shows a call to the user's PreToolUse hooks, as itself and as the command, and returns why they
 * stop it, if they do. The host runs them for these trial calls, which `endTrial` then stops.
 */
async function objection($: EngineInterface, name: string, input: Record<string, unknown>) {
  const asCommand = { tool: 'Bash', command: commandFor(name, input), description: TRIAL }
  const trials = [asCommand, { ...input, tool: `mcp__bus__${name}` }].map(call => $.tool.call(call as any))
  const ends: any[] = await Promise.all(trials).catch(() => [{}])
  const stopped = ends.find(({ deny }) => !deny?.endsWith(PASSED))
  if (!stopped) return undefined
  return stopped.deny && !stopped.deny.endsWith(UNDECIDED) ? stopped.deny : useTheCommand(name)
}

/** Denies a trial call in any case, and says in the reason what the user's hooks made of it. */
async function endTrial(e: any, next: (e: any) => Promise<any>) {
  const verdict = await next(e)
  const isUndecided = verdict.ask !== undefined || verdict.updatedInput
  return { deny: verdict.deny ?? (isUndecided ? UNDECIDED : PASSED) }
}

async function callTool($: EngineInterface, name: string, e: any) {
  const { tool, tool_use_id: call, agentId, consent, requestMeta, ...input } = e
  if (agentId) return { deny: useTheCommand(name) }
  // The host tells of no change to its rules, so no answer can be kept. A trial runs nothing.
  const [isAllowed, deny] = await Promise.all([mayCall($, name, input), objection($, name, input)])
  if (deny || !isAllowed) return { deny: deny ?? useTheCommand(name) }
  const { result, error } = await ask($, { tool: name, input, call })
  return result === undefined ? { deny: `${error}` } : { result }
}

/** Frames name the tool only while the model has it, and may call it. */
async function chooseReplyTool($: EngineInterface) {
  const name = 'mcp__bus__reply'
  const isListed = hasTools && (await $.tool.list()).some(tool => tool.name === name)
  replyTool = isListed && (await mayCall($, 'reply')) ? name : undefined
}

function listing(): string[] {
  if (!mailbox) return ['This session is not on the bus; run `bus doctor`.']
  const { unread, mail } = mailbox
  const more = unread > mail.length ? `, of which the first ${mail.length}` : ''
  return unread ? [`${count(unread)}${more}:`, ...mail] : ['No unread mail.']
}

async function start($: EngineInterface) {
  try {
    hookEnv = await $.process.hookEnv()
  } catch {
    if (isInteractive) void keepRunning($, FIRST_PAUSE_MS)
    return
  }
  await new Promise<void>(hasStarted => void keepRunning($, FIRST_PAUSE_MS, hasStarted))
  $.clock.every(PING_EVERY_MS, () => void askResident($, {}, TIMEOUT_MS))
  for (const [name, tool] of Object.entries(TOOLS)) {
    // A call's own id serves as its key, and a session needs no token, so neither takes up context.
    const { key, token, ...properties } = tool.inputSchema.properties
    const inputSchema = { ...tool.inputSchema, properties }
    await $.tool.register({ name, ...tool, inputSchema, isDeferred: false })
  }
  hasTools = true
  await chooseReplyTool($)
}

export const register: Register = on => {
  on('session.start', async ($, e, next) => {
    isInteractive = e.isInteractive
    await start($).catch(error => $.ui.log(`it did not start whole: ${error}`, { to: 'debug' }))
    if (isInteractive) {
      await $.command.register({
        name: 'mail',
        description: 'List unread bus mail, without a model turn',
        immediate: true,
      })
    }
    return next(e)
  })

  on('classic.UserPromptSubmit', ($, e, next) => relay($, e, next, PROMPT_TIMEOUT_MS))
  // The usage is written first, since a capped child's hook waits for it to be read.
  on('classic.PostToolBatch', async ($, e, next) => {
    await writeUsage($, e.session_id)
    return relay($, e, next, TIMEOUT_MS)
  })
  on('classic.Stop', async ($, e, next) => {
    await writeUsage($, e.session_id)
    return relay($, e, next, TIMEOUT_MS)
  })
  on('classic.StopFailure', async ($, e, next) => {
    await writeUsage($, e.session_id)
    return next(e)
  })

  on('tool.call', { tool: 'mcp__bus__send' }, ($, e) => callTool($, 'send', e))
  on('tool.call', { tool: 'mcp__bus__reply' }, ($, e) => callTool($, 'reply', e))
  // The model's own calls of the two tools are answered above, so only trials get this far.
  on('classic.PreToolUse', { tool: /^mcp__bus__(send|reply)$/ }, (_, e, next) => endTrial(e, next))
    .catch(() => ({ deny: UNDECIDED }))
  on('classic.PreToolUse', { tool: 'Bash', description: TRIAL }, (_, e, next) => endTrial(e, next))
    .catch(() => ({ deny: UNDECIDED }))

  // Not `session.state`, which stays busy while a background subagent runs.
  on('turn.start', ($, e, next) => {
    if (e.agentId === undefined) {
      isIdle = false
      isStopped &&= e.text.includes('<task-notification>') // A monitor's line is not input.
      if (!isStopped) changeRole($, 'mod')
    }
    return next(e)
  })

  on('turn.complete', ($, e, next) => {
    if (e.agentId === undefined) {
      isIdle = true
      isStopped ||= e.isAborted
      if (isStopped && isInteractive && resident) changeRole($, 'display')
      wakeIfIdle($)
      void chooseReplyTool($).catch(() => {})
    }
    return next(e)
  })

  // A command's own output can reach the model. A log line cannot.
  on('command.run', { command: 'mail' }, $ => {
    for (const line of listing()) $.ui.log(line)
    return {}
  })

  // Matched rather than tested for, so that the start of a turn makes no call into this module.
  const props = { isWorking: false, hasSurvey: false }
  on('ui.render', { component: 'AbovePrompt', props }, ($, e, next) => {
    if (!mailbox?.unread) return next(e)
    const { Box, Button, Text } = $.ui.resolve(e)
    return (
      <Box gap={1}>
        <Box flexShrink={0} gap={1}>
          <Text bold>{count(mailbox.unread)}</Text>
          <Button key="read" label="Read" hotkey="r" onPress={() => void submit($, READ)} />
        </Box>
        <Text dimColor wrap="truncate-end">
          {mailbox.mail[0]}
        </Text>
      </Box>
    )
  })
}
