// The extension for Pi. It turns Pi's events into the relay's, and holds no rule of mail.
import { homedir } from 'node:os'
import { resolve } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { pathWithBus, Relay, SKILLS, slashCommand, TOOLS } from './relay.js'

const CAUSES = { new: 'clear', reload: 'compact', quit: 'other' }
const TIME_TO_START_MS = 5_000

// The mailbox is the process's. A session that starts while another has it is a subagent.
const IS_TAKEN = Symbol.for('bus.mailbox')

export default function (pi) {
  const session = { relay: undefined } // A subagent's has none.
  const on = (name, handler) => pi.on(name, (event, ctx) => session.relay && handler(event, ctx))

  followSession(pi, session)
  followPrompts(pi, on, session)
  followTurns(on, session)
  addTools(pi, session)

  // For a child, which gets no tool that a setting or an extension has turned off here.
  on('tool_call', () => void (process.env.BUS_PI_TOOLS = pi.getActiveTools().join()))

  pi.on('resources_discover', () => ({ skillPaths: [SKILLS] }))
  pi.on('project_trust', ({ cwd }) => {
    const decisions = JSON.parse(process.env.BUS_PI_TRUST ?? '{}') // For a child's worktree.
    return { trusted: decisions[cwd] ?? 'undecided' }
  })
}

function followSession(pi, session) {
  let isEnding = false

  pi.on('session_start', async ({ reason }, ctx) => {
    if (globalThis[IS_TAKEN]) return
    globalThis[IS_TAKEN] = true
    process.env.PI_CODING_AGENT ??= 'true' // A program that embeds Pi does not set it.
    process.env.BUS_PI_PID = `${process.pid}`
    process.env.PATH = pathWithBus(process.env.PATH)
    session.relay = new Relay({
      name: 'pi',
      role: ctx.hasUI ? 'mod' : 'display',
      facts: () => ({
        session_id: ctx.sessionManager.getSessionId(),
        cwd: ctx.cwd,
        title: pi.getSessionName(),
        tools: pi.getActiveTools(),
        command: process.argv.slice(1), // Pi overwrites what `ps` shows.
      }),
      hasTools: () => pi.getActiveTools().includes('bus_reply'),
      isIdle: () => !isEnding && ctx.isIdle(),
      wake: (prompt, mail) => pi.sendMessage(hidden(`${prompt}\n${mail}`), { triggerTurn: true }),
      tell: words => ctx.ui.notify(words, 'info'),
      show: ({ unread }) => ctx.ui.setStatus('bus', unread ? `✉ ${unread} unread` : undefined),
    })
    const source = reason === 'startup' ? causeOfStartup(ctx) : (CAUSES[reason] ?? reason)
    await session.relay.event('start', { source })
  })

  pi.on('session_info_changed', async () => void (await session.relay?.event('rename')))

  pi.on('session_shutdown', async ({ reason }) => {
    if (!session.relay || isEnding) return
    isEnding = true
    if (reason !== 'reload') await session.relay.event('end', { reason: CAUSES[reason] ?? reason })
    session.relay.close()
    globalThis[IS_TAKEN] = false
  })
}

/** A fork keeps the title of its original, and must not claim that name. One of its own it may. */
function causeOfStartup(ctx) {
  const has = (...flags) => flags.some(flag => process.argv.includes(flag))
  if (has('--fork')) return has('--name', '-n') ? 'startup' : 'fork'
  const hasHistory = ctx.sessionManager.getEntries().some(entry => entry.type === 'message')
  return hasHistory ? 'resume' : 'startup'
}

function followPrompts(pi, on, session) {
  const { description, text } = slashCommand()
  let command // The last `/bus`: its words, and the text that it has sent as a prompt.
  let input = {} // The fields of the prompt that is about to start a turn.

  pi.registerCommand('bus', {
    description,
    handler: async (words, ctx) => {
      command = { words, text: text.replace('$ARGUMENTS', () => words) }
      pi.sendUserMessage(command.text, { deliverAs: 'followUp' })
      if (ctx.hasUI) return
      // A headless run exits when this returns, and Pi does not say whether a turn will follow.
      const giveUp = Date.now() + TIME_TO_START_MS
      while (ctx.isIdle() && Date.now() < giveUp) await delay(10)
      await ctx.waitForIdle()
    },
  })

  on('input', async event => {
    const isCommand = command && event.source === 'extension' && event.text.includes(command.text)
    const words = isCommand ? command.words : event.text.match(/^\/skill:bus( .*|)$/s)?.[1]
    input = { is_typed: isCommand || event.source !== 'extension' }
    if (words === undefined) return
    input.prompt = `/bus ${words}`
    // A prompt that is queued behind a running turn starts none of its own.
    if (event.streamingBehavior) await session.relay.event('skill', { skill: 'bus', prompt: words })
  })

  on('before_agent_start', async (event, ctx) => {
    if (event.message?.customType === 'bus') return undefined // A wake has its mail in it.
    const fields = event.messageType === 'user' ? { prompt: event.prompt, ...input } : {}
    const { context, refusal } = await session.relay.event('prompt', fields)
    if (refusal) {
      ctx.ui.notify(refusal, 'info')
      ctx.abort()
    }
    return context ? { message: hidden(context) } : undefined
  })
}

