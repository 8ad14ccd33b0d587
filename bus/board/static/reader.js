// One whole message in a wide view.

import { $, attempt, fill, modal, setText, who } from "./dom.js";
import { adjust } from "./place.js";
import { prose } from "./prose.js";
import { get } from "./server.js";
import { state, update, watch } from "./state.js";

const showDialog = modal($("reader"), () => adjust({ read: 0 }));

watch("place", () => {
  const id = state.place.read;
  if (id === (state.reading?.id ?? 0)) return;
  update({ reading: id ? { id } : null });
  if (id) attempt(get("message", { id }).then((message) => state.reading?.id === id && update({ reading: message })));
});

watch("reading", () => {
  const { id, body, subject, from_name } = state.reading ?? {};
  if (body) setText($("reader-title"), `#${id} from ${who(from_name)}${subject && `: ${subject}`}`);
  fill($("reader-body"), body ? [id] : [], () => prose(body, state.place.search));
  showDialog(body);
});
