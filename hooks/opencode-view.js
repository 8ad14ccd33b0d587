// What is on OpenCode's screen, as opencode-screen.js tells it from another thread.
const LOOK_TIMEOUT_MS = 5_000

export class View {
  /** `{session}` or `{isHome}`, with `agent`, `model`, `isAuto` and `isUndone` if they show. */
  shown = {}
  isOpen = false
  #channel = new BroadcastChannel('bus')
  #onAnswer

  constructor(onChange) {
    this.#channel.onmessage = ({ data: { shown, isAnswer, isClosed } }) => {
      this.shown = shown
      this.isOpen = !isClosed
      if (isAnswer) this.#onAnswer?.(true)
      else onChange()
    }
    this.#channel.postMessage({ isListening: true })
  }

  /** Brings `shown` up to this moment. Returns false if the screen has not answered. */
  async look() {
    if (!this.isOpen) return false
    const answered = new Promise(resolve => (this.#onAnswer = resolve))
    const timer = setTimeout(this.#onAnswer, LOOK_TIMEOUT_MS, false)
    this.#channel.postMessage({ look: true })
    return answered.finally(() => clearTimeout(timer))
  }

  open(session) {
    this.shown = { ...this.shown, isHome: false, session }
    this.#channel.postMessage({ open: session })
  }

  announce(news) {
    if (news) this.#channel.postMessage({ news })
  }

  close() {
    this.#channel.close()
  }
}
