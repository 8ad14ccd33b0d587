"""Mail reaches the real Claude Code, whatever it is doing."""

import json
import random
import threading
import time

import pytest

from bus.messages.model import PEER_DATA
from tests.real_hosts.claude.test_mod import MODS_OFF, kill_at_random
from tests.support import tools
from tests.support.home import wait_until
from tests.support.lab import bash
from tests.support.mock_model import text, tool
from tests.support.systems import IS_LINUX


@pytest.fixture(params=["resident", "mods off", "killed"])
def lab(lab, request, monkeypatch):
    """Each test runs with the resident, with the command hooks alone, and with each by turns."""
    is_over, start = threading.Event(), lab.start

    def start_this_way(name=None, *args, **options):
        session = start(name, *args, *(MODS_OFF if request.param == "mods off" else ()), **options)
        if request.param == "killed":
            arguments = session, random.Random(f"{request.node.name} {name}"), is_over
            threading.Thread(target=kill_at_random, args=arguments).start()
        return session

    monkeypatch.setattr(lab, "start", start_this_way)
    yield lab
    is_over.set()


def receipt_of(sender, request):
    """It promises a wake, unless the reader's resident may be dead just then."""
    result = sender.request('"next":"').new_text
    assert '"next":"wake"' in result or "killed" in request.node.name
    return result


def wait_until_read(lab, message_id):
    wait_until(lambda: lab.show(message_id).status == "done", "the receipt")


def held_open(lab, words):
    """Makes the model think about `words` until the returned event is set."""
    release = threading.Event()
    lab.when(words, lambda _: release.wait(60) and [text("finished")])
    return release


def test_one_session_wakes_another_with_the_body_in_its_first_request(lab, request):
    lab.when("tell bob", bash("bus send --to bob 'the build is green'"))
    alice, bob = lab.start("alice"), lab.start("bob").arm()
    since = time.time()
    alice.type("tell bob")
    woken = bob.request("", since=since)
    assert PEER_DATA in woken.new_text
    assert "notify from alice" in woken.new_text
    assert "\n> the build is green\n</bus-mail" in woken.new_text
    wait_until_read(lab, 1)
    bob.wait_until_idle()
    assert len(bob.requests(since)) == 1
    assert "<<bus>>" not in bob.screen()
    receipt_of(alice, request)
    assert lab.errors() == ""


def test_with_no_mail_bus_adds_nothing_to_a_turn(lab):
    lab.when("look around", bash("ls"))
    bob = lab.start("bob")
    bob.say("look around")
    bob.wait_until_idle()
    assert "additional context" not in bob.requests()[-1].all_text


@pytest.mark.parametrize("spelling", ["bus", "bus:bus"])
def test_the_model_arms_itself_under_either_spelling_of_the_skill(lab, spelling):
    lab.when("load the skill", [tool("Skill", skill=spelling)])
    bob = lab.start("bob")
    bob.type("load the skill")
    bob.request("A reply ends an exchange")
    bob.wait_until_idle()
    lab.send("bob", "are you there")
    bob.request("> are you there")


def test_b4_a_headless_run_gets_its_mail_and_exits(lab):
    lab.register("batch")
    sent = lab.send("batch", "use the staging database")
    assert lab.run("claude", "--name", "batch", "-p", "do the report").returncode == 0
    assert "> use the staging database" in lab.turns()[0].new_text
    assert lab.show(sent).status == "done"
    assert lab.agent("batch").status == "dead"


def test_a_request_that_a_rewind_cuts_out_is_shown_again(lab):
    def once_it_is_on_record(_):
        transcript = next(lab.config.glob("projects/*/*.jsonl"))
        wait_until(lambda: "another way" in transcript.read_text())

    lab.when("another way", once_it_is_on_record)
    bob = lab.start("bob")
    bob.say("hello"), bob.wait_until_idle()
    lab.send("bob", "please review", "--kind", "request")
    for prompt in ("one way", "go on"):
        assert "(still open)" not in bob.say(prompt).all_text
        bob.wait_until_idle()
    bob.type("/rewind")
    for shown, key in (("\u276f (current)", "Up"), ("\u276f go on\n    No", "Up")):
        bob.answer(shown, key)
    bob.answer("\u276f one way\n    No", "Enter")
    bob.answer("1. Restore conversation", "Enter")
    wait_until(lambda: "one way" in bob.input_line())
    bob.press("C-u")
    assert "please review" not in bob.say("another way").all_text
    bob.wait_until_idle()
    assert "(still open)" in bob.say("what else").new_text


