// Offers OpenCode's dialogs to bus while they are on screen. Whichever answers first decides.
export class Dialogs {
  #conversation
  #open = new Map()

  constructor(conversation) {
    this.#conversation = conversation
  }

  onPermission(folder, asked) {
    const { permission, patterns, metadata } = asked
    const isSaid = patterns.every(each => each === '*' || metadata.command?.includes(each))
    const tool_input = isSaid ? metadata : { ...metadata, patterns }
    this.#offer(folder, 'permission', asked, { tool_name: permission, tool_input }, reply =>
      reply.allows ? { reply: 'once' } : { reply: 'reject', message: reply.refusal },
    )
  }

  onQuestion(folder, asked) {
    const { questions } = asked
    this.#offer(folder, 'question', asked, { tool_name: 'question', questions }, reply => ({
      answers: questions.map(() => [reply.refusal]),
    }))
  }

  close(id) {
    this.#open.get(id)?.waiting.abort()
    this.#open.delete(id)
  }

  /** A turn that is stopped takes its dialogs with it, and OpenCode does not say so. */
  closeAllOf(session) {
    for (const [id, { sessionID }] of this.#open) if (sessionID === session) this.close(id)
  }

  #offer(folder, kind, { id, sessionID }, fields, bodyOf) {
    const waiting = new AbortController()
    const place = this.#conversation.placeOf(sessionID)
    const pass = async reply => {
      const isAnswered = this.#open.delete(id) && (reply.allows || reply.refusal)
      if (isAnswered) await folder.answer(kind, id, bodyOf(reply))
    }
    this.#open.set(id, { sessionID, waiting })
    this.#conversation.relay
      .dialog({ ...place, ...fields }, waiting.signal)
      .then(pass)
      .catch(error => folder.tell(`bus: the dialog could not be answered: ${error}`))
  }
}
