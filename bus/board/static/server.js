// Talking to `bus board`. Addresses are relative, so each carries the secret that is in the page's.

import { $ } from "./dom.js";

/** The latest of each section that the server sends: bus/board/views.py. */
export const state = { agents: [], queues: [] };

/** What this page is looking at: `Look` in views.py. */
export const look = { agent: "", project: "", cards: 50, messages: 100, thread: "", thread_length: 100 };

const GONE = "The board does not answer. If it has stopped, run bus board again and open its new address.";
let stream, retry, onNews;

export function connect(listener = onNews) {
  onNews = listener;
  clearTimeout(retry);
  stream?.close();
  const query = new URLSearchParams(Object.entries(look).filter(([, value]) => value));
  stream = new EventSource(`events?${query}`);
  stream.onmessage = (event) => {
    const news = JSON.parse(event.data);
    Object.assign(state, news);
    report("live", "Live", state.problem);
    onNews(news);
    // A browser allows six connections to one address, so a tab that is out of sight keeps none.
    if (document.hidden) comeBackIn(5000);
  };
  stream.onerror = () => {
    report("lost", "Reconnecting", GONE);
    comeBackIn(500); // The browser's own retries are slow, and end at a refusal.
  };
}

function comeBackIn(milliseconds) {
  stream.close();
  retry = setTimeout(connect, milliseconds);
}

document.addEventListener("visibilitychange", () => connect());

export function lookAt(changes) {
  Object.assign(look, changes);
  connect();
}

function report(connection, words, problem) {
  if ($("connection").dataset.state !== connection) $("connection").textContent = words;
  $("connection").dataset.state = connection;
  $("problem").hidden = !problem;
  if (problem && $("problem").textContent !== problem) $("problem").textContent = problem;
}

async function ask(address, options) {
  const response = await fetch(address, options).catch(() => Promise.reject(new Error(GONE)));
  const fault = { error: `The board failed (${response.status}); its terminal says why.` };
  const answer = await response.json().catch(() => fault);
  if (answer.error) throw new Error(answer.error);
  return answer;
}

export const get = (path, query) => ask(`${path}?${new URLSearchParams(query)}`);

export const post = (path, body) =>
  ask(path, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

export const liveAgents = () => state.agents.filter((agent) => agent.status === "live");
