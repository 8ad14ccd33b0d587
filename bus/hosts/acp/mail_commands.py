"""Knows a shell command that only runs one of bus's mail commands, and so needs no approval."""

import re

from bus.hosts import shipped

_WORD = r"""[\w@.:/=,%+-]++|'[^']*+'|"[^"$`\\!]*+\""""
_COMMAND = re.compile(
    rf"bus +(?:{'|'.join(shipped.MAIL_COMMANDS)})(?: +(?:{_WORD})++)*+(?: +<<'(\w+)'\n(.*))?\s*",
    re.ASCII | re.DOTALL,
)


def is_one(command: str) -> bool:
    """Its words must be plain or quoted, and a heredoc must be quoted and end it."""
    found = _COMMAND.fullmatch(command.strip())
    if not (found and found[1]):
        return found is not None
    *text, last = found[2].split("\n")
    return last == found[1] and last not in text
