"""A job that crosses has one outcome, and ends in a visible state on both machines."""

import itertools
import os
import random

import pytest

from bus import Draft
from bus.errors import RefusedError, UsageError
from bus.messages import delivery
from tests.link.shuttle import sync


def delegated(laptop, box, **options):
    job = laptop["alice"].send("bob@box", "build it", kind="delegate", **options)
    sync(laptop, box)
    return job


def test_a_job_shows_its_holder_and_brings_back_its_outcome(laptop, box):
    job = delegated(laptop, box)
    (held,) = box["bob"].claim()
    box["bob"].send("alice@laptop", "halfway", reply_to=held.id)
    sync(laptop, box)
    assert (laptop.show(job).status, laptop.show(job).holder_name) == ("claimed", "bob@box")
    box["bob"].reply(held, "built")
    sync(laptop, box)
    report, outcome = laptop["alice"].inbox()
    assert (report.body, report.outcome) == ("halfway", None)
    assert (outcome.body, outcome.outcome, outcome.lane) == ("built", "done", delivery.OUTCOME)
    assert laptop.show(job).status == "done"


def test_a_job_acked_with_no_report_is_named_by_its_senders_id(laptop, box):
    job = delegated(laptop, box)
    box["bob"].ack(*box["bob"].claim())
    sync(laptop, box)
    assert [m.body for m in laptop["alice"].inbox()] == [f"Job #{job.id} done, with no report."]


def test_a_remote_queue_is_worked_there_and_waited_for_here(laptop, box):
    low = laptop["alice"].enqueue("tests@box", "low")
    laptop["alice"].enqueue("tests@box", "high", priority=5, timeout="1m", tries=2)
    assert laptop["alice"].claim("tests") == []
    sync(laptop, box)
    first, second = box["carol"].claim("tests", limit=2)
    assert (first.body, first.timeout, first.tries) == ("high", 60_000, 2)
    box["carol"].ack(first, second)
    assert laptop["alice"].wait(queue="tests@box", timeout=0).timed_out
    sync(laptop, box)
    waited = laptop["alice"].wait(queue="tests@box", timeout=0)
    assert (waited.timed_out, waited.failed) == (False, [])
    assert laptop.show(low).holder_name == "carol@box"
    assert laptop["alice"].inbox() == []


@pytest.mark.parametrize("end", ["reply", "ack", "fail", "cancel"])
def test_a_job_here_can_come_after_one_on_another_machine(laptop, box, end):
    alice, carol = laptop["alice"], box["carol"]
    far = alice.enqueue("tests@box", "build")
    near = alice.enqueue("deploy", "ship", after=[far])
    sync(laptop, box)
    (held,) = carol.claim("tests")
    sync(laptop, box)
    assert alice.claim("deploy") == []
    if end == "reply":
        carol.reply(held, "built")
    else:
        carol.cancel(held) if end == "cancel" else carol.ack(held, fail=end == "fail")
    sync(laptop, box)
    if end in ("fail", "cancel"):
        assert laptop.show(near).failed_with == far.id
        again, back = alice.retry(far)
        assert laptop.show(back).after == [again]
    else:
        (job,) = alice.claim("deploy")
        assert [outcome.body for outcome in job.inputs] == ["built"] * (end == "reply")


@pytest.mark.parametrize("where", [{"queue": "tests@box"}, {"to": "bob@box", "kind": "delegate"}])
def test_a_job_for_another_machine_cannot_wait_and_says_so(laptop, box, where):
    plan = [Draft(queue="q", body="work", key="a"), Draft(body="work", after=["a"], **where)]
    with pytest.raises(UsageError, match="on another machine"):
        laptop["alice"].post_many(plan)
    assert laptop["alice"].log() == []


def test_tries_are_spent_there_and_a_retry_from_here_crosses_again(laptop, box):
    job = laptop["alice"].enqueue("tests@box", "flaky", tries=2)
    for expected in ("new", "failed"):
        sync(laptop, box)
        assert box["bob"].claim("tests")
        sync(laptop, box)
        box.lapse()
        sync(laptop, box)
        assert laptop.show(job).status == expected
    (outcome,) = laptop["alice"].inbox()
    assert outcome.from_name == "bus@box"
    assert outcome.body.startswith(f"Job #{job.id} failed")
    assert f"`bus retry {job.id}`" in outcome.body
    laptop["alice"].retry(queue="tests@box")
    sync(laptop, box)
    assert [m.body for m in box["bob"].claim("tests")] == ["flaky"]


def test_a_job_retried_over_there_reports_in_its_thread_and_says_whose_id_it_quotes(laptop, box):
    job = delegated(laptop, box)
    (held,) = box["bob"].claim()
    box["bob"].reply(held, "no disk", fail=True)
    (again,) = box["bob"].retry(held)
    box["bob"].ack(*box["bob"].claim())
    sync(laptop, box)
    assert [(m.body, m.reply_to, m.outcome) for m in laptop["alice"].inbox()] == [
        ("no disk", job.id, "failed"),
        (f"Job #{again}@box done, with no report.", job.id, None),
    ]


def test_a_holders_death_fails_the_job_on_the_senders_machine(laptop, box):
    session = box.session("dave")
    job = laptop["alice"].send("dave@box", "build it", kind="delegate")
    sync(laptop, box)
    assert "job from alice@laptop" in session.prompt().context
    session.tools()
    session.crash()
    sync(laptop, box)
    assert "dave crashed" in laptop["alice"].wait(job, timeout=0).messages[0].body


