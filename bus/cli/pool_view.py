"""What `bus work` shows: a live table on a terminal, and otherwise a JSON line for each event."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from bus import text
from bus.api.whole import Bus
from bus.cli import output
from bus.cli.terminal import style
from bus.errors import BusError
from bus.messages import reports
from bus.system import clock
from bus.workers import remains
from bus.workers.pool import Event
from bus.workers.worked import Worked

_LIMITED = "The model cannot be reached. Children wait, and no new one starts."
_END_YOUR_TURN = "the pool runs in the background; end your turn, and its review will wake you"


@contextmanager
def shown(
    bus: Bus, as_json: bool | None, let_go: Callable[[], None] | None
) -> Iterator[Callable[[Event], None]]:
    """Yields the function that shows an event. `let_go` sends an agent's pool to the background."""
    if let_go:
        yield _Lead(let_go, as_json).show
    elif output.is_json(as_json):
        yield lambda event: output.json(**event)
    elif not sys.stdout.isatty():
        yield lambda event: style.show(*_parts(event))
    else:
        with _Table(bus.path) as table:
            yield table.show


class _Lead:
    """Prints one short line, since the agent pays for each word."""

    def __init__(self, let_go: Callable[[], None], as_json: bool | None) -> None:
        self._let_go, self._as_json, self._loaded = let_go, as_json, dict[str, Any]()

    def show(self, event: Event) -> None:
        if event["event"] == "loaded":
            self._loaded = event
        elif event["event"] == "serving":
            hints = self._loaded.get("hint"), event.get("hint"), _END_YOUR_TURN
            hint = f"{_changes(self._loaded)} {'; '.join(filter(None, hints))}"
            output.result(self._as_json, hint, into=event["into"], hint=hint)
            self._let_go()


def preview(loaded: Event, as_json: bool | None) -> None:
    if output.is_json(as_json):
        output.json(**loaded)
    else:
        place = f"Queue {loaded['queue']}, into {loaded['into']}, check: {loaded['check']}"
        style.show(*_parts(loaded | {"event": "loaded"}), Text(text.line(place, 1000)))


def _parts(event: Event) -> list[RenderableType]:
    rows = [
        [Text(text.line(each)) for each in (job["key"], ", ".join(job["after"]), job["subject"])]
        for job in (event["jobs"] if event["event"] == "loaded" else ())
    ]
    return [*([style.table(("KEY", "AFTER", "WHAT"), rows)] if rows else []), _in_words(event)]


def _changes(loaded: Event) -> str:
    counted = {"added": "new", "retried": "tried again", "updated": "with new text"}
    counted |= {"removed": "removed", "skipped": "skipped as done"}
    named = {"changed": "Done or running, with its old text"}
    named |= {"kept_out": "Left out, as you rejected it or a job that it needs (see --again)"}
    counts = ", ".join(
        f"{len(loaded[key]):,} {what}" for key, what in counted.items() if loaded[key]
    )
    words = f"{text.count(len(loaded['jobs']), 'job')} to do" + (f" ({counts})." if counts else ".")
    lists = (
        f"{what}: {text.line(', '.join(loaded[k]))}." for k, what in named.items() if loaded[k]
    )
    anew = ["None of its earlier jobs is in this plan, so it is taken for a new one."]
    return " ".join([*anew * loaded["is_another_plan"], words, *lists])


