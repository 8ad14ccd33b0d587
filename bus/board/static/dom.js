// Building the page. Strings only ever become text nodes, so nobody's words can become markup.

export const $ = (id) => document.getElementById(id);

/** `el("li.card", {onclick}, "text", child)`. Children that are null, false or "" are left out. */
export function el(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

const drawn = new WeakMap();
const postponed = new Map();
let pressed = null;

// A list is not redrawn while the mouse is down on it: the browser would drop the click or the drag.
addEventListener("mousedown", (event) => (pressed = event.target.closest?.("select") ? null : event.target), true);
for (const type of ["mouseup", "mousemove", "dragend", "keydown"]) addEventListener(type, release, true);

/** A menu can swallow the button's release, so a key, or a move with no button down, counts as one. */
function release(event) {
  if (!pressed || (event.type === "mousemove" && event.buttons)) return;
  pressed = null;
  setTimeout(() => keepingFocus(() => [...postponed.values()].forEach((redraw) => redraw()))); // After the click.
}

/** Makes a list show these items. An unchanged item keeps its node, and so its focus or selection. */
export function fill(list, items, draw, ...after) {
  if (list.contains(pressed)) {
    postponed.set(list, () => fill(list, items, draw, ...after));
    return;
  }
  postponed.delete(list);
  const before = drawn.get(list) ?? new Map();
  const now = new Map();
  for (const item of items) {
    const look = JSON.stringify(item);
    if (!now.has(look)) now.set(look, before.get(look) ?? draw(item));
  }
  drawn.set(list, now);
  const nodes = [...now.values(), ...after.filter(Boolean)];
  const kept = new Set(nodes);
  for (const child of [...list.children]) if (!kept.has(child)) child.remove();
  nodes.forEach((node, index) => {
    if (list.children[index] !== node) list.insertBefore(node, list.children[index] ?? null);
  });
}

let awaited = null;

/** Redraws, then gives the focus to whatever now has the same `data-focus`, or else to its region. */
export function keepingFocus(redraw) {
  const name = document.activeElement?.dataset.focus;
  const region = document.activeElement?.parentElement?.closest("[tabindex='-1']");
  redraw();
  if (awaited) focusWhenDrawn(awaited);
  if (name && document.activeElement === document.body && !focusOn(name)) region?.focus({ preventScroll: true });
}

/** Returns whether anything has taken the focus. */
export function focusOn(name) {
  for (const node of document.querySelectorAll(`[data-focus="${CSS.escape(name)}"]`)) {
    node.focus();
    if (node === document.activeElement) return true;
  }
  return false;
}

/** Gives the focus to something that the server may not have sent yet, unless the person acts first. */
export function focusWhenDrawn(name) {
  awaited = focusOn(name) ? null : name;
}

for (const type of ["keydown", "pointerdown"]) addEventListener(type, () => (awaited = null), true);

/** Sets a select's `[value, label]` options. A choice that is not among them stays, and says so. */
export function offer(select, options, chosen, missing = `${chosen} (gone)`) {
  const all = options.some(([value]) => value === chosen) ? options : [[chosen, missing], ...options];
  fill(select, all, ([value, label]) => new Option(label, value));
  select.value = chosen;
}

/** Writes a node's text only if it differs, so that a screen reader does not repeat it. */
export function setText(node, words) {
  if (node.textContent !== words) node.textContent = words;
}

/** Returns a function that opens or closes the dialog. `leave` is called when the person closes it. */
export function modal(dialog, leave) {
  dialog.addEventListener("cancel", leave);
  for (const close of dialog.querySelectorAll("[data-close]")) close.addEventListener("click", leave);
  return (isOpen) => {
    if (isOpen && !dialog.open) dialog.showModal();
    if (!isOpen && dialog.open) dialog.close();
  };
}

/** A button that looks like a link. `target` tells it from others with the same label. */
export const link = (label, target, onclick, attributes = {}) =>
  el("button.plain", { type: "button", onclick, "data-focus": `${label} ${target}`, ...attributes }, label);

/** Words for an empty list. `Backticks` mark a command. */
export function empty(title, advice) {
  const parts = advice.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));
  return el("li.empty", {}, el("strong", {}, title), el("p", {}, ...parts));
}

export const more = (words, target, onclick) => el("li.more", {}, link(words, target, onclick));

export const section = (title, ...children) => el("section", { "aria-label": title }, el("h3", {}, title), ...children);

export const tag = (words, tone = words) => el("span.tag", { "data-tone": tone }, words);
export const who = (name) => (name === "human" ? "you" : /^you$/i.test(name) ? `${name} (an agent)` : name);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const dollars = (amount) => (amount > 0 && amount < 0.01 ? "under $0.01" : `$${amount.toFixed(2)}`);
export const sentence = (words) => words[0].toUpperCase() + words.slice(1);

export function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return minutes ? `${minutes}m` : `${Math.round(seconds)}s`;
  return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function age(ts) {
  const date = new Date(Math.min(Math.max(ts, 0), 8e15));
  const onpointerenter = ({ target }) => (target.title = date.toLocaleString()); // Slow, so only if wanted.
  return el("time", { datetime: date.toISOString(), onpointerenter }, since(ts));
}

function since(ts) {
  const minutes = Math.floor((Date.now() - ts) / 60_000);
  if (minutes < 60) return minutes < 1 ? "now" : `${minutes}m`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 1440)}d`;
}

setInterval(() => {
  for (const time of document.querySelectorAll("time")) time.textContent = since(Date.parse(time.dateTime));
}, 20_000);

export function toast(words, tone = "ok") {
  const note = el("p.toast", { "data-tone": tone, onclick: () => note.remove() }, words);
  $("toasts").replaceChildren(note);
  setTimeout(() => note.remove(), Math.max(tone === "ok" ? 7000 : 15_000, words.length * 80));
}

/** Runs a button's action, and shows its refusal. */
export const attempt = (promise) => promise.catch((error) => toast(error.message, "failed"));

// The second click of a double click, or a held key, would hit whatever has taken the first one's place.
const ignore = (event) => {
  event.preventDefault();
  event.stopPropagation();
};
const isControl = (event) => event.target.closest?.("button, [role=button]");
addEventListener("click", (event) => event.detail > 1 && isControl(event) && ignore(event), true);
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && isControl(event) && ignore(event), true);
