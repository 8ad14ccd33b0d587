// The kanban. The server decides what a move means, and the page shows where the card then is.

import { $, age, attempt, el, empty, fill, focusOn, keepingFocus, more, offer, onSubmit, tag, toast, who } from "./dom.js";
import { get, liveAgents, look, lookAt, post, state } from "./server.js";
import { openThread } from "./threads.js";

const COLUMNS = {
  pending: ["Pending", "Stop and park it", "Nothing waits", "Add a card, or run `bus send --queue`."],
  in_progress: ["In progress", "Start this now", "Nothing under way", "Drag a card here to start it."],
  completed: ["Completed", "Consider it done", "Nothing finished", "Cards come here by themselves."],
  cancelled: ["Cancelled", "Abandon it", "Nothing abandoned", "Failed jobs come here too."],
};
const MARKS = { failed: "failed", expired: "expired", started: "not read yet", asked: "asked" };
const MOST_CARDS = 2000;

let dragged = null;
let opened = null;
let retried = null; // The new key of a card that was taken up again, until the focus has followed it.

const sections = Object.fromEntries(Object.keys(COLUMNS).map((name) => [name, drawColumn(name)]));
$("columns").append(...Object.values(sections));

function drawColumn(name) {
  const [title, meaning] = COLUMNS[name];
  const section = el(
    "section.column",
    {
      "data-column": name,
      "aria-label": title,
      ondragenter: allowDrop,
      ondragover: allowDrop,
      ondragleave: (event) => section.contains(event.relatedTarget) || section.classList.remove("over"),
      ondrop: (event) => {
        event.preventDefault();
        if (dragged) request(dragged, name);
        endDrag();
      },
    },
    el("h3", {}, el("span.dot", { "data-tone": name }), title, el("span.count"), el("span.meaning", {}, meaning)),
    el("ul"),
  );
  function allowDrop(event) {
    if (!dragged || dragged.column === name) return;
    event.preventDefault();
    section.classList.add("over");
  }
  return section;
}

export function showCards() {
  if (dragged) return; // Replacing the card in hand would end the drag.
  for (const [name, section] of Object.entries(sections)) {
    const { cards, more: hasMore } = state.cards[name] ?? { cards: [] };
    const isFiltered = look.agent || look.project;
    const words = isFiltered ? ["No match", "Widen the filter above."] : COLUMNS[name].slice(2);
    const showMore = () => lookAt({ cards: Math.min(look.cards * 2, MOST_CARDS) });
    section.querySelector(".count").textContent = cards.length ? `${cards.length}${hasMore ? "+" : ""}` : "";
    fill(
      section.querySelector("ul"),
      cards,
      drawCard,
      !cards.length && empty(...words),
      hasMore && look.cards < MOST_CARDS && more("Show more", `more ${name}`, showMore),
    );
  }
  if (retried && focusOn(`card ${retried}`)) retried = null;
}

const number = (card) => (card.kind === "task" ? `task ${card.key.split(":").at(-1)}` : `#${card.key}`);
const owner = (card) => who(card.agent) ?? (card.queue ? `queue ${card.queue}` : "no agent yet");

function drawCard(card) {
  const detail = card.note ?? (!card.description.startsWith(card.subject.slice(0, 100)) && card.description);
  const mark = MARKS[card.state] ?? (card.state === "new" && !card.queue && "sent");
  const face = el(
    "div.card",
    {
      role: "button",
      tabindex: 0,
      draggable: true,
      "aria-describedby": "move-help",
      "data-key": card.key,
      "data-state": card.state,
      "data-focus": `card ${card.key}`,
      onclick: () => attempt(open(card.key)),
      onkeydown: (event) => onKey(event, card),
      ondragstart: (event) => {
        dragged = card;
        event.dataTransfer.setData("text/plain", card.subject);
        event.dataTransfer.effectAllowed = "move";
        face.classList.add("lifted");
      },
      ondragend: endDrag,
    },
    el("strong.clamp", {}, card.subject),
    detail && el("p.clamp", {}, detail),
    el("div.tags", {}, tag(owner(card), card.agent ? "agent" : "nobody"), mark && tag(mark)),
    el("div.row.facts", {}, el("span", {}, [number(card), card.project].filter(Boolean).join(" · ")), age(card.ts)),
  );
  return el("li", {}, face);
}

function endDrag() {
  dragged = null;
  for (const node of document.querySelectorAll(".over, .lifted")) node.classList.remove("over", "lifted");
  keepingFocus(showCards);
}

