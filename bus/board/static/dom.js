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

/** Makes a list show these items. An unchanged item keeps its node, and so its focus or selection. */
export function fill(list, items, draw, ...after) {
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

/** Redraws, then gives the focus back to whatever now has the same `data-focus`. */
export function keepingFocus(redraw) {
  const name = document.activeElement?.dataset.focus;
  redraw();
  if (name && document.activeElement === document.body) focusOn(name);
}

/** Returns the node, if there is one. */
export function focusOn(name) {
  const node = document.querySelector(`[data-focus="${CSS.escape(name)}"]`);
  node?.focus();
  return node;
}

/** Sets a select's `[value, label]` options, and keeps its choice if that is still among them. */
export function offer(select, options, chosen = select.value) {
  fill(select, options, ([value, label]) => new Option(label, value));
  select.value = chosen;
  if (select.selectedIndex < 0) select.selectedIndex = 0;
}

/** Words for an empty list. `Backticks` mark a command. */
export function empty(title, advice) {
  const parts = advice.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));
  return el("li.empty", {}, el("strong", {}, title), el("p", {}, ...parts));
}

export function more(words, name, onclick) {
  return el("li.more", {}, el("button.plain", { onclick, "data-focus": name }, words));
}

export const tag = (words, tone = words) => el("span.tag", { "data-tone": tone }, words);
export const who = (name) => (name === "human" ? "you" : name);
export const sentence = (words) => words[0].toUpperCase() + words.slice(1);

export function age(ts) {
  const date = new Date(ts);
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
  setTimeout(() => note.remove(), tone === "ok" ? 7000 : 15_000);
}

/** Runs a button's action, and shows its refusal. */
export const attempt = (promise) => promise.catch((error) => toast(error.message, "failed"));

/** Submits a form once at a time. On a refusal the form says why, and keeps what was typed. */
export function onSubmit(form, action) {
  const error = form.querySelector(".error");
  const dialog = form.closest("dialog");
  form.querySelector("[data-close]")?.addEventListener("click", () => dialog.close());
  dialog?.addEventListener("close", () => (error.textContent = ""));
  form.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("textarea, input");
    if (isTyping && event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.hasAttribute("aria-busy")) return;
    form.setAttribute("aria-busy", "true");
    try {
      await action(Object.fromEntries(new FormData(form)), event.submitter);
      for (const field of form.querySelectorAll("input, textarea")) field.value = "";
      error.textContent = "";
      dialog?.close();
    } catch (refusal) {
      error.textContent = refusal.message;
    } finally {
      form.removeAttribute("aria-busy");
    }
  });
}
