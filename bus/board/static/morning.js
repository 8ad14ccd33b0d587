// What `bus review` says of each night, with a button for each step that it names.

import { $, el, empty, fill, link } from "./dom.js";
import { keep, kept } from "./kept.js";
import { openCard, review } from "./place.js";
import { askToReject } from "./reject.js";
import { state, watch } from "./state.js";
import { answer } from "./thread.js";

export const hasANewNight = () => state.night > (kept("night seen") ?? 0);

watch("place night kept", () => {
  if (state.place.tab === "review" && !document.hidden && hasANewNight()) keep("night seen", state.night);
});

watch("reviews approvals", () => {
  if (!state.reviews) return;
  const none = empty("No night yet", "Run `bus work plan.md`. What it has done is shown here.");
  const withApprovals = (night) => ({ ...night, approvals: Object.keys(state.approvals ?? {}) });
  fill($("reviews"), state.reviews.map(withApprovals), drawNight, !state.reviews.length && none);
});

function drawNight({ project, headline, merge, sections, approvals }) {
  const drawSection = ({ kind, title, rows, more }) =>
    el(
      "section",
      { "aria-label": title, "data-kind": kind },
      el("h4", {}, title),
      el("ul", {}, ...rows.map((row) => drawRow(row, approvals)), more && el("li.hint", {}, `and ${more.toLocaleString("en")} more; see bus review`)),
    );
  return el(
    "li.night",
    {},
    el("h3", {}, headline, el("span.count", {}, project)),
    ...sections.map(drawSection),
    merge && el("p.hint", {}, "When you are content: ", el("code", {}, merge)),
  );
}

function drawRow({ job, subject, words, command, question, has_landed }, approvals) {
  const button = (label, act) => link(label, `night ${job}`, act, { "aria-description": subject });
  const isHeld = approvals.includes(`${job}`);
  return el(
    "li.entry",
    { "data-job": job },
    el("div", {}, job && el("strong", {}, el("span.count", {}, `#${job} `), subject), words && el("p.text", {}, words)),
    el(
      "div.links",
      {},
      question && button("Answer", () => answer(question)),
      command && !question && !isHeld && el("code", {}, command),
      isHeld && button("Review", () => review(job)),
      job && button("Open", () => openCard(job)),
      has_landed && button("Reject", () => askToReject(job)),
    ),
  );
}
