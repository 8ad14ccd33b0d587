// Adds to OpenCode's settings as it loads them. Nothing is written to the user's files.
import { execFileSync } from 'node:child_process'
import { SKILLS, slashCommand } from './relay.js'

const PYTHON = "@PYTHON@" // `bus install` fills this in.
const NARROW = ['-I', '-c', 'from bus.hosts.opencode.narrowing import main; main()']

export function configure(settings, { isHeadless, isServer }) {
  if (process.env.BUS_OPENCODE_ASKS || process.env.BUS_OPENCODE_KEEPS) narrow(settings)
  if (isHeadless && process.env.BUS_CHILD) {
    // Or a refused call would end the turn before the model could report it.
    settings.experimental = { continue_loop_on_deny: true, ...settings.experimental }
  }
  settings.skills = { ...settings.skills, paths: [...(settings.skills?.paths ?? []), SKILLS] }
  if (isServer) return
  const { description, text } = slashCommand()
  settings.command = { bus: { description, template: text }, ...settings.command }
}

/** Holds a child within its parent's permissions. If that fails, it may do nothing. */
function narrow(settings) {
  const agents = Object.entries((settings.agent ??= {}))
  const input = JSON.stringify({
    permission: settings.permission ?? {},
    agents: Object.fromEntries(agents.map(([name, agent]) => [name, agent.permission ?? {}])),
    servers: Object.keys(settings.mcp ?? {}),
  })
  for (const holder of [settings, ...Object.values(settings.agent)]) {
    holder.permission = { '*': 'deny' }
  }
  const narrowed = JSON.parse(execFileSync(PYTHON, NARROW, { input, env: process.env }))
  settings.permission = narrowed.permission
  for (const [name, permission] of Object.entries(narrowed.agents)) {
    settings.agent[name] = { ...settings.agent[name], permission }
  }
}
