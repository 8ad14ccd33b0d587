"""Queues, leases, workers and reservations."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bus import Draft, RefusedError
from bus.reservations import overlap
from bus.system import clock


def enqueue(home, body="work", *argv):
    return home.bus("send", "--queue", "q", body, *argv)["message"]["id"]


def claim(home, *argv):
    return home.bus("claim", "--queue", "q", *argv)["messages"]


def outcomes(home):
    return [(m.reply_to, m.outcome, m.body) for m in home.log() if m.outcome]


def worker(home, name):
    session = home.session(name, armed=True)
    session.bus("join", "q")
    return session


def test_jobs_go_by_priority_then_age_and_one_at_a_time(home):
    for body, priority in [("second", 0), ("last", -1), ("first", 5), ("third", 0)]:
        enqueue(home, body, "--priority", priority)
    taken = claim(home) + claim(home, "--limit", "9")
    assert [job["body"] for job in taken] == ["first", "second", "third", "last"]
    assert len({job["token"] for job in taken}) == 4 and claim(home) == []


@pytest.mark.parametrize("queue", ["q", None])
def test_f3_sixteen_claimers_share_the_work_exactly(home, queue):
    def work(_):
        with home.api() as bus:
            return [m.id for batch in iter(lambda: bus.claim(queue, limit=2), []) for m in batch]

    with home.api() as bus:
        ids = bus.post_many([Draft(queue=queue, to=None if queue else "human", body="x")] * 400)
    with ThreadPoolExecutor(16) as pool:
        assert sorted(n for taken in pool.map(work, range(16)) for n in taken) == ids


def test_f4_a_late_report_is_refused_with_the_cause(home):
    home.register("slow", "quick")
    job = enqueue(home)
    claim(home, "--me", "slow"), home.lapse()
    first = claim(home, "--me", "quick")[0]
    for command in (["ack", job], ["reply", job, "done"], ["renew", job]):
        assert "held by quick (the lease of slow ran out)" in home.refusal(*command, "--me", "slow")
    home.lapse()
    second = claim(home, "--me", "quick")[0]
    assert "another token" in home.refusal("ack", job, "--me", "quick", "--token", first["token"])
    for _ in range(2):
        assert home.bus("ack", job, "--me", "quick", "--token", second["token"])["acked"] == [job]
    assert outcomes(home) == []


def test_the_api_passes_a_claims_token_by_itself(home):
    with home.api() as bus:
        bus.enqueue("q", "work")
        [stale] = bus.claim("q")
        home.lapse(), bus.claim("q")
        with pytest.raises(RefusedError, match="another token"):
            bus.ack(stale)


def test_ack_is_all_or_none(home):
    held, unclaimed = enqueue(home), enqueue(home)
    claim(home)
    assert f"#{unclaimed} is not claimed" in home.refusal("ack", "--ids", f"{held},{unclaimed}")
    assert home.show(held).status == "claimed"


def test_f5_a_job_that_kills_its_workers_is_parked_reported_and_retried_once(home):
    job = enqueue(home, "poison", "--tries", "2")
    for name in ("first", "second"):
        victim = worker(home, name)
        assert "> poison" in victim.wake().context
        victim.tools(), victim.crash()
    assert home.bus("wait", "--queue", "q", status=1)["failed"] == [job]
    [(_, status, body)] = outcomes(home)
    assert status == "failed" and "second crashed or was killed, after 2 attempts" in body
    assert "queue q: 1 failed" in home.run("bus", "jobs").stdout
    [retried] = home.bus("retry", "--queue", "q")["ids"]
    assert home.bus("retry", "--queue", "q")["ids"] == []
    assert home.bus("retry", job)["ids"] == [retried]
    home.bus("ack", claim(home)[0]["id"])
    assert home.bus("wait", "--queue", "q")["failed"] == []


def test_f6_an_hour_of_sleep_takes_no_job_from_a_script_or_an_agent(home, monkeypatch):
    agent = worker(home, "agent")
    ids = [enqueue(home, "work", "--timeout", "10m") for _ in range(2)]
    claim(home), agent.wake(), agent.tools()
    monkeypatch.setattr(clock, "now", lambda: int(time.time() + 3600) * 1000)
    assert [home.show(job).status for job in ids] == ["claimed", "claimed"]


def test_a_reboot_ends_every_lease(home):
    job = enqueue(home)
    claim(home)
    home.sql("UPDATE messages SET lease_from = lease_from + 1e9, lease_until = lease_until + 1e9")
    assert home.show(job).status == "new"


def test_renewing_extends_a_lease_but_not_past_the_timeout(home):
    job = enqueue(home, "work", "--timeout", "1h")
    claim(home, "--lease", "1m")
    assert home.bus("renew", job, "--lease", "10m")["lease_ms"] == 600_000
    assert 3_500_000 < home.bus("renew", job, "--lease", "1d")["lease_ms"] <= 3_600_000


def test_a_waiting_claim_gets_a_new_job_or_a_lapsed_one_or_times_out(home):
    assert (
        home.bus("claim", "--queue", "q", "--wait", "--timeout", "0.1", status=124)["messages"]
        == []
    )
    waiter = home.lines("bus", "claim", "--queue", "q", "--wait", "--lease", "0.2")
    job = enqueue(home)
    assert json.loads(waiter.next())["messages"][0]["id"] == job
    assert claim(home, "--wait")[0]["try"] == 2


def test_a_queues_job_has_an_outcome_only_if_it_failed_or_has_something_to_say(home):
    home.register("worker")
    silent, spoken, failed = (enqueue(home) for _ in range(3))
    claim(home, "--me", "worker", "--limit", "3")
    for command in (["ack", silent], ["reply", spoken, "42"], ["ack", failed, "--fail"]):
        home.bus(*command, "--me", "worker")
    assert [outcome[:2] for outcome in outcomes(home)] == [(spoken, "done"), (failed, "failed")]
    assert "already done" in home.refusal("reply", spoken, "43", "--me", "worker")


def test_one_idle_worker_is_woken_for_a_job_and_gets_the_next_when_finished(home):
    workers = [worker(home, name) for name in ("a", "b", "c")]
    monitors = [session.monitor() for session in workers]
    first = enqueue(home, "first")
    line = monitors[0].next()
    assert all(monitor.is_silent(0.5) for monitor in monitors[1:])
    assert "> first" in workers[0].wake(line).context
    enqueue(home, "second")
    assert "#2" in monitors[1].next() and monitors[2].is_silent(0.5)
    assert workers[0].tools() == {}
    workers[0].bus("reply", first, "done")
    assert "> second" in workers[0].stop().context
    assert workers[1].wake().is_blocked


def test_a_worker_that_does_not_answer_is_passed_over(home):
    deaf, keen = worker(home, "deaf"), worker(home, "keen")
    deaf.monitor()
    monitor = keen.monitor()
    enqueue(home)
    home.sql("UPDATE messages SET ts = ts - 31000")
    home.sql("UPDATE agents SET activity_at = activity_at - 31000")
    assert "#1" in monitor.next()


def test_neither_a_typed_prompt_nor_an_unarmed_member_is_handed_a_job(home):
    armed, unarmed = worker(home, "armed"), home.session("unarmed")
    assert "not armed" in unarmed.bus("join", "q")["hint"]
    enqueue(home)
    assert armed.prompt() == unarmed.prompt() == unarmed.stop() == {}


@pytest.mark.parametrize("fate", ["dies", "overruns"])
def test_an_idle_worker_is_woken_for_the_job_of_one_that(home, fate):
    first, second = worker(home, "first"), worker(home, "second")
    enqueue(home, "work", "--timeout", "1h")
    first.wake(), first.tools()
    monitor = second.monitor()
    first.crash() if fate == "dies" else home.sql(
        "UPDATE messages SET lease_until = 1, deadline = 1"
    )
    assert "(repeat)" in second.wake(monitor.next()).context
    if fate == "overruns":
        assert "Stop work on #1: first ran out of time (1h)" in first.tools().context


def test_a_worker_that_stops_in_silence_is_reminded_once_and_then_loses_the_job(home):
    quiet = worker(home, "quiet")
    job = enqueue(home, "work", "--tries", "1")
    quiet.wake()
    assert quiet.stop(background_tasks=[{"description": "npm test"}]) == {}
    assert f"job #{job} open" in quiet.stop(background_tasks=[{"description": "bus mail"}]).context
    assert quiet.stop() == {}
    assert "stopped without reporting" in outcomes(home)[0][2]


def test_a_standing_agent_keeps_its_job_until_it_dies_which_wakes_the_sender(home):
    parent, standing = home.session("parent"), home.session("standing", armed=True)
    job = parent.send("standing", "work", "--kind", "delegate")
    monitor = parent.monitor()
    standing.wake(), standing.stop(), standing.stop("Which file did you mean?")
    assert home.show(job).status == "claimed"
    assert "(still open)" in standing.clear().context
    standing.crash()
    context = parent.wake(monitor.next()).context
    assert "standing crashed" in context and "> Which file did you mean?" in context
    assert len(outcomes(home)) == 1


def test_cancelling_a_job_tells_its_holder_and_a_queue_can_be_emptied(home):
    busy = worker(home, "busy")
    ids = [enqueue(home) for _ in range(3)]
    busy.wake(), busy.tools()
    assert sorted(home.bus("cancel", "--queue", "q")["cancelled"]) == ids
    assert "Stop work on #1: human cancelled it" in busy.tools().context
    assert "already cancelled" in home.refusal("reply", "1", "done", env=busy.env)


def test_f7_a_question_ends_a_wait_whether_or_not_it_was_read(home):
    home.register("parent", "child")
    job = home.send("child", "work", "--kind", "delegate", "--me", "parent")
    waiter = home.lines("bus", "wait", job, "--me", "parent")
    question = home.send("parent", "which file?", "--kind", "request", "--me", "child")
    assert json.loads(waiter.next())["messages"][0]["body"] == "which file?"
    assert waiter.process.wait() == 3
    assert home.bus("wait", job, "--me", "parent", status=3)["pending"] == [job]
    home.bus("reply", question, "main.py", "--me", "parent")
    home.bus("wait", job, "--me", "parent", "--timeout", "0", status=124)


def test_json_lines_load_all_or_none_and_a_bad_line_is_named(home):
    load = ["send", "--queue", "q", "--envelope", "-"]
    good = [json.dumps({"body": f"job {n}", "priority": n % 3}) for n in range(300)]
    for bad in (
        '{"body": ""}',
        '{"body": "x"',
        '{"body": "x", "tries": "many"}',
        '{"bdy": 1}',
        "[]",
    ):
        lines = "\n".join([*good[:150], "", bad, *good[150:]])
        assert "line 152" in home.refusal(*load, input=lines, status=2)
    assert home.log() == []
    assert home.bus(*load, input="\ufeff" + "\r\n\r\n".join(good))["ids"] == list(range(1, 301))


def edit(session, path):
    output = session.hook("PreToolUse", tool_name="Edit", tool_input={"file_path": str(path)})
    return output.get("hookSpecificOutput", {}).get("permissionDecisionReason")


def test_a_reservation_is_all_or_none_and_a_clash_names_the_holder(home):
    alice, bob = home.session("alice"), home.session("bob")
    alice.bus("reserve", "src/auth", "Fix-Build")
    for clash in ("src/auth/login.py", "src/**/*.py", "fix-build", "."):
        assert "alice reserved" in home.refusal("reserve", "docs/a.md", clash, env=bob.env)
    assert {held["holder"] for held in home.bus("reserve")["reservations"]} == {"alice"}
    assert "has not reserved" in home.refusal("release", "fix-build", env=bob.env)
    bob.bus("reserve", "src/authors.py", "src/*.md")


def test_an_agent_is_told_once_who_holds_a_path_before_it_edits(home):
    alice, bob = home.session("alice"), home.session("bob")
    alice.bus("reserve", "src/*.py")
    path = home.project / "src" / "app.py"
    assert edit(alice, path) is edit(bob, home.project / "src" / "deep" / "app.py") is None
    assert "alice reserved" in edit(bob, path)
    assert "alice reserved" in edit(bob, home.project / "src" / "in_the_same_batch.py")
    bob.tools()
    assert edit(bob, path) is None


@pytest.mark.parametrize("end", ["release", "ttl", "crash"])
def test_a_reservation_ends_and_edits_are_free_again(home, end):
    alice, bob = home.session("alice"), home.session("bob")
    alice.bus("reserve", "app.py", *(["--ttl", "0"] if end == "ttl" else []))
    {"release": lambda: alice.bus("release"), "ttl": int, "crash": alice.crash}[end]()
    assert edit(bob, home.project / "app.py") is None
    without_python = [word.replace("python", "missing") for word in bob.command("PreToolUse")]
    assert home.run(*without_python, env=bob.env).returncode == 0


NAMES = st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=4)


@given(NAMES, st.data())
def test_two_patterns_that_match_one_path_overlap(names, data):
    def blurred():
        choices = [
            [name, "*", "**", name[0] + "*", "*" + name[-1], "?" * len(name)] for name in names
        ]
        return "/" + "/".join(data.draw(st.sampled_from(ways)) for ways in choices)

    assert overlap(blurred(), blurred())
    assert not overlap("/x" + blurred(), "/y" + blurred())


def test_a_file_is_not_taken_for_a_folder_that_a_glob_could_reach_into(home):
    (home.project / "v1.0").mkdir(), (home.project / "Makefile").touch()
    names = ["Makefile", "new.css", "**/index.html", "v1.0", "new", "new.py"]
    hit = [name for name in names if overlap(f"{home.project}/**/*.py", f"{home.project}/{name}")]
    assert hit == ["v1.0", "new", "new.py"]
    assert overlap("/new.d", "/new.d/a.conf")
    home.session("alice").bus("reserve", "**/*.py")
    assert edit(home.session("bob"), home.project / "Dockerfile") is None


def test_spellings_of_one_file_on_macos_overlap():
    assert overlap("/src/Auth.py", "/SRC/a*.py") and overlap("/caf\u00e9", "/cafe\u0301/menu")


@pytest.mark.parametrize("end", ["a plain answer", "an earlier job's", "a dead agent's"])
def test_a_question_that_nobody_will_answer_does_not_excuse_a_silent_worker(home, end):
    quiet, expert = worker(home, "quiet"), home.session("expert")
    enqueue(home), enqueue(home), quiet.wake(), quiet.tools()
    quiet.send("expert", "how?", "--kind", "request")
    assert quiet.stop() == {}
    if end == "a plain answer":
        expert.send("quiet", "like this")
    elif end == "a dead agent's":
        expert.exit()
    else:
        quiet.bus("reply", "1", "done"), quiet.wake(), quiet.tools()
    quiet.wake()
    assert "Your turn ended with job" in quiet.stop().context


def test_a_worker_that_is_handed_its_overrun_job_again_is_not_also_told_to_stop(home):
    slow = worker(home, "slow")
    enqueue(home, "work", "--timeout", "1h"), slow.wake(), slow.tools()
    home.sql("UPDATE messages SET lease_until = 1, deadline = 1")
    assert "run out of time" in home.refusal("renew", "1", env=slow.env)
    context = slow.stop().context
    assert "(repeat)" in context and "Stop work" not in context


def test_a_refused_request_does_not_eat_a_queue_and_is_named_in_the_outcome(home):
    unlucky = worker(home, "unlucky")
    enqueue(home, "work", "--tries", "1"), enqueue(home)
    unlucky.wake(), unlucky.hook("StopFailure", last_assistant_message="Prompt is too long")
    assert "the turn of unlucky failed (Prompt is too long)" in outcomes(home)[0][2]
    assert unlucky.wake().is_blocked
    home.sql("UPDATE agents SET resting_until = resting_until - 300000")
    assert "#2 job" in unlucky.wake().context


def test_a_timeout_bounds_the_wait_for_a_queue_that_has_no_worker(home):
    sent = home.bus("send", "--queue", "q", "--wait", "--timeout", "0.1", "work", status=124)
    assert home.show(sent["pending"][0]).status == "new"


def test_retrying_a_job_whose_retry_has_failed_too_names_that_one(home):
    job = enqueue(home)
    home.bus("cancel", job)
    [again] = home.bus("retry", job)["ids"]
    home.bus("cancel", again)
    assert f"retried as #{again}, now cancelled" in home.refusal("retry", job)


def test_a_sender_hears_once_when_somebody_else_cancels_its_queue(home):
    sender = home.session("sender")
    for _ in range(3):
        sender.bus("send", "--queue", "q", "work")
    home.bus("cancel", "--queue", "q")
    assert sender.wake().context.count("human cancelled it") == 1


def test_a_replaced_job_is_no_failure_and_a_key_answers_one_job_only(home):
    enqueue(home, "old", "--latest", "k"), enqueue(home, "new", "--latest", "k"), enqueue(home)
    first, second = (job["id"] for job in claim(home, "--limit", "2"))
    home.bus("reply", first, "done", "--key", "r")
    assert "use a new key" in home.refusal("reply", second, "done", "--key", "r")
    home.bus("ack", second), home.bus("wait", "--queue", "q")


def test_a_queue_that_expires_at_a_stroke_is_settled_in_batches_and_reported_once(home):
    bob = home.session("bob")
    with home.api() as bus:
        bus.post_many([Draft(queue="q", body="work", ttl=0)] * 5000)
    bob.prompt()
    assert home.sql("SELECT count(*) FROM messages WHERE status = 'expired'") == [(2000,)]
    assert home.bus("jobs", "--json")["queues"]["q"]["expired"] == 5000
    assert len(home.bus("inbox")["messages"]) in (1, 2)  # One a minute, and it may have turned.