def test_a5_mail_waits_for_a_resumed_session_and_wakes_it(lab):
    bob = lab.start().arm()
    before = bob.info
    bob.type("/exit")
    wait_until(lambda: lab.agent(before.name).status == "dead")
    assert lab.bus("send", "--to", before.name, "welcome back")["message"]["next"] == "return"
    resumed = lab.start(resume=before.session_id)
    resumed.request("> welcome back")
    assert resumed.info.agent_id == before.agent_id


def test_b6_mail_wakes_an_agent_whose_turn_was_interrupted(lab):
    release = held_open(lab, "think long")
    bob = lab.start("bob").arm()
    bob.say("think long")
    bob.press("Escape")
    wait_until(lambda: "esc to interrupt" not in bob.screen())
    assert lab.sql("SELECT activity FROM agents WHERE name = 'bob'") == [("busy",)]
    lab.rules.clear()
    sent = lab.send("bob", "after the interruption")
    bob.request("> after the interruption", timeout=14)  # Before the 15 s for a busy agent.
    wait_until_read(lab, sent)
    release.set()


def test_g1_the_forms_that_the_skill_teaches_need_no_permission(lab):
    body = "it's `pwd` and $(date)\n# a heading\nEOF\n-dash 🎉"
    forms = [f"bus send --to human <<'END'\n{body}\nEND", """bus send --to human '{"a": "$b"}'"""]
    lab.when("send both", [call for form in forms for call in bash(form)])
    lab.start("bob").type("send both")
    wait_until(lambda: len(lab.log()) == 2, "both to be sent")
    assert {message.body for message in lab.log()} == {body + "\n", '{"a": "$b"}'}


def test_mail_is_sent_and_read_with_the_hosts_sandbox_on(lab, request):
    if IS_LINUX:
        tools.need("bwrap"), tools.need("socat")
    sandbox = {"enabled": True, "allowUnsandboxedCommands": False, "failIfUnavailable": True}
    lab.when("tell bob", bash("echo pid $$; bus list --json; bus send --to bob 'from inside'"))
    alice, bob = (
        lab.start("alice", settings={"sandbox": sandbox, "permissions": {"allow": ["Bash"]}}),
        lab.start("bob").arm(),
    )
    alice.type("tell bob")
    result = receipt_of(alice, request)
    assert "notify from alice" in bob.request("> from inside").new_text
    listed = json.loads(next(line for line in result.splitlines() if '"agents"' in line))
    assert [agent["status"] for agent in listed["agents"]] == ["live", "live"]
    if IS_LINUX:
        assert int(result.partition("pid ")[2].split()[0]) < 100  # So it had pids of its own.


def test_a_renamed_session_is_reached_by_its_new_name_at_once(lab):
    bob = lab.start("bob").arm()
    bob.type("/rename carol")
    wait_until(lambda: lab.run("bus", "send", "--to", "carol", "hello carol").returncode == 0)
    bob.request("> hello carol")


def test_b1_send_tells_the_truth_about_an_unarmed_agent_that_was_interrupted(lab):
    release = held_open(lab, "think long")
    bob = lab.start("bob")
    bob.say("think long"), bob.press("Escape"), bob.wait_until_idle()
    assert "not armed" in lab.bus("send", "--to", "bob", "hi")["message"]["detail"]
    release.set()


def test_a_model_that_loads_the_skill_in_the_middle_of_a_task_is_told_to_go_on(lab):
    lab.when("a long task", [tool("Skill", skill="bus")])
    bob = lab.start("bob", "--allowedTools", "Skill")
    bob.type("a long task")
    told = bob.request("A reply ends an exchange").new_text
    assert "go on with your task" in told and "The user's request" not in told
