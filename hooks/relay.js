// Holds a session's resident process (bus/resident.py) for a host's plugin, and relays to it.
// Every decision about mail is made there. bus/hosts/relayed.py describes the events and notes.
import { spawn } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { createInterface } from 'node:readline'

// `bus install` fills these in.
const [PYTHON, ...RESIDENT] = "@RESIDENT@"
export const FOLDER = "@FOLDER@"
const DEFINITIONS = JSON.parse("@TOOLS@")

const FIRST_PAUSE_MS = 1_000
const LONGEST_PAUSE_MS = 60_000
const PROMPT_TIMEOUT_MS = 2_000 // The person is waiting.
const TIMEOUT_MS = 20_000
const LOOK_AGAIN_MS = 250
const NOT_RUNNING = 'bus does not run; `bus doctor` in a terminal says why'

/** The typed tools. A call's own id serves as its key, and a session needs no token. */
export const TOOLS = Object.entries(DEFINITIONS).map(([name, { description, inputSchema }]) => {
  const { key, token, ...properties } = inputSchema.properties
  return { name, id: `bus_${name}`, description, parameters: { ...inputSchema, properties } }
})

export const SKILLS = join(FOLDER, 'skills')

/** The description and the text of `/bus`, which has $ARGUMENTS in it. */
export const slashCommand = () => JSON.parse(readFileSync(join(FOLDER, 'command.json'), 'utf8'))

/** Returns a PATH on which `bus` is found. */
export function pathWithBus(path = '') {
  const own = join(FOLDER, 'bin')
  const folders = path ? path.split(delimiter) : []
  return folders.includes(own) ? path : [...folders, own].join(delimiter)
}

export class Relay {
  #host
  #child
  #hasBooted = false
  #isClosed = false
  #lastId = 0
  #waiting = new Map()
  #fallback = Promise.resolve() // Ends with the last request that the resident did not take.
  #nudge // Kept until the session is idle.
  #nextLook
  #isWaking = false
  #atStart // What a start event gave for the model. It goes with the next request.
  #given = [] // The contexts that no answered request has followed yet.
  #inRequest = []

  /**
   * `host` has the host's `name`, the resident's `role`, and these functions:
   * `facts()` the fields of every event; `hasTools()`; `isIdle()`; `prepare()`, which is optional,
   * says whether a wake may follow; `wake(prompt, context)` starts a turn; `tell(words)` and
   * `show(mailbox)` are for the person. None is called after `close`.
   */
  constructor(host) {
    this.#host = host
    this.#keepRunning(FIRST_PAUSE_MS)
  }

