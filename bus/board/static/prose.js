// Draws senders' text: the trees of bus/board/markdown.py, diffs, and the words that were searched for.

import { el } from "./dom.js";

const TAGS = new Set("p em strong code ul ol li blockquote hr br table thead tbody tr th td".split(" "));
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

export function prose(tree, query) {
  const draw = (node) => {
    if (typeof node === "string") return marked(node, query);
    if (node.tag === "pre") return code(node.children[0], { isDiff: node.is_diff, query });
    const children = node.children.flatMap(draw);
    if (node.tag === "a") return anchor(node, children);
    if (/^h\d$/.test(node.tag)) return el("p.heading", {}, ...children);
    return el(TAGS.has(node.tag) ? node.tag : "span", { start: node.start }, ...children);
  };
  return el("div.prose", {}, ...tree.flatMap(draw));
}

/** A link always shows where it leads, and only a web address can be followed. */
function anchor({ target, is_web }, children) {
  const address = is_web ? el("a", { href: target, target: "_blank", rel: "noopener noreferrer" }, target) : target;
  return children.join("") === target ? [address] : [...children, " (", address, ")"];
}

export function code(text, { isDiff, query } = {}) {
  const lines = text.split("\n");
  const drawLine = (line) => el("span.line", { "data-change": changeOf(line) }, ...marked(`${line}\n`, query));
  const children = isDiff && lines.length < MOST_COLOURED ? lines.map(drawLine) : marked(text, query);
  return el("pre", { tabindex: 0 }, el("code", {}, ...children));
}

function changeOf(line) {
  if (/^(@@|diff --git |index |--- (a\/|\/dev)|\+\+\+ (b\/|\/dev))/.test(line)) return "place";
  return { "+": "added", "-": "removed" }[line[0]];
}

/** Draws a patch as a section for each file. A long one starts closed, and is drawn when it is opened. */
export function patch(text) {
  const files = text.trimEnd().split(/^(?=diff --git )/m);
  return files.map((file) => {
    const name = (file.match(/^\+\+\+ b\/(.*)/m) ?? file.match(/^diff --git \S+ (?:b\/)?(.*)/))?.[1] ?? "Changes";
    const start = file.search(/^@@/m);
    const lines = (start < 0 ? file : file.slice(start)).trimEnd();
    const section = el("details.file", {}, el("summary", {}, name));
    const drawOnce = () => section.children.length === 1 && section.append(code(lines, { isDiff: true }));
    section.addEventListener("toggle", drawOnce);
    section.open = files.length <= 20 && lines.length < 20_000;
    if (section.open) drawOnce();
    return section;
  });
}