function onKey(event, card) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const names = Object.keys(COLUMNS);
  const cardsIn = (name) => [...sections[name].querySelectorAll(".card")];
  const here = names.indexOf(card.column);
  const row = cardsIn(card.column).indexOf(event.target);
  const beside = (others) => others.map(cardsIn).find((cards) => cards.length)?.slice(0, row + 1).at(-1);
  const neighbours = {
    ArrowUp: () => cardsIn(card.column)[row - 1],
    ArrowDown: () => cardsIn(card.column)[row + 1],
    ArrowLeft: () => beside(names.slice(0, here).reverse()),
    ArrowRight: () => beside(names.slice(here + 1)),
  };
  const column = names[event.key - 1];
  if (event.key in neighbours) neighbours[event.key]()?.focus();
  else if (event.key === "Enter" || event.key === " ") attempt(open(card.key));
  else if (!column) return;
  else if (column !== card.column && !event.repeat) request(card, column);
  event.preventDefault();
}

/** A drag or a key. A card that has nobody to start it opens, to ask who should. */
function request(card, column) {
  const needsAgent = column === "in_progress" && card.column !== "completed" && !card.agent && !card.queue;
  attempt(needsAgent ? open(card.key) : move(card, column));
}

async function move(card, column, agent = null) {
  const { key, detail } = await post("move", { key: card.key, column, agent });
  if (key !== card.key) {
    card.key = retried = key;
    showCards();
  }
  toast(`${COLUMNS[column][1]}: ${detail}.`);
}

const named = (agents) => agents.map(({ name, project }) => [name, project ? `${name} (${project})` : name]);
const workers = () => liveAgents().filter((agent) => agent.kind !== "remote");
const queues = () => state.queues.filter((name) => !name.includes("@")).map((name) => [`queue:${name}`, `queue ${name}`]);

async function open(key) {
  const card = (opened = await get("card", { key }));
  const dialog = $("card-dialog");
  const from = card.sender && `from ${who(card.sender)}`;
  const to = (card.agent || card.queue) && `for ${owner(card)}`;
  $("card-title").textContent = card.subject;
  $("card-facts").textContent = [number(card), COLUMNS[card.column][0], from, to, card.project]
    .filter(Boolean)
    .join(" · ");
  $("card-description").textContent = card.description;
  $("card-note").textContent = card.note ?? "";
  $("card-thread").hidden = card.kind === "task";
  const isFinal = card.kind !== "task" && card.column === "completed";
  for (const button of dialog.querySelectorAll("button[value]")) button.hidden = isFinal || button.value === card.column;

  const mayChoose = !isFinal && card.column !== "in_progress" && ["direct", "queued"].includes(card.kind);
  const usual = card.queue ? "The readiest worker of its queue" : (who(card.agent) ?? "Choose an agent");
  const others = workers().filter((agent) => (card.queue ? agent.kind === "session" : agent.name !== card.agent));
  offer(dialog.querySelector("select"), [["", usual], ...named(others), ...(card.queue || card.sender !== "human" ? [] : queues())], "");
  $("card-choice").hidden = !mayChoose;
  dialog.showModal();
}

onSubmit($("card-dialog").firstElementChild, ({ agent }, button) => move(opened, button.value, agent || null));
$("card-dialog").addEventListener("close", () => document.activeElement === $("thread") || focusOn(`card ${opened.key}`));
$("card-thread").addEventListener("click", () => {
  $("card-dialog").close();
  openThread(opened.key);
});

export function addCard() {
  offer($("add-dialog").querySelector("select"), [["", "Decide later"], ...named(workers()), ...queues()]);
  $("add-dialog").showModal();
}

onSubmit($("add-dialog").firstElementChild, async ({ subject, description, agent }) => {
  const card = await post("cards", { subject, description, agent: agent || null });
  toast(`Added #${card.key} to Pending. Nobody has been told.`);
});

export function showFilters() {
  const projects = new Set([...state.agents.map((agent) => agent.project), look.project].filter(Boolean));
  const agents = state.agents.map(({ agent_id, name, status }) => [agent_id, status === "dead" ? `${name} (exited)` : name]);
  offer($("project-filter"), [["", "All projects"], ...[...projects].sort().map((name) => [name, name])]);
  offer($("agent-filter"), [["", "All agents"], ...agents]);
  if ($("agent-filter").value !== look.agent) lookAt({ agent: "" }); // That agent is no more.
}

$("project-filter").addEventListener("change", (event) => lookAt({ project: event.target.value }));
$("agent-filter").addEventListener("change", (event) => lookAt({ agent: event.target.value }));
