"""An agent stays who it is, and what it owes stays with it."""

import time

import psutil
import pytest

from tests.real_hosts.conformance.steps import fresh, in_turn, replying
from tests.real_hosts.conformance.table import promise
from tests.support.home import wait_until
from tests.support.hosts.model import Shell

pytestmark = pytest.mark.long
every_way = pytest.mark.every_way


def owing(agent):
    """Leaves the agent with a request that it has read and not answered."""
    asked = agent.lab.send(agent.name, fresh("review"), "--kind", "request")
    agent.say("read this")
    agent.lab.wait_until_read(asked)
    agent.wait_until_idle()
    return asked, f"#{asked} request from human (still open)"


@promise("`bus peek` shows its last words and calls")
def test_peek_shows_what_the_model_last_said_and_did(mixed, agent):
    command, words = f"bus log --search {fresh('nothing')}", fresh("All done")
    in_turn(agent.model, prompt := fresh("look"), Shell(command), words)
    agent.type(prompt)
    wait_until(lambda: mixed.bus("peek", agent.name).get("last_words") == words, "its last words")
    assert command in mixed.bus("peek", agent.name)["calls"][-1]


@promise("It is warned before it edits a reserved file")
def test_an_edit_of_anothers_reserved_file_is_stopped_once(mixed, spare, promised):
    file, holder = mixed.project / fresh("file"), fresh("holder")
    mixed.register(holder)
    mixed.bus("reserve", file, "--me", holder)
    in_turn(spare.model, prompt := fresh("edit"), spare.writing(file))
    since = time.time()
    spare.type(prompt)
    wait_until(lambda: len(spare.requests(since)) > 1, "the edit's result", 60)
    assert (holder in spare.requests(since)[1].new_text) == promised
    assert file.exists() != promised


@promise("It can delegate, and the outcome wakes it")
def test_a_parent_is_woken_by_its_childs_outcome(mixed, spare):
    brief, result, parents = fresh("count"), fresh("seven"), spare.model

    def work(request):
        spare.wait_until_idle()
        return replying(result)(request)

    order = f"bus delegate --host claude --headless --name {fresh('kid')} {brief}"
    mixed.models["claude"].when(f"> {brief}", work)
    parents.when(prompt := fresh("hand-over"), Shell(order))
    spare.type(prompt)
    assert "(job done)" in spare.request(f" {result}\n").new_text


@promise("Open requests are shown again after compaction")
@every_way
def test_c4_open_work_is_shown_once_more_after_compaction(mixed, agent):
    asked, reminder = owing(agent)
    agent.type(agent.compact_command)
    agent.wait_for_screen(agent.compacted)
    agent.type(prompt := fresh("where"))
    assert reminder in agent.request(prompt).all_text
    agent.wait_until_idle()
    assert "still open" not in agent.say("and so").new_text
    mixed.bus("reply", asked, "done", "--me", agent.name)


@promise("It keeps its name and mail in a new conversation")
def test_c4_a_mailbox_follows_its_agent_across_a_clear(mixed, doomed, promised):
    _, reminder = owing(doomed)
    before = doomed.info
    doomed.type(doomed.clear_command)
    wait_until(lambda: "read this" not in doomed.screen(), "an empty conversation")
    sent = mixed.send(before.session_id, body := fresh("still-there"))
    since = time.time()
    doomed.greet()
    seen = doomed.requests(since)[-1].all_text
    assert "read this" not in seen
    assert [doomed.name == before.name, body in seen, reminder in seen] == [promised] * 3
    if not promised:
        doomed.wait_for_screen("bus name OLD_NAME")
        in_turn(doomed.model, "take it back", Shell(f"bus register --name {before.name}"))
        wait_until(lambda: mixed.agent(before.name).status == "dead", "the old one to end")
        doomed.type("take it back")
    mixed.wait_until_read(sent)


@promise("`bus resume` brings it back to its mail and open requests")
def test_a5_b3_f8_mail_waits_for_an_agent_that_has_exited(mixed, doomed):
    _, reminder = owing(doomed.arm())
    before, bodies = doomed.info, [fresh("welcome") for _ in range(3)]
    doomed.type(doomed.quit_command)
    wait_until(lambda: doomed.info.status == "dead", "it to exit", 60)
    sent = [mixed.bus("send", "--to", before.name, body)["message"] for body in bodies]
    assert {message["next"] for message in sent} == {"return"}
    mixed.sql("UPDATE messages SET ts = ts - 86400000 WHERE id = ?", sent[0]["id"])
    since = time.time()
    mixed.bus("resume", before.name, env=mixed.in_a_pane())
    mixed.wait_until_read(sent[-1]["id"])
    doomed.wait_until_idle()
    [request] = doomed.requests(since)
    assert all(body in request.new_text for body in bodies) and "1d ago" in request.new_text
    assert "read this" in request.all_text and reminder in request.all_text
    assert (doomed.name, doomed.info.status) == (before.name, "live")


@promise("If it is killed, it is listed as dead and nothing listens for it")
@every_way
def test_b2_no_process_of_bus_outlives_a_killed_host(mixed, doomed):
    doomed.arm()
    with mixed.api() as bus:
        assert bus.store.signals.listeners(doomed.agent_id)
        started = psutil.Process(doomed.pid).children(recursive=True)
        for process in doomed.processes():
            process.kill()
        wait_until(lambda: not bus.store.signals.listeners(doomed.agent_id), "the monitor to end")
    wait_until(lambda: all(map(has_ended, started)), "its processes to end")
    assert doomed.info.status == "dead"


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
