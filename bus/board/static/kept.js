// What outlasts the page. Only the server keeps it: any later server on this port could read the browser's storage.

import { get, post } from "./server.js";
import { state, update, watch } from "./state.js";

const MOST_ON_LEAVING = 60_000; // A browser sends no more than 64 KiB for a page that is closing.

const unsaved = new Set();
let database, loading, isSaving;

export const kept = (name) => state.kept[name]?.value;

/** Whether this entry is only in this tab, since the board has not taken it. */
export const isAtRisk = (name) => unsaved.has(name) && state.hasFailedToSave;

export function keep(name, value) {
  const at = Math.max(Date.now(), (state.kept[name]?.at ?? 0) + 1);
  unsaved.add(name);
  update({ kept: { ...state.kept, [name]: { at, value } } });
  if (!isSaving) save();
}

async function save() {
  if (!database || !unsaved.size) return;
  const entries = Object.fromEntries([...unsaved].map((name) => [name, state.kept[name]]));
  const keepalive = new Blob([JSON.stringify(entries)]).size < MOST_ON_LEAVING;
  isSaving = true;
  const isSaved = await post("keep", { database, entries }, { keepalive }).then(Boolean, () => false);
  isSaving = false;
  if (state.hasFailedToSave === isSaved) update({ hasFailedToSave: !isSaved });
  if (!isSaved) return; // The next edit or connection tries again.
  for (const [name, entry] of Object.entries(entries)) if (state.kept[name] === entry) unsaved.delete(name);
  save();
}

function merge(entries) {
  const newer = Object.entries(entries).filter(([name, { at }]) => at > (state.kept[name]?.at ?? 0));
  update({ kept: { ...state.kept, ...Object.fromEntries(newer) } });
}

/** Release 0.2.0 kept drafts in the browser too. They move to the server. */
function takeOverFromTheBrowser() {
  for (const [key, value] of Object.entries(localStorage).filter(([key]) => key.startsWith(`${database} `))) {
    const name = key.slice(`${database} `.length);
    merge({ [name]: JSON.parse(value) });
    unsaved.add(name);
    localStorage.removeItem(key);
  }
}

async function load() {
  const saved = await get("kept");
  database = saved.database;
  merge(saved.entries);
  try {
    takeOverFromTheBrowser();
  } catch {
    // The browser forbids its storage, so that holds nothing.
  }
  save();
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

addEventListener("focus", () => database && load().catch(() => {})); // Another tab may have typed.
addEventListener("pagehide", save);
addEventListener("beforeunload", (event) => {
  if ([...unsaved].some((name) => name.startsWith("draft ") && kept(name) && isAtRisk(name))) event.preventDefault();
});
