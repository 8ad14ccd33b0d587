// What stands above the cards: the tabs, the filters, outages, and the work so far.

import { $, dollars, duration, el, fill, offer, setText } from "./dom.js";
import { adjust, go } from "./place.js";
import { state, watch } from "./state.js";

const PERIODS = [["12", "Last 12 hours"], ["24", "Last day"], ["168", "Last week"]];

for (const tab of $("tabs").children) tab.addEventListener("click", () => go({ tab: tab.value }));
$("project-filter").addEventListener("change", ({ target }) => adjust({ project: target.value }));
$("agent-filter").addEventListener("change", ({ target }) => adjust({ agent: target.value }));
$("period").addEventListener("change", ({ target }) => adjust({ hours: Number(target.value) }));

watch("place agents projects", () => {
  const { tab, agent, project, hours } = state.place;
  for (const button of $("tabs").children) button.ariaPressed = button.value === tab;
  for (const node of document.querySelectorAll("[data-tab]")) node.hidden = !node.dataset.tab.split(" ").includes(tab);
  const projects = new Set([...state.agents.map((one) => one.project), ...state.projects, project].filter(Boolean));
  const agents = state.agents.map(({ agent_id, name, status }) => [agent_id, status === "dead" ? `${name} (exited)` : name]);
  offer($("project-filter"), [["", "All projects"], ...[...projects].sort().map((name) => [name, name])], project);
  offer($("agent-filter"), [["", "All agents"], ...agents], agent);
  offer($("period"), PERIODS, `${hours}`, `Last ${hours} hours`);

  const limited = state.agents.filter((one) => one.activity === "limited").map((one) => one.name);
  const verb = limited.length > 1 ? "wait for their" : "waits for its";
  setText($("outage"), limited.length ? `Outage: ${limited.join(", ")} ${verb} model. No try is spent meanwhile.` : "");
});

watch("work", () => {
  const { done, failed, expired, rejected, seconds, tokens, cost_usd } = state.work;
  const figures = [
    [done.toLocaleString("en"), "done", "done"],
    [(failed + expired).toLocaleString("en"), "failed", failed + expired ? "failed" : null],
    rejected && [rejected.toLocaleString("en"), "rejected"],
    seconds >= 1 && [duration(seconds), "of work"],
    tokens && [tokens.toLocaleString("en", { notation: "compact" }), "tokens"],
    cost_usd && [dollars(cost_usd), "so far"],
  ];
  fill($("work"), figures.filter(Boolean), ([figure, words, tone]) => el("li", {}, el("b", { "data-tone": tone }, figure), ` ${words}`));
});
