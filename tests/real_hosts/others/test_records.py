"""What each host's record of a conversation proves, with the rows written by the test."""

import json
from datetime import UTC, datetime

import pytest

from bus import install
from tests.support.home import Transcript
from tests.support.played_session import PlayedSession


class Recorded(PlayedSession):
    def __init__(self, home, host):
        install.install(host)
        self.path = home.root / "record.jsonl"
        super().__init__(home, host)
        self.add("user", "hello")

    def payload(self, event, **fields):
        return super().payload(event, transcript_path=str(self.path), **fields)

    def add(self, role, words="ok"):
        row = {"timestamp": datetime.now(UTC).isoformat(timespec="milliseconds")[:-6] + "Z"}
        if self.host == "codex":
            item = {"type": "message", "role": role, "content": [{"text": words}]}
            row |= {"type": "response_item", "payload": item}
        else:
            row |= {"type": role.replace("assistant", "gemini"), "content": words}
        with self.path.open("a") as file:
            print(json.dumps(row), file=file)


@pytest.fixture(params=["codex", "gemini"])
def session(home, request):
    return Recorded(home, request.param)


def test_mail_that_the_model_went_on_without_comes_again(home, session):
    sent = home.send(session.id, "for you")
    assert session.hook("tools").context
    session.add("user", "a tool's result"), session.add("assistant")
    again = session.hook("tools").context
    assert "(repeat)" in again
    session.add("user", again), session.add("assistant")
    assert session.hook("tools") == {} and home.show(sent).status == "done"


def test_a_call_beside_the_one_that_brought_mail_is_no_evidence_either_way(home, session):
    sent = home.send(session.id, "for you")
    context = session.hook("tools").context
    session.add("assistant")  # It is still listing its calls.
    assert session.hook("tools") == {} and home.show(sent).status == "claimed"
    session.add("user", context)
    assert session.hook("tools") == {} and home.show(sent).status == "claimed"
    session.add("assistant")
    assert session.hook("stop") == {} and home.show(sent).status == "done"


def test_a_transcript_that_is_behind_leaves_the_mail_claimed_until_it_tells(home):
    bob = home.session("bob")
    transcript, sent = Transcript(bob), home.send("bob", "for you")
    context = bob.prompt().context
    assert bob.stop() == {} and home.show(sent).status == "claimed"
    transcript.attach(context), transcript.add("assistant")
    assert bob.prompt() == {} and home.show(sent).status == "done"