def _in_words(event: Event) -> Text:
    kind = event["event"]
    if kind == "serving":
        facts = [f"{event['host']} (mode: {event['mode']})", f"{event['max']} at once"]
        facts += [f"{name}: {event[name]}" for name in ("check", "into", "review") if name in event]
        words = f"Serving {event['queue']} with {', '.join(facts)}."
    elif kind == "loaded":
        words = _changes(event)
    elif kind in ("limited", "resumed"):
        words = _LIMITED if kind == "limited" else "The outage is over."
    elif kind == "stopping":
        words = f"Starting no more, as {event['why']}."
    elif "job" in event:
        about = event.get("subject") or event.get("note") or ""
        measured = reports.summary(event.get("report") or {}, None) if kind == "done" else ""
        about = f"waits for `bus approve {event['job']}`" if kind == "held" else about
        line = text.line(f"#{event['job']} {about} {measured}", 500)
        return Text.assemble(style.state(kind.replace("_", " ")), " ", line)
    else:
        words = ""
    hint = event.get("hint") or ""
    return Text(text.line(f"{words} {hint[:1].upper()}{hint[1:]}".strip(), 1000))


class _Table:
    """Draws the running jobs from a thread of its own, below a line for each that has ended."""

    def __init__(self, path: str) -> None:
        self._path, self._queue = path, ""
        self._running: dict[int, Event] = {}
        self._live = Live(console=Console(highlight=False), auto_refresh=False, transient=True)
        self._changed, self._is_closed = threading.Event(), False
        self._thread = threading.Thread(target=self._draw, daemon=True)

    def __enter__(self) -> "_Table":
        self._live.start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._changed.set()
        self._thread.join()
        self._live.stop()

    def show(self, event: Event) -> None:
        self._queue = event.get("queue", self._queue)
        if event["event"] == "started":
            self._running = self._running | {event["job"]: event}
        else:
            self._running = {job: e for job, e in self._running.items() if job != event.get("job")}
            self._live.console.print(*_parts(event))
        self._changed.set()

    def _draw(self) -> None:
        with Bus(self._path) as bus:
            while self._changed.wait(1 if self._running else 10) or True:
                self._changed.clear()
                if self._is_closed:
                    return
                with suppress(BusError):
                    self._live.update(self._picture(bus), refresh=True)

    def _picture(self, bus: Bus) -> RenderableType:
        running, rows = self._running, []
        for job in bus.stored(running):
            started = running[job.id]
            doing = {"assigned": "starting", "checking": "checking"}.get(job.state)
            rows.append(
                [
                    Text(f"#{job.id}", "bold"),
                    style.state(doing or bus.agent(started["child"]).activity or "starting"),
                    Text(text.span(clock.now() - started["ts"]), "dim"),
                    Text(style.cost(job.report or {})),
                    Text(text.line(started.get("window") or started["child"])),
                    Text(job.preview(100)),
                ]
            )
        left = bus.left_in(self._queue) - len(rows)
        footer = Text(f"{text.count(left, 'more job')} in the queue. Ctrl-C stops.", "dim")
        headings = "JOB", "STATE", "TIME", "COST", "CHILD", "WHAT"
        return Group(style.table(headings, rows), footer) if rows else footer


def summary(worked: Worked) -> str:
    named = {
        "failed": worked.failed,
        "parked": worked.parked,
        "held for your approval": worked.held,
        "waiting for those": worked.blocked,
    }
    parts = [f"{len(worked.done):,} done"]
    parts += [f"{what}: {text.ids(ids)}" for what, ids in named.items() if ids]
    parts += [f"{worked.remaining:,} left, as {worked.stopped}"] if worked.stopped else []
    lines = ["; ".join(parts) + "."]
    lines += [text.line(f"#{w['job']} {w['why']}  ->  {w['command']}", 500) for w in worked.waits]
    lines += [f"{words}." for words in remains.in_words(worked.elsewhere)]
    for kept in worked.kept:
        paths = ", ".join(kept["paths"])
        lines.append(text.line(f"{kept['folder']} is kept, since only it has: {paths}", 500))
    if (tip := worked.tip) and not tip["passed"]:
        where = "Before any job" if "hint" in tip else "In a fresh folder"
        failure = f"{where}, the check fails" + (
            f" at {tip['commit'][:10]}:" if tip["commit"] else ":"
        )
        lines[:0] = filter(None, [failure, text.quoted(tip["output"]), tip.get("hint")])
    return "\n".join(lines)
