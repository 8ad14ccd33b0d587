// The open card. It follows its job, and its buttons belong to the version that is shown.

import { $, count, dollars, duration, el, fill, focusWhenDrawn, modal, offer, section, setText, tag, who } from "./dom.js";
import { chip, hasNobody, landing, number, owner, size, status, verdict, withWorker } from "./faces.js";
import { isRequeued, move, retry } from "./moves.js";
import { closeCard, openCard, openThread, review } from "./place.js";
import { patch, prose } from "./prose.js";
import { askToReject } from "./reject.js";
import { state, update, watch } from "./state.js";
import { formerly, optionFor, ownQueues, workers } from "./write.js";

const LABELS = { in_progress: "Start now", pending: "Park", completed: "Mark done", cancelled: "Abandon" };
const SETTLING = 700; // Milliseconds after a change in which a click was meant for the buttons before it.

const note = (changes) => update({ opened: { ...state.opened, ...changes } });
const details = () => (state.card?.of === state.place.card ? state.card : null);
/** The job itself if it is held, or else a dialog at which its worker waits. */
const approvalOf = (key) => Object.values(state.approvals ?? {}).find(({ job }) => `${job}` === key);

function close() {
  const key = state.place.card;
  closeCard();
  if (!state.place.card && document.activeElement === document.body) focusWhenDrawn(`card ${key}`);
}

const showDialog = modal($("card-dialog"), close);
$("card-agent").addEventListener("change", ({ target }) => note({ agent: target.value }));
$("card-review").addEventListener("click", () => review(approvalOf(state.place.card).id));
$("card-reject").addEventListener("click", () => askToReject(state.place.card));
$("card-thread").addEventListener("click", () => openThread(Number(state.place.card)));

watch("place card", () => {
  const [key, version] = [state.place.card, details()?.card?.version];
  if (key !== state.opened.key) update({ opened: { key, version, agent: "" } });
  else if (version && version !== state.opened.version) {
    const hasChanged = Boolean(state.opened.version);
    note({ version, hasChanged, isSettling: hasChanged });
    if (hasChanged) setTimeout(() => state.opened.version === version && note({ isSettling: false }), SETTLING);
  }
});

watch("card opened agents queues approvals", () => {
  const found = details();
  if (found) draw(found, found.card && withWorker(found.card));
  showDialog(found);
  // Only a node that is in sight can be scrolled.
  for (const output of $("card-parts").querySelectorAll(".output:not([data-is-seen])")) {
    output.dataset.isSeen = output.scrollTop = output.scrollHeight;
  }
});

function draw(found, card) {
  const { hasChanged, isSettling, isBusy, error, agent } = state.opened;
  setText($("card-title"), card?.subject ?? "This card is gone");
  fill($("card-status"), card ? [[number(card), status(card), landing(card)]] : [], ([name, now, end]) => el("span.links", {}, name, tag(...now), end && tag(...end)));
  setText($("card-changed"), card && hasChanged ? `This card has changed while it was open. It is now: ${status(card)[0]}.` : "");
  setText($("card-error"), error ?? "");
  fill($("card-parts"), card ? parts(found, card) : [], ([name, ...given]) => PARTS[name](...given));
  $("card-thread").hidden = !card || card.kind === "task";
  $("card-reject").hidden = !card?.report?.landed || Boolean(card.report.rejected);
  $("card-review").hidden = !approvalOf(card?.key);

  const mayChoose = card?.moves.includes("in_progress") && ["direct", "queued"].includes(card.kind);
  $("card-choice").hidden = !mayChoose;
  if (mayChoose) offer($("card-agent"), choices(card), agent, formerly(agent));
  fill($("card-actions"), card ? actions(card).map((name) => [name, card]) : [], drawAction);
  for (const button of $("card-actions").children) {
    button.ariaDisabled = Boolean(isSettling || isBusy || (button.value === "in_progress" && !agent && hasNobody(card)));
  }
}

function choices(card) {
  const usual = card.queue ? "Its queue's next worker" : hasNobody(card) ? "Choose an agent" : who(card.agent);
  const others = workers().filter((agent) => (card.queue ? agent.kind === "session" : agent.agent_id !== card.agent_id));
  return [["", usual], ...others.map(optionFor), ...(card.queue || card.sender !== "human" ? [] : ownQueues())];
}

function actions(card) {
  const isOffered = (column) => card.moves.includes(column) && !isRequeued(card, column);
  return [...(card.can_retry ? ["retry"] : []), ...Object.keys(LABELS).filter(isOffered)];
}

