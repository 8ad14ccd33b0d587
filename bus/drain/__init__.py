"""The hook entry point: reads one event from stdin, and prints the reply. It logs any error."""

from __future__ import annotations

import os
import sys

from bus import hosts
from bus.drain import handlers
from bus.errors import for_the_log
from bus.fast import json
from bus.hosts.events import Process
from bus.store.database import Store, locate
from bus.system import folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.hosts.events import HookEvent, HookReply

LOCK_TIMEOUT = 5
"""Seconds that a hook waits for the write lock, while the user waits for the hook."""


def main(host_name: str, head: str = "") -> None:
    """`head` is what hooks/gate.sh has already read of the event."""
    event_name, status = None, 0
    try:
        host = hosts.get(host_name)
        payload = os.fsencode(head) + sys.stdin.buffer.read()
        if not payload:  # The host was killed as it started this hook.
            return
        fields = json.loads(payload.decode(errors="replace"))
        event = host.event(fields, Process(env=os.environ, cwd=folders.current(), pid=os.getpid()))
        event_name = event.name
        if not handlers.concerns_us(event):
            return
        with Store(timeout=LOCK_TIMEOUT) as store:
            hook = handlers.Hook(store, host, event)
            if event.noise:
                status = _print_plainly(event, hook.run())
            else:
                _print(host.output(event, hook.run()))
            hook.printed()
    except BrokenPipeError:
        pass  # Its user has stopped the turn. What was claimed goes back at the next hook.
    except Exception as error:
        from bus.store import error_log

        words = for_the_log(error)
        error_log.write_error(locate(), f"{event_name or host_name} hook", error)
        if event_name == "SessionStart":  # Said once, since the log itself may be out of reach.
            _print({"systemMessage": f"bus cannot deliver mail: {words}"})
    finally:
        os._exit(status)  # Skips the interpreter's teardown.


def _print(output: dict[str, Any]) -> None:
    if output:
        sys.stdout.buffer.write(json.dumps(output).encode() + b"\n")
        sys.stdout.buffer.flush()


def _print_plainly(event: HookEvent, answer: HookReply) -> int:
    """Answers without JSON, and returns the exit status.

    Plain text is context for a prompt. Status 2 refuses a prompt or a stop, for stderr's reason.
    """
    reason = answer.context if event.kind == "stop" else answer.refusal
    stream = sys.stderr if reason else sys.stdout
    stream.buffer.write((reason or answer.context or "").encode())
    stream.buffer.flush()
    return 2 if reason else 0
