// Reports what happens within a turn: each request, its answer and cost, and each call of a tool.
import { resolve } from 'node:path'

const EDITS = ['edit', 'write', 'apply_patch']
const PATCHED = /^\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.+)$/gm
const REFUSED = /The user (rejected permission|has specified a rule)/

function pathsOf({ filePath, patchText = '' }) {
  return filePath ? [filePath] : [...`${patchText}`.matchAll(PATCHED)].map(found => found[1].trim())
}

export class Steps {
  #conversation
  #relay
  #noted = new Set() // OpenCode sends a part again at each change.
  #callers = new Set() // The conversations whose models have called a tool.
  #awaited // The id of the last message in a request that has no answer yet.
  #isSummaryNext = false
  #isInSummary = false

  constructor(conversation) {
    this.#conversation = conversation
    this.#relay = conversation.relay
  }

  /** A summary's request looks like any other, but the model that works never sees it. */
  async beforeSummary(session) {
    if (session !== this.#conversation.id) return
    await this.#conversation.inOrder()
    this.#awaited = undefined
    this.#isSummaryNext = this.#isInSummary = true
  }

  async beforeRequest(messages) {
    await this.#conversation.inOrder()
    const { info, parts } = messages.at(-1) ?? {}
    if (process.env.BUS_CHILD && info?.role === 'assistant') {
      // A step's cost is known only now, and a cap holds back the request until it is counted.
      parts.forEach(part => this.#count(part))
      await this.#relay.event('tools', { subagent_id: info.sessionID })
    } else if (process.env.BUS_CHILD) {
      // Its tools run before the step's cost is known, and a cap stops a child that has given none.
      this.#relay.note('spent', { cost_usd: 0 })
    }
    if (info && info.sessionID !== this.#conversation.id) return
    this.#isInSummary = this.#isSummaryNext
    this.#isSummaryNext = false
    if (this.#isInSummary) return
    this.#awaited = info?.id
    this.#relay.asking(messages)
  }

  onPart(part) {
    this.#count(part)
    if (part.type === 'tool' && REFUSED.test(part.state.error) && this.#isNew(part)) {
      this.#relay.note('denied', { calls: [[part.tool, part.state.input]] })
    }
    if (part.sessionID !== this.#conversation.id || this.#isInSummary) return
    const isSpeech = part.type === 'text' && part.time?.end && !part.synthetic && part.text
    if ((isSpeech || part.type === 'step-finish') && part.messageID > this.#awaited) this.#answer()
    if (isSpeech) this.#relay.note('words', { words: (this.#conversation.lastWords = part.text) })
  }

  /** One in the background counts too. A person's `!` command in a new conversation does not. */
  isSubagent(session) {
    return session !== this.#conversation.id && this.#callers.has(session)
  }

  async beforeTool(folder, { tool, sessionID }, args) {
    this.#callers.add(sessionID)
    const place = this.#conversation.placeOf(sessionID)
    if (!place.subagent_id) {
      this.#answer()
      this.#relay.note('words', { calls: [[tool, args]] })
      if (tool === 'skill') await this.#relay.event('skill', { skill: args.name })
    }
    for (const name of EDITS.includes(tool) ? pathsOf(args) : []) {
      const path = resolve(folder.path, name)
      const { refusal } = await this.#relay.event('edit', { ...place, path })
      if (refusal) throw new Error(refusal)
    }
  }

  /** Adds the mail to a result, which has `output` or, from an MCP server, `content`. */
  async afterTool({ sessionID }, result) {
    const output = result?.output ?? result?.content?.flatMap(each => each.text ?? []).join('\n')
    if (typeof output !== 'string') return
    const place = this.#conversation.placeOf(sessionID)
    const { context } = await this.#relay.event('tools', { ...place, tool_output: output })
    if (context && 'output' in result) result.output += `\n\n${context}`
    else if (context) result.content.unshift({ type: 'text', text: context }) // Its end may be cut.
  }

  #answer() {
    if (this.#awaited) this.#relay.answered({})
    this.#awaited = undefined
  }

  #count(part) {
    if (part.type !== 'step-finish' || !this.#isNew(part)) return
    const { input, output, reasoning, cache } = part.tokens
    const tokens = input + output + reasoning + cache.read + cache.write
    this.#relay.note('spent', { cost_usd: part.cost, tokens })
  }

  #isNew({ id }) {
    return !this.#noted.has(id) && Boolean(this.#noted.add(id))
  }
}
