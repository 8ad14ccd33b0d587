// A dialog's whole call, a whole held message, or what a gate found in a job's work. It is read once, and an answer is for that text alone.

import { $, attempt, count, el, fill, modal, setText, toast } from "./dom.js";
import { confirm, draftOf, setDraft } from "./forms.js";
import { adjust } from "./place.js";
import { inOrder } from "./prose.js";
import { get, post } from "./server.js";
import { state, update, watch } from "./state.js";

function close() {
  adjust({ approval: 0 });
  if (!document.activeElement.checkVisibility() || document.activeElement === document.body) $("needs-section").focus();
}

const showDialog = modal($("approval"), close);
const draftName = ({ id, shown }) => `deny ${id} ${shown}`;

/** Changes what is on screen, unless the person has gone on to another approval. */
const note = (id, changes) => state.reviewing?.id === id && update({ reviewing: { ...state.reviewing, ...changes } });

watch("place", () => {
  const id = state.place.approval;
  if (id === (state.reviewing?.id ?? 0)) return;
  update({ reviewing: id ? { id } : null });
  if (!id) return;
  const giveUp = (refusal) => {
    if (state.place.approval === id) close();
    throw refusal;
  };
  attempt(get("approval", { id }).then((found) => state.reviewing?.shown || note(id, found), giveUp));
});

watch("reviewing approvals kept", () => {
  const isKnown = state.reviewing?.shown && state.needs; // Until the first update, nothing is known to wait.
  if (isKnown) draw(state.reviewing);
  showDialog(isKnown);
});

function draw({ id, kind, agent, to, job, words, shown, isBusy, error }) {
  const waiting = state.approvals?.[id]?.shown;
  const isOpen = waiting === shown || Boolean(isBusy);
  const [title, facts] = {
    dialog: [`May ${agent} do this?`, `A dialog in job #${job}`],
    mail: [`May ${agent} send this to ${to}?`, `${job ? "Job" : "Message"} #${id} is held, since ${to} acts without asking`],
    work: [`May the work of ${agent} land${to ? ` on ${to}` : ""}?`, `Job #${id} must then still pass its check`],
  }[kind];
  setText($("approval-facts"), `${facts} · ${count(words.trimEnd().split("\n").length, "line")}`);
  setText($("approval-title"), title);
  fill($("approval-words"), [words], () => el("span", {}, ...inOrder(words)));
  const ended = waiting ? "This has changed since you opened it. Close it and look again." : "This no longer waits for your answer.";
  setText($("approval-error"), isOpen ? (error ?? "") : ended);
  const why = draftOf(draftName({ id, shown })) ?? "";
  if ($("approval-why").value !== why) $("approval-why").value = why;
  $("approval-reason").hidden = !isOpen && !why;
  $("approval-approve").hidden = $("approval-deny").hidden = !isOpen;
  $("approval-always").hidden = !isOpen || kind !== "mail";
  $("approval").ariaBusy = isBusy ? "true" : null;
}

async function answer(seen, path, fields, receipt) {
  const { id, shown } = seen;
  if (state.reviewing?.isBusy) return;
  note(id, { isBusy: true, error: null });
  try {
    await post(path, { id, shown, ...fields });
  } catch (refusal) {
    if (state.reviewing?.id !== id) toast(refusal.message, "failed");
    return note(id, { isBusy: false, error: refusal.message });
  }
  if (draftOf(draftName(seen))) setDraft(draftName(seen), null);
  if (state.place.approval === id) close();
  toast(receipt);
}

async function approve(always) {
  const seen = state.reviewing;
  const { id, agent, to } = seen;
  // "Only on staging", then Approve, would allow the call and drop the condition.
  if (draftOf(draftName(seen))?.trim()) return note(id, { error: "A reason goes only with Deny. Clear it to approve." });
  const warning = "This also lets through all else that is held between them, and all that it sends later, unseen by you.";
  if (always && !(await confirm(`Always let ${agent} reach ${to}?`, warning, "Always allow"))) return;
  answer(seen, "approve", { always }, always ? `From now on ${agent} may reach ${to}.` : `Approved #${id}.`);
}

function deny() {
  const seen = state.reviewing;
  answer(seen, "deny", { why: draftOf(draftName(seen)) ?? "" }, `Denied #${seen.id}.`);
}

$("approval-why").addEventListener("input", ({ target }) => setDraft(draftName(state.reviewing), target.value));
$("approval-approve").addEventListener("click", () => approve(false));
$("approval-always").addEventListener("click", () => approve(true));
$("approval-deny").addEventListener("click", deny);
