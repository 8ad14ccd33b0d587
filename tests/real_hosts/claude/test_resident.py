"""The session's resident process, and its typed tools, on the real Claude Code."""

import json
import subprocess

import psutil
import pytest

from tests.support.home import wait_until
from tests.support.lab import bash
from tests.support.mock_model import tool

REPORT = '## Tests\nIt\'s {"fine"}: $(touch ran) `touch ran`'


def pythons(session):
    """The command lines of bus's own Python processes under the host."""
    found = {}
    for process in psutil.Process(session.pid).children(recursive=True):
        try:
            if process.cmdline()[1:2] == ["-I"]:
                found[process] = process.cmdline()[-1]
        except psutil.Error:
            continue
    return found


def resident(session):
    wait_until(lambda: list(pythons(session).values()) == ["mod"], "the resident to run alone")
    return next(process for process, role in pythons(session).items() if role == "mod")


def test_two_agents_exchange_any_text_through_the_tools_with_no_dialog(lab):
    lab.when("ask bob", [tool("mcp__bus__send", to="bob", kind="request", body="Status?")])
    lab.when("> Status?", [tool("mcp__bus__reply", id=1, body=REPORT)])
    ann, bob = lab.start("ann"), lab.start("bob").arm()
    first = ann.say("ask bob")
    assert {"mcp__bus__send", "mcp__bus__reply"} <= {each["name"] for each in first.body["tools"]}
    assert "Answer with: mcp__bus__reply, id 1" in bob.request("> Status?").new_text
    ann.request("> ## Tests")
    assert [message.body for message in lab.log()] == ["Status?", REPORT]
    assert not (lab.project / "ran").exists() and lab.errors() == ""


def test_one_python_serves_a_session_and_no_event_starts_another(lab):
    bob = lab.start("bob").arm()
    resident(bob)
    gate = lab.config / "skills" / "bus" / "hooks" / "gate.sh"
    gate.write_text(f"echo ran >> {lab.root}/gate.log")
    lab.when("> first", bash("true"))
    lab.send("bob", "first")
    assert bob.request("> first").new_text.count("> first") == 1
    wait_until(lambda: lab.show(1).status == "done"), bob.wait_until_idle()
    assert not (lab.root / "gate.log").exists()


@pytest.mark.parametrize("harm", ["kill", "suspend"])
def test_a_prompt_gets_its_mail_once_though_the_resident_has_died_or_hangs(lab, harm):
    bob = lab.start("bob")
    harmed = resident(bob)
    getattr(harmed, harm)()
    lab.send("bob", "still here")
    assert bob.say("anything?").new_text.count("> still here") == 1
    wait_until(lambda: lab.show(1).status == "done")
    assert resident(bob) != harmed and lab.show(1).deliveries == 1


def test_a_tool_is_refused_where_the_command_would_be(lab):
    lab.when("try it", [tool("mcp__bus__send", to="human", body="hello")])
    bob = lab.start("bob", settings={"permissions": {"deny": ["Bash(bus send *)"]}})
    bob.type("try it"), bob.request("use the `bus send` command")
    assert lab.log() == []


def test_a_session_that_an_editor_holds_open_is_woken_and_a_plain_run_still_exits(lab):
    streams = "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"
    host = lab.spawn(
        "claude", "-p", "--name", "held", *streams, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )
    prompt = {"type": "user", "message": {"role": "user", "content": "/bus"}}
    print(json.dumps(prompt), file=host.stdin, flush=True)
    assert "will not wake" not in lab.model.wait_for_request(lambda _: True, timeout=60).new_text
    wait_until(lambda: lab.agent("held").activity == "idle")
    assert lab.bus("send", "--to", "held", "knock")["message"]["next"] == "wake"
    lab.model.wait_for_request(lambda request: "> knock" in request.new_text, timeout=60)

    assert lab.run("claude", "-p", "/bus").returncode == 0
    assert "will not wake" in lab.turns()[-1].new_text
