// The dialogs for a new message and a new card.

import { $, modal, offer, toast } from "./dom.js";
import { draftForm, draftOf, setDraft, showReceipt } from "./forms.js";
import { adjust } from "./place.js";
import { liveAgents, state, watch } from "./state.js";

const close = () => adjust({ dialog: "" });

/** An agent as an option. Its value goes on meaning that agent when it exits or is renamed. */
export const optionFor = ({ address, name, status }) => [address, status === "dead" ? `${name} (exited)` : name];
export const workers = () => liveAgents().filter((agent) => agent.kind !== "remote");
export const ownQueues = () => queueOptions().filter(([value]) => !value.includes("@"));
const queueOptions = () => state.queues.map((name) => [`queue:${name}`, `queue ${name}`]);

/** The label of a recipient that is no longer among those offered. */
export function formerly(address) {
  const agent = state.agents.find((one) => one.address === address);
  return agent ? optionFor(agent)[1] : `${address} (gone)`;
}

// Each agent's Write button has a draft of its own, so that no text changes its recipient unasked.
export function write(address = "") {
  for (const name of Object.keys(state.kept)) if (name.startsWith("draft write ")) file(name.slice("draft ".length));
  adjust({ dialog: `write ${address}` });
}

/** Drops a draft that has no text, and moves one that was readdressed to its new recipient's button, if that has none. */
function file(name) {
  const draft = draftOf(name);
  if (!draft) return;
  const hasText = (one) => one?.subject || one?.body;
  const isMoving = name !== "write " && name !== `write ${draft.to}` && !hasText(draftOf(`write ${draft.to}`));
  if (hasText(draft) && isMoving) setDraft(`write ${draft.to}`, draft);
  if (isMoving || !hasText(draft)) setDraft(name, null);
}

const addressed = () => state.place.dialog.match(/^write (.*)/)?.[1];

const writeForm = $("write-dialog").firstElementChild;
const showWrite = modal($("write-dialog"), close);
const message = draftForm(writeForm, {
  name: () => `write ${addressed() ?? ""}`,
  defaults: () => ({ to: addressed() ?? "", kind: "notify" }),
  request: ({ to, kind, subject, body }) => {
    const address = to.startsWith("queue:") ? { queue: to.slice("queue:".length) } : { to, kind };
    return ["send", { ...address, subject, body }];
  },
  done: (receipt, isEmpty) => {
    if (isEmpty) close();
    showReceipt(receipt);
  },
});

watch("place kept agents queues", () => {
  const isOpen = addressed() !== undefined;
  const wasOpen = $("write-dialog").open;
  if (isOpen) {
    const { to, kind } = message();
    const groups = new Set(liveAgents().flatMap((agent) => agent.groups.map((group) => `@${group}`)));
    if (liveAgents().length > 1) groups.add("@all");
    const exited = state.agents.filter((agent) => agent.status === "dead");
    const options = [...liveAgents().map(optionFor), ...[...groups].map((name) => [name, name]), ...queueOptions()];
    offer(writeForm.elements.to, [["", "Choose a recipient"], ...options, ...exited.map(optionFor)], to);
    writeForm.elements.kind.disabled = to.startsWith("queue:");
    writeForm.elements.kind.value = to.startsWith("queue:") ? "delegate" : kind;
  }
  showWrite(isOpen);
  if (isOpen && !wasOpen && message().to) writeForm.elements.body.focus();
});

export const addCard = () => adjust({ dialog: "card" });

const cardForm = $("add-dialog").firstElementChild;
const showAdd = modal($("add-dialog"), close);
draftForm(cardForm, {
  name: () => "card",
  defaults: () => ({}),
  request: ({ subject, description, agent }) => ["cards", { subject, description, agent: agent || null }],
  done: ({ key }, isEmpty) => {
    if (isEmpty && state.place.dialog === "card") close();
    toast(`Added #${key} to Pending. Nobody has been told.`);
  },
});

watch("place kept agents queues", () => {
  const isOpen = state.place.dialog === "card";
  const chosen = draftOf("card")?.agent ?? "";
  if (isOpen) offer(cardForm.elements.agent, [["", "Decide later"], ...workers().map(optionFor), ...ownQueues()], chosen, formerly(chosen));
  showAdd(isOpen);
});
