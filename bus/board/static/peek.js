// What an agent is doing. Transcripts and screens announce no change, so it looks again and again.

import { $, el, fill, link, modal, section, setText } from "./dom.js";
import { adjust, go } from "./place.js";
import { get } from "./server.js";
import { state, update, watch } from "./state.js";

const PAUSE = 1500;

const showDialog = modal($("peek"), () => adjust({ peek: "" }));
let timer;

/** Takes a look, and the next ones. Each belongs to the `wanted` that it began with. */
async function look(wanted) {
  clearTimeout(timer);
  const answer = await get("peek", wanted).then(
    (seen) => ({ seen, error: null }),
    (refusal) => ({ error: refusal.message }),
  );
  if (state.peeking?.wanted !== wanted) return;
  update({ peeking: { ...state.peeking, ...answer } });
  timer = setTimeout(look, PAUSE, wanted);
}

function want(wanted, seen) {
  clearTimeout(timer);
  update({ peeking: wanted && { wanted, seen } });
  if (wanted) look(wanted);
}

watch("place", () => {
  const agent = state.place.peek;
  if (agent !== (state.peeking?.wanted.agent ?? "")) want(agent ? { agent, screen: false } : null);
});

$("peek-screen").addEventListener("click", () => {
  const { wanted, seen } = state.peeking;
  want({ ...wanted, screen: !wanted.screen }, seen);
});

const PARTS = {
  job: (id, subject) => section("Job", link(`#${id} ${subject}`, "peek", () => go({ peek: "", card: `${id}`, below: "" }))),
  words: (words) => section("Last words", el("p.said", {}, words)),
  calls: (calls) => section("Last calls, the newest last", el("pre", {}, calls.join("\n"))),
  screen: (screen) => section("Screen", el("pre.grid", { tabindex: 0 }, screen)),
  nothing: () => el("p.hint", {}, "Its transcript shows nothing yet."),
};

const parts = ({ job, job_subject, last_words, calls, screen }) =>
  [
    screen && ["screen", screen],
    job && ["job", job, job_subject],
    last_words && ["words", last_words],
    calls.length ? ["calls", calls] : !last_words && ["nothing"],
  ].filter(Boolean);

watch("peeking", () => {
  const { wanted, seen, error } = state.peeking ?? {};
  setText($("peek-title"), seen ? `${seen.name} ${seen.state === "exited" ? "has" : "is"} ${seen.state}` : "Peek");
  setText($("peek-error"), error ?? "");
  $("peek-screen").hidden = !seen || seen.state === "exited";
  $("peek-screen").ariaPressed = Boolean(wanted?.screen);
  fill($("peek-parts"), seen ? parts(seen) : [], ([name, ...given]) => PARTS[name](...given));
  showDialog(seen || error);
});
