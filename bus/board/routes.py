"""The HTTP handlers. Each parses a request, calls the API and answers with JSON."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from bus import errors, text
from bus.api import Bus
from bus.board import views
from bus.board.auth import refusal
from bus.board.threads import BusThreads
from bus.board.views import Json
from bus.messages.model import Draft

F = TypeVar("F", bound=BaseModel)


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Send(_Form):
    to: str | None = None
    queue: str | None = None
    kind: str | None = None
    subject: str | None = None
    body: str
    reply_to: int | None = None


class _Messages(_Form):
    ids: list[int] = Field(max_length=10_000)


class _NewCard(_Form):
    subject: str
    description: str = ""
    agent: str | None = None


class _Key(_Form):
    key: str


class _Move(_Key):
    column: str
    agent: str | None = None


class _Id(_Form):
    id: int


class _Search(_Form):
    words: str = Field(max_length=1000)
    limit: int = Field(100, ge=1, le=10_000)


def _send(bus: Bus, form: _Send) -> Json:
    sent = bus.post(Draft(**form.model_dump()))
    copies = f"stored for {len(sent.copies)} agents" if len(sent.copies) > 1 else None
    return {"id": sent.id, "detail": copies or bus.outlook(sent).detail}


def _cancel(bus: Bus, form: _Messages) -> Json:
    return {"cancelled": bus.cancel(*form.ids)}


def _dismiss(bus: Bus, form: _Messages) -> Json:
    bus.dismiss(*form.ids)
    return {}


def _add_card(bus: Bus, form: _NewCard) -> Json:
    return views.whole_card(bus.add_card(form.subject, form.description, agent=form.agent))


def _move(bus: Bus, form: _Move) -> Json:
    return bus.move_card(form.key, form.column, agent=form.agent).as_json()


def _card(bus: Bus, form: _Key) -> Json:
    return views.whole_card(bus.card(form.key))


def _message(bus: Bus, form: _Id) -> Json:
    return views.message_view(bus, bus.show(form.id))


def _search(bus: Bus, form: _Search) -> Json:
    return views.threads(bus, form.limit, form.words)


def application(threads: BusThreads, prefix: str) -> Starlette:
    def route(method: str, path: str, form: type[F], handler: Callable[[Bus, F], Json]) -> Route:
        async def endpoint(request: Request) -> Response:
            if method == "POST":
                given = form.model_validate_json(await request.body())
            else:
                given = form.model_validate(dict(request.query_params))
            is_slow = form is _Search
            return JSONResponse(
                await threads.call(lambda bus: handler(bus, given), is_slow=is_slow)
            )

        return Route(path, endpoint, methods=[method])

    async def events(request: Request) -> Response:
        view = views.View.model_validate(dict(request.query_params))
        return StreamingResponse(_stream(threads, view), media_type="text/event-stream")

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        threads.start()
        yield

    routes = [
        Route("/events", events),
        route("GET", "/card", _Key, _card),
        route("GET", "/message", _Id, _message),
        route("GET", "/search", _Search, _search),
        route("POST", "/send", _Send, _send),
        route("POST", "/cancel", _Messages, _cancel),
        route("POST", "/dismiss", _Messages, _dismiss),
        route("POST", "/cards", _NewCard, _add_card),
        route("POST", "/move", _Move, _move),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    handlers: dict[Any, Callable[[Request, Any], Awaitable[Response]]]
    handlers = {errors.BusError: _refused, ValidationError: _malformed}
    return Starlette(
        routes=[Mount(prefix, routes=routes)], exception_handlers=handlers, lifespan=lifespan
    )


async def _stream(threads: BusThreads, view: views.View) -> AsyncIterator[str]:
    """Yields server-sent events. The first has every section, and later ones what has changed."""
    sent: Json = {}
    async for _ in threads.changes():
        began = time.monotonic()
        try:
            now = await threads.call(lambda bus: views.sections(bus, view)) | {"problem": None}
        except errors.BusError as error:
            now = {"problem": str(error)}
        if news := {name: part for name, part in now.items() if sent.get(name, ...) != part}:
            sent |= news
            yield f"data: {json.dumps(news)}\n\n"
        # However busy the bus is, one page keeps at most half of a core.
        await asyncio.sleep(min(time.monotonic() - began, 1))


async def _refused(_: Request, error: errors.BusError) -> Response:
    statuses = {errors.UsageError: 400, errors.NotFoundError: 404, errors.StoreError: 503}
    return refusal(statuses.get(type(error), 409), text.line(str(error), 2000))


async def _malformed(_: Request, error: ValidationError) -> Response:
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"])) or "the request"
    return refusal(400, text.line(f"{where}: {first['msg']}; correct it and send it again"))
