"""An outage is not the agent's failure: it spends no try, and the same conversation goes on."""

import pytest

from bus.agents import registry
from bus.drain import failed_turns, frame
from bus.hosts.events import Failure
from tests.support.home import Transcript

KINDS = pytest.mark.parametrize("kind", ["queued", "direct"])


def given_a_job(home, kind, *, tries=1, is_recorded=False):
    """Returns a session that has just been handed job #1."""
    bob = home.session("bob", armed=True)
    bob.bus("join", "q")
    where = ("--queue", "q") if kind == "queued" else ("--to", "bob", "--kind", "delegate")
    home.bus("send", *where, "--tries", tries, "THE WORK")
    context = bob.wake().context
    assert "#1 job" in context
    if is_recorded:
        Transcript(bob).attach(context)
    return bob


def at_work(home, kind, **options):
    (bob := given_a_job(home, kind, **options)).tools()
    return bob


def fail(session, error="overloaded"):
    session.hook("StopFailure", error=error, last_assistant_message=f"API Error: {error}")


def pause(home):
    return home.sql("SELECT resting_until - activity_at FROM agents WHERE name = 'bob'")[0][0]


def pass_time(home, milliseconds):
    home.sql(
        "UPDATE agents SET resting_until = resting_until - ?1, limited_since = limited_since - ?1"
        " WHERE limited_since",
        milliseconds,
    )


def hold_the_pause(home):
    """So that a slow machine cannot outlast it."""
    home.sql("UPDATE agents SET resting_until = resting_until + 100000 WHERE limited_since")


def notices(home):
    return [(m.to_name, m.body) for m in home.log() if m.from_name == "bus"]


@KINDS
@pytest.mark.parametrize("error", ["rate_limit", "overloaded", "server_error"])
def test_the_holder_keeps_its_job_is_left_alone_and_is_then_asked_to_go_on(home, kind, error):
    fail(bob := at_work(home, kind), error), hold_the_pause(home)
    sent = home.bus("send", "--to", "bob", "meanwhile")["message"]
    assert "cannot reach its model" in sent["detail"]
    assert bob.wake().is_blocked and home.agent("bob").activity == "limited"
    pass_time(home, 105_000)
    context = bob.wake().context
    assert context.startswith(frame.GO_ON) and "> meanwhile" in context
    assert "THE WORK" not in context
    bob.tools()
    assert home.agent("bob").activity == "busy"
    bob.bus("reply", "1", "finished")
    assert (home.show(1).status, home.show(1).deliveries, notices(home)) == ("done", 1, [])


@KINDS
def test_the_monitor_wakes_the_holder_when_the_pause_is_over(home, kind):
    fail(bob := at_work(home, kind)), hold_the_pause(home)
    monitor = bob.monitor()
    assert monitor.is_silent()
    pass_time(home, 105_000)
    assert bob.wake(monitor.next()).context == frame.GO_ON


def test_an_unarmed_session_keeps_its_job_until_its_user_goes_on(home):
    bob = home.session("bob")
    home.send("bob", "THE WORK", "--kind", "delegate")
    bob.prompt(), bob.tools(), fail(bob), pass_time(home, 5000)
    assert bob.wake().is_blocked and home.show(1).status == "claimed"


@KINDS
def test_a_job_whose_first_request_fails_stays_in_that_conversation(home, kind):
    fail(bob := given_a_job(home, kind, is_recorded=True)), pass_time(home, 5000)
    assert bob.wake().context == frame.GO_ON
    assert (home.show(1).holder_name, home.show(1).deliveries) == ("bob", 1)


@KINDS
def test_a_job_that_the_model_never_saw_is_delivered_again_for_nothing(home, kind):
    bob = given_a_job(home, kind)
    for _ in range(4):
        fail(bob), pass_time(home, pause(home))
        assert "> THE WORK" in bob.wake().context
    assert (home.show(1).status, home.show(1).deliveries) == ("claimed", 1)


