// Draws what the feed says, and submits the prompts that it asks for. The feed is a child process
// (ModFeed in bus/wake/methods.py), and every decision about mail is made there.
import type { EngineInterface, Register } from 'claude-code'

/** `mail` and `news` hold a sender's words. They are for the person, and never for the model. */
type Mailbox = { unread: number; due: boolean; mail: string[]; news: string | null }
/** `ifStale` is what the prompt hook says as it drops a prompt whose mail has gone. */
type Prompt = { prompt: string; ifStale?: string }
type FeedLine = Mailbox | Prompt

/** As `display` the feed asks for no prompts, and so leaves the waking to the plugin's monitor. */
type Role = 'mod' | 'display'

const EMPTY: Mailbox = { unread: 0, due: false, mail: [], news: null }

// Not the nudge's words, so the prompt hook takes it as the person's and adds all unread mail.
const READ: Prompt = { prompt: 'Read your mail.' }

const FIRST_PAUSE_MS = 1_000
const LONGEST_PAUSE_MS = 60_000

let mailbox: Mailbox | undefined // Unknown while there is no feed.
let role: Role = 'mod'
let endFeed = () => {}
let lastNews: string | undefined
let heldPrompt: Prompt | undefined
let isIdle = true
let isStopped = false // By Esc, after which the host takes no mod's prompt until the person types.
let isSubmitting = false

const count = (unread: number) => `✉ ${unread.toLocaleString('en-US')} unread`

function show($: EngineInterface, next: Mailbox | undefined) {
  const before = mailbox ?? EMPTY
  const { unread, due, mail, news } = next ?? EMPTY
  mailbox = next
  if (!due) heldPrompt = undefined
  if (news && news !== lastNews) $.ui.toast(`✉ ${news}`)
  lastNews = news ?? lastNews // A new feed repeats it.
  if (unread === before.unread && mail[0] === before.mail[0]) return
  $.ui.status(unread ? count(unread) : undefined)
  $.ui.invalidate('ui.render')
}

function changeRole(next: Role) {
  if (role === next) return
  role = next
  endFeed()
}

/** One at a time, since a prompt that the host has queued cannot be taken back. */
async function submit($: EngineInterface, { prompt: text, ifStale }: Prompt) {
  if (isSubmitting) return
  isSubmitting = true
  const { drop } = await $.prompt.submit({ text }).catch(error => ({ drop: String(error) }))
  isSubmitting = false
  const isRefused = drop !== undefined && !(ifStale && drop.includes(ifStale))
  if (isRefused) changeRole('display')
}

function wakeIfIdle($: EngineInterface) {
  if (!isIdle || heldPrompt === undefined) return
  void submit($, heldPrompt)
  heldPrompt = undefined
}

async function readFeed($: EngineInterface) {
  const feed = $.process.spawn({
    argv: ['/bin/sh', `${$.plugin.root}/monitor.sh`, role],
    env: { CLAUDE_CODE_SESSION_ID: '' }, // Any that it inherited would be an outer session's.
  })
  endFeed = () => void feed.return({ code: null, signal: null })
  let unfinished = ''
  for await (const { stream, text } of feed) {
    if (stream === 'stderr') {
      $.ui.log(text, { to: 'debug' })
      continue
    }
    const lines = (unfinished + text).split('\n')
    unfinished = lines.pop() ?? ''
    for (const line of lines) {
      const said: FeedLine = JSON.parse(line)
      if ('prompt' in said) heldPrompt = said
      else show($, said)
    }
    wakeIfIdle($)
  }
}

/** Returns how long the feed lived. */
async function runFeed($: EngineInterface) {
  const startedAt = await $.clock.now()
  try {
    let startedAs: Role
    do {
      startedAs = role
      await readFeed($)
    } while (startedAs !== role)
  } catch (error) {
    $.ui.log(`the feed failed: ${error}`, { to: 'debug' })
  }
  show($, undefined)
  return (await $.clock.now()) - startedAt
}

/** Waits longer each time that the feed dies young. The plugin's monitor wakes meanwhile. */
function keepFeedRunning($: EngineInterface, pause: number) {
  runFeed($).then(
    lived => {
      const wait = lived > LONGEST_PAUSE_MS ? FIRST_PAUSE_MS : pause
      $.clock.after(wait, () => keepFeedRunning($, Math.min(2 * wait, LONGEST_PAUSE_MS)))
    },
    () => {}, // The host has unloaded this module, and refuses its calls.
  )
}

function listing(): string[] {
  if (!mailbox) return ['This session is not on the bus; run `bus doctor`.']
  const { unread, mail } = mailbox
  const more = unread > mail.length ? `, of which the first ${mail.length}` : ''
  return unread ? [`${count(unread)}${more}:`, ...mail] : ['No unread mail.']
}

let meterFolder: Promise<string | undefined> | undefined

/** Tells a child's supervisor what the session has cost: see bus/hosts/claude/meter.py. */
async function writeUsage($: EngineInterface, sessionId: string) {
  const folder = await (meterFolder ??= $.env.get('BUS_METER'))
  if (!folder) return
  const { cost, rateLimits } = await $.session.usage()
  const usage = JSON.stringify({ cost, rateLimits })
  await $.fs.write(`${folder}/${sessionId}.usage`, usage).catch(() => {}) // Its job may be over.
}

export const register: Register = on => {
  on('session.start', async ($, e, next) => {
    if (e.isInteractive) {
      keepFeedRunning($, FIRST_PAUSE_MS)
      await $.command.register({
        name: 'mail',
        description: 'List unread bus mail, without a model turn',
        immediate: true,
      })
    }
    return next(e)
  })

  // Not `session.state`, which stays busy while a background subagent runs.
  on('turn.start', (_, e, next) => {
    if (e.agentId === undefined) {
      isIdle = false
      isStopped &&= e.text.includes('<task-notification>') // A monitor's line is not input.
      if (!isStopped) changeRole('mod')
    }
    return next(e)
  })

  on('turn.complete', ($, e, next) => {
    if (e.agentId === undefined) {
      isIdle = true
      isStopped ||= e.isAborted
      wakeIfIdle($)
    }
    return next(e)
  })

  // These run before the command hooks, which may wait for the supervisor to read the figures.
  on('classic.PostToolBatch', async ($, e, next) => (await writeUsage($, e.session_id), next(e)))
  on('classic.Stop', async ($, e, next) => (await writeUsage($, e.session_id), next(e)))
  on('classic.StopFailure', async ($, e, next) => (await writeUsage($, e.session_id), next(e)))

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
