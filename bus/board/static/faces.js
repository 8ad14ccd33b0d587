// How a card looks, in a column, in a plan and in another card.

import { age, count, dollars, duration, el, tag, who } from "./dom.js";
import { state } from "./state.js";

/** For each state: its name, and its tone. */
const STATES = {
  new: ["ready", "plain"],
  parked: ["parked", "pending"],
  waiting: ["waiting", "plain"],
  withheld: ["held for approval", "pending"],
  started: ["not read yet", "pending"],
  asked: ["asked", "pending"],
  assigned: ["starting", "busy"],
  claimed: ["in progress", "busy"],
  checking: ["checking", "busy"],
  done: ["done", "done"],
  failed: ["failed", "failed"],
  expired: ["expired", "pending"],
  cancelled: ["cancelled", "plain"],
  pending: ["pending", "plain"],
  in_progress: ["in progress", "busy"],
  completed: ["done", "done"],
};
const TROUBLES = { blocked: ["blocked", "failed"], limited: ["outage", "pending"], exited: ["agent exited", "failed"] };

export const number = (card) => (card.kind === "task" ? `task ${card.key.split(":").at(-1)}` : `#${card.key}`);
export const owner = (card) => who(card.agent) ?? (card.queue ? `queue ${card.queue}` : "no agent yet");
export const hasNobody = (card) => !card.queue && (!card.agent || card.is_agent_gone);
export const hasEnded = (card) => card.column === "completed" || card.column === "cancelled";

/** Adds what its agent is doing, which the card itself does not hold. */
export function withWorker(card) {
  const agent = card.agent_id && state.agents.find(({ agent_id }) => agent_id === card.agent_id);
  const doing = agent?.status === "dead" ? "exited" : agent?.activity;
  const isAtWork = card.column === "in_progress" && card.state !== "checking";
  const isStuck = isAtWork || (card.column === "pending" && doing === "exited");
  return { ...card, trouble: isStuck && doing in TROUBLES ? doing : null, is_agent_gone: doing === "exited" };
}

/** Returns the words and the tone of the most telling thing about it. */
export function status(card) {
  if (card.trouble) return TROUBLES[card.trouble];
  if (card.failed_with) return [`not run, for #${card.failed_with}`, "plain"];
  if (card.state === "new" && card.waits_for) return ["no worker", "pending"];
  if (card.state === "new" && !card.queue) return ["sent", "plain"];
  if (card.after.length) return [`after ${card.after.slice(0, 3).map((id) => `#${id}`).join(", ")}${card.after.length > 3 ? "…" : ""}`, "plain"];
  return STATES[card.state];
}

/** Says whether its work is on the branch, if it was to land there. */
export function landing(card) {
  if (card.report?.rejected) return ["rejected", "failed"];
  if (card.report?.landed) return ["landed", "done"];
  if (!card.must_land || !hasEnded(card)) return null;
  return card.state === "done" && card.report?.into ? ["nothing to land", "plain"] : ["not landed", "failed"];
}

export function verdict({ check }) {
  if (!check) return null;
  if (check.unchecked) return ["unchecked", "pending"];
  return check.passed ? ["check passed", "done"] : ["check failed", "failed"];
}

export const size = ({ insertions, deletions }) =>
  el("span.size", {}, el("ins", {}, `+${insertions}`), " ", el("del", {}, `−${deletions}`));

export const spending = ({ seconds, tokens, cost_usd }) =>
  [seconds >= 1 && duration(seconds), cost_usd == null ? tokens && count(tokens, "token") : dollars(cost_usd)].filter(Boolean).join(" · ");

function showsSeveralProjects() {
  const cards = Object.values(state.cards ?? {}).flatMap((column) => column.cards ?? []);
  return new Set(cards.map((card) => card.project).filter(Boolean)).size > 1;
}

/** The children of a card in a column. */
export function face(card) {
  const { report } = card;
  const detail = card.waits_for ?? card.note ?? (!card.description.startsWith(card.subject.slice(0, 100)) && card.description);
  const [words, tone] = status(card);
  const isEvident = ["done", "in progress", "pending"].includes(words); // Its column says so.
  const from = card.sender && card.sender !== "human" && `from ${who(card.sender)}`;
  return [
    el("strong.clamp", {}, card.subject),
    detail && el("p.clamp", {}, detail),
    el(
      "div.tags",
      {},
      tag(owner(card), card.agent ? "agent" : "nobody"),
      !isEvident && tag(words, tone),
      card.priority && !hasEnded(card) && tag(card.priority >= 1e6 ? "first" : `priority ${card.priority}`),
      card.tries_used > 1 && tag(`try ${card.tries_used} of ${card.tries}`, "pending"),
      card.holds_up && tag(`holds up ${card.holds_up.toLocaleString("en")}`, "failed"),
      landing(card) && tag(...landing(card)),
      report?.check && tag(...verdict(report)),
      ...Object.keys(report?.flags ?? {}).map((name) => tag(name.replace("_", " "), "pending")),
    ),
    (report?.files || spending(card.spent)) && el("div.row.facts", {}, el("span", {}, spending(card.spent)), report?.files && size(report)),
    el("div.row.facts", {}, el("span", {}, [number(card), from, (!from || showsSeveralProjects()) && card.project].filter(Boolean).join(" · ")), age(card.ts)),
  ];
}

/** A card in two lines, as a button. */
export function chip(card, onclick, attributes = {}) {
  const [words, tone] = card.report?.rejected ? landing(card) : status(card);
  return el(
    "button.chip",
    { type: "button", onclick, title: card.subject, "data-tone": tone, "data-focus": `card ${card.key}`, ...attributes },
    el("strong.clamp", {}, card.subject),
    el("span.row.facts", {}, el("span", {}, number(card)), tag(words, tone)),
  );
}
