// Taking a landed job out again, as `bus reject` does.

import { $, modal, setText, toast } from "./dom.js";
import { draftForm } from "./forms.js";
import { adjust } from "./place.js";
import { state, watch } from "./state.js";

const form = $("reject-dialog").firstElementChild;
const close = () => adjust({ dialog: "" });
const show = modal($("reject-dialog"), close);
const job = () => Number(state.place.dialog.match(/^reject (\d+)/)?.[1]);
const listed = (jobs) => jobs.map((id) => `#${id}`).join(", ");

export function askToReject(id) {
  $("reject-dependents").checked = false;
  adjust({ dialog: `reject ${id}` });
}

draftForm(form, {
  name: () => `reject ${job()}`,
  defaults: () => ({}),
  request: ({ why }, button) => ["reject", { id: job(), why, redo: button === "redo", with_dependents: $("reject-dependents").checked }],
  done: ({ jobs, failed, queued }) => {
    if (job() === jobs[0]) close();
    const others = [failed.length && `Failed, since they need that: ${listed(failed)}.`, queued.length && `Queued for bus work: ${listed(queued)}.`];
    toast([`Took out ${listed(jobs)}. If you have merged its branch already, merge it again.`, ...others].filter(Boolean).join("\n"));
  },
});

watch("place sending", () => {
  setText($("reject-title"), job() ? `Take #${job()} out of its branch?` : "");
  $("reject-busy").hidden = !state.sending[`reject ${job()}`]?.isBusy;
  show(job());
});
