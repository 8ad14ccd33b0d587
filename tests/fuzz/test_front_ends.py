"""What the board's page and the mod ask for."""

import itertools
import json
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import ValidationError

from bus import BusError
from bus.board import actions, kept, views
from tests.fuzz.inputs import SIGNS, mangled
from tests.support.played_mod import PlayedMod

ACTIONS = {
    actions.send: {"to": "ann", "kind": "request", "subject": "s", "body": "b", "reply_to": 1},
    actions.answer: {"id": 1, "body": "b", "fail": False, "key": "k"},
    actions.cancel: {"id": 2, "seen": "unread"},
    actions.dismiss: {"ids": [1]},
    actions.add_card: {"subject": "s", "description": "d", "agent": "queue:q", "key": "k"},
    actions.move: {"key": "2", "column": "cancelled", "seen": "", "agent": "ann"},
    actions.retry: {"seen": {"2": "version"}},
    actions.approve: {"id": 1, "shown": "s", "always": True},
    actions.deny: {"id": 1, "shown": "s", "why": "w"},
    actions.peek: {"agent": "ann", "screen": True},
    kept.save: {"database": 0, "entries": {"draft": {"at": 1, "value": "v"}}},
}


def with_huge_numbers(document):
    """Adds an example for each field, with each integer that SQLite cannot hold in its place."""

    def decorate(test):
        for key, number in itertools.product(document, (-1, 2**63, 2**70, -(2**70))):
            value = {list: [number], dict: {number: "v"}}.get(type(document[key]), number)
            test = example(document | {key: value})(test)
        return test

    return decorate


@pytest.fixture
def person(home):
    home.register("ann")
    with home.api() as bus, home.api("ann") as ann:
        ann.send("human", "May I?", kind="request"), bus.enqueue("q", "A job.")
        yield bus


@pytest.mark.parametrize("action", ACTIONS, ids=lambda action: action.__name__)
def test_an_action_on_the_board_is_done_or_is_refused_with_nothing_stored(person, action):
    form = [*action.__annotations__.values()][1]
    current = {"database": kept.load(person)["database"]} if action is kept.save else {}
    current |= {"seen": person.card(2).version} if action is actions.move else {}

    @given(mangled(ACTIONS[action] | current))
    @with_huge_numbers(ACTIONS[action] | current)
    def fuzz(fields):
        before = person.last_id()
        try:
            json.dumps(action(person, form.model_validate_json(json.dumps(fields))))
        except (BusError, ValidationError):
            assert person.last_id() == before

    fuzz()


def test_a_view_of_the_board_is_shown_or_refused(person):
    view = {"agent": "ann", "project": "p", "card": "2", "search": "may #1 ann", "hours": 1}
    view |= {"thread": 1, "answer": 1}

    @given(mangled(view))
    @with_huge_numbers(view)
    def fuzz(fields):
        for look in (views.sections, views.matches, views.totals):
            with suppress(BusError, ValidationError):
                json.dumps(look(person, views.View.model_validate(fields)))

    fuzz()


TOOLS = {
    "send": {"queue": "q", "body": "b", "subject": "s", "after": [2], "key": "k"},
    "reply": {"id": 1, "body": "b", "fail": False, "token": "t"},
}


@pytest.mark.parametrize("tool", TOOLS)
def test_the_resident_answers_any_input_to_a_tool_and_logs_no_error(home, person, tool):
    bob = PlayedMod(home, "bob")

    @given(mangled(TOOLS[tool]).filter(lambda fields: isinstance(fields, dict)))
    @with_huge_numbers(TOOLS[tool])
    def fuzz(fields):
        assert bob.ask(tool=tool, input=fields).keys() & {"result", "error"}
        assert home.errors() == ""

    fuzz()


def test_the_resident_answers_any_event_and_goes_on_delivering(home):
    bob = PlayedMod(home, "bob")
    call = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_response": "r"}
    details = {
        "UserPromptSubmit": {"prompt": "go on", "prompt_id": "1", "permission_mode": "default"},
        "PostToolBatch": {"tool_calls": [call]},
        "Stop": {"last_assistant_message": "ok"},
    }
    events = [
        mangled(fields).map(
            lambda odd, name=name: (
                json.loads(bob.session.payload(name)) | (odd if isinstance(odd, dict) else {})
            )
        )
        for name, fields in details.items()
    ]

    @given(st.one_of(events), SIGNS)
    def fuzz(event, number):
        assert bob.ask(id=number, event=event)["id"] == number

    fuzz()
    home.send("bob", "still there?")
    assert "still there?" in bob.event("UserPromptSubmit", prompt="go on")["context"]
