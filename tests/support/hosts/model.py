"""Scripted models that take the same rules, whichever API their host speaks."""

import json

from tests.support import mock_model


class Shell:
    """A reply that runs a command. A reply in words is a string."""

    def __init__(self, command, **options):
        self.command, self.options = command, options


class Call:
    """A reply that calls one of the host's own tools."""

    def __init__(self, tool, **arguments):
        self.tool, self.arguments = tool, arguments


class Request(mock_model.Request):
    """A subclass gives the conversation's `entries`, and says which are the model's own."""

    @property
    def new_text(self):
        spoke = [i for i, entry in enumerate(self.entries) if self.is_the_models(entry)]
        return "\n".join(_strings(self.entries[spoke[-1] + 1 if spoke else 0 :]))

    @property
    def all_text(self):
        return "\n".join(_strings(self.body))


def _strings(node):
    if isinstance(node, str):
        yield node
    elif isinstance(node, list | dict):
        for item in node.values() if isinstance(node, dict) else node:
            yield from _strings(item)


class Model(mock_model.MockModel):
    """A subclass gives its `request_type`, the `events` that stream replies, and its `error`."""

    def __init__(self):
        super().__init__()
        self.rules = []
        self.tokens = None
        """What each request counts as, in place of the host's usual figure."""

    def when(self, words, reply):
        """Gives `reply` (or what it returns for the request) on newly seeing `words`."""
        self.rules.append((words, reply))

    def _answer(self, path, request):
        request = self.request_type(request.at, request.headers, request.body)
        with self._arrived:
            self.requests.append(request)
            self._arrived.notify_all()
        seen = request.new_text if request.is_turn else ""
        reply = next((reply for words, reply in self.rules if words in seen), None)
        try:
            reply = (reply(request) if callable(reply) else reply) or "ok"
        except mock_model.ApiError as failure:
            error = self.error(failure) | getattr(failure, "fields", {})
            return failure.status, "application/json", json.dumps({"error": error})
        events = self.events(reply if isinstance(reply, list) else [reply])
        if path.endswith(":generateContent"):  # Gemini asks for a summary without streaming.
            return 200, "application/json", json.dumps(next(events))
        stream = (f"data: {json.dumps(event)}\n\n" for event in events)
        return 200, "text/event-stream", "".join(stream)


class AnthropicModel(mock_model.MockModel):
    """Takes the same rules as `Model`, and the API's own blocks too."""

    def __init__(self, shell_tool):
        super().__init__(self._reply)
        self.rules, self._shell_tool = [], shell_tool

    @property
    def tokens(self):
        return self.usage["input_tokens"]

    @tokens.setter
    def tokens(self, count):
        self.usage = {"input_tokens": count or 1, "output_tokens": 0 if count else 1}

    def when(self, words, reply):
        self.rules.append((words, reply))

    def _reply(self, request):
        reply = next((reply for words, reply in self.rules if words in request.new_text), None)
        reply = (reply(request) if callable(reply) else reply) or "ok"
        return [self._block(part) for part in (reply if isinstance(reply, list) else [reply])]

    def _block(self, reply):
        if isinstance(reply, Shell):
            reply = Call(self._shell_tool, command=reply.command, **reply.options)
        if isinstance(reply, Call):
            return mock_model.tool(reply.tool, **reply.arguments)
        return mock_model.text(reply) if isinstance(reply, str) else reply
