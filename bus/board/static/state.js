// All that the page knows. The DOM is drawn from this, and is never read back for a target.

import { keepingFocus } from "./dom.js";

export const state = {
  // The latest of each section that the server sends: bus/board/views.py.
  agents: [],
  queues: [],
  needs: null,
  approvals: {}, // By id. Null if the board runs inside an agent's session.
  cards: null,
  counts: null,
  work: null,
  plans: null,
  night: null,
  reviews: null,
  projects: [],
  card: null,
  threads: null,
  matches: null,
  thread: null,
  problem: null,

  connection: "connecting", // Or live, lost or refused.
  place: {}, // What is open, searched for and filtered: place.js.
  lengths: { cards: 50, needs: 50, messages: 100, thread_length: 100 },
  kept: {}, // Drafts and preferences, which outlast the page: kept.js.
  hasFailedToSave: false,
  sending: {}, // For each draft: whether it is on its way, or why it was refused.
  dragged: null, // The card in hand, as it was when it was lifted.
  opened: {}, // The open card's last version, and what has been chosen for it.
  reading: null, // The message in the wide view.
  reviewing: null, // The approval on screen, as it was when it was opened.
  peeking: null, // The last look at an agent.
  question: null, // What the person is being asked to confirm.
};

const watchers = [];

/** Calls `show` whenever one of these parts of the state is updated. */
export function watch(names, show) {
  watchers.push([names.split(" "), show]);
}

export function update(changes) {
  Object.assign(state, changes);
  keepingFocus(() => {
    for (const [names, show] of watchers) if (names.some((name) => name in changes)) show();
  });
}

export const lengthen = (name, most) =>
  update({ lengths: { ...state.lengths, [name]: Math.min(state.lengths[name] * 3, most) } });

export const liveAgents = () => state.agents.filter((agent) => agent.status === "live");