function drawAction([name, card]) {
  const act = () => {
    const chosen = state.opened.agent || null;
    if (name !== "retry") return move(card, name, name === "in_progress" ? chosen : null);
    return chosen ? move(card, "in_progress", chosen) : retry([card]);
  };
  const onclick = async ({ target }) => {
    if (target.ariaDisabled === "true") return;
    note({ isBusy: true, error: null });
    try {
      if ((await act()) && state.place.card === card.key) close();
    } catch (refusal) {
      note({ error: refusal.message });
    }
    note({ isBusy: false });
  };
  const isMain = name === (card.can_retry ? "retry" : "in_progress");
  const label = name === "pending" && card.column === "cancelled" ? "Reopen, parked" : (LABELS[name] ?? "Retry");
  return el(isMain ? "button.primary" : "button", { value: name, onclick, "data-focus": `${name} ${card.key} ${card.version}` }, label);
}

/** Lists the dialog's sections as data, so that one that has not changed keeps its scroll position. */
function parts({ description, result, output, diff, prerequisites, children }, card) {
  const isRunning = card.column === "in_progress";
  return [
    ["facts", card],
    card.waits_for && ["text", "Why it waits", [card.waits_for]],
    card.retried_as && ["other", "Retried as", card.retried_as],
    card.failed_with && ["other", "Not run because of", card.failed_with],
    card.note && (!result || isRunning) && ["text", isRunning ? "Progress" : "Note", [card.note]],
    result && ["text", card.state === "checking" ? "Submitted" : "Result", result],
    description && ["text", "Description", description],
    prerequisites.length && ["cards", "Comes after", prerequisites.map(withWorker)],
    children.length && ["cards", "Children", children.map(withWorker)],
    output && ["output", output],
    diff && ["diff", diff],
  ].filter(Boolean);
}

const PARTS = {
  facts: (card) => el("dl", {}, ...facts(card).map(([name, ...value]) => el("div", {}, el("dt", {}, name), el("dd", {}, ...value)))),
  other: (words, key) => el("p", {}, el("button", { onclick: () => openCard(key) }, `${words} #${key}`)),
  text: (title, tree) => section(title, prose(tree)),
  cards: (title, cards) => section(title, el("div.chips", {}, ...cards.map((card) => chip(card, () => openCard(card.key))))),
  output: (output) => section("The end of the check's output", el("pre.output", { tabindex: 0 }, output.trimEnd())),
  diff: (diff) => section("Diff", ...patch(diff.files), diff.is_cut && el("p.hint", {}, "Not all is shown. git has the rest.")),
};

function facts(card) {
  const report = card.report ?? {};
  const [{ check }, { spent }] = [report, card];
  const rounds = check?.rounds > 1 && ` in round ${check.rounds}`;
  return [
    card.sender && ["From", who(card.sender)],
    ["For", owner(card), card.agent && card.queue && ` (queue ${card.queue})`],
    card.project && ["Project", card.project],
    card.tries_used && ["Try", `${card.tries_used} of ${card.tries}`],
    card.priority && ["Priority", card.priority.toLocaleString("en")],
    spent.seconds >= 1 && ["Time", duration(spent.seconds)],
    spent.tokens && ["Tokens", spent.tokens.toLocaleString("en")],
    spent.cost_usd != null && ["Cost", dollars(spent.cost_usd)],
    check && ["Check", tag(...verdict(report)), rounds, check.base_fails && !check.passed && ", and on the base too"],
    ...Object.entries(report.flags ?? {}).map(([name, { files, reason }]) => ["Flag", tag(name.replace("_", " "), "pending"), ` ${[files.join(", "), reason].filter(Boolean).join(": ")}`]),
    ...(report.reviews ?? []).map((review) => [`Reviewer ${review.verdict}`, review.words]),
    report.commits != null && ["Work", `${count(report.commits, "commit")}, ${count(report.files, "file")} `, size(report)],
    report.landed ? ["Landed", `on ${report.into} as `, el("code", {}, report.landed.slice(0, 10))] : report.branch && ["Branch", el("code", {}, report.branch)],
    report.rejected && ["Rejected", report.rejected.why ?? "no reason was given"],
    report.uncommitted?.length && ["Left uncommitted", report.uncommitted.join(", ")],
    report.unsigned && ["Signature", "none, since signing needed you or failed"],
    report.ignored?.length && ["Ignored by git", report.ignored.join(", ")],
    report.kept && ["Worktree kept", `${report.kept.folder}, since only it has ${report.kept.paths.join(", ")}`],
    report.denied?.length && ["Refused permission", report.denied.join(", ")],
  ].filter(Boolean);
}
