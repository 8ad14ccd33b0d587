// Forms whose fields are drafts in the state, and the question before a final step.

import { $, modal, sentence, setText, toast, who } from "./dom.js";
import { isAtRisk, keep, kept } from "./kept.js";
import { post } from "./server.js";
import { state, update, watch } from "./state.js";

const EARLIER_ARRIVED = "What you sent before did arrive. Send again if this should go as well.";
const NOT_SAVED = "The board has not saved this text, so it is only in this tab. Copy it before you close that.";

export const draftOf = (name) => kept(`draft ${name}`);
export const setDraft = (name, draft) => keep(`draft ${name}`, draft);

/**
 * Ties a form to the draft that `name()` gives. The first edit fixes its `defaults()`, the recipient
 * among them. `request(draft, button)` gives the path and body to post; `done(answer, isEmpty)` follows.
 */
export function draftForm(form, { name, defaults, request, done }) {
  const current = () => ({ ...defaults(), ...draftOf(name()) });
  const texts = [...form.querySelectorAll("input[name], textarea")];
  const hasText = (draft) => texts.some((field) => draft[field.name]);
  const report = (draftName, status) => update({ sending: { ...state.sending, [draftName]: status } });

  watch("kept place thread sending hasFailedToSave", () => {
    const [draft, status] = [current(), state.sending[name()]];
    for (const field of texts) if (field.value !== (draft[field.name] ?? "")) field.value = draft[field.name] ?? "";
    form.ariaBusy = status?.isBusy ? "true" : null;
    setText(form.querySelector(".error"), status?.error ?? (hasText(draft) && isAtRisk(`draft ${name()}`) ? NOT_SAVED : ""));
  });

  form.addEventListener("input", ({ target }) => target.name && setDraft(name(), { ...current(), [target.name]: target.value }));
  form.addEventListener("keydown", (event) => {
    const isTyping = texts.includes(event.target);
    if (isTyping && form.querySelector(".primary") && event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const draftName = name();
    if (state.sending[draftName]?.isBusy) return;
    // The key stays with the draft until that is known to be stored, so a repeat stores nothing.
    const sent = { ...current(), key: draftOf(draftName)?.key ?? crypto.randomUUID() };
    setDraft(draftName, sent);
    report(draftName, { isBusy: true });
    try {
      const [path, body] = request(sent, event.submitter?.value);
      const answer = await post(path, { ...body, key: sent.key });
      const rest = typedSince(sent, draftOf(draftName) ?? {}, texts);
      setDraft(draftName, rest);
      report(draftName, null);
      done(answer, !rest && draftName === name());
    } catch (refusal) {
      const isSpent = refusal.message.includes(sent.key);
      if (isSpent) setDraft(draftName, { ...draftOf(draftName), key: null });
      report(draftName, { error: isSpent ? EARLIER_ARRIVED : refusal.message });
    }
  });
  return current;
}

/** Returns the draft without the text that was sent, or null if nothing else is in it. */
function typedSince(sent, draft, fields) {
  const rest = { ...draft, key: null };
  for (const { name } of fields) {
    const [before, now] = [sent[name] ?? "", draft[name] ?? ""];
    rest[name] = now.startsWith(before) ? now.slice(before.length).trimStart() : now;
  }
  return fields.some(({ name }) => rest[name]) ? rest : null;
}

/** Says what happens next for each recipient. */
export function showReceipt({ sent }) {
  const lines = sent.map(({ to, detail }) => (sent.length > 1 ? `${who(to)}: ${detail}.` : `${sentence(detail)}.`));
  toast(lines.join("\n"));
}

/** Resolves to whether the person agrees. */
export const confirm = (title, words, verb) => new Promise((resolve) => update({ question: { title, words, verb, resolve } }));

function settle(agrees) {
  const { question } = state;
  update({ question: null });
  question?.resolve(agrees);
}

const showQuestion = modal($("confirm-dialog"), () => settle(false));
$("confirm-yes").addEventListener("click", () => settle(true));

watch("question", () => {
  if (state.question) {
    setText($("confirm-title"), state.question.title);
    setText($("confirm-words"), state.question.words);
    setText($("confirm-yes"), state.question.verb);
  }
  showQuestion(state.question);
});
