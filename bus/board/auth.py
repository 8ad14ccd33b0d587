"""Checks the secret and the origin of each request, since the page can instruct agents.

The secret is the first part of every path. A cookie would not do: browsers send a host's cookies
to all of its ports, and so to any other server on loopback.
"""

import base64
import hashlib
import html
import os
import re
import secrets
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bus.messages.model import MAX_AS_JSON
from bus.system.psutil_errors import UNREADABLE

_TICKET_SECONDS = 120
_HAS_SOCKET_TABLES = sys.platform == "linux"
_TRUSTED_USERS = {os.getuid(), 0}  # On WSL, root relays the connections of a Windows browser.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")  # Any port, for `ssh -L`.
# A refusal can load no file, since it has no secret to ask with.
_STYLE = ":root{color-scheme:light dark;font:16px/1.5 system-ui;max-width:32em;margin:20vh auto}"
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_PAGE = (
    '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
    "<title>bus board</title><style>{}</style><h1>This address does not open the board</h1><p>{}."
)
_POLICY = (
    f"default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{_STYLE_HASH}'; "
    "img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "strict-origin",  # Keeps the path, and so the secret, to itself.
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


def refusal(status: int, words: str) -> Response:
    return JSONResponse({"error": words}, status)


def _forbidden(headers: Headers, words: str) -> Response:
    """Refuses with a page if a person is looking, and with JSON if a script is."""
    if "text/html" not in headers.get("accept", ""):
        return refusal(403, words)
    return HTMLResponse(_PAGE.format(_STYLE, html.escape(words[0].upper() + words[1:])), 403)


class Guard:
    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app, self._secret = app, secret
        self._ticket, self._ticket_ends = "", 0.0

    def issue_ticket(self) -> str:
        """Returns a path that redirects to the page. It works once, within two minutes."""
        self._ticket = secrets.token_urlsafe(24)
        self._ticket_ends = time.monotonic() + _TICKET_SECONDS
        return f"/{self._ticket}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self.own_answer(scope) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, send_with_headers)

    def own_answer(self, scope: Scope) -> Response | None:
        """Returns a refusal or a redirect, or None to let the request through."""
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return _forbidden(headers, "the board answers only to 127.0.0.1 and localhost; use one")
        if headers.get("origin") not in (None, f"http://{host}"):
            return refusal(403, "the board answers only its own page; open that")
        given = scope["path"].removeprefix("/").partition("/")[0].encode()
        is_ticket_valid = time.monotonic() < self._ticket_ends
        if is_ticket_valid and secrets.compare_digest(given, self._ticket.encode()):
            users = _users_behind(scope["client"], scope["server"])
            if not users or users - _TRUSTED_USERS:
                words = "this browser is not known to be run by the user who ran `bus board`"
                return _forbidden(headers, f"{words}; open the address that it printed")
            self._ticket_ends = 0
            return RedirectResponse(f"/{self._secret}/", 303)
        if not secrets.compare_digest(given, self._secret.encode()):
            return _forbidden(
                headers, "its secret is missing or old; open the address that `bus board` printed"
            )
        return None if scope["method"] in ("GET", "HEAD") else _check_body(headers)


def _users_behind(client: tuple[str, int], server: tuple[str, int]) -> set[int]:
    """Returns the user ids that own the connection's other end, as far as they are visible."""
    ports = [client[1], server[1]]
    if _HAS_SOCKET_TABLES:  # Those of proc_net(5) show sandboxed browsers too.
        tables = (table.read_text().splitlines() for table in Path("/proc/net").glob("tcp*"))
        sockets = (line.split() for lines in tables for line in lines[1:])
        return {int(row[7]) for row in sockets if [int(e[-4:], 16) for e in row[1:3]] == ports}
    for process in psutil.process_iter():
        with suppress(*UNREADABLE):  # macOS shows a user only their own processes' sockets.
            if any((c.laddr, c.raddr) == (client, server) for c in process.net_connections("tcp")):
                return {process.uids().real}
    return set()


def _check_body(headers: Headers) -> Response | None:
    # No other site can send JSON without asking first, and that question is refused above.
    if headers.get("content-type", "").partition(";")[0] != "application/json":
        return refusal(415, "the request is not JSON; send it as application/json")
    if "transfer-encoding" in headers or "content-length" not in headers:
        return refusal(411, "the request does not state its size; send Content-Length")
    if int(headers["content-length"]) > MAX_AS_JSON:
        return refusal(413, "the request is over the limit of 8 MiB; send a file's path instead")
    return None
