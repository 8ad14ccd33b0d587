// The plugin for OpenCode: the hooks that it is given. It holds no rule of mail.
// OpenCode calls `Bus` for each folder that it opens, and again when it reloads its settings.
import { isMainThread } from 'node:worker_threads'
import { Conversation } from './conversation.js'
import { Dialogs } from './dialogs.js'
import { Folder } from './folder.js'
import { configure } from './settings.js'
import { Steps } from './steps.js'
import { pathWithBus, TOOLS } from './relay.js'

// With its full screen, OpenCode runs this in a worker thread.
const isHeadless = isMainThread && process.argv.includes('run')
const isServer = isMainThread && !isHeadless && !process.argv.includes('--mini')

let shared // A process has one mailbox, however many folders it opens.

function start(folder) {
  const conversation = new Conversation(folder)
  return { conversation, steps: new Steps(conversation), dialogs: new Dialogs(conversation) }
}

/** OpenCode applies its permission rules to a plugin's tool only if that asks it to. */
function typedTool({ id, name, description, parameters }, conversation) {
  async function execute(input, { sessionID, callID, ask }) {
    if (sessionID !== conversation.id) throw new Error(`bus: run \`bus ${name}\` here instead`)
    await ask({ permission: id, patterns: ['*'], always: ['*'], metadata: input })
    return conversation.relay.call(name, input, callID)
  }
  return [id, { description, args: parameters.properties, execute }]
}

function forCommands(env, session, isSubagent = false) {
  env.PATH = pathWithBus(env.PATH ?? process.env.PATH)
  env.BUS_OPENCODE_SESSION = session ?? ''
  env.BUS_OPENCODE_IS_SUBAGENT = isSubagent ? '1' : ''
}

export async function Bus({ client, directory }) {
  const config = async settings => configure(settings, { isHeadless, isServer })
  // A server holds many conversations at once, so none of them has the process's mailbox.
  if (isServer) {
    return { config, 'shell.env': async ({ sessionID }, { env }) => forCommands(env, sessionID) }
  }

  const folder = new Folder(client, directory)
  const { conversation, steps, dialogs } = (shared ??= start(folder))
  conversation.addFolder(folder)

  const events = {
    'message.part.updated': ({ part }) => steps.onPart(part),
    'session.error': ({ sessionID, error }) => conversation.onError(sessionID, error),
    'session.status': ({ sessionID, status }) => {
      if (status.type === 'idle') dialogs.closeAllOf(sessionID)
      return conversation.onStatus(sessionID, status.type)
    },
    'session.compacted': ({ sessionID }) => conversation.onCompacted(sessionID),
    'session.updated': ({ info }) => info.revert && conversation.onUndone(info.id),
    'permission.asked': asked => isHeadless || dialogs.onPermission(folder, asked),
    'question.asked': asked => dialogs.onQuestion(folder, asked),
    'permission.replied': ({ requestID }) => dialogs.close(requestID),
    'question.replied': ({ requestID }) => dialogs.close(requestID),
    'question.rejected': ({ requestID }) => dialogs.close(requestID),
  }

  return {
    config,
    tool: Object.fromEntries(TOOLS.map(each => typedTool(each, conversation))),

    // OpenCode takes every argument of a tool that is given as JSON Schema to be required.
    'tool.definition': async ({ toolID }, definition) => {
      const own = TOOLS.find(each => each.id === toolID)
      if (own) definition.jsonSchema = own.parameters
    },

    event: async ({ event: { type, properties } }) => {
      if (events[type]) void conversation.inOrder(() => events[type](properties))
    },

    'shell.env': async ({ sessionID }, { env }) =>
      forCommands(env, conversation.id, steps.isSubagent(sessionID)),
    'command.execute.before': async input => conversation.onCommand(input),
    'chat.message': (_, { message, parts }) => conversation.onPrompt(folder, message, parts),
    'experimental.session.compacting': ({ sessionID }) => steps.beforeSummary(sessionID),
    'experimental.chat.messages.transform': (_, { messages }) => steps.beforeRequest(messages),
    'tool.execute.before': (call, { args }) => steps.beforeTool(folder, call, args),
    'tool.execute.after': (call, result) => steps.afterTool(call, result),

    async dispose() {
      if (await conversation.removeFolder(folder)) shared = undefined
    },
  }
}
