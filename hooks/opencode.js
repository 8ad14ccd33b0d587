// The plugin for OpenCode. It turns OpenCode's events into the relay's, and holds no rule of mail.
// In a terminal it runs in a worker thread, and hears from screen.js which conversation is shown.
import { randomUUID } from 'node:crypto'
import { resolve } from 'node:path'
import { isMainThread } from 'node:worker_threads'
import { pathWithBus, Relay, SKILLS, slashCommand, TOOLS } from './relay.js'

const EDITS = ['edit', 'write', 'multiedit', 'apply_patch']
const PATCHED = /^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$/gm
const LOOK_TIMEOUT_MS = 5_000
const isChild = Boolean(process.env.BUS_CHILD)

/** The mailbox is the process's. `opencode serve` holds many conversations at once, and has none. */
const hasMailbox = !isMainThread || process.argv.includes('run')

export const Bus = async ({ client, directory }) => {
  let id // The conversation that has the mailbox.
  let isMade = false // If not, `id` stands for the empty one of the home screen.
  let shown // The conversation on screen, or 'home'.
  let setup = {} // The agent, model and variant of the last prompt. A wake keeps them.
  let rules // That agent's permissions.
  let isBusy = false
  let typed // The `/bus` that the next prompt is the text of.
  let ending // How the running turn has gone wrong.
  let step = { words: '', calls: [], isAnswered: true }
  let lastWords = ''
  let knownAgents
  let onLook
  let work = Promise.resolve()
  const parents = new Map()
  const counted = new Set()
  const dialogs = new Map()
  const ownPrompts = new Set()

  /** Events are handled in order, though OpenCode waits for none of them. */
  const inOrder = action => {
    const done = work.then(action)
    work = done.catch(error => tell(`bus: ${error}`))
    return done
  }
  const tell = message => void client.tui.showToast({ body: { message, variant: 'info' } }).catch(() => {})
  const post = (url, body) => client._client.post({ url, body, throwOnError: true })
  const agents = () => (knownAgents ??= client.app.agents().then(({ data }) => data ?? []))
  const isInView = () => shown === id || shown === 'home'

  const screen = new BroadcastChannel('bus')
  const relay = new Relay({
    name: 'opencode',
    role: 'display',
    facts: () => ({ session_id: id, cwd: directory, agent: setup.agent, rules }),
    hasTools: () => true,
    isIdle: () => !isBusy && isInView(),
    prepare: () => inOrder(prepare),
    wake,
    tell,
    show: mailbox => screen.postMessage({ mailbox }),
  })

  async function rootOf(session) {
    if (!parents.has(session)) {
      parents.set(session, (await client.session.get({ path: { id: session } })).data?.parentID)
    }
    return parents.get(session) ? rootOf(parents.get(session)) : session
  }

  /** Returns the fields that mark a subagent's event, or nothing for another conversation's. */
  async function within(session) {
    if (session === id) return {}
    return id && session && (await rootOf(session)) === id ? { subagent_id: session } : undefined
  }

  async function adopt({ agent, model, variant = model?.variant }) {
    rules = (await agents()).find(each => each.name === agent)?.permission
    setup = { agent, model: model && { providerID: model.providerID, modelID: model.modelID }, variant }
  }

  /** Gives the mailbox to a conversation. A new one takes it over, as after a clear. */
  async function enter(session, isResumed) {
    const history = (await client.session.messages({ path: { id: session } })).data ?? []
    const prompt = history.findLast(({ info }) => info.role === 'user')
    if (prompt && isResumed) await adopt(prompt.info)
    const source = prompt ? 'resume' : id ? 'clear' : 'startup'
    ;[id, isMade] = [session, true]
    await relay.event('start', { source })
  }

  /** Looks at the screen just before a wake. On the home screen it opens a new conversation. */
  async function prepare() {
    const { route, labels } = await new Promise(resolve => {
      onLook = resolve
      screen.postMessage({ look: true })
      setTimeout(resolve, LOOK_TIMEOUT_MS, { route: {} })
    })
    await follow(route)
    if (!isInView() || isBusy) return false
    // The person may have chosen another agent since their last prompt. Either way, plan stays.
    const names = (await agents()).map(each => each.name)
    const chosen = names.find(name => labels.includes(name.toLowerCase()))
    const agent = setup.agent === 'plan' && shown === id ? 'plan' : (chosen ?? setup.agent)
    if (!agent) throw new Error('it is not known which agent is chosen; type a prompt first')
    await adopt({ ...setup, agent })
    if (shown === 'home') {
      await enter((await client.session.create({ body: {}, throwOnError: true })).data.id, false)
      screen.postMessage({ open: (shown = id) })
    }
    return true
  }

  async function follow(route) {
    shown = route.session ? await rootOf(route.session) : route.isHome ? 'home' : undefined
    if (route.session && !isMade) await enter(shown, true)
    else if (shown === 'home' && !id && !isChild) {
      id = `home-${randomUUID()}`
      await relay.event('start', { source: 'startup' })
    }
    relay.setRole(isInView() ? 'mod' : 'display')
    void relay.wakeIfIdle()
  }
  screen.onmessage = ({ data }) => {
    if (data.labels) onLook?.(data)
    else if (data.route) inOrder(() => follow(data.route)).catch(() => {})
  }
  screen.postMessage({ isListening: true })

  async function prompt(parts) {
    isBusy = true
    ownPrompts.add(parts[0].text)
    const body = { ...setup, parts }
    await client.session.promptAsync({ path: { id }, body, throwOnError: true }).catch(error => {
      isBusy = false
      throw error
    })
  }

  const hidden = text => ({ type: 'text', text, synthetic: true })

  function wake(words, context) {
    return prompt([{ type: 'text', text: words }, hidden(context)])
  }

  /** Notes that the model has answered, once for each request. */
  function noteAnswer() {
    if (!step.isAnswered) relay.answered({})
    step.isAnswered = true
  }

  function count(part) {
    if (counted.has(part.id)) return
    counted.add(part.id)
    const { input, output, reasoning, cache } = part.tokens
    relay.note('spent', { cost_usd: part.cost, tokens: input + output + reasoning + cache.read + cache.write })
  }

  async function onPart(part) {
    const place = await within(part.sessionID)
    if (place && part.type === 'step-finish') count(part)
    if (part.sessionID !== id) return
    if (part.type === 'step-finish') noteAnswer()
    else if (part.type === 'text' && part.time?.end && !part.synthetic) {
      relay.note('words', { words: (lastWords = part.text) })
    }
  }

  async function onIdle() {
    const error = ending
    ;[ending, isBusy] = [undefined, false]
    for (const dialog of dialogs.values()) dialog.abort()
    if (error?.name === 'MessageAbortedError') relay.note('interrupted')
    else if (error) {
      const status = error.name === 'ProviderAuthError' ? 401 : error.data?.statusCode
      await relay.event('failure', { error: { status, words: error.data?.message ?? error.name } })
    } else {
      await relay.event('stop', {
        last_assistant_message: lastWords,
        is_last: true, // Mail that waits starts a turn of its own, as a wake.
      })
    }
    void relay.wakeIfIdle()
  }

  async function onDialog(asked, fields, answer) {
    const place = await within(asked.sessionID)
    if (!place) return
    if (isMainThread) return relay.note('denied', { calls: [[fields.tool_name, fields.tool_input]] })
    const dialog = new AbortController()
    dialogs.set(asked.id, dialog)
    relay
      .dialog({ ...place, ...fields }, dialog.signal)
      .then(reply => dialogs.delete(asked.id) && (reply.allows || reply.refusal) && answer(reply))
      .catch(error => tell(`bus: the dialog could not be answered: ${error}`))
  }

  const handlers = {
    'message.part.updated': ({ part }) => onPart(part),
    'session.error': ({ sessionID, error }) => void (sessionID === id && isBusy && (ending ??= error)),
    'session.compacted': ({ sessionID }) => {
      if (sessionID !== id) return undefined
      ending = undefined // An overflow is what leads to it.
      return relay.event('start', { source: 'compact' })
    },
    'session.status': ({ sessionID, status }) => {
      if (sessionID !== id) return undefined
      if (status.type === 'retry') relay.note('error')
      if (status.type !== 'idle') isBusy = true
      return status.type === 'idle' && isBusy ? onIdle() : undefined
    },
    'permission.asked': asked => {
      const tool_input = { ...asked.metadata, patterns: asked.patterns }
      return onDialog(asked, { tool_name: asked.permission, tool_input }, ({ allows, refusal }) =>
        post(`/permission/${asked.id}/reply`, allows ? { reply: 'once' } : { reply: 'reject', message: refusal }),
      )
    },
    'question.asked': asked =>
      onDialog(asked, { tool_name: 'question', questions: asked.questions }, ({ refusal }) =>
        post(`/question/${asked.id}/reply`, { answers: asked.questions.map(() => [refusal]) }),
      ),
  }
  for (const type of ['permission.replied', 'question.replied', 'question.rejected']) {
    handlers[type] = ({ requestID }) => {
      dialogs.get(requestID)?.abort()
      dialogs.delete(requestID)
    }
  }

  const tool = ({ name, description, parameters }) => ({
    description,
    args: parameters.properties,
    async execute(input, { sessionID, callID }) {
      if (hasMailbox && sessionID !== id) throw new Error(`bus: use the \`bus ${name}\` command here instead`)
      return relay.call(name, input, callID)
    },
  })

  const always = {
    tool: Object.fromEntries(TOOLS.map(each => [each.id, tool(each)])),
    // OpenCode takes every argument of a tool that is given as JSON Schema to be required.
    'tool.definition': async ({ toolID }, output) => {
      const own = TOOLS.find(each => each.id === toolID)
      if (own) output.jsonSchema = own.parameters
    },
    config: async config => {
      const { description, text } = slashCommand()
      config.command = { bus: { description, template: text }, ...config.command }
      config.skills = { ...config.skills, paths: [...(config.skills?.paths ?? []), SKILLS] }
      for (const holder of [config, ...Object.values(config.agent ?? {})]) narrow(holder, holder === config)
    },
    'shell.env': async ({ sessionID }, { env }) => {
      env.PATH = pathWithBus(env.PATH ?? process.env.PATH)
      env.BUS_OPENCODE_SESSION = hasMailbox ? (id ?? '') : (sessionID ?? '')
    },
    dispose: async () => {
      for (const dialog of dialogs.values()) dialog.abort()
      await work
      if (id) await relay.event('end', { reason: 'other' })
      relay.close()
      screen.close()
    },
  }
  if (!hasMailbox) return always

  return {
    ...always,
    event: async ({ event }) => {
      if (handlers[event.type]) inOrder(() => handlers[event.type](event.properties)).catch(() => {})
    },

    'command.execute.before': async input => {
      if (input.command === 'bus') typed = `/bus ${input.arguments}`
    },

    'chat.message': async ({ sessionID }, { message, parts }) => {
      const words = parts.flatMap(part => (part.type === 'text' && !part.synthetic ? [part.text] : [])).join('\n')
      if (ownPrompts.delete(words) || (await rootOf(sessionID)) !== sessionID) return
      await inOrder(async () => {
        await adopt(message)
        if (sessionID !== id) await enter(sessionID, false)
        const fields = { prompt: typed ?? words, is_typed: true }
        ;[typed, isBusy, lastWords] = [undefined, true, '']
        const { context } = await relay.event('prompt', fields)
        const ids = { id: `${parts.at(-1).id}z`, sessionID, messageID: message.id }
        if (context) parts.push({ ...ids, ...hidden(context) })
      })
    },

    'experimental.chat.messages.transform': async (_, { messages }) => {
      const { info, parts } = messages.at(-1) ?? {}
      const place = await within(info?.sessionID)
      if (!place) return
      await work
      if (isChild && info.role === 'assistant') {
        // A step's cost is known only now, and a cap holds back the request until it is counted.
        parts.filter(part => part.type === 'step-finish').forEach(count)
        await relay.event('tools', { subagent_id: info.sessionID })
      }
      if (place.subagent_id) return
      step = { isAnswered: false }
      relay.asking(messages)
    },

    'tool.execute.before': async ({ tool, sessionID }, { args }) => {
      const place = await within(sessionID)
      if (!place) return
      if (sessionID === id) {
        noteAnswer()
        relay.note('words', { calls: [[tool, args]] })
        if (tool === 'skill') await relay.event('skill', { skill: args.name })
      }
      if (!EDITS.includes(tool)) return
      const patched = [...`${args.patchText ?? ''}`.matchAll(PATCHED)].map(found => found[1].trim())
      for (const path of args.filePath ? [args.filePath] : patched) {
        const { refusal } = await relay.event('edit', { ...place, path: resolve(directory, path) })
        if (refusal) throw new Error(refusal)
      }
    },

    'tool.execute.after': async ({ sessionID }, result) => {
      const place = await within(sessionID)
      if (!place || typeof result?.output !== 'string') return // An MCP tool's has another shape.
      const { context } = await relay.event('tools', { ...place, tool_output: result.output })
      if (context) result.output += `\n\n${context}`
    },
  }
}

/**
 * Makes a child ask before it uses what `bus delegate` has listed, where the user's settings would
 * allow all of it. Their own rules come later, and so still decide.
 */
function narrow(holder, isTop) {
  const asks = (process.env.BUS_OPENCODE_ASKS ?? '').split(',').filter(Boolean)
  if (!asks.length || !(isTop || holder.permission)) return
  const asObject = value => (typeof value === 'string' ? { '*': value } : (value ?? {}))
  const tighten = rules =>
    Object.fromEntries(Object.entries(asObject(rules)).map(([what, action]) => [what, what === '*' && action === 'allow' ? 'ask' : action]))
  const own = asObject(holder.permission)
  const narrowed = isTop ? Object.fromEntries(asks.map(name => [name, 'ask'])) : {}
  for (const [name, rules] of Object.entries(own)) {
    const isKept = !asks.includes(name) && name !== '*'
    const before = narrowed[name] ? { '*': 'ask' } : {}
    delete narrowed[name]
    narrowed[name] = isKept ? rules : { ...before, ...tighten(rules) }
  }
  holder.permission = narrowed
}
