// The kanban. The server decides what a move means, and the page shows where the card then is.

import { $, attempt, el, empty, fill, link, more, setText } from "./dom.js";
import { face, hasNobody, withWorker } from "./faces.js";
import { isRequeued, move, retryAll } from "./moves.js";
import { openCard } from "./place.js";
import { lengthen, state, update, watch } from "./state.js";

const COLUMNS = {
  pending: ["Pending", "Stop and park it", "Nothing waits", "Add a card, or run `bus send --queue`."],
  in_progress: ["In progress", "Start this now", "Nothing under way", "Drag a card here to start it."],
  completed: ["Completed", "Consider it done", "Nothing finished", "Cards come here by themselves."],
  cancelled: ["Stopped", "Abandon it", "Nothing stopped", "Jobs that fail, expire or are cancelled come here."],
};
const MOST_CARDS = 2000;

const sections = Object.fromEntries(Object.keys(COLUMNS).map((name) => [name, drawColumn(name)]));
$("columns").append(...Object.values(sections));

function drawColumn(name) {
  const [title] = COLUMNS[name];
  const section = el(
    "section.column",
    {
      "data-column": name,
      "aria-label": title,
      tabindex: -1,
      ondragenter: allowDrop,
      ondragover: allowDrop,
      ondragleave: (event) => section.contains(event.relatedTarget) || section.classList.remove("over"),
      ondrop: (event) => {
        event.preventDefault();
        if (state.dragged) request(state.dragged, name);
        endDrag();
      },
    },
    el("header", {}, el("h3", {}, el("span.dot", { "data-tone": name }), title, el("span.count")), el("span.links")),
    el("p.meaning"),
    el("ul"),
  );
  function allowDrop(event) {
    if (!state.dragged || state.dragged.column === name) return;
    event.preventDefault();
    setText(section.querySelector(".meaning"), isRequeued(state.dragged, name) ? "Retry it" : COLUMNS[name][1]);
    section.classList.add("over");
  }
  return section;
}

watch("cards counts agents dragged", () => {
  if (!state.cards || state.dragged) return; // Replacing the card in hand would end the drag.
  const { agent, project } = state.place;
  const totals = `${state.counts?.of}` === `${[agent, project]}` ? state.counts.columns : {};
  for (const [name, section] of Object.entries(sections)) {
    const { cards, failed, more: hasMore } = state.cards[name] ?? { cards: [] };
    const words = agent || project ? ["No match", "Widen the filter above."] : COLUMNS[name].slice(2);
    // The total comes later than the cards, and counts those too old to be listed.
    const isWhole = !hasMore && !(cards.length < totals[name] && ["completed", "cancelled"].includes(name));
    const total = isWhole ? cards.length : totals[name] > cards.length ? totals[name] : `${cards.length}+`;
    setText(section.querySelector(".count"), total ? total.toLocaleString("en") : "");
    const drawRetry = () => link(`Retry ${failed.toLocaleString("en")}`, "failed", () => attempt(retryAll()));
    fill(section.querySelector("header .links"), failed > 1 ? [failed] : [], drawRetry);
    fill(
      section.querySelector("ul"),
      cards.map(withWorker),
      drawCard,
      !cards.length && empty(...words),
      hasMore && state.lengths.cards < MOST_CARDS && more("Show more", name, () => lengthen("cards", MOST_CARDS)),
    );
  }
});

function drawCard(card) {
  const node = el(
    "div.card",
    {
      role: "button",
      tabindex: 0,
      draggable: card.moves.length > 0,
      "aria-describedby": "move-help",
      "data-key": card.key,
      "data-state": card.trouble ?? (card.failed_with ? "cancelled" : card.state),
      "data-focus": `card ${card.key}`,
      onclick: () => openCard(card.key),
      onkeydown: (event) => onKey(event, card),
      ondragstart: (event) => {
        update({ dragged: card });
        event.dataTransfer.setData("text/plain", card.subject);
        event.dataTransfer.effectAllowed = "move";
        node.classList.add("lifted");
      },
      ondragend: endDrag,
    },
    ...face(card),
  );
  return el("li", {}, node);
}

function endDrag() {
  for (const node of document.querySelectorAll(".over, .lifted")) node.classList.remove("over", "lifted");
  update({ dragged: null });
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
  else if (event.key === "Enter" || event.key === " ") openCard(card.key);
  else if (!column) return;
  else if (column !== card.column && !event.repeat) request(card, column);
  event.preventDefault();
}

/** A drag or a key. A card that has nobody to start it opens, to ask who should. */
function request(card, column) {
  if (column === "in_progress" && card.moves.includes(column) && hasNobody(card)) openCard(card.key);
  else attempt(move(card, column));
}
