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
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,256}:)[^\s/@]{1,4096}(?=@)")
_LOGIN_IN_COMMAND = re.compile(
    r"""(?:://(?=[^\s/]*@)| (?:-u|--user)[ =]['"]?(?=[^\s/]*:))([^\s:@]*):?([^\s@'"]*)"""
)
_LONGER_THAN_A_NAME = 24


class Redactor:
    """Hides the given secrets, those in this process's environment, and any URL's password."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        known = {secret.strip() for secret in (*secrets, *by_name(os.environ.items()))}
        # A stream sees a key of several lines one line at a time.
        known |= {line for secret in known for line in like_tokens(secret.splitlines())}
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
        return _URL_PASSWORD.sub(r"\1[redacted]", words)


def _as_in_url(secret: str) -> str:
    return quote(os.fsencode(secret), safe="")


def _is_path(value: str) -> bool:
    """Whether the value names an existing file. A secret in base64 can start with a slash too."""
    return value.startswith("/") and os.path.lexists(value)


def like_tokens(names: Iterable[str]) -> list[str]:
    """Returns the names that are long enough to be tokens, which some servers take as names."""
    return [name for name in names if len(name) > _LONGER_THAN_A_NAME]


def by_name(pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yields the values of variables, headers or query fields that are named like secrets."""
    for name, value in pairs:
        if _SECRET_NAME.search(name) and len(value) >= 8 and not _is_path(value):
            yield value
            if value.lower().startswith(("bearer ", "basic ", "token ")):
                yield value.partition(" ")[2]


def in_url(url: str) -> list[str]:
    parts = urlsplit(url)
    logins = of_login(parts.username or "", parts.password or "")
    return [*logins, *map(unquote, logins), *by_name(parse_qsl(parts.query))]


def of_login(username: str, password: str) -> list[str]:
    return [password or username, *like_tokens([username])]


def in_command(command: list[str]) -> list[str]:
    """Returns the secrets in `--token X`, `--api-key=X`, `-H 'Auth: X'`, `-u me:X` and `//X@`."""
    pairs = [pair for pair in pairwise(command) if pair[0][:1] == "-"]
    for word in command:
        pairs += re.findall(r"""([\w-]{1,64})(?:=|: *)((?:Bearer |Basic )?[^\s'"&]+)""", word)
    logins = _LOGIN_IN_COMMAND.findall(" ".join(command))
    pairs += [("password", password) for _, password in logins]
    return [*by_name(pairs), *like_tokens(name for name, _ in logins)]


def is_secret_file(path: str) -> bool:
    """Whether the name suggests secrets. Such a file's content is never reported."""
    return bool(_SECRET_FILE.search(path))


def origin(url: str) -> str:
    """Returns a URL's scheme and host. Its login, path and query can each hold a token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
