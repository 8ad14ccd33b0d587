// The left side: what needs the person, and who is here.

import { $, age, attempt, el, empty, fill, sentence, tag } from "./dom.js";
import { liveAgents, post, state } from "./server.js";
import { openThread, write } from "./threads.js";

const HEADLINES = {
  blocked: (name) => `${name} is blocked`,
  question: (name) => `${name} asks`,
  failed: (name) => `A job of ${name} failed`,
  budget: (name) => `Mail for ${name} is paused`,
  mail: (name) => `Mail from ${name}`,
};

export function showNeeds() {
  const { needs, more } = state.needs;
  const count = `${needs.length}${more ? "+" : ""}`;
  $("needs-section").hidden = !needs.length;
  $("needs-count").textContent = count;
  document.title = needs.length ? `(${count}) bus board` : "bus board";
  $("dismiss").hidden = dismissable().length < 2;
  $("dismiss").textContent = `Dismiss ${dismissable().length}`;
  fill($("needs"), needs, drawNeed);
}

const mayDismiss = (need) => need.kind === "mail" || need.kind === "failed";
const dismissable = () => state.needs.needs.filter(mayDismiss).map((need) => need.message);
const dismiss = (ids) => attempt(post("dismiss", { ids }));
$("dismiss").addEventListener("click", () => dismiss(dismissable()));

function drawNeed({ kind, agent, words, message, ts }) {
  const button = (label, onclick) => el("button.plain", { onclick, "data-focus": `${label} ${message}` }, label);
  return el(
    "li.need",
    { "data-kind": kind },
    el("div.row", {}, el("strong.clamp", {}, HEADLINES[kind](agent)), age(ts)),
    el("p.clamp", { title: words }, message ? words : sentence(words)),
    message &&
      el(
        "div.links",
        {},
        button(kind === "question" ? "Answer" : "Open", () => openThread(message)),
        mayDismiss({ kind }) && button("Dismiss", () => dismiss([message])),
      ),
  );
}

export function showAgents() {
  const rank = (agent) => (agent.activity === "blocked" ? 0 : agent.status === "live" ? 1 : 2);
  // An agent that has exited matters only while mail waits for it.
  const shown = state.agents.filter((agent) => agent.status === "live" || agent.unread);
  $("agents-count").textContent = liveAgents().length || "";
  const nobody = empty("No agents yet", "Run `bus install`, then start a session. It appears here by itself.");
  fill($("agents"), shown.sort((a, b) => rank(a) - rank(b)), drawAgent, !shown.length && nobody);
}

function drawAgent(agent) {
  const doing = agent.status === "dead" ? "exited" : (agent.activity ?? agent.kind);
  const turns = agent.budget == null ? null : `${agent.budget} ${agent.budget === 1 ? "turn" : "turns"} left`;
  const facts = [agent.project, turns, ...agent.groups.map((group) => `@${group}`)];
  return el(
    "li",
    {},
    el(
      "button.agent",
      { onclick: () => write(agent.name), title: `Write to ${agent.name}`, "data-focus": `agent ${agent.agent_id}` },
      el(
        "span.row",
        {},
        el("span.dot", { "data-tone": doing }),
        el("strong", {}, agent.name),
        agent.unread && tag(`${agent.unread.toLocaleString()} unread`, "unread"),
        el("span.doing", { "data-tone": doing }, doing),
      ),
      el("span.facts", {}, facts.filter(Boolean).join(" · ")),
      el("span.facts", {}, agent.will_wake ? "Wakes on mail" : `Will not wake: ${agent.why_not}`),
    ),
  );
}
