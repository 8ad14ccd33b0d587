"""`api-poll`: a web address's text, JSON or status."""

import base64
import os
import time
from functools import cache

import httpx

from bus.errors import BusError
from bus.watch import redaction, subprocesses
from bus.watch.monitors import schema
from bus.watch.monitors.sources import responses
from bus.watch.monitors.sources.base import LARGEST_REPLY, Item, Known, Source

_MOST_REDIRECTS = 10
_tls_context = cache(httpx.create_ssl_context)  # Each would load all the certificates again.


class Api(Source):
    def __init__(self, watch: schema.ApiPoll) -> None:
        self._watch, self._origin = watch, redaction.origin(watch.url)
        self._client: httpx.Client | None = None
        self._scheme, self._credential, secrets = "", "", [*redaction.in_url(watch.url)]
        if isinstance(auth := watch.auth, schema.Basic):
            login = base64.b64encode(f"{auth.username}:{auth.password}".encode()).decode()
            self._scheme, self._credential = "Basic", login
            secrets += redaction.of_login(auth.username, auth.password)
        elif auth:
            token = auth.token or os.environ.get(auth.token_env or "", "")
            self._scheme, self._credential = "Bearer", token.strip()
        secrets += [self._credential, *redaction.by_name(watch.headers.items())]
        super().__init__(watch.interval, secrets)

    def read(self, known: Known) -> dict[str, Item]:
        detection = self._watch.change_detection
        deadline = time.monotonic() + self._watch.timeout / 1000
        try:
            response = self._ask(deadline)
            try:
                if detection.strategy == "status-code":
                    return {self._origin: Item.of(f"status {response.status_code}")}
                if not response.is_success:
                    phrase = httpx.codes.get_reason_phrase(response.status_code)
                    raise BusError(f"{self._origin} answered {response.status_code} {phrase}")
                reply = self._body(response, deadline)
            finally:
                response.close()
        except httpx.TimeoutException:
            raise BusError(f"{self._origin} did not answer in time; see `timeout`") from None
        except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError):  # These quote values.
            raise BusError(
                "the URL, a header or the token has a character that HTTP bars"
            ) from None
        except httpx.HTTPError as error:
            raise BusError(f"cannot reach {self._origin}: {error}") from None
        media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        looks_like_json = media_type.endswith(("/json", "+json"))
        as_json = detection.strategy == "json-diff" or (looks_like_json and not detection.strategy)
        return responses.items(self._origin, reply, as_json, detection, self.redact)

    def _headers(self) -> httpx.Headers:
        headers, auth = httpx.Headers(self._watch.headers), self._watch.auth
        if isinstance(auth, schema.Bearer) and not self._credential:
            raise BusError(
                "the variable that auth.token-env names is not set for the runner; the user can "
                "export it and run `bus watch restart`"
            )
        if auth:
            headers["Authorization"] = f"{self._scheme} {self._credential}"
        return headers

    def _ask(self, deadline: float) -> httpx.Response:
        """Follows redirects itself, because httpx would carry custom headers to another host."""
        client = self._client = self._client or httpx.Client(verify=_tls_context())
        method: str = self._watch.method
        url, headers = httpx.URL(self._watch.url), self._headers()
        client.cookies.clear()
        for _ in range(1 + _MOST_REDIRECTS):
            timeout = max(deadline - time.monotonic(), 0.001)
            request = client.build_request(method, url, headers=headers, timeout=timeout)
            response = client.send(request, stream=True)
            if not (onward := response.next_request):
                return response
            response.close()
            if not _is_same_server(url, onward.url):
                if self.redact(str(onward.url)) != str(onward.url):
                    raise BusError(
                        f"{self._origin} redirects to another host with a token in the URL"
                    )
                headers = httpx.Headers({"Accept": headers.get("Accept", "*/*")})
                client.cookies.clear()
            method, url = onward.method, onward.url
        raise BusError(f"{self._origin} redirects over {_MOST_REDIRECTS} times; correct the URL")

    def _body(self, response: httpx.Response, deadline: float) -> str:
        body = bytearray()
        for piece in response.iter_bytes():
            body += piece
            if len(body) > LARGEST_REPLY:
                raise BusError(f"the reply of {self._origin} is over 10 MiB; ask for less")
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("")
        encoding = response.encoding if response.charset_encoding else None
        content = body.decode(encoding or subprocesses.encoding_of(body), "replace")
        return content.removeprefix("\ufeff")

    def close(self) -> None:
        if self._client:
            self._client.close()


def _is_same_server(old: httpx.URL, new: httpx.URL) -> bool:
    """Whether the URLs have the same host and port. An upgrade to https counts as the same."""
    is_as_safe = old.scheme == new.scheme or (new.scheme == "https" and new.port is None)
    return is_as_safe and (old.host, old.port) == (new.host, new.port)
