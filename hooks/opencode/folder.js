// The calls to OpenCode's server. It keeps its agents and its dialogs apart for each folder.
export class Folder {
  #client
  #agents
  #parents = new Map()

  constructor(client, path) {
    this.#client = client
    this.path = path
  }

  /** Returns the agent of that name, which the screen shows with capitals. */
  async agent(name) {
    this.#agents ??= (await this.#client.app.agents({ throwOnError: true })).data
    const isAlike = each => each.name.toLowerCase() === name?.toLowerCase()
    return this.#agents.find(each => each.name === name) ?? this.#agents.find(isAlike)
  }

  async isSubagent(id) {
    if (!this.#parents.has(id)) {
      this.#parents.set(id, (await this.#client.session.get({ path: { id } })).data?.parentID)
    }
    return Boolean(this.#parents.get(id))
  }

  async lastPrompt(id) {
    const { data = [] } = await this.#client.session.messages({ path: { id } })
    return data.findLast(({ info }) => info.role === 'user')?.info
  }

  /** Returns its id. */
  async newConversation() {
    return (await this.#client.session.create({ body: {}, throwOnError: true })).data.id
  }

  /** Returns before the turn starts, and also if none will. */
  prompt(id, body) {
    return this.#client.session.promptAsync({ path: { id }, body, throwOnError: true })
  }

  /** `kind` is permission or question. The client that plugins get has no method for either. */
  answer(kind, id, body) {
    return this.#client._client.post({ url: `/${kind}/${id}/reply`, body, throwOnError: true })
  }

  tell(message) {
    this.#client.tui.showToast({ body: { message, variant: 'info' } }).catch(() => {})
  }
}
