// Where the conversation's turn stands. OpenCode's own status does not say when one has ended:
// a prompt may start none, and after an error it reports `idle` while it still tidies up.
const TIME_TO_START_MS = 10_000
const TIME_TO_TIDY_MS = 2_000
const NEVER_STARTED = { name: 'OpenCode took the prompt, but started no turn' }

export class Turn {
  #state = 'none' // Or starting, running or tidying.
  #error
  #timer
  #onEnd

  /** `onEnd` is given the error that has ended the turn, if one has. */
  constructor(onEnd) {
    this.#onEnd = onEnd
  }

  get isOver() {
    return this.#state === 'none'
  }

  onPrompt() {
    if (this.#state === 'running') return
    this.#error = undefined
    this.#become('starting', TIME_TO_START_MS)
  }

  onError(error) {
    if (!this.isOver) this.#error ??= error
  }

  /** An overflow is an error that OpenCode gets over by itself. */
  onCompacted() {
    this.#error = undefined
  }

  /** A person's `!` command makes OpenCode busy too, but that is no turn. */
  onBusy() {
    if (this.#state === 'starting') this.#become('running')
  }

  onIdle() {
    if (this.#state === 'running' && this.#error) this.#become('tidying', TIME_TO_TIDY_MS)
    else if (this.#state === 'running' || this.#state === 'tidying') this.#end()
  }

  /** Stops following the turn. An error that is known is still reported. */
  leave() {
    if (this.#error && !this.isOver) this.#end()
    this.#become('none')
  }

  #become(state, timeLimit) {
    this.#state = state
    clearTimeout(this.#timer)
    if (timeLimit) this.#timer = setTimeout(() => this.#end(), timeLimit)
  }

  #end() {
    const error = this.#error ?? (this.#state === 'starting' ? NEVER_STARTED : undefined)
    this.#become('none')
    this.#onEnd(error)
  }
}
