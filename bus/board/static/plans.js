// Each plan as a graph: a job stands to the right of those that it comes after.

import { $, count, dollars, el, empty, fill } from "./dom.js";
import { chip, withWorker } from "./faces.js";
import { openCard } from "./place.js";
import { state, watch } from "./state.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [168, 80, 36, 14];

watch("plans agents", () => {
  if (!state.plans) return;
  const plans = state.plans.plans.map((steps) => steps.map((step) => ({ ...step, card: withWorker(step.card) })));
  const none = empty("No plans", "Jobs that are sent with `--after`, or with `after` in an envelope, are drawn here.");
  const cut = el("li.hint", {}, "Only the next jobs to run and the last to have ended are drawn.");
  const scrolled = new Map([...$("plans").querySelectorAll(".graph")].map((graph) => [graph.dataset.plan, graph.scrollLeft]));
  fill($("plans"), plans, drawPlan, !plans.length && none, state.plans.is_cut && cut);
  for (const graph of $("plans").querySelectorAll(".graph")) graph.scrollLeft = scrolled.get(graph.dataset.plan) ?? 0;
});

/** Returns each step's column and row. A line that skips columns keeps a place in each, to pass no card. */
function layOut(steps) {
  const taken = new Set();
  const places = new Map();
  const take = (column, wanted) => {
    let row = Math.floor(wanted);
    while (taken.has(`${column} ${row}`)) row += 1;
    taken.add(`${column} ${row}`);
    return { column, row };
  };
  const lanes = new Map(); // For each step, the places through which its lines leave.
  const lines = [];
  const lane = (key, column) => {
    const passed = lanes.get(key);
    while (passed.at(-1).column < column) passed.push(take(passed.at(-1).column + 1, passed.at(-1).row));
    return passed.filter((place) => place.column <= column);
  };
  for (const { card, after, depth } of steps.toSorted((a, b) => a.depth - b.depth)) {
    const ways = after.map((key) => lane(key, depth - 1));
    const place = take(depth, ways.reduce((sum, way) => sum + way.at(-1).row, 0) / (ways.length || 1));
    places.set(card.key, place);
    lanes.set(card.key, [place]);
    lines.push(...ways.map((way, index) => ({ from: after[index], to: card.key, way: [...way, place] })));
  }
  return { places, lines };
}

const left = ({ column }) => column * (WIDTH + ACROSS);
const top = ({ row }) => row * (HEIGHT + DOWN);

function svg(name, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const entry of Object.entries(attributes)) node.setAttribute(...entry);
  node.append(...children);
  return node;
}

function path(way) {
  const middle = (place) => top(place) + HEIGHT / 2;
  const curves = way.slice(1).map((to, index) => {
    const [x, y] = [left(to) - ACROSS, middle(way[index])];
    return `L${x},${y} C${x + ACROSS / 2},${y} ${x + ACROSS / 3},${middle(to)} ${left(to) - 6},${middle(to)}`;
  });
  return `M${left(way[0]) + WIDTH},${middle(way[0])} ${curves.join(" ")} h5 m-5,-4 l5,4 l-5,4`;
}

function drawPlan(steps) {
  const { places, lines } = layOut(steps);
  const cards = steps.map((step) => step.card);
  const done = new Set(cards.filter((card) => card.state === "done" && !card.report?.rejected).map((card) => card.key));
  const all = lines.flatMap((line) => line.way).concat([...places.values()]);
  const furthest = (measure) => all.reduce((most, place) => Math.max(most, measure(place)), 0);
  const drawLine = ({ from, to, way }) => svg("path", { d: path(way), "data-edge": `${from} ${to}`, "data-met": done.has(from) });
  const arrows = svg("svg", { width: furthest(left) + WIDTH, height: furthest(top) + HEIGHT, "aria-hidden": true }, ...lines.map(drawLine));
  const drawStep = ({ card, after }) => {
    const description = after.length ? `Comes after ${after.map((key) => `#${key}`).join(", ")}` : null;
    const node = chip(card, () => openCard(card.key), { "aria-description": description });
    const place = places.get(card.key);
    Object.assign(node.style, { left: `${left(place)}px`, top: `${top(place)}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` });
    return node;
  };
  const cost = cards.reduce((sum, card) => sum + (card.spent.cost_usd ?? 0), 0);
  const queues = [...new Set(cards.map((card) => card.queue).filter(Boolean))];
  const facts = [`${done.size} of ${count(cards.length, "job")} done`, cost && dollars(cost)];
  return el(
    "li.plan",
    {},
    el("h3", {}, queues.length ? `Queue ${queues.join(", ")}` : `From #${cards[0].key}`, el("span.count", {}, facts.filter(Boolean).join(" · "))),
    el("div.graph", { "data-plan": cards[0].key }, el("div", {}, arrows, ...steps.map(drawStep))),
  );
}
