// The extension for Pi. It turns Pi's events into the relay's, and holds no rule of mail.
import { join, resolve } from 'node:path'
import { pathWithBus, Relay, SKILLS, slashCommand, TOOLS } from './relay.js'

const CAUSES = { new: 'clear', reload: 'compact', quit: 'other' }

const asMessage = content => ({ customType: 'bus', content, display: false })
const textOf = content => content.flatMap(part => (part.type === 'text' ? [part.text] : [])).join('\n')

export default function (pi) {
  let relay
  let typed // The `/bus` that the next prompt is the text of.
  let status // Of the last response.
  let last = {} // The model's last message.

  /** Entries go straight into the session. What `sendMessage` queues in a busy one, Esc drops. */
  const added = (event, context) =>
    context
      ? { entries: [...event.entries, { type: 'custom_message', ...asMessage(context) }], continue: true }
      : undefined

  pi.on('session_start', async (event, ctx) => {
    process.env.BUS_PI_PID = `${process.pid}`
    process.env.PATH = pathWithBus(process.env.PATH)
    relay = new Relay({
      name: 'pi',
      role: ctx.hasUI ? 'mod' : 'display',
      facts: () => ({
        session_id: ctx.sessionManager.getSessionId(),
        cwd: ctx.cwd,
        title: pi.getSessionName(),
        command: process.argv.slice(1), // Pi overwrites what `ps` shows.
      }),
      hasTools: () => pi.getActiveTools().includes('bus_reply'),
      isIdle: () => ctx.isIdle(),
      wake: (prompt, context) =>
        pi.sendMessage(asMessage(`${prompt}\n${context}`), { triggerTurn: true, deliverAs: 'steer' }),
      tell: words => ctx.hasUI && ctx.ui.notify(words, 'info'),
      show: ({ unread }) => ctx.hasUI && ctx.ui.setStatus('bus', unread ? `✉ ${unread} unread` : undefined),
    })
    const hasHistory = ctx.sessionManager.getEntries().some(entry => entry.type === 'message')
    const isResumed = event.reason === 'startup' && hasHistory
    await relay.event('start', { source: isResumed ? 'resume' : (CAUSES[event.reason] ?? event.reason) })
  })

  pi.on('session_shutdown', async ({ reason }) => {
    if (reason !== 'reload') await relay?.event('end', { reason: CAUSES[reason] ?? reason })
    relay?.close()
  })

  pi.on('session_compact', () => relay.event('start', { source: 'compact' }))
  pi.on('session_tree', () => relay.event('start', { source: 'compact' })) // It too loses history.
  pi.on('session_info_changed', () => relay?.event('rename'))
  pi.on('resources_discover', () => ({ skillPaths: [SKILLS] }))

  pi.on('before_agent_start', async (event, ctx) => {
    if (event.message?.customType === 'bus') return undefined // Its mail is in it.
    const prompt = typed ?? event.prompt ?? ''
    typed = undefined
    const { context, refusal } = await relay.event('prompt', { prompt, is_typed: 'prompt' in event })
    if (refusal) ctx.abort()
    return context ? { message: asMessage(context) } : undefined
  })

  pi.on('context', ({ messages }) => void relay.asking(messages))
  pi.on('before_provider_request', () => void (status = undefined))
  pi.on('after_provider_response', event => void (status = event.status))

  pi.on('message_end', ({ message }) => {
    if (message.role !== 'assistant') return
    last = message
    const spent = { tokens: message.usage?.totalTokens, cost_usd: message.usage?.cost?.total }
    if (message.stopReason === 'error') return relay.note('error', spent)
    if (message.stopReason === 'aborted') return relay.note('spent', spent)
    const calls = message.content.filter(part => part.type === 'toolCall')
    relay.answered({
      words: textOf(message.content),
      calls: calls.map(call => [call.name, call.arguments]),
      ...spent,
    })
  })

  pi.on('tool_call', async ({ toolName, input }, ctx) => {
    const path = typeof input.path === 'string' ? resolve(ctx.cwd, input.path) : undefined
    if (toolName === 'read' && path === join(SKILLS, 'bus', 'SKILL.md')) {
      await relay.event('skill', { skill: 'bus' })
    } else if (toolName === 'edit' || toolName === 'write') {
      const { refusal } = await relay.event('edit', { path })
      if (refusal) return { block: true, reason: refusal }
    }
    return undefined
  })

  pi.on('turn_end', async (event, ctx) => {
    if (!event.toolResults.length || ctx.signal?.aborted) return undefined
    const tool_output = event.toolResults.map(result => textOf(result.content)).join('\n')
    return added(event, (await relay.event('tools', { tool_output })).context)
  })

  pi.on('agent_before_settle', async event => {
    if (last.stopReason === 'error') {
      await relay.event('failure', { error: { status, words: last.errorMessage } })
      return undefined
    }
    const { context } = await relay.event('stop', { last_assistant_message: textOf(last.content ?? []) })
    return added(event, context)
  })

  pi.on('agent_settled', ({ aborted }) => {
    if (aborted) relay.note('interrupted')
    setTimeout(() => relay.wakeIfIdle())
  })

  for (const { name, id, description, parameters } of TOOLS) {
    const execute = async (call, input) => ({
      content: [{ type: 'text', text: await relay.call(name, input, call) }],
      details: {},
    })
    pi.registerTool({ name: id, label: `bus ${name}`, description, parameters, execute })
  }

  const { description, text } = slashCommand()
  pi.registerCommand('bus', {
    description,
    handler: async (words, ctx) => {
      await ctx.waitForIdle()
      typed = `/bus ${words}`
      pi.sendUserMessage(text.replace('$ARGUMENTS', () => words))
    },
  })
}