  /** As `mod` the resident asks for turns. As `display` it tells senders that nothing listens. */
  setRole(role) {
    if (role === this.#host.role) return
    this.#host.role = role
    this.#nudge = undefined
    void this.#askResident({ role }, TIMEOUT_MS)
  }

  /** Reports an event. Returns {context, refusal, allows}, any of which may be missing. */
  async event(kind, fields = {}) {
    if (this.#isClosed) return {}
    const isUrgent = kind === 'prompt' && this.#hasBooted
    const request = this.#request(kind, fields)
    const answer = await this.#ask(request, isUrgent ? PROMPT_TIMEOUT_MS : TIMEOUT_MS)
    if (answer.notice) this.#tell(answer.notice)
    if (kind === 'start') {
      if (!('id' in answer)) this.#tell(NOT_RUNNING)
      this.#atStart = answer.context
      return {}
    }
    if (answer.context) this.#given.push(answer.context)
    const leadsToRequest = { prompt: !answer.refusal, tools: true, stop: answer.context }[kind]
    if (this.#atStart && leadsToRequest && !fields.subagent_id) {
      answer.context = [this.#atStart, answer.context].filter(Boolean).join('\n')
      this.#atStart = undefined
    }
    return answer
  }

  /** Reports a dialog, in a process of its own since that may wait. `signal` ends the wait. */
  dialog(fields, signal) {
    return this.#once(this.#request('dialog', fields), { signal })
  }

  /** Runs a typed tool, and returns its result or throws. */
  async call(tool, input, call) {
    const { result, error } = await this.#ask({ tool, input, call }, TIMEOUT_MS)
    if (result === undefined) throw new Error(error ?? NOT_RUNNING)
    return result
  }

  /** Notes which of bus's contexts are whole in the messages that the model is about to get. */
  asking(messages) {
    const all = this.#given.length ? JSON.stringify(messages) : ''
    this.#inRequest = [...this.#given]
    const contexts = this.#given.filter(each => all.includes(JSON.stringify(each).slice(1, -1)))
    this.note('request', { contexts })
  }

  /** Notes that the model has answered the last request. */
  answered(fields) {
    this.#given = this.#given.filter(each => !this.#inRequest.includes(each))
    this.note('answer', fields)
  }

  note(type, fields = {}) {
    if (this.#isClosed) return
    const note = { session_id: this.#host.facts().session_id, type, at: Date.now(), ...fields }
    if (note.session_id) void this.#ask({ note }, TIMEOUT_MS)
  }

  /**
   * Starts a turn if the resident has asked for one. The plugin calls it when a turn ends, and a
   * timer does too, since a host may become idle and not say so.
   */
  async wakeIfIdle() {
    clearTimeout(this.#nextLook)
    if (!this.#nudge) return
    try {
      if (!this.#isWaking && this.#host.isIdle()) return await this.#wake(this.#nudge)
      this.#nextLook = setTimeout(() => this.wakeIfIdle(), LOOK_AGAIN_MS)
      this.#nextLook.unref()
    } catch (error) {
      this.#tell(`bus: mail could not wake this session: ${error}`)
    }
  }

  /** The resident ends when it has answered all that it was given. */
  close() {
    this.#isClosed = true
    this.#nudge = undefined
    this.#child?.stdin.end()
  }

  async #wake(prompt) {
    this.#nudge = undefined
    this.#isWaking = true
    try {
      if (this.#host.prepare && !(await this.#host.prepare())) return
      const { context } = await this.event('prompt', { prompt, is_typed: false })
      if (context && !this.#isClosed) await this.#host.wake(prompt, context)
    } finally {
      this.#isWaking = false
    }
  }

  #tell(words) {
    if (!this.#isClosed) this.#host.tell(words)
  }

  #request(kind, fields) {
    const event = { ...this.#host.facts(), hook_event_name: kind, pid: process.pid, ...fields }
    return { event, replyTool: this.#host.hasTools() ? 'bus_reply' : undefined }
  }

  /** Returns no `child` if it cannot be started. `hear` gets each line that it prints. */
  #spawn(role, hear, options) {
    try {
      const stdio = ['pipe', 'pipe', 'ignore']
      const child = spawn(PYTHON, [...RESIDENT, this.#host.name, role], { stdio, ...options })
      const ended = new Promise(resolve => child.on('close', resolve).on('error', resolve))
      child.stdin.on('error', () => {}) // It has died, which `ended` reports.
      createInterface({ input: child.stdout }).on('line', line => hear(parsed(line)))
      return { child, ended }
    } catch {
      return {}
    }
  }

  /** Runs the resident, and again when it ends: ever more slowly, if it dies young. */
  async #keepRunning(pause) {
    if (this.#isClosed) return
    const startedAt = Date.now()
    const { child, ended } = this.#spawn(this.#host.role, said => this.#hear(said))
    this.#child = child
    await ended
    this.#child = this.#nudge = undefined
    this.#hasBooted = false
    for (const giveUp of this.#waiting.values()) giveUp()
    const wait = Date.now() - startedAt > LONGEST_PAUSE_MS ? FIRST_PAUSE_MS : pause
    setTimeout(() => this.#keepRunning(Math.min(2 * wait, LONGEST_PAUSE_MS)), wait).unref()
  }

  #hear(said) {
    this.#hasBooted ||= 'id' in said || 'unread' in said
    if ('id' in said) return this.#waiting.get(said.id)?.(said)
    if (this.#isClosed) return
    if ('prompt' in said) this.#nudge = this.#host.role === 'mod' ? said.prompt : undefined
    else if ('unread' in said) {
      if (!said.due) this.#nudge = undefined
      this.#host.show(said)
    }
    void this.wakeIfIdle()
  }

  /** Returns nothing if the resident has ended. One that does not answer in time is killed. */
  async #askResident(request, timeout) {
    const child = this.#child
    if (!child || this.#isClosed) return undefined
    const id = ++this.#lastId
    const answered = new Promise(resolve => this.#waiting.set(id, resolve))
    const timer = setTimeout(() => child.kill('SIGKILL'), timeout)
    child.stdin.write(JSON.stringify({ id, ...request }) + '\n')
    const answer = await answered
    clearTimeout(timer)
    this.#waiting.delete(id)
    return answer
  }

  /**
   * Asks the resident or, if that does not take it, a process that is started for this alone.
   * Either way requests keep their order, since an event is judged by the notes before it.
   */
  async #ask(request, timeout) {
    await this.#fallback
    const answer = await this.#askResident(request, timeout)
    if (answer && !answer.declined) return answer
    const limit = () => ({ signal: AbortSignal.timeout(TIMEOUT_MS), killSignal: 'SIGKILL' })
    this.#fallback = this.#fallback.then(() => this.#once(request, limit()))
    return this.#fallback
  }

  async #once(request, options) {
    const lines = []
    const { child, ended } = this.#spawn('once', said => lines.push(said), options)
    child?.stdin.end(JSON.stringify({ id: 0, ...request }) + '\n')
    await ended
    return lines.find(said => 'id' in said) ?? {}
  }
}

/** A killed process may leave half a line, and whatever Python loads as it starts may print. */
function parsed(line) {
  try {
    return { ...JSON.parse(line) }
  } catch {
    return {}
  }
}
