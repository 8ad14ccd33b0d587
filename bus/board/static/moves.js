// Moving and retrying cards. Each request holds the version of the card that the person saw.

import { count, focusWhenDrawn, toast } from "./dom.js";
import { number } from "./faces.js";
import { confirm } from "./forms.js";
import { getForView, post } from "./server.js";

const FINAL = {
  completed: ["Mark done", (name) => `Mark ${name} as done?`, "This is final. No check is run and nothing lands, but jobs that come after it go on."],
  cancelled: ["Abandon", (name) => `Abandon ${name}?`, "Its agent is told to stop, and jobs that come after it fail."],
};
const RESULTS = { pending: "Parked", in_progress: "Started", completed: "Marked as done", cancelled: "Abandoned" };

/** Whether moving it to Pending offers it to its queue again, and does not park it. */
export const isRequeued = (card, column) => column === "pending" && card.column === "cancelled" && Boolean(card.queue);

/** Resolves to whether the person went through with it. */
export async function move(card, column, agent = null) {
  if (column in FINAL && card.kind !== "task" && card.moves.includes(column)) {
    const [verb, title, warning] = FINAL[column];
    if (!(await confirm(title(number(card)), `${card.subject}\n\n${warning}`, verb))) return false;
  }
  const { key, detail } = await post("move", { key: card.key, seen: card.version, column, agent });
  focusWhenDrawn(`card ${key}`);
  const again = key === card.key ? "" : ` as #${key}`;
  toast(`${isRequeued(card, column) ? "Retried" : RESULTS[column]}${again}: ${detail}.`);
  return true;
}

/** The column may list only some of them, so the server says which they are. */
export async function retryAll() {
  const { cards } = await getForView("failed");
  return cards.length > 0 && retry(cards, true);
}

export async function retry(cards, asksFirst = false) {
  const jobs = count(cards.length, "failed job");
  const list = cards.map((card) => `${number(card)} ${card.subject}${card.note ? `: ${card.note}` : ""}`).join("\n");
  if (asksFirst && !(await confirm(`Retry ${jobs}?`, list, "Retry"))) return false;
  const { retried } = await post("retry", { seen: Object.fromEntries(cards.map((card) => [card.key, card.version])) });
  focusWhenDrawn(`card ${retried[0].key}`);
  toast(cards.length > 1 ? `Retried ${jobs}.` : `Retried as #${retried[0].key}: ${retried[0].detail}.`);
  return true;
}
