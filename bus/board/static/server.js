// Talking to `bus board`. Addresses are relative, so each carries the secret that is in the page's.

import { state, update, watch } from "./state.js";

export const TROUBLES = {
  lost: "The board does not answer. If it has stopped, run bus board again and open its new address.",
  refused: "The board has restarted, so this tab's address is old. Open the new address that bus board printed.",
};
const UNKNOWN_PLACE = "The board cannot show what this address asks for. Remove the part after the #.";
const TYPING_PAUSE = 120;

let stream, timer, asked;

/** What the page is looking at: `View` in views.py. */
function view() {
  const { tab, agent, project, hours, card, search, thread, answer } = state.place;
  const fields = { tab, agent, project, hours, card, search: search.trim(), thread, answer, ...state.lengths };
  return new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
}

function connect() {
  clearTimeout(timer);
  stream?.close();
  asked = view();
  stream = new EventSource(`events?${asked}`);
  stream.onmessage = (event) => {
    update({ ...JSON.parse(event.data), ...(state.connection !== "live" && { connection: "live" }) });
    // A browser allows six connections to one address, so a tab that is out of sight keeps none.
    if (document.hidden) comeBackIn(5000);
  };
  stream.onerror = () => {
    // A stream hides its status, but is closed for good only when it has been answered.
    const wasAnswered = stream.readyState === EventSource.CLOSED;
    if (wasAnswered) get("kept").then(() => update({ problem: UNKNOWN_PLACE }), () => {});
    else update({ connection: "lost" });
    comeBackIn(wasAnswered ? 2000 : 500); // The browser's own retries are slow.
  };
}

function comeBackIn(milliseconds) {
  stream.close();
  clearTimeout(timer);
  timer = setTimeout(connect, milliseconds);
}

watch("place lengths", () => {
  const wanted = view();
  if (`${wanted}` === `${asked}`) return;
  if (asked && wanted.get("search") !== asked.get("search")) {
    asked = wanted;
    comeBackIn(TYPING_PAUSE);
  } else connect();
});

document.addEventListener("visibilitychange", connect);

async function ask(address, options) {
  const response = await fetch(address, options).catch(() => Promise.reject(new Error(TROUBLES.lost)));
  if (response.status === 403) {
    update({ connection: "refused" });
    throw new Error(TROUBLES.refused);
  }
  const fault = { error: `The board failed (${response.status}); its terminal says why.` };
  const answer = await response.json().catch(() => fault);
  if (answer.error) throw new Error(answer.error);
  return answer;
}

export const getForView = (path) => ask(`${path}?${view()}`);

export const get = (path, query) => ask(`${path}?${new URLSearchParams(query)}`);

// The server refuses half an emoji, and with it all else in the request.
const wellFormed = (_, value) => value?.toWellFormed?.() ?? value;

export const post = (path, body, options) =>
  ask(path, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body, wellFormed), ...options });
