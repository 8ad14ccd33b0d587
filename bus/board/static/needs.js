// What needs the person.

import { $, age, attempt, el, empty, fill, link, more, sentence, setText, tag, who } from "./dom.js";
import { openCard, peekAt, review } from "./place.js";
import { post } from "./server.js";
import { lengthen, state, watch } from "./state.js";
import { answer, read } from "./thread.js";

const MOST_NEEDS = 2000;

const dismiss = (ids) => attempt(post("dismiss", { ids }));
const DISMISS = ["Dismiss", ({ message }) => dismiss([message])];
const REVIEW = ["Review", ({ message }) => review(message)];
const PEEK = ["Peek", ({ agent }) => peekAt(agent)];

/** For each kind of need: its headline, and its buttons. Each button is given the need as it was drawn. */
const KINDS = {
  dialog: { title: ({ agent }) => `${agent} needs permission`, actions: [REVIEW, PEEK] },
  blocked: { title: ({ agent }) => `${agent} is blocked`, actions: [PEEK] },
  held: { title: ({ agent, to, is_job }) => `${is_job ? "A job" : "Mail"} from ${agent} to ${to} is held`, actions: [REVIEW] },
  work: { title: ({ agent }) => `The work of ${agent} needs your approval`, actions: [REVIEW] },
  question: {
    title: ({ agent, is_job }) => (is_job ? `${agent} has a job for you` : `${agent} asks`),
    actions: [["Answer", ({ message }) => answer(message)]],
  },
  budget: { title: ({ agent }) => `Mail for ${agent} is paused`, actions: [] },
  failed: { title: ({ agent }) => `A job of ${agent} failed`, actions: [["Open", ({ message }) => openCard(message)], DISMISS] },
  mail: { title: ({ agent }) => `Mail from ${agent}`, actions: [["Open", ({ message }) => read(message)], DISMISS] },
};

watch("needs approvals", () => {
  $("in-session").hidden = Boolean(state.approvals);
  const { needs, more: hasMore } = state.needs;
  const total = needs.length ? `${needs.length}${hasMore ? "+" : ""}` : "";
  for (const node of document.querySelectorAll(".needs-count")) setText(node, total);
  document.title = total ? `(${total}) bus board` : "bus board";
  const ids = needs.filter((need) => KINDS[need.kind].actions.includes(DISMISS)).map((need) => need.message);
  fill($("dismiss"), ids.length > 1 ? [ids] : [], () => link(`Dismiss ${ids.length}`, "all", () => dismiss(ids)));
  const older = more("Show more", "needs", () => lengthen("needs", MOST_NEEDS));
  fill($("needs"), needs, drawNeed, !needs.length && empty("Nothing needs you", ""), hasMore && state.lengths.needs < MOST_NEEDS && older);
});

function drawNeed(need) {
  const title = () => KINDS[need.kind].title({ ...need, agent: who(need.agent) });
  const actions = KINDS[need.kind].actions.filter((action) => action !== PEEK || state.approvals);
  const button = ([label, act]) => link(label, `need ${need.message ?? need.agent}`, () => act(need), { "aria-description": title() });
  return el(
    "li.need",
    { "data-kind": need.kind },
    el("div.row", {}, el("strong.clamp", {}, title()), age(need.ts)),
    el("p.clamp", { title: need.words }, need.message ? need.words : sentence(need.words)),
    actions.length && el("div.links", {}, ...actions.map(button), need.has_exited && tag("it has exited", "plain")),
  );
}