function followTurns(on, session) {
  const report = (kind, fields) => session.relay.event(kind, fields)
  let request // What the model is sent, after all the changes that this extension can see.
  let status // Of the last response.
  let last = { content: [] } // The model's last message.
  let hasForgotten = false

  /** In a turn this waits for the model's next answer, or mail on its way would count as lost. */
  async function reportForgetting() {
    if (!hasForgotten) return
    hasForgotten = false
    await report('start', { source: 'compact' })
  }

  async function onSummary(entry, isInTurn) {
    if (entry?.usage) session.relay.note('spent', spending(entry))
    hasForgotten = true
    if (!isInTurn) await reportForgetting()
  }

  on('session_compact', event => onSummary(event.compactionEntry, event.reason !== 'manual'))
  on('session_tree', event => onSummary(event.summaryEntry, false))

  // Not every provider shows its payload.
  on('context_with_system', ({ messages }) => void ([request, status] = [messages, undefined]))
  on('before_provider_request', ({ payload }) => void (request = payload))
  on('after_provider_response', event => void (status = event.status))

  on('message_start', ({ message }) => {
    if (message.role === 'assistant') session.relay.asking(request ?? [])
  })

  on('message_end', ({ message }) => {
    if (message.role === 'assistant') noteResponse(session.relay, (last = message))
    else if (message.usage) session.relay.note('spent', spending(message)) // A tool's own.
  })

  on('tool_call', async ({ toolName, input }, ctx) => {
    if (typeof input.path !== 'string') return undefined
    if (toolName === 'read' && input.path.endsWith('/skills/bus/SKILL.md')) {
      await report('skill', { skill: 'bus' })
    } else if (toolName === 'edit' || toolName === 'write') {
      const { refusal } = await report('edit', { path: absolute(input.path, ctx.cwd) })
      if (refusal) return { block: true, reason: refusal }
    }
    return undefined
  })

  // Pi asks nothing itself, but another extension may.
  on('ui_prompt_start', async ({ kind, title }, ctx) => {
    if (!ctx.isIdle()) await report('unanswered_dialog', { call: title ?? `a ${kind} dialog` })
  })

  on('turn_end', async (event, ctx) => {
    if (!event.toolResults.length || ctx.signal?.aborted) return undefined
    await reportForgetting()
    const tool_output = event.toolResults.map(textOf).join('\n')
    return adding(event, await report('tools', { tool_output }))
  })

  on('agent_before_settle', async event => {
    if (last.stopReason !== 'error') {
      return adding(event, await report('stop', { last_assistant_message: textOf(last) }))
    }
    await report('failure', { error: { status, words: last.errorMessage } })
    return undefined
  })

  on('agent_settled', async ({ aborted }) => {
    if (aborted) session.relay.note('interrupted')
    await reportForgetting()
    setTimeout(() => session.relay.wakeIfIdle())
  })
}

function noteResponse(relay, message) {
  if (message.stopReason === 'error') return relay.note('error', spending(message))
  if (message.stopReason === 'aborted') return relay.note('spent', spending(message))
  const calls = message.content.filter(part => part.type === 'toolCall')
  return relay.answered({
    words: textOf(message),
    calls: calls.map(call => [call.name, call.arguments]),
    ...spending(message),
  })
}

function addTools(pi, session) {
  for (const { name, id, description, parameters } of TOOLS) {
    async function execute(call, input) {
      if (!session.relay) throw new Error(`bus: use the \`bus ${name}\` command here instead`)
      const text = await session.relay.call(name, input, call)
      return { content: [{ type: 'text', text }], details: {} }
    }
    pi.registerTool({ name: id, label: `bus ${name}`, description, parameters, execute })
  }
}

/** Entries go straight into the session. What `sendMessage` queues in a busy one, Esc drops. */
function adding({ entries }, { context }) {
  if (!context) return undefined
  return { entries: [...entries, { type: 'custom_message', ...hidden(context) }], continue: true }
}

function hidden(content) {
  return { customType: 'bus', content, display: false }
}

function textOf({ content }) {
  return content.flatMap(part => (part.type === 'text' ? [part.text] : [])).join('\n')
}

function spending({ usage }) {
  return { tokens: usage?.totalTokens, cost_usd: usage?.cost?.total }
}

/** As Pi's own tools read a path. */
function absolute(path, cwd) {
  if (path.startsWith('file://')) return fileURLToPath(path)
  return resolve(cwd, path.replace(/^~(?=\/|$)/, homedir))
}
