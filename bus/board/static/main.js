// Joins the stream of news to the parts of the page.

import { showAgents, showNeeds } from "./agents.js";
import { addCard, showCards, showFilters } from "./cards.js";
import { $, keepingFocus } from "./dom.js";
import { connect, look } from "./server.js";
import { openThread, showThread, showThreads, write } from "./threads.js";

const SHOWN_BY = {
  agents: [showAgents, showFilters],
  needs: [showNeeds],
  cards: [showCards],
  threads: [showThreads],
  thread: [showThread],
};

connect((news) =>
  keepingFocus(() => {
    for (const section of Object.keys(news)) SHOWN_BY[section]?.forEach((show) => show());
  }),
);

const SHORTCUTS = {
  n: addCard,
  w: () => write(),
  "/": () => {
    if (look.thread) openThread("");
    $("search").focus();
  },
  Escape: () => look.thread && openThread(""),
};

$("add").addEventListener("click", SHORTCUTS.n);
$("write").addEventListener("click", SHORTCUTS.w);
document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea, select") && event.key !== "Escape";
  const isPlain = !(event.ctrlKey || event.metaKey || event.altKey);
  if (event.key in SHORTCUTS && isPlain && !isTyping && !document.querySelector("dialog[open]")) {
    if (event.key !== "Escape") event.preventDefault();
    SHORTCUTS[event.key]();
  }
});
