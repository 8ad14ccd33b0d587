// The part of the OpenCode plugin that runs beside its screen. Only here is it known which
// conversation is shown and which agent is chosen, so this tells view.js.
const LOOK_EVERY_MS = 100 // Both can be read, but not watched.
const DOT = '·'

function labelsIn(node) {
  if (node.editBuffer) return []
  const own = node.plainText?.trim()
  return own ? [own] : (node.getChildren?.() ?? []).flatMap(labelsIn)
}

/** Reads the line under the prompt: "Plan auto · Model Provider". The API does not tell this. */
function choicesUnder(input, providers) {
  const labels = input?.parent && !input.isDestroyed ? labelsIn(input.parent) : []
  const dot = labels.indexOf(DOT)
  if (dot < 1) return undefined
  const provider = providers.find(each => each.name === labels[dot + 2])
  const models = Object.values(provider?.models ?? {}).filter(each => each.name === labels[dot + 1])
  const variant = labels[dot + 3] === DOT ? labels[dot + 4] : undefined
  const model = models.length === 1 && { providerID: provider.id, modelID: models[0].id, variant }
  return { agent: labels[0], isAuto: labels[1] === 'auto', model: model || undefined }
}

export default {
  id: 'bus',
  async tui(api) {
    const channel = new BroadcastChannel('bus')
    // A resumed OpenCode shows its home screen until it has found the conversation.
    let isResuming = process.argv.some(word => /^(-c|-s|--continue|--session)(=|$)/.test(word))
    let prompt // The input line, which keeps its choices while a menu has the focus.
    let told

    function look() {
      const { name, params } = api.route.current
      const session = name === 'session' && api.state.session.get(params.sessionID)
      if (session) isResuming = false
      const focused = api.renderer.currentFocusedRenderable
      if (focused?.editBuffer && choicesUnder(focused, [])) prompt = focused
      const choices = choicesUnder(prompt, api.state.provider)
      if (name === 'home' && !isResuming) return { isHome: true, ...choices }
      if (!session || session.parentID) return {}
      return { session: session.id, isUndone: Boolean(session.revert), ...choices }
    }

    function tell(isAnswer = false) {
      const shown = look()
      const isNew = JSON.stringify(shown) !== told
      told = JSON.stringify(shown)
      if (isNew) channel.postMessage({ shown })
      if (isAnswer) channel.postMessage({ shown, isAnswer })
    }

    channel.onmessage = ({ data }) => {
      if (data.isListening) told = undefined
      if (data.look) tell(true)
      if (data.open) api.route.navigate('session', { sessionID: data.open })
      if (data.news) api.ui.toast({ message: `✉ ${data.news}` })
    }
    const timer = setInterval(tell, LOOK_EVERY_MS)
    api.lifecycle.onDispose(() => {
      clearInterval(timer)
      channel.postMessage({ shown: {}, isClosed: true })
      channel.close()
    })
  },
}
