"""Finds messages by their words, by the names of their ends, and by `#43`."""

import re

from bus import text
from bus.api.whole import Bus
from bus.messages.model import Message

_ID = re.compile(r"#([0-9]{1,18})")
_MOST_NAMES = 3


def find(bus: Bus, query: str, limit: int) -> list[Message]:
    """Returns the latest matches, the best last. One word may be a name in place of text."""
    words = query.split()
    names = {agent.name.casefold(): agent.name for agent in bus.agents(everyone=True)}
    names |= {"human": "human", "you": "human"}
    found = {message.id: message for message in bus.log(search=query, limit=limit)}
    for word in [word for word in words if word.casefold() in names][:_MOST_NAMES]:
        rest = " ".join(other for other in words if other != word)
        found |= {m.id: m for m in bus.log(agent=names[word.casefold()], search=rest, limit=limit)}
    named = bus.stored(int(match[1]) for match in map(_ID.fullmatch, words) if match)
    return [found[number] for number in sorted(found)[-limit:]] + named


def excerpt(body: str, query: str, width: int) -> str:
    """Returns the body on one line, from a little before the first word that was asked for."""
    hit = query and re.search("|".join(map(re.escape, query.split())), body, re.IGNORECASE)
    start = hit.start() - 20 if hit and hit.start() > 30 else 0
    return ("…" if start else "") + text.line(body[start:], width)
