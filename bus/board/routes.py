"""The HTTP handlers. Each parses a request, calls the API and answers with JSON."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route

from bus import errors, text
from bus.api.whole import Bus
from bus.board import actions, kept, page, stream, views
from bus.board.auth import refusal
from bus.board.threads import BusThreads, Lane
from bus.board.views import Json

F = TypeVar("F", bound=BaseModel)


class _Id(actions.Form):
    id: int


def _message(bus: Bus, form: _Id) -> Json:
    return views.whole_message(bus.show(form.id))


def _file(path: str, content: str, media_type: str) -> Route:
    """Serves a file from memory, which is quick, and keeps an upgrade from mixing two versions."""

    async def endpoint(_: Request) -> Response:
        return Response(content, media_type=media_type)

    return Route(path, endpoint)


def application(threads: BusThreads, prefix: str) -> Starlette:
    def route(
        method: str,
        path: str,
        form: type[F],
        handler: Callable[[Bus, F], Json],
        lane: Lane = "quick",
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            if method == "POST":
                given = form.model_validate_json(await request.body())
            else:
                given = form.model_validate(dict(request.query_params))
            return JSONResponse(await threads.call(lambda bus: handler(bus, given), lane))

        return Route(path, endpoint, methods=[method])

    async def events(request: Request) -> Response:
        view = views.View.model_validate(dict(request.query_params))
        return StreamingResponse(stream.events(threads, view), media_type="text/event-stream")

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        threads.start()
        # The first look loads most of bus. It is made while the browser is still starting.
        threads.prepare(lambda bus: views.sections(bus, views.View.model_validate({})))
        yield

    routes = [
        Route("/events", events),
        route("GET", "/message", _Id, _message),
        route("GET", "/approval", _Id, lambda bus, form: views.whole_approval(bus, form.id)),
        route("GET", "/peek", actions.Peek, actions.peek),
        route("GET", "/kept", actions.Form, lambda bus, _: kept.load(bus), "drafts"),
        route("POST", "/keep", kept.Changes, kept.save, "drafts"),
        route("GET", "/failed", views.View, views.failed_cards),
        route("POST", "/reject", actions.Reject, actions.reject, "checks"),
        route("POST", "/send", actions.Send, actions.send),
        route("POST", "/answer", actions.Answer, actions.answer),
        route("POST", "/cancel", actions.Cancel, actions.cancel),
        route("POST", "/dismiss", actions.Dismiss, actions.dismiss),
        route("POST", "/cards", actions.NewCard, actions.add_card),
        route("POST", "/move", actions.Move, actions.move),
        route("POST", "/retry", actions.Retry, actions.retry),
        route("POST", "/approve", actions.Approve, actions.approve),
        route("POST", "/deny", actions.Deny, actions.deny),
        *(_file(path, *file) for path, file in page.files().items()),
    ]
    handlers: dict[Any, Callable[[Request, Any], Awaitable[Response]]]
    handlers = {errors.BusError: _refused, ValidationError: _malformed}
    return Starlette(
        routes=[Mount(prefix, routes=routes)], exception_handlers=handlers, lifespan=lifespan
    )


async def _refused(_: Request, error: errors.BusError) -> Response:
    statuses = {errors.UsageError: 400, errors.NotFoundError: 404, errors.StoreError: 503}
    return refusal(statuses.get(type(error), 409), text.line(str(error), 2000))


async def _malformed(_: Request, error: ValidationError) -> Response:
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"])) or "the request"
    return refusal(400, text.line(f"{where}: {first['msg']}; correct it and send it again"))
