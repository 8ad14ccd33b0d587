// Holds a session's resident process (bus/resident.py) for a host's plugin, and relays to it.
// Every decision about mail is made there. bus/hosts/relayed.py describes the events and notes.
import { spawn } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { createInterface } from 'node:readline'

// `bus install` fills these in.
const PYTHON = "@PYTHON@"
export const FOLDER = "@FOLDER@"
const DEFINITIONS = JSON.parse("@TOOLS@")

const RESIDENT = ['-I', '-c', 'import sys, bus.resident as r; r.main(*sys.argv[1:])']
const FIRST_PAUSE_MS = 1_000
const LONGEST_PAUSE_MS = 60_000
const PROMPT_TIMEOUT_MS = 2_000 // The person is waiting.
const TIMEOUT_MS = 20_000
const NOT_RUNNING = 'bus: it does not run; ask your user to run `bus doctor`'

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
  return path.split(delimiter).includes(own) ? path : path ? path + delimiter + own : own
}

export class Relay {
  #host
  #child
  #hasBooted = false
  #isClosed = false
  #lastId = 0
  #waiting = new Map()
  #nudge // Kept until the session is idle.
  #isWaking = false
  #atStart // What a start event gave for the model. It goes with the next context.
  #given = [] // The contexts that no answered request has followed yet.
  #inRequest = []

  /**
   * `host` has the host's `name`, the resident's `role`, and these functions:
   * `facts()` the fields of every event; `hasTools()`; `isIdle()`; `prepare()`, which is optional,
   * says whether a wake may follow; `wake(prompt, context)` starts a turn; `tell(words)` and
   * `show(mailbox)` are for the person.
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
    const isUrgent = kind === 'prompt' && this.#hasBooted
    const request = this.#request(kind, fields)
    const answer = await this.#ask(request, isUrgent ? PROMPT_TIMEOUT_MS : TIMEOUT_MS)
    if (answer.notice) this.#host.tell(answer.notice)
    if (kind === 'start') {
      this.#atStart = answer.context
      return {}
    }
    if (answer.context) this.#given.push(answer.context)
    if (this.#atStart && (answer.context || (kind === 'prompt' && !answer.refusal))) {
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
    const { session_id } = this.#host.facts()
    if (session_id) void this.#ask({ note: { session_id, type, at: Date.now(), ...fields } }, TIMEOUT_MS)
  }

  /** Starts a turn if the resident has asked for one. The plugin calls it when a turn ends. */
  async wakeIfIdle() {
    if (!this.#nudge || this.#isWaking || !this.#host.isIdle()) return
    const prompt = this.#nudge
    this.#nudge = undefined
    this.#isWaking = true
    try {
      if (this.#host.prepare && !(await this.#host.prepare())) return
      const { context } = await this.event('prompt', { prompt, is_typed: false })
      if (context) await this.#host.wake(prompt, context)
    } catch (error) {
      this.#host.tell(`bus: mail could not wake this session: ${error}`)
    } finally {
      this.#isWaking = false
    }
  }

  /** The resident ends when it has answered all that it was given. */
  close() {
    this.#isClosed = true
    this.#child?.stdin.end()
  }

  #request(kind, fields) {
    const event = { ...this.#host.facts(), hook_event_name: kind, ...fields }
    return { event, replyTool: this.#host.hasTools() ? 'bus_reply' : undefined }
  }

  #spawn(role, options) {
    const stdio = ['pipe', 'pipe', 'ignore']
    const child = spawn(PYTHON, [...RESIDENT, this.#host.name, role], { stdio, ...options })
    child.stdin?.on('error', () => {}) // It has died, which `close` or `error` reports.
    const ended = new Promise(resolve => child.on('close', resolve).on('error', resolve))
    return { child, ended, lines: child.stdout && createInterface({ input: child.stdout }) }
  }

  /** Runs the resident, and again when it ends: ever more slowly, if it dies young. */
  async #keepRunning(pause) {
    if (this.#isClosed) return
    const startedAt = Date.now()
    const { child, ended, lines } = this.#spawn(this.#host.role)
    this.#child = lines && child
    lines?.on('line', line => this.#hear(parsed(line)))
    await ended
    this.#child = this.#nudge = undefined
    this.#hasBooted = false
    for (const giveUp of this.#waiting.values()) giveUp()
    const wait = Date.now() - startedAt > LONGEST_PAUSE_MS ? FIRST_PAUSE_MS : pause
    setTimeout(() => this.#keepRunning(Math.min(2 * wait, LONGEST_PAUSE_MS)), wait).unref()
  }

  #hear(said) {
    this.#hasBooted = true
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

  /** Asks the resident or, if that does not take it, a process that is started for this alone. */
  async #ask(request, timeout) {
    const answer = await this.#askResident(request, timeout)
    if (answer && !answer.declined) return answer
    return this.#once(request, { timeout: TIMEOUT_MS, killSignal: 'SIGKILL' })
  }

  async #once(request, options) {
    const { child, ended, lines } = this.#spawn('once', options)
    let answer = {}
    lines?.on('line', line => (answer = parsed(line)))
    child.stdin?.end(JSON.stringify({ id: 0, ...request }) + '\n')
    await ended
    return answer
  }
}

/** A process that is killed may leave half a line. */
function parsed(line) {
  try {
    return JSON.parse(line)
  } catch {
    return {}
  }
}
