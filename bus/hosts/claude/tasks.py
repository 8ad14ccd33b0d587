"""Reads the task lists of Claude Code's sessions: `tasks/LIST/N.json` in its config folder.

The format is the host's own business, so a file that does not fit it is passed over.
"""

import re
from functools import lru_cache
from pathlib import Path
from typing import Literal

import psutil
from pydantic import BaseModel, Field, ValidationError

from bus.agents.model import Agent
from bus.hosts.events import Task
from bus.system.psutil_errors import UNREADABLE

MAX_TASKS = 500
MAX_FILE = 256 * 1024


class _Entry(BaseModel):
    id: str = Field(pattern=r"^[0-9]{1,12}$")
    subject: str
    description: str = ""
    status: Literal["pending", "in_progress", "completed"]
    owner: str | None = None


def of(config: str, live: list[Agent]) -> list[Task]:
    """Returns these agents' tasks. One in a shared list goes to its owner, else to the oldest."""
    sharing: dict[Path, list[Agent]] = {}
    for agent in sorted(live, key=lambda agent: agent.number):
        if agent.session_id:
            folder = _folder(config, agent.session_id, agent.pid, agent.process)
            sharing.setdefault(folder, []).append(agent)
    return [task for folder, agents in sharing.items() for task in _tasks_in(folder, agents)]


@lru_cache(maxsize=1024)
def _folder(config: str, session_id: str, pid: int | None, process: str | None) -> Path:
    """Returns a session's task folder, named after its id or CLAUDE_CODE_TASK_LIST_ID."""
    try:
        variables = psutil.Process(pid).environ() if pid and process else {}
    except UNREADABLE:
        variables = {}
    name = variables.get("CLAUDE_CODE_TASK_LIST_ID") or session_id
    config = variables.get("CLAUDE_CONFIG_DIR") or config
    return Path(config, "tasks", re.sub(r"[^A-Za-z0-9_-]", "-", name)[:150])


def _tasks_in(folder: Path, agents: list[Agent]) -> list[Task]:
    tasks = []
    paths = sorted(folder.glob("[0-9]*.json"), key=lambda path: (len(path.name), path.name))
    for path in paths[-MAX_TASKS:]:
        try:
            about = path.stat()
            if not path.is_file() or about.st_size > MAX_FILE:
                continue
            entry = _Entry.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):  # Deleted or half written, perhaps.
            continue
        tasks.append(
            Task(
                key=f"task:{folder.name}:{entry.id}",
                number=entry.id,
                subject=entry.subject,
                description=entry.description,
                column=entry.status,
                changed_at=about.st_mtime_ns // 1_000_000,
                agent=next((agent for agent in agents if agent.name == entry.owner), agents[0]),
            )
        )
    return tasks
