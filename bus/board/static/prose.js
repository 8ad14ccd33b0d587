// Draws senders' text: the trees of bus/board/markdown.py, diffs, and the words that were searched for.

import { el, tag } from "./dom.js";

const MOST_COLOURED = 20_000; // Lines.

const UNSEEN = /([\u00ad\u200b\u2060\ufeff\u{e0020}-\u{e007e}]+)/u;
const RIGHT_TO_LEFT = /([\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+)/;

/** Wraps each match in an element. */
function wrapped(nodes, pattern, spec) {
  const wrap = (text) => text.split(pattern).map((part, index) => (index % 2 ? el(spec, {}, part) : part));
  return nodes.flatMap((node) => (typeof node === "string" && node.split(pattern, 2001).length < 2001 ? wrap(node) : [node]));
}

/** For code, in which a word that is read from the right must not move its neighbours. */
export const inOrder = (text, query) => wrapped(marked(text, query), RIGHT_TO_LEFT, "bdi");

/** Returns the text's nodes, with each of the words marked, and a sign for what has no shape. */
export const marked = (text, query = "") => wrapped(withHits(text, query), UNSEEN, "span.unseen");

function withHits(text, query) {
  const words = query.split(/\s+/).filter(Boolean);
  if (!words.length) return [text];
  const pattern = new RegExp(`(${words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})`, "i");
  return text.split(pattern, 2001).map((part, index, parts) => {
    if (index === 2000) return text.slice(parts.slice(0, index).join("").length);
    return index % 2 ? el("mark", {}, part) : part;
  });
}

const inline = (spec) => (text, query) => el(spec, {}, ...marked(text, query));
const block = (text, query) => code(text, { query });
const TAGS = {
  code: (text, query) => el("code", {}, ...inOrder(text, query)),
  strong: inline("strong"),
  heading: inline("strong.heading"),
  link: (text, query) => el("a", { href: text, target: "_blank", rel: "noopener noreferrer" }, ...marked(text, query)),
  fenced: block,
  indented: block,
  table: block,
  diff: (text, query) => code(text, { isDiff: true, query }),
};

export const prose = (tree, query) =>
  el("div.prose", {}, ...tree.flatMap((node) => (typeof node === "string" ? marked(node, query) : TAGS[node.tag](node.text, query))));

export function code(text, { isDiff, query } = {}) {
  const lines = text.split(/(?<=\n)/);
  const drawLine = (line) => el("span.line", { "data-change": changeOf(line) }, ...inOrder(line, query));
  return el("pre", {}, ...(isDiff && lines.length < MOST_COLOURED ? lines.map(drawLine) : inOrder(text, query)));
}

function changeOf(line) {
  if (/^(@@|\\|diff --git )/.test(line)) return "place";
  return { "+": "added", "-": "removed" }[line[0]];
}

/** Draws a section for each file of bus/board/patches.py. A long one starts closed, and is drawn when it is opened. */
export function patch(files) {
  return files.map(({ name, facts, lines }) => {
    const section = el("details.file", {}, el("summary", {}, el("bdi", {}, name), ...facts.map((fact) => tag(fact, "pending"))));
    const drawOnce = () => lines && section.children.length === 1 && section.append(code(lines, { isDiff: true }));
    section.addEventListener("toggle", drawOnce);
    section.open = files.length <= 20 && lines.length < 20_000;
    if (section.open) drawOnce();
    return section;
  });
}
