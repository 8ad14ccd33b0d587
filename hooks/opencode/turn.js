// Where the conversation's turn stands. OpenCode's own status does not say when one has ended:
// a prompt may start none, and after an error it reports `idle` while it still tidies up.
const TIME_TO_START_MS = 20_000
const TIME_TO_TIDY_MS = 2_000
const NEVER_STARTED = { name: 'OpenCode took the prompt, but started no turn' }

export class Turn {
  #state = 'none' // Or starting, running or tidying.
  #isOverdue = false // It was given up, but may yet start.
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
    if (this.#state === 'starting' || this.#isOverdue) this.#become('running')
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
    this.#isOverdue = false
    clearTimeout(this.#timer)
    if (timeLimit) this.#timer = setTimeout(() => this.#end(), timeLimit)
  }

  #end() {
    const isOverdue = this.#state === 'starting'
    const error = this.#error ?? (isOverdue ? NEVER_STARTED : undefined)
    this.#become('none')
    this.#isOverdue = isOverdue
    this.#error = undefined
    this.#onEnd(error)
  }
}
