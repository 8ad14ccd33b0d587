// Conversations: the list of threads, one open thread, and writing.

import { $, age, attempt, el, empty, fill, focusOn, keepingFocus, more, offer, onSubmit, sentence, tag, toast, who } from "./dom.js";
import { get, liveAgents, look, lookAt, post, state } from "./server.js";

const MOST_MESSAGES = 10_000;
const KINDS = { request: "question", delegate: "job" };
const reply = $("reply").elements;

let matches = null;
let isSearching = false;
let isSearchStale = false;
let cameFrom = null;
const drafts = new Map(); // Unsent replies, by thread.

const words = () => $("search").value.trim();
const further = (count) => Math.min(count * 3, MOST_MESSAGES);

function ends({ from_name, to_name, kind }) {
  const to = to_name === "bus" ? "no agent yet" : who(to_name);
  return el("span.ends", {}, el("b", {}, who(from_name)), ` → ${to}`, kind in KINDS && ` · ${KINDS[kind]}`);
}

export function showThreads() {
  if (words()) search();
  else drawThreads(state.threads, empty("No messages yet", "Press Write, or run `bus send --to NAME`."));
}

/** A search may read all of history, so one runs at a time, and rests as long as it ran. */
async function search() {
  isSearchStale = true;
  if (isSearching) return;
  isSearching = true;
  while (isSearchStale && words()) {
    isSearchStale = false;
    const [asked, began] = [words(), performance.now()];
    await attempt(get("search", { words: asked, limit: look.messages }).then((found) => (matches = found)));
    const none = empty("No match", "A message must hold every word. Try fewer.");
    if (matches && asked === words()) keepingFocus(() => drawThreads(matches, none));
    await new Promise((resolve) => setTimeout(resolve, asked === words() ? performance.now() - began : 0));
  }
  isSearching = false;
}

function drawThreads({ threads, more: hasMore }, nothing) {
  const older = more("Show older", "older threads", () => lookAt({ messages: further(look.messages) }));
  fill($("threads"), threads, drawThread, !threads.length && nothing, hasMore && look.messages < MOST_MESSAGES && older);
}

function drawThread(latest) {
  return el(
    "li",
    {},
    el(
      "button.thread",
      { onclick: () => openThread(latest.id), "data-focus": `thread ${latest.thread}` },
      el("span.row.facts", {}, ends(latest), age(latest.ts)),
      el("span.row", {}, el("strong", {}, latest.title), tag(latest.state)),
      latest.preview && el("span.preview", {}, latest.preview),
    ),
  );
}

const TAKES_NO_REPLY = /^(human|bus|(queue|watch|monitor):.*)$/;

/** Opens the thread of this message or, given "", goes back to the list. */
export function openThread(message) {
  if (!$("reply").hidden) drafts.set(state.thread?.root, reply.body.value);
  if (!look.thread) cameFrom = document.activeElement.dataset.focus;
  lookAt({ thread: Number(message) || "", thread_length: 100 });
  $("reply").querySelector(".error").textContent = "";
  $("threads").hidden = $("search").hidden = Boolean(message);
  $("thread").hidden = $("back").hidden = !message;
  $("reply").hidden = true;
  fill($("thread"), []);
  if (message) $("thread").focus();
  else if (cameFrom) focusOn(cameFrom);
}

export function showThread() {
  if (state.thread?.of !== look.thread) return;
  const { messages, more: hasMore } = state.thread;
  const list = $("thread");
  const isNew = !list.children.length;
  if (isNew) reply.body.value = drafts.get(state.thread.root) ?? "";
  const isAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  const earlier = () => lookAt({ thread_length: further(look.thread_length) });
  const draw = (message) => (message ? drawMessage(message) : more("Show earlier", "earlier", earlier));
  const gone = empty("This thread is gone", "Finished messages are kept for 30 days.");
  fill(list, hasMore ? [null, ...messages] : messages, draw, !messages.length && gone);

  // The usual recipient is whoever waits for the person's answer, else whoever spoke last.
  const people = messages.flatMap((message) => [message.to_name, message.from_name]).reverse();
  const asker = messages.findLast(isOwed)?.from_name;
  const names = new Set([asker, ...people].filter((name) => name && !TAKES_NO_REPLY.test(name)));
  offer(reply.to, [...names].map((name) => [name, name]), isNew ? asker : reply.to.value);
  $("reply").hidden = !names.size;
  showPrompt();
  if (isAtEnd) list.scrollTop = list.scrollHeight;
  if (isNew) list.closest("section").scrollIntoView({ block: "nearest" });
  markRead();
}

