// Where the person is. It is mirrored in the address, so that a reload and Back keep it.

import { keep, kept } from "./kept.js";
import { state, update } from "./state.js";

const FILTERS = { search: "", agent: "", project: "", hours: 12 };
const OPEN = { pane: "jobs", tab: "cards", thread: 0, approval: 0, peek: "", answer: 0, card: "", below: "", read: 0, dialog: "" };
const DEFAULTS = { ...FILTERS, ...OPEN };

let hasMoved = Boolean(location.hash);

function parse(query, fields = DEFAULTS) {
  const given = new URLSearchParams(query);
  const read = ([name, usual]) => [name, (typeof usual === "number" ? Number(given.get(name)) : given.get(name)) || usual];
  return Object.fromEntries(Object.entries(fields).map(read));
}

function arrive(changes, method) {
  const place = { ...state.place, ...changes };
  const query = new URLSearchParams(Object.entries(place).filter(([name, value]) => value !== DEFAULTS[name])).toString();
  hasMoved = true;
  history[method](null, "", query ? `#${query}` : location.pathname);
  update({ place });
  keep("place", query);
}

/** A step that Back takes back. */
export const go = (changes) => arrive(changes, "pushState");

/** A change that Back leaves alone. */
export const adjust = (changes) => arrive(changes, "replaceState");

export const start = () => update({ place: parse(location.hash.slice(1)) });

/** Goes to where the person last was, or else to `instead`, unless the address or the person has chosen a place. */
export function resume(instead) {
  if (!hasMoved && (instead || kept("place"))) adjust(instead || parse(kept("place")));
}

addEventListener("popstate", () => adjust(parse(location.hash.slice(1), OPEN)));

/** A card that is open already stays below it. */
export const openCard = (key) => go({ card: String(key), below: `${state.place.card} ${state.place.below}`.trim() });

export function closeCard() {
  const [card, ...rest] = state.place.below.split(" ");
  adjust({ card, below: rest.join(" ") });
}

/** Shows the whole of a dialog's call or of held mail, to be approved or denied. */
export const review = (id) => go({ approval: Number(id) });

export const peekAt = (agent) => go({ peek: agent });

/** Opens a thread at this message. With `answer`, the box below it answers that one. */
export const openThread = (thread, answer = 0) => go({ pane: "talk", card: "", below: "", thread, answer });
