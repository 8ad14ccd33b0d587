// What outlasts the page. The browser has it at once; the server has it for a board on another port.

import { get, post } from "./server.js";
import { state, update, watch } from "./state.js";

const PAUSE = 250;
const MOST_ON_LEAVING = 60_000; // A browser sends no more than 64 KiB for a page that is closing.

const unsaved = new Set();
let database, timer, loading;

export const kept = (name) => state.kept[name]?.value;

export function keep(name, value) {
  const at = Math.max(Date.now(), (state.kept[name]?.at ?? 0) + 1);
  update({ kept: { ...state.kept, [name]: { at, value } } });
  saveSoon(name);
}

function saveSoon(name) {
  unsaved.add(name);
  if (!database) return;
  inBrowser((storage) => storage.setItem(`${database} ${name}`, JSON.stringify(state.kept[name])));
  timer ??= setTimeout(save, PAUSE);
}

function inBrowser(use) {
  try {
    return use(localStorage);
  } catch {
    return undefined; // It is full or forbidden, and the server's copy has to do.
  }
}

function save() {
  timer = null;
  if (!database || !unsaved.size) return;
  const names = [...unsaved];
  const changes = { database, entries: Object.fromEntries(names.map((name) => [name, state.kept[name]])) };
  unsaved.clear();
  const keepalive = new Blob([JSON.stringify(changes)]).size < MOST_ON_LEAVING;
  post("keep", changes, { keepalive }).catch(() => names.forEach((name) => unsaved.add(name)));
}

function merge(entries) {
  const newer = Object.entries(entries).filter(([name, { at }]) => at > (state.kept[name]?.at ?? 0));
  update({ kept: { ...state.kept, ...Object.fromEntries(newer) } });
}

function browsersEntries() {
  const prefix = `${database} `;
  const own = (storage) => Object.entries(storage).filter(([key]) => key.startsWith(prefix));
  const parsed = ([key, value]) => [key.slice(prefix.length), JSON.parse(value)];
  return Object.fromEntries(inBrowser((storage) => own(storage).map(parsed)) ?? []);
}

/** Takes the newer of the browser's and the server's copy of each entry. */
async function load() {
  const saved = await get("kept");
  database = saved.database;
  merge(saved.entries);
  merge(browsersEntries());
  for (const [name, { at }] of Object.entries(state.kept)) {
    if (at !== saved.entries[name]?.at) saveSoon(name);
    else inBrowser((storage) => storage.removeItem(`${database} ${name}`));
  }
}

/** Resolves once what was kept is in the state. */
export const restored = new Promise((resolve) => {
  const loadOnce = () => (loading ??= load().then(resolve, () => (loading = null)));
  loadOnce(); // Beside the first update, not after it, since it may name another place to show.
  watch("connection", () => {
    if (state.connection !== "live") return;
    loadOnce();
    save();
  });
});

addEventListener("storage", () => database && merge(browsersEntries()));
addEventListener("pagehide", save);
