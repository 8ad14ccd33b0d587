// One whole message in a wide view, formatted or exactly as it was sent.

import { $, attempt, fill, modal, setText, who } from "./dom.js";
import { adjust } from "./place.js";
import { code, prose } from "./prose.js";
import { get } from "./server.js";
import { state, update, watch } from "./state.js";

const showDialog = modal($("reader"), () => adjust({ read: 0 }));

$("reader-source").addEventListener("click", () => update({ reading: { ...state.reading, isSource: !state.reading.isSource } }));

watch("place", () => {
  const id = state.place.read;
  if (id === (state.reading?.id ?? 0)) return;
  update({ reading: id ? { id } : null });
  if (id) attempt(get("message", { id }).then((message) => state.reading?.id === id && update({ reading: message })));
});

watch("reading", () => {
  const { id, body, source, subject, from_name, isSource } = state.reading ?? {};
  if (body) setText($("reader-title"), `#${id} from ${who(from_name)}${subject && `: ${subject}`}`);
  $("reader-source").ariaPressed = Boolean(isSource);
  fill($("reader-body"), body ? [[id, isSource]] : [], () => (isSource ? code(source) : prose(body, state.place.search)));
  showDialog(body);
});
