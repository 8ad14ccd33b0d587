// The list of conversations, and the search.

import { $, age, el, empty, fill, focusOn, more, tag } from "./dom.js";
import { adjust, go } from "./place.js";
import { marked } from "./prose.js";
import { lengthen, state, watch } from "./state.js";
import { MOST_MESSAGES, answer, ends, read } from "./thread.js";

$("search").addEventListener("input", ({ target }) => adjust({ search: target.value }));
$("back").addEventListener("click", showList);

export function showList() {
  const root = state.thread?.root;
  go({ pane: "talk", thread: 0, answer: 0 });
  if (!focusOn(`thread ${root}`)) $("talk").focus();
}

watch("place threads matches", () => {
  const { search, thread } = state.place;
  const query = search.trim();
  if ($("search").value !== search) $("search").value = search;
  $("threads").hidden = $("search").hidden = Boolean(thread);
  $("back").hidden = !thread;
  const found = query ? state.matches : state.threads;
  const isCurrent = found && (!query || found.of === query);
  $("threads").ariaBusy = !isCurrent;
  if (!isCurrent) return;
  const nothing = query
    ? empty("No match", "A message must hold every word. Try fewer, a name, or `#43`.")
    : empty("No messages yet", "Press Write, or run `bus send --to NAME`.");
  const older = more("Show older", "threads", () => lengthen("messages", MOST_MESSAGES));
  const hasOlder = found.more && state.lengths.messages < MOST_MESSAGES;
  fill($("threads"), found.threads.map((latest) => [latest, query]), drawThread, !found.threads.length && nothing, hasOlder && older);
});

function drawThread([latest, query]) {
  return el(
    "li",
    {},
    el(
      "button.thread",
      { onclick: () => (latest.is_owed ? answer : read)(latest.id), "data-focus": `thread ${latest.thread}` },
      el("span.row.facts", {}, ends(latest, query), age(latest.ts)),
      el("span.row", {}, el("strong", {}, ...marked(latest.title, query)), tag(latest.state)),
      latest.preview && el("span.preview", {}, ...marked(latest.preview, query)),
    ),
  );
}
