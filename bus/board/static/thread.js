// The open thread.

import { $, age, attempt, el, empty, fill, link, more, tag, toast, who } from "./dom.js";
import { confirm, draftOf, showReceipt } from "./forms.js";
import { go, openCard, openThread } from "./place.js";
import { marked, prose } from "./prose.js";
import { post } from "./server.js";
import { lengthen, state, watch } from "./state.js";

export const MOST_MESSAGES = 10_000;
const KINDS = { request: "question", delegate: "job" };

const list = $("thread");
let landedAt = 0; // The message to which the list has been scrolled.

/** The thread that the place names, once the server has sent it. */
export const openedThread = () => (state.thread?.of === state.place.thread ? state.thread : null);
export const messagesOf = (thread) => (thread ? [...thread.earlier, ...thread.messages] : []);

export function read(id) {
  openThread(id);
  list.focus();
}

/** Opens the thread with the cursor in a box that answers this message and no other. */
export function answer(id) {
  const isInSight = messagesOf(openedThread()).some((message) => message.id === id);
  openThread(isInSight ? state.place.thread : id, id);
  $("reply").elements.body.focus();
}

export function ends({ from_name, to_name, kind }, query) {
  const to = to_name === "bus" ? "no agent yet" : who(to_name);
  const from = el("b", {}, ...marked(who(from_name), query));
  return el("span.ends", {}, from, " → ", ...marked(to, query), kind in KINDS && ` · ${KINDS[kind]}`);
}

watch("place thread kept", () => {
  const thread = openedThread();
  list.hidden = !state.place.thread;
  if (!thread) {
    landedAt = 0;
    return fill(list, []);
  }
  const query = state.place.search.trim();
  const shown = (message) => ({
    message,
    query,
    isTarget: message.id === state.place.answer || Boolean(query && message.id === thread.of),
    hasDraft: Boolean(draftOf(`answer ${message.id}`)?.body),
  });
  const items = [...thread.earlier.map(shown), ...(thread.more ? [null] : []), ...thread.messages.map(shown)];
  const draw = (item) => (item ? drawMessage(item) : more("Show earlier", "messages", () => lengthen("thread_length", MOST_MESSAGES)));
  const wasAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  const last = list.lastElementChild?.dataset.id;
  fill(list, items, draw, !items.length && empty("This thread is gone", "Finished messages are kept for 30 days."));
  if (landedAt !== thread.of) {
    landedAt = thread.of;
    const message = list.querySelector(`[data-id="${thread.of}"]`);
    (message?.querySelector(".prose mark") ?? message)?.scrollIntoView({ block: query ? "center" : "start" });
  } else if (wasAtEnd && last !== list.lastElementChild?.dataset.id) list.scrollTop = list.scrollHeight;
});

/** Only what the person can have seen counts as read. */
function markRead() {
  if (document.hidden || !openedThread() || !list.checkVisibility()) return;
  const unread = messagesOf(openedThread()).filter((m) => m.to_agent === "human" && m.state === "unread");
  if (unread.length) attempt(post("dismiss", { ids: unread.map((m) => m.id) }));
}

watch("place thread", markRead);
document.addEventListener("visibilitychange", markRead);

async function decline({ id, preview, from_name }) {
  if (!(await confirm(`Decline #${id}?`, `${preview}\n\n${from_name} is told that no answer will come.`, "Decline"))) return;
  showReceipt(await post("answer", { id, body: "The person has declined to answer.", fail: true }));
}

async function withdraw({ id, state: seen, preview }) {
  if (!(await confirm(`Withdraw #${id}?`, `${preview}\n\nThis cannot be undone.`, "Withdraw"))) return;
  await post("cancel", { id, seen });
  toast(`Withdrew #${id}.`);
}

function drawMessage({ message, query, isTarget, hasDraft }) {
  const { id, is_owed } = message;
  const isJob = message.kind === "delegate";
  const widen = () => go({ read: id });
  return el(
    "li.message",
    { "data-id": id, "data-own": message.from_agent === "human", "aria-current": isTarget },
    el("div.row.facts", {}, ends(message, query), age(message.ts)),
    message.subject && el("strong", {}, ...marked(message.subject, query)),
    prose(message.body, query),
    message.is_cut && link("Show all", id, widen),
    el(
      "div.links.facts",
      {},
      el("span", {}, ...marked(`#${id}`, query)),
      tag(message.state),
      (is_owed || hasDraft) && link(hasDraft ? "Answer (draft)" : "Answer", id, () => answer(id)),
      isJob && link("Card", id, () => openCard(id)),
      message.is_open && !isJob && link(is_owed ? "Decline" : "Withdraw", id, () => attempt((is_owed ? decline : withdraw)(message))),
      link("Wide", id, widen, { "aria-label": `Wide view of #${id}` }),
    ),
    message.note && el("p.facts", {}, message.note),
  );
}
