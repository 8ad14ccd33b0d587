// Starts the page, and holds what belongs to all of it: the connection, the panes and the shortcuts.

import "./needs.js";
import "./agents.js";
import "./jobs.js";
import "./columns.js";
import "./plans.js";
import "./card.js";
import "./reply.js";
import "./reader.js";
import "./approval.js";
import "./peek.js";
import { $, setText } from "./dom.js";
import { keep, kept, restored } from "./kept.js";
import { hasANewNight } from "./morning.js";
import { go, resume, start } from "./place.js";
import { TROUBLES } from "./server.js";
import { state, watch } from "./state.js";
import { showList } from "./threads.js";
import { addCard, write } from "./write.js";

const CONNECTIONS = { live: "Live", lost: "Reconnecting", refused: "Old address" };

watch("connection problem", () => {
  $("connection").dataset.state = state.connection;
  setText($("connection"), CONNECTIONS[state.connection]);
  setText($("problem"), TROUBLES[state.connection] ?? state.problem ?? "");
});

for (const button of $("panes").children) button.addEventListener("click", () => go({ pane: button.value }));

watch("place", () => {
  document.body.dataset.pane = state.place.pane;
  for (const button of $("panes").children) button.ariaPressed = button.value === state.place.pane;
});

const SHORTCUTS = {
  n: addCard,
  w: () => write(),
  "/": () => {
    showList();
    $("search").focus();
  },
};

$("add").addEventListener("click", SHORTCUTS.n);
$("write").addEventListener("click", SHORTCUTS.w);
$("shortcuts").addEventListener("change", ({ target }) => keep("no shortcuts", !target.checked));
watch("kept", () => ($("shortcuts").checked = !kept("no shortcuts")));

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const { card, read, approval, peek } = state.place;
  if (card || read || approval || peek) return; // Its dialog is about to open.
  if (event.key === "Escape" && state.place.thread) showList();
  if (!(event.key in SHORTCUTS) || kept("no shortcuts") || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  SHORTCUTS[event.key]();
});

start();
const heard = new Promise((resolve) => watch("night", resolve));
Promise.all([restored, heard]).then(() => resume(hasANewNight() && { tab: "review" }));