@KINDS
def test_pauses_grow_from_5_s_to_5_min_and_the_sender_is_told_once_after_2_min(home, kind):
    bob, pauses, told = at_work(home, kind), [], []
    for _ in range(8):
        fail(bob), pauses.append(pause(home) // 1000), told.append(len(notices(home)))
        pass_time(home, pause(home))
        assert bob.wake().context == frame.GO_ON
    assert pauses == [5, 10, 20, 40, 80, 160, 300, 300]
    assert told[:4] == [0] * 4 and told[5:] == [1] * 3
    assert notices(home)[0][0] == "human" and "#1 is held up" in notices(home)[0][1]
    bob.tools(), fail(bob)
    assert (pause(home), home.show(1).deliveries) == (5000, 1)


def test_a_reset_time_is_waited_for_and_the_sender_is_told_meanwhile(home):
    at_work(home, "queued")
    holder = home.show(1).holder
    with home.api() as bus, bus.store.write() as store:
        failure = Failure(kind="outage", words="limit", resets_at=store.now + 3_600_000)
        failed_turns.record(store, registry.get(store, holder), failure)
    assert pause(home) == 3_600_000 and "#1 is held up" in notices(home)[0][1]


def test_an_outage_long_ago_does_not_count_toward_the_next(home):
    bob = home.session("bob", armed=True)
    bob.prompt(), fail(bob), pass_time(home, 86_400_000)
    assert home.agent("bob").activity == "idle"
    home.send("bob", "THE WORK", "--kind", "delegate")
    bob.wake()
    assert home.agent("bob").activity == "busy"
    fail(bob)
    assert (pause(home), notices(home)) == (5000, [])


def test_a_worker_in_an_outage_leaves_new_jobs_to_the_others(home):
    bob, ann = home.session("bob", armed=True), home.session("ann", armed=True)
    bob.bus("join", "q"), bob.prompt(), fail(bob), hold_the_pause(home)
    ann.bus("join", "q"), ann.prompt(), ann.stop()
    monitors = bob.monitor(), ann.monitor()
    home.bus("send", "--queue", "q", "THE WORK")
    assert bob.wake().is_blocked and "> THE WORK" in ann.wake(monitors[1].next()).context


@KINDS
@pytest.mark.parametrize("error", ["authentication_failed", "billing_error"])
def test_a_fault_of_the_account_pauses_the_work_and_tells_the_person_once(home, kind, error):
    fail(bob := at_work(home, kind), error)
    assert pause(home) == 300_000 and bob.wake().is_blocked
    home.sql("UPDATE agents SET resting_until = 1")
    assert bob.wake().context == frame.GO_ON
    fail(bob, error)
    [(reader, words)] = notices(home)
    assert reader == "human" and f"paused: API Error: {error}" in words
    assert (home.show(1).status, home.show(1).deliveries) == ("claimed", 1)


@KINDS
def test_a_fault_of_the_account_is_told_though_the_model_never_saw_the_job(home, kind):
    fail(given_a_job(home, kind), "billing_error")
    [(reader, words)] = notices(home)
    assert reader == "human" and "paused" in words


@KINDS
def test_an_error_in_the_request_spends_a_try_and_is_named_in_the_outcome(home, kind):
    fail(bob := at_work(home, kind, tries=2), "invalid_request")
    assert (home.show(1).status, home.agent("bob").activity) == ("new", "idle")
    home.sql("UPDATE agents SET resting_until = 0")
    assert "(repeat)" in bob.wake().context
    bob.tools(), fail(bob, "invalid_request")
    [(_, words)] = notices(home)
    assert home.show(1).status == "failed" and "API Error: invalid_request" in words


@KINDS
def test_an_error_in_a_turn_that_a_person_began_leaves_the_job_with_them(home, kind):
    bob = at_work(home, kind)
    bob.prompt("look at this huge picture"), fail(bob, "invalid_request")
    assert (home.show(1).status, notices(home)) == ("claimed", [])


@KINDS
def test_a_person_who_types_in_a_pause_is_not_kept_waiting_and_ends_the_outage(home, kind):
    fail(bob := at_work(home, kind)), hold_the_pause(home)
    assert not bob.prompt("try again").is_blocked
    assert bob.stop() == {}
    assert (home.agent("bob").activity, home.show(1).status) == ("idle", "claimed")


@KINDS
def test_a_person_who_stops_the_request_that_brought_a_job_spends_none_of_its_tries(home, kind):
    bob = given_a_job(home, kind, is_recorded=True)
    assert "> THE WORK" in bob.prompt("wait, first this").context
    assert (home.show(1).holder_name, home.show(1).deliveries, notices(home)) == ("bob", 1, [])
