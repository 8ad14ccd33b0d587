// What is on OpenCode's screen, as screen.js tells it from another thread.
const LOOK_TIMEOUT_MS = 5_000

export class View {
  /** `{session}` or `{isHome}`, with `agent`, `model`, `isAuto` and `isUndone` if they show. */
  shown = {}
  #isOpen = false
  #channel = new BroadcastChannel('bus')
  #waiting = []

  constructor(onChange) {
    this.#channel.onmessage = ({ data: { shown, isAnswer, isClosed } }) => {
      this.shown = shown
      this.#isOpen = !isClosed
      if (isAnswer || isClosed) for (const resolve of this.#waiting.splice(0)) resolve(!isClosed)
      else onChange()
    }
    this.#channel.postMessage({ isListening: true })
  }

  /** Brings `shown` up to this moment. Returns false if the screen has not answered. */
  async look() {
    if (!this.#isOpen) return false
    this.#channel.postMessage({ look: true })
    return new Promise(resolve => {
      this.#waiting.push(resolve)
      setTimeout(resolve, LOOK_TIMEOUT_MS, false).unref()
    })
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
