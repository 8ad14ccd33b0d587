// Draws senders' text: the trees of bus/board/markdown.py, diffs, and the words that were searched for.

import { el, tag } from "./dom.js";

const MOST_COLOURED = 20_000; // Lines.

/** Returns the text's nodes, with each of the words marked. */
export function marked(text, query = "") {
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
  code: inline("code"),
  strong: inline("strong"),
  heading: inline("strong.heading"),
  link: (text, query) => el("a", { href: text, target: "_blank", rel: "noopener noreferrer" }, ...marked(text, query)),
  fenced: block,
  indented: block,
  table: (text, query) => el("pre.grid", { tabindex: 0 }, ...marked(text, query)),
  diff: (text, query) => code(text, { isDiff: true, query }),
};

export const prose = (tree, query) =>
  el("div.prose", {}, ...tree.flatMap((node) => (typeof node === "string" ? marked(node, query) : TAGS[node.tag](node.text, query))));

export function code(text, { isDiff, query } = {}) {
  const lines = text.split(/(?<=\n)/);
  const drawLine = (line) => el("span.line", { "data-change": changeOf(line) }, ...marked(line, query));
  return el("pre", {}, ...(isDiff && lines.length < MOST_COLOURED ? lines.map(drawLine) : marked(text, query)));
}

function changeOf(line) {
  if (/^(@@|\\|diff --git |index |--- (a\/|\/dev)|\+\+\+ (b\/|\/dev))/.test(line)) return "place";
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
