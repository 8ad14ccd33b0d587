"""Reads Gemini CLI's record of a chat for what its hooks do not tell.

The format is internal, so whatever is not understood gives the usual case.
"""

import os
import time

from bus.hosts.transcripts import lines_backwards
from bus.store import jsontext

_AFTER_A_SUMMARY = b'"Got it. Thanks for the additional context!"'


def ends_in_error(path: str) -> bool:
    """Its stop hook runs after an API error too, when the prompt's context has been dropped."""
    try:
        for line in lines_backwards(path):
            kind = jsontext.loads(line.decode(errors="replace")).get("type")
            if kind in ("error", "user", "gemini"):
                return bool(kind != "gemini")
    except (OSError, ValueError, AttributeError):
        pass
    return False


def has_summary(path: str, since: int) -> bool:
    """Whether the conversation has been compressed since then."""
    moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(since // 1000))
    cutoff = f"{moment}.{since % 1000:03}Z".encode()
    try:
        for line in lines_backwards(path):
            stamp = line[:100].partition(b'"timestamp":"')[2][: len(cutoff)]
            if stamp and stamp <= cutoff:
                break
            if stamp and _AFTER_A_SUMMARY in line[:200]:
                return True
    except OSError:
        pass
    return False


def is_subagents_turn(path: str, session_id: str) -> bool:
    """A subagent's tool hooks look like its parent's, but its record is the one that is growing."""
    try:
        main = os.stat(path).st_mtime_ns
        with os.scandir(os.path.join(os.path.dirname(path), session_id)) as subagents:
            return any(record.stat().st_mtime_ns >= main for record in subagents)
    except OSError:
        return False
