"""Mail wakes an idle, armed agent, and spends no request in vain."""

import html
import threading
import time

import pytest

from bus import Draft
from tests.real_hosts.conformance.steps import (
    all_requests,
    fail_a_turn,
    fresh,
    in_turn,
    mail_during,
)
from tests.real_hosts.conformance.table import promise
from tests.support.home import WOKEN, wait_until
from tests.support.hosts.model import Shell

long, every_way = pytest.mark.long, pytest.mark.every_way


@promise("A message wakes it, for one model request")
@every_way
def test_b4_one_message_costs_one_request_though_the_agent_was_armed_twice(mixed, agent):
    agent.arm().arm()
    since = time.time()
    sent = mixed.bus("send", "--to", agent.name, body := fresh("green"))["message"]
    assert sent["next"] in WOKEN
    mixed.wait_until_read(sent["id"])
    assert [body in request.new_text for request in all_requests(agent, since)] == [True]


@promise("A burst of 50 costs one request too")
@long
@every_way
def test_d3_a_burst_is_one_wake(mixed, agent):
    agent.arm()
    since, bodies = time.time(), [fresh("burst") for _ in range(50)]
    with mixed.api() as bus:
        ids = bus.post_many(Draft(to=agent.name, body=body) for body in bodies)
    mixed.wait_until_read(ids[-1])
    [request] = all_requests(agent, since)
    seen = html.unescape(request.new_text)
    assert [seen.count(f"\n> {body}") for body in bodies] == [1] * 50


@promise("Mail that was read mid-turn costs no wake")
@long
@every_way
def test_d5_no_request_is_spent_on_a_stale_nudge(mixed, agent):
    agent.arm()
    since, sent = mail_during(agent, Shell("bus whoami"), *(fresh("read") for _ in range(5)))
    mixed.wait_until_read(sent[-1])
    assert len(all_requests(agent, since)) == 2


@promise("Mail that lands just as a turn ends is not missed")
@long
@every_way
def test_a7_there_is_no_moment_at_a_turns_end_in_which_mail_is_left(mixed, agent):
    name = agent.arm().name
    with mixed.api() as bus:
        for delay in (0, 0.01, 0.03, 0.1, 0.3):
            agent.type(prompt := fresh("brief"))
            agent.request(prompt)
            time.sleep(delay)  # The moment of sending is what this test varies.
            mixed.wait_until_read(bus.send(name, fresh("late")).id)
            agent.wait_until_idle()


@promise("It wakes under a half-typed prompt, which stays")
@long
def test_a_draft_is_neither_sent_nor_lost(mixed, agent, promised):
    agent.arm()
    wait_until(agent.is_ready, "the prompt")
    agent.press("-l", draft := fresh("draft"))
    wait_until(lambda: draft in agent.input_line(), "the draft")
    sent = mixed.send(agent.name, body := fresh("knock"))
    if promised:
        mixed.wait_until_read(sent)
        agent.wait_until_idle()
    else:
        assert "does not show an empty prompt" in agent.type_nudge()
        assert mixed.show(sent).status == "new"
    wait_until(lambda: draft in agent.input_line(), "the draft to be there still")
    agent.discard_draft()
    assert draft not in agent.request(body).all_text
    mixed.wait_until_read(sent)


@promise("It wakes after Esc")
@long
@every_way
def test_b6_mail_wakes_an_agent_whose_turn_was_interrupted(mixed, agent, promised):
    release = threading.Event()
    in_turn(agent.arm().model, prompt := fresh("think"), lambda _: release.wait(60) and "too late")
    agent.say(prompt)
    agent.interrupt()
    wait_until(agent.is_ready, "the turn to stop")
    if not promised:
        agent.wait_until_idle()
    sent = mixed.bus("send", "--to", agent.name, body := fresh("after"))["message"]
    if not promised:
        assert sent["next"] == "prompt" and "its user stopped its last turn" in sent["detail"]
        assert body in agent.say("back again").new_text
    mixed.wait_until_read(sent["id"])
    release.set()


@promise("It wakes after an API error")
@long
@every_way
def test_b6_mail_wakes_an_agent_whose_turn_ended_in_an_error(mixed, agent):
    fail_a_turn(agent.arm())
    mixed.wait_until_read(mixed.send(agent.name, fresh("after")))


@promise("The answer to its own request wakes it, even unarmed")
@long
@every_way
def test_an_unarmed_agent_that_asks_is_woken_by_the_answer(mixed, agent):
    asking = Shell(f"bus send --to human --kind request {(question := fresh('which'))}")
    in_turn(agent.model, prompt := fresh("ask"), asking)
    agent.type(prompt)
    assert mixed.senders_of(question) == [agent.name]
    agent.wait_until_idle()
    [asked] = [message.id for message in mixed.log(limit=20) if message.body == question]
    mixed.bus("reply", asked, answer := fresh("main"))
    assert f"reply from human to #{asked}" in agent.request(answer).new_text
