"""Tables, messages and progress on a terminal. Users' text goes in as `Text`, never as markup."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console, Group, RenderableType
from rich.text import Text

from bus import text
from bus.agents.model import HUMAN
from bus.messages import reports
from bus.messages.model import PEER_DATA, STATUSES, Message
from bus.system import clock

# Importing is most of a command's time, so each function imports what only it needs.
if TYPE_CHECKING:
    from rich.table import Table

    from bus.api import Bus
    from bus.api.roster import AgentInfo
    from bus.config_files.findings import Finding
    from bus.messages import wait
    from bus.messages.children import Child
    from bus.messages.history import Jobs
    from bus.wake.forecast import Forecast

Cell = tuple[str, str]
"""Words and their style."""

_GAP = "  "
_NARROWEST = 4
_ROWS_PER_CHUNK = 200
_COLOURS = {
    "new": "yellow",
    "claimed": "cyan",
    "done": "green",
    "failed": "red",
    "busy": "cyan",
    "blocked": "bold red",
    "idle": "green",
    "checking": "cyan",
    "limited": "yellow",
    "withheld": "bold yellow",
    "put back": "yellow",
    "ok": "green",
    "warn": "yellow",
    "fail": "red",
}


@cache
def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 400, highlight=False, markup=False)


def _rendered(*parts: RenderableType, wrap: bool = True) -> str:
    with _console().capture() as capture:
        for part in parts:
            _console().print(part, soft_wrap=not wrap)
    return capture.get()


def _write(lines: list[str]) -> None:
    """Writes without rich, so that a closed pipe raises an error."""
    sys.stdout.buffer.write("".join(line.rstrip(" ") + "\n" for line in lines).encode())
    sys.stdout.buffer.flush()


def _print(*parts: RenderableType, wrap: bool = True) -> None:
    _write(_rendered(*parts, wrap=wrap).splitlines())


def table(headings: tuple[str, ...], rows: list[list[Text]]) -> Table:
    """Returns a table of one-line cells. In a narrow window, the widest columns are cut.

    rich spends most of its time per cell, so each chunk of rows is one row of tall cells.
    """
    from rich.table import Table

    made = Table(box=None, show_header=False, pad_edge=False)
    newline = Text("\n", no_wrap=True, overflow="ellipsis")
    rows = [[Text(heading, "dim") for heading in headings], *rows]
    for start in range(0, len(rows), _ROWS_PER_CHUNK):
        made.add_row(*map(newline.join, zip(*rows[start : start + _ROWS_PER_CHUNK], strict=True)))
    return made


def _state_word(message: Message) -> str:
    is_named = message.via in ("parked", "waiting", "withheld", "checking")
    return f"{message.via}" if is_named else message.status


def _state_of(message: Message) -> Text:
    return state(_state_word(message))


def cost(report: dict[str, Any]) -> str:
    """Returns dollars where the host reports them, and else tokens."""
    if report.get("cost_usd"):
        return text.dollars(report["cost_usd"])
    return text.count(report["tokens"], "token") if report.get("tokens") else ""


def state(word: str) -> Text:
    return Text(word, _COLOURS.get(word, "dim"))


def _age(timestamp: int) -> str:
    return text.age(clock.now() - timestamp)


def _subject_and_body(message: Message) -> tuple[Cell, Cell]:
    subject = text.line(message.subject) + " " if message.subject else ""
    body = "" if message.body == message.subject else text.line(message.body, 100)
    return (subject, "bold"), (body, "")


def _full_text(message: Message, *, token: bool = False) -> Text:
    facts = [f"{message.kind} from {message.from_name}"]
    facts += [f"to #{message.reply_to}"] if message.reply_to else []
    facts += [f"(job {message.outcome})"] if message.outcome else []
    facts += ["(repeat)"] if message.is_repeat else []
    aside = _age(message.ts) + (f", token {message.token}" if token and message.token else "")
    shown = Text.assemble(
        (f"#{message.id} ", "bold"), text.line(" ".join(facts)), (f", {aside}", "dim")
    )
    if message.subject:
        shown.append(f": {text.line(message.subject)}", "bold")
    return shown.append("\n│ " + text.visible(message.body).rstrip("\n").replace("\n", "\n│ "))


def messages(found: list[Message], *, tokens: bool, hint: str | None) -> None:
    parts = [Text(PEER_DATA, "dim")] if found else []
    parts += [_full_text(message, token=tokens) for message in found]
    _print(*parts, *([Text(hint, "dim")] if hint else []), wrap=False)


def story(message: Message, replies: list[Message], forecast: Forecast) -> None:
    """Prints a message, its state and history, and its replies."""
    steps = ", ".join(f"{step['event']} {_age(step['ts'])}" for step in message.history)
    note = forecast.detail if message.status == "new" else message.note
    status = Text.assemble(_state_of(message), text.line(f"; to {message.to_name}; {steps}"))
    status.append(f" ({text.line(note, 400)})" if note else "")
    if message.is_job and (measured := reports.summary(message.report or {}, None)):
        status.append("\n" + text.visible(measured))
    _print(
        Text(PEER_DATA, "dim"), _full_text(message), status, *map(_full_text, replies), wrap=False
    )


def _log_cells(message: Message) -> list[Cell]:
    """The last two, the subject and the body, share a column."""
    is_awaiting, word = message.status == "done" and message.is_open, _state_word(message)
    return [
        (f"#{message.id}", "bold"),
        (_age(message.ts), "dim"),
        (_ends(message.from_name, message.to_name), ""),
        (message.kind, ""),
        ("open", "yellow") if is_awaiting else (word, _COLOURS.get(word, "dim")),
        *_subject_and_body(message),
    ]


@cache
def _ends(sender: str, recipient: str) -> str:
    return text.line(f"{sender} → {recipient}")


@cache
def _template(style: str) -> str:
    """Returns `{}` between the codes, if any, that give it this style on this terminal."""
    return _rendered(Text("{}", style), wrap=False).rstrip("\n")


def _cut(words: str, width: int) -> str:
    if (len(words) if words.isascii() else cell_len(words)) <= width:
        return words
    return set_cell_size(words, width - 1) + "…" if width > 0 else ""


def _narrowed(widths: list[int]) -> list[int]:
    """Returns the widths, with the widest cut until they fit the window."""
    widths = list(widths)
    for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - _console().width):
        widths[widths.index(max(widths))] -= max(widths) > _NARROWEST
    return widths


def log(pages: Iterator[list[Message]], last_id: int) -> None:
    """Prints a table as its pages come. A column widens if a later page needs that.

    rich's own table needs all its rows first, and takes many times as long over each.
    """
    headings = "ID", "SENT", "FROM → TO", "KIND", "STATE", "MESSAGE", ""
    rows: list[list[Cell]] = [[(heading, "dim") for heading in headings]]
    wanted = [len(f"#{last_id}"), 0, 0, 0, 0]
    for page in pages:
        if rows:
            _print(Text(PEER_DATA, "dim"))
        rows += map(_log_cells, page)
        columns = [set(column) for column in zip(*rows, strict=True)][: len(wanted)]
        wanted = [
            max(least, *(cell_len(words) for words, _ in column))
            for least, column in zip(wanted, columns, strict=True)
        ]
        longest = max(cell_len(subject + body) for *_, (subject, _), (body, _) in rows)
        *widths, room = _narrowed([*wanted, longest])
        padded = [
            {cell: _padded(cell, width) for cell in column}
            for column, width in zip(columns, widths, strict=True)
        ]
        _write(
            [
                _GAP.join([*map(dict.__getitem__, padded, row), _joined(row[-2:], room)])
                for row in rows
            ]
        )
        rows = []
    if rows:
        _print(Text("No messages.", "dim"))


def _padded(cell: Cell, width: int) -> str:
    words = _cut(cell[0], width)
    return _template(cell[1]).format(words) + " " * (width - cell_len(words))


def _joined(cells: list[Cell], width: int) -> str:
    """Returns two cells as one, cut to the width."""
    (first, first_style), (second, second_style) = cells
    words = _cut(first + second, width)
    parts = (words[: len(first)], first_style), (words[len(first) :], second_style)
    return "".join(_template(style).format(part) for part, style in parts if part)


def log_line(message: Message) -> None:
    cells = _log_cells(message)
    facts = [_template(style).format(words) for words, style in cells[:-2]]
    _write([_GAP.join([*facts, _joined(cells[-2:], sys.maxsize)])])


def _waking(agent: AgentInfo) -> Text:
    if agent.will_wake:
        return Text(f"yes, {agent.budget} turns left", "green")
    if agent.kind == "remote":
        return Text("unknown", "dim")
    return Text(f"no: {agent.why_not}" if agent.activity or agent.status == "dead" else "no", "dim")


def _agent_cells(agent: AgentInfo, me: str) -> list[Text]:
    if agent.kind == "remote":
        is_listed = agent.status == "live"
        doing = Text(f"remote, heard {_age(agent.last_seen)}" if is_listed else "not listed")
    elif agent.status == "dead":
        doing = Text(f"exited {_age(agent.last_seen)}", "dim")
    else:
        doing = state(agent.activity or agent.kind)
    return [
        Text.assemble((text.line(agent.name), "bold"), " (you)" * (agent.agent_id == me)),
        doing,
        Text(f"{agent.unread:,}", "yellow" if agent.unread else "dim"),
        Text(text.line(os.path.basename(agent.cwd or ""), 30)),
        Text(text.line(" ".join(f"@{group}" for group in agent.groups), 40)),
        _waking(agent),
    ]


def _overview(bus: Bus, *, everyone: bool) -> RenderableType:
    from bus import dialogs

    listed, me = bus.agents(everyone=everyone), bus.me
    headings = "NAME", "STATE", "UNREAD", "PROJECT", "GROUPS", "WAKES"
    rows_shown = table(headings, [_agent_cells(agent, me.agent_id) for agent in listed])
    nobody = "No agents. After `bus install`, every session that you start appears here."
    parts: list[RenderableType] = [rows_shown if listed else Text(nobody, "dim")]
    if me.agent_id == HUMAN and (count := bus.unread()):
        parts.append(Text(f"✉ {count:,} unread for you; run `bus inbox`", "yellow"))
    if me.agent_id == HUMAN and (count := len(dialogs.waiting(bus.store))):
        parts.append(
            Text(f"{text.count(count, 'dialog')} to answer; run `bus approve`", "bold red")
        )
    return Group(*parts)


def agents(bus: Bus, *, everyone: bool) -> None:
    _print(_overview(bus, everyone=everyone))


def watch_agents(bus: Bus, *, everyone: bool) -> None:
    if not sys.stdout.isatty():
        return agents(bus, everyone=everyone)
    from rich.live import Live

    with Live(auto_refresh=False, screen=True) as live:
        for _ in bus.changes():
            parts = [_overview(bus, everyone=everyone), Text(), _job_tree(bus.jobs(limit=5))]
            live.update(Group(*parts, Text("Ctrl-C ends this view.", "dim")), refresh=True)
            time.sleep(0.1)  # A burst of commits makes one redraw.
    return None


def _job_tree(found: Jobs) -> RenderableType:
    """Returns the table of jobs, with each child's jobs indented under the child's own."""
    job_of = {child.agent_id: job for job, child in sorted(found.children.items())}
    below: dict[int | None, list[Message]] = {}
    for job in found.jobs:
        parent = job_of.get(job.from_agent)
        below.setdefault(parent if parent and parent < job.id else None, []).append(job)
    rows: list[list[Text]] = []

    def add(parent: int | None, depth: int) -> None:
        for job in below.get(parent, ()):
            is_taken = job.status != "new" and job.holder != HUMAN
            holder = (is_taken and job.holder_name) or job.to_name
            child = found.children.get(job.id)
            report, note = job.report or {}, None if job.is_parked else job.note
            note = f"after {', '.join(f'#{n}' for n in job.after)}" if job.after else note
            note = f"retried as #{job.retried_as}" if job.retried_as else note
            why = Text(f" ({text.line(note)})", "dim") if note else ""
            cells = [
                Text(f"{'  ' * (depth - 1)}{'└ ' * bool(depth)}#{job.id}", "bold"),
                _state_of(job),
                Text(text.line(f"{job.from_name} → {holder}")),
                Text(_age(job.ts), "dim"),
                Text(text.span(int(report["seconds"] * 1000)) if report else ""),
                Text(cost(report)),
                Text(text.line(_place(job, child))),
                Text.assemble(*_subject_and_body(job), why),
            ]
            rows.append(cells)
            add(job.id, depth + 1)

    add(None, 0)
    totals = [
        Text(text.line(f"queue {name}: {', '.join(counts)}"))
        for name, by_status in found.queues.items()
        if (counts := [f"{n:,} {status}" for status, n in by_status.items() if n])
    ]
    if not found.jobs:
        return Text("No jobs. `bus delegate` and `bus send --queue` make them.", "dim")
    headings = "JOB", "STATE", "FROM → HOLDER", "SENT", "TOOK", "COST", "WHERE", "WHAT"
    return Group(
        Text(PEER_DATA, "dim"), table(headings, rows), Text(_totals(found), "bold"), *totals
    )


def _place(job: Message, child: Child | None) -> str:
    """Returns where to find a child's work: its window while it runs, and then its branch."""
    report = job.report or {}
    if report.get("landed"):
        return f"{report['into']} {report['landed'][:7]}"
    window = child.window if child and job.is_unfinished else None
    has_work = child and (job.is_unfinished or report.get("commits") or report.get("uncommitted"))
    return window or (child and has_work and child.branch) or ""


