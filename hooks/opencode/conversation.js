// Follows the conversation that has the mailbox, and starts its turns while it is on screen.
import { randomUUID } from 'node:crypto'
import { Turn } from './turn.js'
import { View } from './view.js'
import { Relay } from './relay.js'

const HOME = 'home-' // Starts the id that stands for the home screen's empty conversation.

const hidden = text => ({ type: 'text', text, synthetic: true })

/** A person may be halfway round with Tab, so a wake never leaves plan and never enters build. */
const agentForAWake = (last, chosen) =>
  last && (last === 'plan' || chosen === 'build') ? last : chosen

export class Conversation {
  id
  lastWords = ''
  relay
  #folder
  #folders = new Set()
  #view = new View(() => this.inOrder(() => this.#follow()))
  #turn = new Turn(error => this.inOrder(() => this.#onTurnEnd(error)))
  #busy = new Set() // Every conversation that OpenCode is at work on.
  #last = {} // The agent and the model of the last prompt.
  #command // The `/bus` whose text the next prompt is.
  #ownContext // What the prompt that this has sent carries.
  #wasUndone = false
  #work = Promise.resolve()

  constructor(folder) {
    this.#folder = folder
    this.relay = new Relay({
      name: 'opencode',
      role: 'display',
      facts: () => ({ session_id: this.id, cwd: this.#folder.path, agent: this.#last.agent }),
      hasTools: () => true,
      isIdle: () => this.#canWake(),
      prepare: () => this.inOrder(() => this.#prepare()),
      wake: (words, context) => this.#wake(words, context),
      tell: words => this.#folder.tell(words),
      show: ({ news }) => this.#view.announce(news),
    })
  }

  /** OpenCode waits for no event's handler, so they wait for each other here. */
  inOrder(action = () => {}) {
    return (this.#work = this.#work.then(action).catch(error => this.#folder.tell(`bus: ${error}`)))
  }

  /** Marks an event of a subagent, or of a conversation in the background. Neither gets mail. */
  placeOf(session) {
    return session === this.id ? {} : { subagent_id: session }
  }

  addFolder(folder) {
    this.#folders.add(folder)
    if (folder.path === this.#folder.path) this.#folder = folder
  }

  /** Returns whether the session has ended. While the screen stays, OpenCode only reloads. */
  async removeFolder(folder) {
    this.#folders.delete(folder)
    if (this.#folders.size || (await this.#view.look())) return false
    await this.inOrder(() => this.#turn.leave())
    await this.inOrder(() => this.id && this.relay.event('end', { reason: 'other' }))
    this.relay.close()
    this.#view.close()
    return true
  }

  onCommand({ command, arguments: words }) {
    this.#command = command === 'bus' ? `/bus ${words}` : undefined
  }

  /** Adds the mail to a prompt's parts. OpenCode's own prompts have only synthetic ones. */
  onPrompt(folder, message, parts) {
    return this.inOrder(async () => {
      const session = message.sessionID
      const isOwn = this.#ownContext && parts.some(part => part.text === this.#ownContext)
      if (isOwn || (await folder.isSubagent(session))) return
      const typed = parts.filter(part => !part.synthetic)
      if (session !== this.id && !typed.length) return
      const prompt = this.#command ?? typed.flatMap(part => part.text ?? []).join('\n')
      this.#folder = folder
      this.#command = undefined
      if (session === this.id) await this.#adopt(message)
      else await this.#enter(session, message, await folder.lastPrompt(session))
      if (this.#wasUndone) await this.#recap()
      const { context } = await this.relay.event('prompt', { prompt, is_typed: typed.length > 0 })
      this.#beginTurn()
      const ids = { id: `${parts.at(-1).id}z`, sessionID: session, messageID: message.id }
      if (context) parts.push({ ...ids, ...hidden(context) })
    })
  }

  onStatus(session, type) {
    if (type === 'idle') this.#busy.delete(session)
    else this.#busy.add(session)
    if (session !== this.id) return
    if (type === 'retry') this.relay.note('error')
    if (type === 'idle') this.#turn.onIdle()
    else this.#turn.onBusy()
    void this.inOrder(() => void this.relay.wakeIfIdle())
  }

  onError(session, error) {
    if (session === this.id) this.#turn.onError(error)
  }

  async onCompacted(session) {
    if (session !== this.id) return
    this.#turn.onCompacted()
    await this.#recap()
  }

  onUndone(session) {
    if (session === this.id) this.#wasUndone = true
  }

  /** Has the model told again of the work that it owes. */
  #recap() {
    this.#wasUndone = false
    return this.relay.event('start', { source: 'compact' })
  }

  /** The screen names no agent while the person types a `!` command. */
  #canWake() {
    const isIdle = this.#turn.isOver && !this.#busy.has(this.id)
    return isIdle && this.#isInView() && Boolean(this.#view.shown.agent)
  }

  /** A prompt after an undo would make it final, so that counts as being away too. */
  #isInView() {
    const { session, isHome, isUndone } = this.#view.shown
    return Boolean(this.id) && (isHome || session === this.id) && !isUndone
  }

  /** Takes the agent and the model for the next turn, and reports what that agent may do. */
  async #adopt({ agent, model }) {
    const rules = (await this.#folder.agent(agent))?.permission
    this.#last = { agent, model }
    this.relay.note('agent', { agent, rules, is_auto: this.#view.shown.isAuto })
  }

  /** Gives the mailbox to a conversation. A new one takes it over, as after a clear. */
  async #enter(session, choices, hasHistory) {
    const source = hasHistory ? 'resume' : this.id ? 'clear' : 'startup'
    this.#turn.leave()
    this.id = session
    this.#wasUndone = false
    await this.#adopt(choices)
    await this.relay.event('start', { source })
    this.#listen()
  }

  /** Joins the bus as soon as the screen shows something, which is before any prompt. */
  async #follow() {
    const { session, isHome, agent } = this.#view.shown
    const isOnHome = !this.id || this.id.startsWith(HOME)
    if (session && isOnHome) {
      const last = await this.#folder.lastPrompt(session)
      if (last) await this.#enter(session, last, true)
    } else if (isHome && agent && !this.id && !process.env.BUS_CHILD) {
      await this.#enter(HOME + randomUUID(), { agent: (await this.#folder.agent(agent))?.name })
    }
    this.#listen()
  }

  #listen() {
    this.relay.setRole(this.#isInView() ? 'mod' : 'display')
    void this.relay.wakeIfIdle()
  }

  /** Looks at the screen just before a turn of its own, and returns whether that may start. */
  async #prepare() {
    if (!(await this.#view.look()) || !this.#canWake()) return false
    const { isHome, agent: label, model } = this.#view.shown
    const chosen = (await this.#folder.agent(label))?.name
    if (!chosen) return false
    const agent = agentForAWake(this.#last.agent, chosen)
    const choices = { agent, model: (agent === chosen && model) || this.#last.model }
    if (isHome) {
      await this.#enter(await this.#folder.newConversation(), choices)
      this.#view.open(this.id)
    } else await this.#adopt(choices)
    return true
  }

  #beginTurn() {
    this.lastWords = ''
    this.#turn.onPrompt()
    if (this.#busy.has(this.id)) this.#turn.onBusy()
  }

  async #wake(words, context) {
    const { agent, model: { variant, ...model } = {} } = this.#last
    const parts = [...(words ? [{ type: 'text', text: words }] : []), hidden(context)]
    this.#ownContext = context
    this.#beginTurn()
    const body = { agent, model: model.modelID ? model : undefined, variant, parts }
    await this.#folder.prompt(this.id, body)
  }

  async #onTurnEnd(error) {
    if (!this.#turn.isOver) return // The person has begun the next.
    if (error?.name === 'MessageAbortedError') this.relay.note('interrupted')
    else if (error) {
      const status = error.name === 'ProviderAuthError' ? 401 : error.data?.statusCode
      const words = error.data?.message ?? error.name
      await this.relay.event('failure', { error: { status, words } })
    } else {
      const canGoOn = !this.#view.shown.isHome && (await this.#prepare())
      const fields = { last_assistant_message: this.lastWords, is_last: !canGoOn }
      const { context } = await this.relay.event('stop', fields)
      // Not awaited, since OpenCode calls `onPrompt` meanwhile.
      if (context) this.#wake('', context).catch(failure => this.#turn.onError(failure))
    }
    void this.relay.wakeIfIdle()
  }
}
