"""Takes secrets out of what was observed, before it is stored, mailed or logged."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from urllib.parse import parse_qsl, quote, unquote, urlsplit

_SECRET_NAME = re.compile(
    r"(token|secret|pass(word|wd)?|key|auth(orization)?|cookie|sig(nature)?|credentials?)$", re.I
)
_SECRET_FILE = re.compile(
    r"/(\.env[^/]*|[^/]*\.(env|pem|key)|id_\w+|\.(net|npm|pypi)rc|\.?(secrets|credentials)[^/]*)$",
    re.I,
)


class Redactor:
    """Hides the given secrets, and those in this process's environment."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        known = {secret.strip() for secret in (*secrets, *by_name(os.environ.items()))}
        spellings = {
            spelling
            for secret in known
            if len(secret) >= 4  # Hiding a shorter one would shred the text around it.
            for spelling in (secret, _as_in_url(secret), json.dumps(secret)[1:-1])
        }
        self._secrets = sorted(spellings, key=len, reverse=True)

    def __call__(self, words: str) -> str:
        for secret in self._secrets:
            words = words.replace(secret, "[redacted]")
        return words


def _as_in_url(secret: str) -> str:
    return quote(os.fsencode(secret), safe="")


def by_name(pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    """The values of variables, headers or query fields that are named like secrets."""
    for name, value in pairs:
        if _SECRET_NAME.search(name) and len(value) >= 8 and not value.startswith("/"):
            yield value
            if value.lower().startswith(("bearer ", "basic ", "token ")):
                yield value.partition(" ")[2]


def in_url(url: str) -> list[str]:
    parts = urlsplit(url)
    login = parts.password or parts.username or ""
    return [login, unquote(login), *by_name(parse_qsl(parts.query))]


def in_command(command: list[str]) -> list[str]:
    """As in `--token X`, `--api-key=X` and `-H 'Authorization: Bearer X'`."""
    pairs = [pair for pair in pairwise(command) if pair[0][:1] == "-"]
    for word in command:
        pairs += re.findall(r"""([\w-]{1,64})(?:=|: *)((?:Bearer |Basic )?[^\s'"&]+)""", word)
    return list(by_name(pairs))


def is_secret_file(path: str) -> bool:
    """Its changes are reported, but never its content."""
    return bool(_SECRET_FILE.search(path))


def origin(url: str) -> str:
    """All of a URL that is safe to show: its login, path and query can each hold a token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
