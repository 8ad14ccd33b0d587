"""The front matter of a MONITOR.md. A key that is not here is refused by name."""

import hashlib
import os
import re
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from cronsim import CronSimError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from bus import text
from bus.errors import UsageError
from bus.system import clock
from bus.watch.monitors import cron, globs

URGENCIES = ("low", "normal", "high")
_SHORTEST = 100  # Milliseconds.


def _duration(given: object) -> int:
    try:
        milliseconds = text.milliseconds(str(given))
    except UsageError:  # Its words would quote the value.
        example = "write it as 90, 90s, 5m, 2h or 1d"
        raise ValueError(f"is not a length of time of up to ten years; {example}") from None
    if milliseconds < _SHORTEST:
        raise ValueError(f"is too short; write {_SHORTEST / 1000}s or more")
    return milliseconds


def _cron(expression: str) -> str:
    example = "write minute, hour, day, month and weekday, as in '0 9 * * 1-5'"
    if len(expression.split()) != 5:
        raise ValueError(f"needs five fields; {example}")
    try:
        next(cron.after(expression, "UTC", clock.now()))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"{str(error).lower() or 'is never due'}; {example}") from None
    return expression


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("is not a time zone; write one such as Europe/Paris or UTC") from None
    return name


def _url(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise ValueError("is not a web address; write https://HOST/PATH")


def _band(given: object) -> tuple[str, str]:
    bounds = [each.strip().lower() for each in given.split("..")] if isinstance(given, str) else []
    is_known = len(bounds) in (1, 2) and set(bounds) <= set(URGENCIES)
    if not is_known or bounds != sorted(bounds, key=URGENCIES.index):
        raise ValueError("is not an urgency; write low, normal, high, or a band like normal..high")
    return bounds[0], bounds[-1]


def _argv(given: object) -> object:
    if isinstance(given, str):
        raise ValueError("is run without a shell; write a list, such as [sh, -c, 'a | b']")
    return given


def _json_path(path: str) -> str:
    if not re.fullmatch(r"\$|(\$\.)?[^.*\[\]]+(\.[^.*\[\]]+)*", path):
        raise ValueError("takes no wildcards or indexes; write names with dots, as in $.data.tasks")
    return path


def _listed(given: object) -> object:
    return [given] if isinstance(given, str) else given


Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Word = Annotated[Text, Field(min_length=1)]
Duration = Annotated[int, BeforeValidator(_duration)]
Cron = Annotated[str, AfterValidator(_cron)]
Zone = Annotated[str, AfterValidator(_zone)]
Patterns = Annotated[list[Annotated[Word, AfterValidator(globs.check)]], BeforeValidator(_listed)]
JsonPath = Annotated[str, AfterValidator(_json_path)]


class Block(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        alias_generator=lambda name: name.replace("_", "-"),
    )

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Treats a known key with no value as left out."""
        if not isinstance(given, dict):
            return given
        known = {field.alias for field in cls.model_fields.values()}
        return {k: value for k, value in given.items() if value is not None or k not in known}


class Watch(Block):
    _incidental: ClassVar[set[str]] = {"interval", "timeout", "auth", "headers", "env", "label"}

    @property
    def scope(self) -> str:
        """A hash of the settings that decide what is watched. A new one starts a new baseline."""
        essentials = self.model_dump_json(exclude=self._incidental, exclude_defaults=True)
        return hashlib.sha256(essentials.encode()).hexdigest()


class InFolder(Watch):
    cwd: Word = "."

    def folder(self, root: str) -> str:
        return os.path.normpath(os.path.join(root, os.path.expanduser(self.cwd)))


class FileFingerprint(InFolder):
    type: Literal["file-fingerprint"]
    globs: Annotated[Patterns, Field(min_length=1)]
    ignore: Patterns = []
    interval: Duration = 30_000


class Collection(Block):
    path: JsonPath
    key: Word
    ignore_paths: list[JsonPath] = []


class Detection(Block):
    strategy: str | None = None
    collection: Collection | None = None
    ignore_paths: list[JsonPath] = []

    @model_validator(mode="after")
    def _needs_json(self) -> Self:
        if (self.collection or self.ignore_paths) and self.strategy != "json-diff":
            raise ValueError("collection and ignore-paths need JSON; add `strategy: json-diff`")
        return self


class ApiDetection(Detection):
    strategy: Literal["text-diff", "json-diff", "status-code"] | None = None


class CommandDetection(Detection):
    strategy: Literal["text-diff", "json-diff", "exit-code"] = "text-diff"


class Bearer(Block):
    type: Literal["bearer"]
    token: Word | None = None
    token_env: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")] | None = None

    @model_validator(mode="after")
    def _has_one_token(self) -> Self:
        if bool(self.token) == bool(self.token_env):
            raise ValueError("needs one token; give either token-env or token")
        return self


class Basic(Block):
    type: Literal["basic"]
    username: Text
    password: Text


class ApiPoll(Watch):
    type: Literal["api-poll"]
    url: Annotated[Word, AfterValidator(_url)]
    method: Literal["GET", "POST"] = "GET"
    auth: Annotated[Bearer | Basic, Field(discriminator="type")] | None = None
    headers: dict[Word, Text] = {}
    interval: Duration = 300_000
    timeout: Duration = 30_000
    change_detection: ApiDetection = Field(default_factory=ApiDetection)


class CommandPoll(InFolder):
    type: Literal["command-poll"]
    command: Annotated[list[Text], Field(min_length=1), BeforeValidator(_argv)]
    env: dict[Word, Text] = {}
    key: Word = "output"
    interval: Duration = 30_000
    timeout: Duration = 30_000
    change_detection: CommandDetection = Field(default_factory=CommandDetection)


class Schedule(Watch):
    type: Literal["schedule"]
    cron: Cron
    timezone: Zone = "UTC"
    label: Text | None = None


class IncomingChanges(InFolder):
    type: Literal["incoming-changes"]
    paths: Annotated[list[Word], Field(min_length=1), BeforeValidator(_listed)]
    branch: Word | None = None
    interval: Duration = 10_000


AnyWatch = FileFingerprint | ApiPoll | CommandPoll | Schedule | IncomingChanges


class Debounce(Block):
    strategy: Literal["debounce"]
    settle_for: Duration


class Throttle(Block):
    strategy: Literal["throttle"]
    suppress_for: Duration


class Rollup(Block):
    strategy: Literal["rollup"]
    window: Cron
    timezone: Zone = "UTC"


class FrontMatter(Block):
    name: Text | None = None
    watch: Annotated[AnyWatch, Field(discriminator="type")]
    urgency: Annotated[tuple[str, str], BeforeValidator(_band)] = ("normal", "normal")
    """The usual level, and the level for a deleted file."""
    notify: Annotated[Debounce | Throttle | Rollup, Field(discriminator="strategy")] | None = None
    baseline_strategy: Literal["net"] = "net"
    tags: list[Text] = []
