// Who is here, and who has been.

import { $, count, el, empty, fill, link, setText, tag, who } from "./dom.js";
import { peekAt } from "./place.js";
import { liveAgents, state, update, watch } from "./state.js";
import { write } from "./write.js";

/** The buttons of an agent: each one's label, its action, its full name, and whether this agent has it. */
const ACTIONS = [
  ["Peek", (agent) => peekAt(agent.address), (name) => `Peek at ${name}`, (agent) => agent.kind === "session" && state.approvals],
  ["Write", (agent) => write(agent.address), (name) => `Write to ${name}`, () => true],
];
const FIRST = ["blocked", "limited"];

const doing = (agent) => (agent.status === "dead" ? "exited" : (agent.activity ?? agent.kind));

watch("agents", () => {
  const rank = (agent) => (FIRST.includes(doing(agent)) ? 0 : agent.status === "live" ? 1 : 2);
  const isShown = (agent) => agent.status === "live" || agent.unread;
  const shown = state.agents.filter(isShown).sort((a, b) => rank(a) - rank(b));
  const exited = state.agents.filter((agent) => !isShown(agent)).reverse();
  const nobody = empty("No agents yet", "Run `bus install`, then start a session. It appears here by itself.");
  setText($("agents-count"), `${liveAgents().length || ""}`);
  fill($("agents"), shown, drawAgent, !state.agents.length && nobody);
  $("exited").hidden = !exited.length;
  setText($("exited-count"), `${exited.length} exited`);
  fill($("exited-agents"), $("exited").open ? exited : [], drawAgent);
});

$("exited").addEventListener("toggle", () => update({ agents: state.agents }));

function drawAgent(agent) {
  const turns = agent.budget != null && `${count(agent.budget, "turn")} left`;
  const facts = [agent.project, turns, ...agent.groups.map((group) => `@${group}`)];
  const button = ([label, act, name]) => link(label, agent.agent_id, () => act(agent), { "aria-label": name(agent.name) });
  return el(
    "li.agent",
    { "data-name": agent.name },
    el(
      "div.row",
      {},
      el("span.dot", { "data-tone": doing(agent) }),
      el("strong", {}, who(agent.name)),
      agent.unread && tag(`${agent.unread.toLocaleString()} unread`, "unread"),
      el("span.doing", { "data-tone": doing(agent) }, doing(agent)),
    ),
    el("p.facts", {}, facts.filter(Boolean).join(" · ")),
    el("div.links", {}, ...ACTIONS.filter(([, , , isOffered]) => isOffered(agent)).map(button)),
    agent.status === "live" && el("p.facts.outlook", {}, outlook(agent)),
  );
}

function outlook(agent) {
  if (agent.activity === "limited") return "Waits out an outage";
  return agent.will_wake ? "Wakes on mail" : `Will not wake: ${agent.why_not}`;
}
