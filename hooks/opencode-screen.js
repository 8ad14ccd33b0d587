// The part of the OpenCode plugin that runs beside its screen. Only here is it known which
// conversation is shown, so this tells opencode.js, which wakes no other.
const LOOK_EVERY_MS = 100 // The route can be read, but not watched.

const descendants = node => (node.getChildren?.() ?? []).flatMap(child => [child, ...descendants(child)])

/** The words around the prompt, which name the chosen agent. No call of the API tells that. */
function promptLabels(root) {
  const inputs = descendants(root).filter(node => node.editBuffer)
  const around = inputs.flatMap(input => descendants(input.parent)).filter(node => !node.editBuffer)
  return around.flatMap(node => node.plainText?.trim().toLowerCase() ?? [])
}

export default {
  id: 'bus',
  async tui(api) {
    const server = new BroadcastChannel('bus')
    let told
    let lastNews
    function current() {
      const { name, params } = api.route.current
      return { isHome: name === 'home', session: name === 'session' ? params.sessionID : undefined }
    }
    function tellOfAChange() {
      const route = current()
      if (JSON.stringify(route) !== told) server.postMessage({ route })
      told = JSON.stringify(route)
    }
    server.onmessage = ({ data: { isListening, look, open, mailbox } }) => {
      if (look) server.postMessage({ route: current(), labels: promptLabels(api.renderer.root) })
      if (open) api.route.navigate('session', { sessionID: open })
      if (isListening) told = undefined
      if (mailbox?.news && mailbox.news !== lastNews) api.ui.toast({ message: `✉ ${(lastNews = mailbox.news)}` })
    }
    const timer = setInterval(tellOfAChange, LOOK_EVERY_MS)
    api.lifecycle.onDispose(() => {
      clearInterval(timer)
      server.close()
    })
  },
}
