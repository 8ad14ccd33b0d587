"""Mail reaches the real Codex and Gemini, and crosses between all three hosts."""

import html
import re
import time

import pytest

from bus import Draft
from bus.messages.model import USERS_MAIL
from bus.wake import nudge
from tests.support.codex_gemini_model import Shell
from tests.support.home import wait_until
from tests.support.lab import bash
from tests.support.mock_model import ApiError


def id_in(request):
    return re.search(r"#(\d+) request", request.new_text)[1]


@pytest.mark.long
def test_claude_asks_codex_which_asks_gemini_and_each_answer_wakes_the_asker(mixed):
    codex, gemini = mixed.session_of("codex").arm(), mixed.session_of("gemini").arm()
    claude = mixed.start("claude")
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


def test_an_unarmed_agent_gets_its_mail_at_the_next_prompt(mixed, agent):
    sent = mixed.bus("send", "--to", agent.host, "lunch is ready")["message"]
    assert sent["next"] == "prompt"
    seen = agent.say("any news").new_text
    assert "lunch is ready" in seen and USERS_MAIL in seen
    mixed.wait_until_read(sent["id"])


def test_mail_arrives_once_after_tool_calls_in_the_same_turn(mixed, agent):
    sent = []
    agent.model.when(
        "get to work",
        lambda _: sent.append(mixed.send(agent.host, "mind the gap")) or [Shell("bus whoami")] * 3,
    )
    since = time.time()
    agent.type("get to work")
    seen = agent.request("mind the gap", since=since).new_text
    assert agent.info.agent_id in seen and seen.count("mind the gap") == 1
    mixed.wait_until_read(sent[0])
    assert len(agent.requests(since)) == 2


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


def test_mail_read_by_bus_inbox_is_confirmed_and_not_shown_again(mixed, agent):
    body, sent = "a long <line> " * 40 + '\nand "another"', []
    agent.model.when(
        "read your mail",
        lambda _: sent.append(mixed.send(agent.host, body)) or Shell("bus inbox"),
    )
    since = time.time()
    agent.type("read your mail")
    assert USERS_MAIL in agent.request("a long <line>", since=since).new_text
    mixed.wait_until_read(sent[0])
    assert mixed.show(sent[0]).deliveries == 1


def test_mail_that_the_host_cut_from_bus_inbox_comes_again(mixed, agent):
    body, sent = "\n".join(f"line {number:095}" for number in range(600)), []
    agent.model.when(
        "read it all", lambda _: sent.append(mixed.send(agent.host, body)) or Shell("bus inbox")
    )
    since = time.time()
    agent.type("read it all")
    assert "`bus show" in agent.request("(repeat)", since=since).new_text
    mixed.wait_until_read(sent[0])


def test_a_full_mailbox_fits_the_hosts_cap_whatever_its_characters(mixed, agent):
    bodies = [f"{n}:{sign * 700}:{n}" for n, sign in enumerate("a<語😀" * 5)] + ["語" * 9000]
    ids = []

    def flood(_):
        with mixed.api() as bus:
            ids.extend(bus.post_many(Draft(to=agent.host, body=body) for body in bodies))
        return Shell("bus whoami")

    agent.model.when("brace yourself", flood)
    since = time.time()
    agent.type("brace yourself")
    mixed.wait_until_read(wait_until(lambda: ids)[-1])
    seen = html.unescape("\n".join(request.new_text for request in agent.requests(since)))
    assert [seen.count(body) for body in bodies[:-1]] == [1] * 20
    assert f"`bus show {ids[-1]}` prints all 9,000" in seen and "語" * 2000 in seen
    assert "truncated" not in seen and "omitted" not in seen


def test_mail_that_came_with_a_failed_request_comes_again(mixed, agent):
    def refuse(_):
        raise ApiError("overloaded")

    agent.model.when("this will fail", refuse)
    sent = mixed.send(agent.host, "do not lose me")
    agent.type("this will fail")
    agent.wait_for_screen("overloaded")
    agent.model.rules.clear()
    assert "(repeat)" in agent.say("once more").new_text
    mixed.wait_until_read(sent)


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


def test_open_work_is_shown_once_more_after_compaction(mixed, agent):
    asked = mixed.send(agent.host, "still owed", "--kind", "request")
    agent.say("read this")
    agent.wait_until_idle()
    agent.type({"codex": "/compact", "gemini": "/compress"}[agent.host])
    agent.wait_for_screen({"codex": "compacted", "gemini": "compressed from"}[agent.host])
    assert f"#{asked} request from human (still open)" in agent.say("where were we").new_text
    agent.wait_until_idle()
    assert "still open" not in agent.say("and so").new_text