const isMine = (message) => message.to_agent === "human";
const isOwed = (message) => isMine(message) && message.is_open && message.kind in KINDS;

/** Only what the person can have seen counts as read. */
function markRead() {
  if (document.hidden || state.thread?.of !== look.thread) return;
  const ids = state.thread.messages.filter((m) => isMine(m) && m.state === "unread").map((m) => m.id);
  if (ids.length) attempt(post("dismiss", { ids }));
}

function drawMessage(message) {
  const { id } = message;
  const body = el("p.text", {}, message.body);
  const showAll = async ({ target }) => {
    body.textContent = (await get("message", { id })).body;
    target.remove();
  };
  const cancel = () => attempt(post("cancel", { ids: [id] }).then(() => toast(`Cancelled #${id}.`)));
  return el(
    "li.message",
    { "data-id": id, "data-own": message.from_agent === "human" },
    el("div.row.facts", {}, ends(message), age(message.ts)),
    message.subject && el("strong", {}, message.subject),
    body,
    message.is_cut && el("button.plain", { onclick: (event) => attempt(showAll(event)) }, "Show all"),
    el(
      "div.links.facts",
      {},
      `#${id}`,
      tag(message.state),
      message.is_open && el("button.plain", { onclick: cancel, "data-focus": `cancel ${id}` }, "Cancel"),
    ),
    message.note && el("p.facts", {}, message.note),
  );
}

/** What a reply would answer: the recipient's open question, else its latest message. */
function answered() {
  const theirs = state.thread.messages.filter((message) => message.from_name === reply.to.value);
  return theirs.findLast(isOwed) ?? theirs.at(-1) ?? state.thread.messages.at(-1);
}

function showPrompt() {
  const about = answered();
  const purpose = about?.kind === "delegate" ? "Report on and finish" : "Answer";
  reply.body.placeholder = about && isOwed(about) ? `${purpose} #${about.id}` : "Add to this thread";
}

onSubmit($("reply"), async ({ to, body }) => {
  const about = answered();
  const { detail } = await post("send", { to, body, reply_to: about.id, kind: isOwed(about) ? "reply" : null });
  toast(`${sentence(detail)}.`);
});

export function write(to) {
  const form = $("write-dialog").firstElementChild;
  const groups = new Set(liveAgents().flatMap((agent) => agent.groups.map((group) => `@${group}`)));
  const agents = state.agents.filter((agent) => agent.status === "live" || agent.name === to);
  const names = [...agents.map((agent) => agent.name), ...groups, ...(agents.length > 1 ? ["@all"] : [])];
  const queues = state.queues.map((name) => [`queue:${name}`, `queue ${name} (always a job)`]);
  const options = [...names.map((name) => [name, name]), ...queues];
  offer(form.elements.to, options.length ? options : [["", "No agents yet"]], to);
  $("write-dialog").showModal();
  if (to) form.elements.body.focus();
}

onSubmit($("write-dialog").firstElementChild, async ({ to, kind, subject, body }) => {
  const address = to.startsWith("queue:") ? { queue: to.slice("queue:".length) } : { to, kind };
  const { detail } = await post("send", { ...address, subject, body });
  toast(`${sentence(detail)}.`);
});

reply.to.addEventListener("change", showPrompt);
$("search").addEventListener("input", () => state.threads && showThreads());
$("back").addEventListener("click", () => openThread(""));
document.addEventListener("visibilitychange", markRead);
