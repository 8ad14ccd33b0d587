"""Keeps the page's drafts and its place, for a reload and for the next board.

A browser's own storage would be open to any later server on that port. The file is outside the
state folder, so that no sandboxed agent can put words into the person's draft.
"""

from pathlib import Path

from pydantic import BaseModel, Field, JsonValue, ValidationError

from bus import settings
from bus.agents.model import SYSTEM
from bus.api.whole import Bus
from bus.board.views import Json
from bus.config_files import atomic
from bus.errors import RefusedError
from bus.workers import private

_MOST = 200


class _Entry(BaseModel):
    at: int
    value: JsonValue


class Changes(BaseModel):
    database: int
    entries: dict[str, _Entry] = Field(max_length=1000)


def load(bus: Bus) -> Json:
    return _read(_database(bus)).model_dump()


def save(bus: Bus, changes: Changes) -> Json:
    """Keeps the newer of each entry. Beyond the limit, it drops emptied ones and then old ones."""
    if changes.database != _database(bus):
        raise RefusedError("the database has been replaced; reload the page")
    with private.lock("board"):
        kept = _read(changes.database)
        both = sorted([*kept.entries.items(), *changes.entries.items()], key=lambda e: e[1].at)
        ranked = sorted(dict(both).items(), key=lambda e: (e[1].value is not None, e[1].at))
        kept.entries = dict(ranked[-_MOST:])
        path = _path(changes.database)
        private.made(path.parent)
        atomic.replace(path, kept.model_dump_json())
    return {}


def _database(bus: Bus) -> int:
    """Returns what tells this database from others, in which a draft's ids mean something else."""
    return bus.agent(SYSTEM).started_at


def _path(database: int) -> Path:
    return Path(settings.private_folder(), "board", f"{database}.json")


def _read(database: int) -> Changes:
    try:
        return Changes.model_validate_json(atomic.read(_path(database)) or "")
    except ValidationError:
        return Changes(database=database, entries={})