def test_cancel_tells_the_remote_holder_to_stop_once_and_by_its_own_id(laptop, box):
    job = delegated(laptop, box)
    (held,) = box["bob"].claim()
    sync(laptop, box)
    laptop["alice"].cancel(job)
    sync(laptop, box)
    (notice,) = box["bob"].inbox()
    assert notice.body.startswith(f"Stop work on #{held.id}: on laptop, alice cancelled it")
    assert box.show(held).status == "cancelled"


def test_a_job_cancelled_in_its_queue_there_is_reported_here(laptop, box):
    job = laptop["alice"].enqueue("tests@box", "run")
    sync(laptop, box)
    box["bob"].cancel(queue="tests")
    sync(laptop, box)
    (outcome,) = laptop["alice"].wait(job, timeout=0).messages
    assert outcome.outcome == "cancelled" and "on box, bob cancelled it" in outcome.body


def test_a_result_that_loses_the_race_with_cancel_still_arrives_as_a_reply(laptop, box):
    job = delegated(laptop, box)
    box["bob"].reply(box["bob"].claim()[0], "built")
    laptop["alice"].cancel(job)
    sync(laptop, box)
    assert [(m.body, m.outcome) for m in laptop["alice"].inbox()] == [("built", None)]
    assert laptop.show(job).status == "cancelled"
    assert "but it was done on box" in laptop.show(job).note


def test_a_job_that_expires_on_both_machines_is_reported_once(laptop, box):
    delegated(laptop, box, ttl="1h")
    laptop.run_out_of_time()
    box.run_out_of_time()
    sync(laptop, box)
    assert [m.outcome for m in laptop["alice"].inbox()] == ["expired"]
    assert box.log()[-1].status == "done"


SAMPLE = int(os.environ.get("LINK_RACES", 80))  # There are 720.
RACES = [
    race
    for ending_here in ("cancel", "expire here")
    for ending_there in ("finish", "fail", "expire there")
    for race in itertools.permutations([ending_here, ending_there, "claim", "out", "back"])
]


@pytest.mark.parametrize("address", [{"to": "bob@box", "kind": "delegate"}, {"queue": "q@box"}])
def test_whatever_the_order_of_events_a_job_ends_on_both_sides_with_one_outcome(
    laptop, box, address
):
    alice, bob = laptop["alice"], box["bob"]
    for race in random.Random(str(address)).sample(RACES, min(SAMPLE, len(RACES))):
        job = alice.post(Draft(body="build it", ttl="1h", **address))
        laptop.carry_to(box)
        copy = bob.show(bob.last_id())
        steps = {
            "cancel": lambda job=job: alice.cancel(job),
            "expire here": laptop.run_out_of_time,
            "expire there": box.run_out_of_time,
            "claim": lambda: bob.claim("q" if "queue" in address else None),
            "finish": lambda copy=copy: bob.reply(copy.id, "result"),
            "fail": lambda copy=copy: bob.reply(copy.id, "result", fail=True),
            "out": lambda: laptop.carry_to(box),
            "back": lambda: box.carry_to(laptop),
        }
        refused = set()
        for step in race:
            try:
                steps[step]()
            except RefusedError:
                refused.add(step)
        sync(laptop, box)
        assert alice.show(job).is_unfinished == bob.show(copy).is_unfinished, race
        if bob.show(copy).is_unfinished:  # It was claimed in time, and nothing has ended it.
            bob.ack(copy.id, fail=True)
            sync(laptop, box)

        ended, replies = alice.show(job), alice.inbox()
        assert not ended.is_unfinished and not bob.show(copy).is_unfinished, race
        is_withdrawn = "cancel" in race and "cancel" not in refused
        outcomes = [reply.outcome for reply in replies if reply.outcome]
        assert outcomes == ([] if is_withdrawn else [ended.status]), race
        has_result = bool({"finish", "fail"} & set(race) - refused)
        assert [reply.body for reply in replies].count("result") == has_result, race
        bob.inbox()
    sync(laptop, box)
    for end in (laptop, box):
        assert end.sql("SELECT * FROM crossings WHERE told IS NOT NULL") == []
        assert end.errors() == ""


@pytest.mark.parametrize("is_claimed", [False, True])
def test_a_queue_job_completed_on_the_board_there_ends_here(laptop, box, is_claimed):
    job = laptop["alice"].enqueue("tests@box", "run")
    sync(laptop, box)
    if is_claimed:
        box["bob"].claim("tests")
    box["human"].move_card(box["human"].last_id(), "completed")
    sync(laptop, box)
    assert laptop.show(job).status == "done"
    assert "on box, moved to Completed" in laptop["alice"].inbox()[0].body


def test_a_holders_question_wakes_the_jobs_sender_though_it_crosses_with_the_claim(laptop, box):
    job = delegated(laptop, box)
    box["bob"].claim()
    box["bob"].send("alice@laptop", "which branch?", kind="request")
    sync(laptop, box)
    assert [m.lane for m in laptop["alice"].peek()] == [delivery.ANSWER]
    assert (laptop.show(job).holder_name, laptop.show(job).deliveries) == ("bob@box", 1)


def test_ids_that_an_agent_wrote_are_left_as_they_are(laptop, box):
    session = box.session("dave")
    job = laptop["alice"].send("dave@box", "build it", kind="delegate")
    sync(laptop, box)
    words = f"I ran `bus retry {box['human'].last_id()}`"
    session.prompt()
    session.tools()
    box.sql("UPDATE agents SET last_words = ? WHERE name = 'dave'", words)
    session.crash()
    sync(laptop, box)
    (outcome,) = laptop["alice"].inbox()
    assert outcome.body.startswith(f"Job #{job.id} failed") and outcome.body.endswith(words)