def _totals(found: Jobs) -> str:
    totals = found.totals
    partly = found.partly_totalled
    counts = ", ".join(
        f"{'over ' * (status in partly)}{totals[status]:,} {status}"
        for status in STATUSES
        if totals[status]
    )
    took = totals["seconds"] and f"{text.span(int(totals['seconds'] * 1000))} of work"
    left_out = found.left_out and f"{found.left_out:,} not shown (raise --limit)"
    older = partly and "older jobs are not counted (give --since or --queue)"
    return "; ".join(map(str, filter(None, [counts, took, cost(totals), left_out, older])))


def jobs(found: Jobs) -> None:
    _print(_job_tree(found))


def findings(found: list[Finding]) -> None:
    lines = [
        Text.assemble(
            state(finding.state),
            " " * (5 - len(finding.state)),
            text.line(finding.words, 1000),
            (f"\n     fix: {text.line(finding.fix, 1000)}", "bold") if finding.fix else "",
        )
        for finding in found
    ]
    _print(*lines, wrap=False)


def _pending(message: Message) -> str:
    if message.is_parked:
        return f"#{message.id} (parked on the board)"
    doing = "unread" if message.status == "new" else "working"
    return f"#{message.id} {message.holder_name or message.to_name} ({doing})"


class WaitProgress:
    """The progress bar of `bus wait`."""

    def __init__(self, bus: Bus) -> None:
        from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        self._bus, self._total = bus, 0
        self._bar = Progress(
            SpinnerColumn(),
            BarColumn(20),
            TextColumn("{task.completed}/{task.total}"),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
        )
        self._task = self._bar.add_task("")

    def __call__(self, progress: wait.Progress) -> None:
        left = len(progress.pending) + progress.left_in_queue
        self._total = max(self._total, len(progress.ids), left)
        names = map(_pending, self._bus.stored(progress.pending[:4]))
        words = text.line(", ".join(names) or f"{left:,} left")
        self._bar.update(
            self._task, total=self._total, completed=self._total - left, description=words
        )
        self._bar.start()

    def close(self) -> None:
        self._bar.stop()
