"""Knows a shell command that only runs one of bus's mail commands, and so needs no approval."""

import re

from bus.hosts import shipped

# In fish, a backslash escapes a single quote. In an interactive shell, `!` recalls history.
_WORD = r"""[\w@.:/=,%+-]++|'[^']*+(?<!\\)'|"[^"$`\\!]*+\""""
_COMMAND = re.compile(
    rf"bus +(?:{'|'.join(shipped.MAIL_COMMANDS)})(?: +(?:{_WORD})++)*+(?: +<< ?'(\w+)'\n(.*))?",
    re.ASCII | re.DOTALL,
)
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f]")  # A shell may drop one, and so see other words.


def is_one(command: str) -> bool:
    """Its words must be plain or quoted, and a heredoc must be quoted and end it."""
    found = None if _CONTROL.search(command) else _COMMAND.fullmatch(command.strip(" \n"))
    if not (found and found[1]):
        return found is not None
    *text, last = found[2].split("\n")
    return last == found[1] and last not in text
