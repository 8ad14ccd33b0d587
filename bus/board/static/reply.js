// The box under a thread. It answers the one message that the place names, or else adds a note.

import { $, el, fill, link, offer, setText, who } from "./dom.js";
import { draftForm, draftOf, setDraft, showReceipt } from "./forms.js";
import { adjust } from "./place.js";
import { state, watch } from "./state.js";
import { messagesOf, openedThread } from "./thread.js";
import { formerly } from "./write.js";

const TAKES_NO_REPLY = /^(human|bus|(queue|watch|monitor):.*)$/;

const form = $("reply");
const asked = () => messagesOf(openedThread()).find((message) => message.id === state.place.answer);
const noteName = () => `thread ${openedThread()?.root}`;

/** Returns those in the thread who can be written to, as options, the last to speak first. */
function people() {
  const ends = messagesOf(openedThread()).flatMap((m) => [[m.to_address, m.to_name], [m.from_address, m.from_name]]);
  const hasExited = (address) => state.agents.some((agent) => agent.address === address && agent.status === "dead");
  const named = [...new Map(ends.reverse().filter(([, name]) => !TAKES_NO_REPLY.test(name)))];
  return named.map(([address, name]) => [address, hasExited(address) ? `${name} (exited)` : name]);
}

const noteDefaults = () => ({ to: people()[0]?.[0] ?? "", about: messagesOf(openedThread()).at(-1)?.id });

const draft = draftForm(form, {
  name: () => (state.place.answer ? `answer ${state.place.answer}` : noteName()),
  defaults: () => (state.place.answer ? {} : noteDefaults()),
  request: ({ to, about, body }, button) => {
    if (!state.place.answer) return ["send", { to, body, reply_to: about }];
    if (!asked()) throw new Error("The thread has not loaded yet. Send it again.");
    const { id, kind, from_address } = asked();
    // A word about a job leaves it open. Only the two buttons that say so end it.
    if (kind === "delegate" && !button) return ["send", { to: from_address, body, reply_to: id }];
    return ["answer", { id, body, fail: button === "fail" }];
  },
  done: (receipt, isEmpty) => {
    if (isEmpty && !(asked()?.kind === "delegate" && asked().is_owed)) adjust({ answer: 0 });
    showReceipt(receipt);
  },
});

$("reply-instead").addEventListener("click", () => {
  const [{ id, from_address }, { body }] = [asked(), draft()];
  if (body && !draftOf(noteName())?.body) {
    setDraft(noteName(), { to: from_address, about: id, body });
    setDraft(`answer ${id}`, null);
  }
  form.elements.body.focus();
  adjust({ answer: 0 });
});

const openQuestions = () => messagesOf(openedThread()).filter((message) => message.is_owed && message.kind === "request");
const offered = new Set(); // The questions that the box has been tied to, since the thread was opened.

// A note would leave a question open. The box does not change under someone who is typing.
watch("place thread", () => {
  if (!state.place.thread) offered.clear();
  offered.add(state.place.answer);
  const questions = openQuestions().filter(({ id }) => !offered.has(id));
  const question = questions.find(({ id }) => id === state.place.thread) ?? questions.at(-1);
  const isInUse = state.place.answer || draftOf(noteName())?.body || form.contains(document.activeElement);
  if (question && !isInUse) adjust({ answer: question.id });
});

function answerInstead(id) {
  const { body } = draft();
  if (body && !draftOf(`answer ${id}`)?.body) {
    setDraft(`answer ${id}`, { body });
    setDraft(noteName(), null);
  }
  adjust({ answer: id });
  form.elements.body.focus();
}

watch("place thread kept agents", () => {
  const { answer } = state.place;
  const message = asked();
  const isJob = message?.kind === "delegate";
  const isClosed = Boolean(message) && !message.is_owed;
  form.hidden = !state.place.thread || !(answer || people().length);
  $("reply-target").hidden = !answer;
  const drawOwed = (id) => el("span", {}, `A note does not answer #${id}. `, link("Answer it", id, () => answerInstead(id)));
  fill($("reply-owed"), answer ? [] : openQuestions().map(({ id }) => id).slice(-3), drawOwed);
  $("reply-to").hidden = Boolean(answer);
  $("reply-instead").hidden = !message;
  $("reply-send").hidden = isClosed && !isJob;
  $("reply-finish").hidden = $("reply-fail").hidden = !isJob || isClosed;
  setText($("reply-send"), answer && !isJob ? "Send answer" : "Send note");
  const heading = `${isJob ? "About the job" : "Answer to"} #${answer}${message ? ` from ${who(message.from_name)}` : ""}`;
  setText($("reply-heading"), isClosed ? `#${answer} is ${message.state}, and takes no answer` : heading);
  setText($("reply-quote"), message?.preview ?? "");
  form.elements.body.placeholder = answer ? "" : "Add a note. It answers no question.";
  if (!answer && !form.hidden) offer(form.elements.to, people(), draft().to, formerly(draft().to));
});
