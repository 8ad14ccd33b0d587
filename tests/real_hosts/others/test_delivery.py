"""Mail crosses between the real hosts, and reaches Codex and Gemini in their own ways."""

import re
import time

from bus.wake import nudge
from tests.real_hosts.conformance.steps import replying
from tests.support.hosts.model import Call, Shell
from tests.support.lab import bash


def id_in(request):
    return re.search(r"#(\d+) request", request.new_text)[1]


def test_claude_asks_codex_which_asks_gemini_and_each_answer_wakes_the_asker(mixed):
    codex, gemini = mixed.session_of("codex").arm(), mixed.session_of("gemini").arm()
    claude = mixed.session_of("claude")
    asked = []

    def pass_on(request):
        asked.append(id_in(request))
        return Shell("bus send --to gemini --kind request 'six times seven?'")

    mixed.when("find out", bash("bus send --to codex --kind request 'what is the answer?'"))
    codex.model.when("what is the answer?", pass_on)
    codex.model.when("it is 42", lambda _: Shell(f"bus reply {asked[0]} 'Gemini says 42'"))

    def answer(request):
        codex.wait_until_idle()  # So that the answer has to wake it.
        return Shell(f"bus reply {id_in(request)} 'it is 42'")

    gemini.model.when("six times seven?", answer)
    claude.type("find out")
    assert "reply from codex" in claude.request("Gemini says 42").new_text
    assert "request from claude" in codex.request("what is the answer?").new_text
    assert "request from codex" in gemini.request("six times seven?").new_text
    woken = codex.request("it is 42").new_text
    assert nudge.WORDS in woken and "reply from gemini" in woken
    for session in (codex, gemini):
        session.command("off")
        assert not session.info.armed


def test_pi_asks_opencode_which_delegates_to_claude_and_the_answer_comes_back(mixed):
    pi, opencode, asked = mixed.session_of("pi"), mixed.session_of("opencode").arm(), []

    def hand_on(request):
        asked.append(id_in(request))
        return Shell("bus delegate --host claude --headless --name counter 'count the legs'")

    pi.model.when("ask around", Call("bus_send", to="opencode", kind="request", body="How many?"))
    opencode.model.when("> How many?", hand_on)
    mixed.when("> count the legs", replying("eight"))
    opencode.model.when("> eight", lambda _: Call("bus_reply", id=int(asked[0]), body="It has 8"))
    pi.type("ask around")
    assert "reply from opencode" in pi.request("> It has 8", timeout=120).new_text


def test_mail_prolongs_a_turn_at_the_price_of_one_and_never_as_the_users_words(mixed, agent):
    sent = []
    agent.model.when(
        "think hard", lambda _: sent.append(mixed.send(agent.host, "p.s.", "--urgency", "low"))
    )
    since = time.time()
    agent.type("think hard")
    seen = agent.request("p.s.", since=since).new_text
    assert re.search(r"<hook_(prompt|context)[^<]*p\.s\.[^<]*</hook_", seen)
    assert seen.count("p.s.") == 1
    mixed.wait_until_read(sent[0])
    agent.wait_until_idle()
    assert len(agent.requests(since)) == 2
    assert mixed.sql("SELECT wakes FROM agents WHERE agent_id = ?", agent.agent_id) == [(1,)]


def test_mail_that_the_host_cut_from_bus_inbox_comes_again(mixed, agent):
    body, sent = "\n".join(f"line {number:095}" for number in range(600)), []
    agent.model.when(
        "read it all", lambda _: sent.append(mixed.send(agent.host, body)) or Shell("bus inbox")
    )
    since = time.time()
    agent.type("read it all")
    assert "`bus show" in agent.request("(repeat)", since=since).new_text
    mixed.wait_until_read(sent[0])


def test_with_no_bus_on_its_path_an_agent_is_told_how_to_answer_and_needs_no_permission(
    mixed, agent
):
    def answer(request):
        launcher = re.search(r"cannot find `bus`, run it as (.*)\)", request.new_text)[1]
        return Shell(f"{launcher} reply {id_in(request)} 'found by {agent.host}'")

    agent.model.when("can you answer?", answer)
    mixed.send(agent.host, "can you answer?", "--kind", "request")
    agent.type("see to your mail")
    assert mixed.senders_of(f"found by {agent.host}") == [agent.host]
