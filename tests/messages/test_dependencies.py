"""A job is offered when all that it comes after are done, and fails if one of those cannot be."""

import json

import pytest

from bus import BusError, Draft


def enqueue(home, *after, body="work", more=()):
    flags = [word for job in after for word in ("--after", job)]
    return home.bus("send", "--queue", "q", body, *flags, *more)["message"]["id"]


def envelope(*lines):
    return "\n".join(json.dumps({"body": "work"} | line) if line else "" for line in lines)


def send_plan(home, *lines, more=()):
    argv = "send", "--queue", "q", "--envelope", "-", *more
    return home.bus(*argv, input=envelope(*lines))["ids"]


def offered(bus):
    return [job.id for job in bus.claim("q", limit=100)]


def outcomes(bus):
    return {m.reply_to: m.body for m in bus.log(limit=1000) if m.outcome}


@pytest.fixture
def bus(home):
    home.register("worker")
    with home.api("worker") as made:
        yield made


def test_a_job_waits_for_all_that_it_is_after_and_comes_with_their_outcomes(home, bus):
    first, second = enqueue(home), enqueue(home)
    last = enqueue(home, first, second, first)
    assert offered(bus) == [first, second]
    bus.reply(second, "two is in")
    shown = home.bus("show", last)["message"]
    assert (shown["status"], shown["after"], shown.get("holder")) == ("new", [first], None)
    assert offered(bus) == []
    assert "is not offered yet" in home.refusal("reply", last, "early")
    bus.reply(first, "one is in")
    [claimed] = home.bus("claim", "--queue", "q")["messages"]
    assert (claimed["id"], claimed["try"], claimed.get("after")) == (last, 1, None)
    assert claimed["inputs"] == [
        {"job": first, "outcome": "one is in"},
        {"job": second, "outcome": "two is in"},
    ]


def test_a_job_after_one_that_is_done_already_is_offered_at_once(bus):
    first = bus.enqueue("q", "work")
    bus.ack(*bus.claim("q"))
    later = bus.enqueue("q", "work", after=[first])
    assert offered(bus) == [later.id]


def test_a_try_that_is_put_back_leaves_what_comes_after_it_waiting(home, bus):
    later = enqueue(home, first := enqueue(home))
    offered(bus), home.lapse()
    assert (offered(bus), bus.show(later).after) == ([first], [first])


def test_a_session_is_woken_when_its_job_is_released_and_reads_the_inputs(home, bus):
    bob = home.session("bob", armed=True)
    monitor, first = bob.monitor(), enqueue(home)
    job = home.send("bob", "then this", "--kind", "delegate", "--after", first)
    assert bob.wake().is_blocked and bob.bus("inbox")["messages"] == []
    bus.reply(*bus.claim("q"), "the schema\nis in")
    assert f"#{job} " in (line := monitor.next())
    said = f"> then this\nIt comes after #{first}, whose outcome was:\n> the schema\n> is in\n"
    assert said in bob.wake(line).context


@pytest.mark.parametrize("words", ["x", "\n.", "語"])
def test_a_long_job_with_long_inputs_fits_the_hosts_limit_and_names_what_is_cut(home, bus, words):
    bob = home.session("bob")
    needs = bus.post_many([Draft(queue="q", body="work")] * 12)
    bus.post(Draft(to="bob", kind="delegate", body="y" * 9000, after=needs))
    replies = [bus.reply(job, words * 3000).id for job in bus.claim("q", limit=12)]
    context = bob.prompt().context
    assert len(context) <= 10_000 and "y" * 3000 in context
    assert f"`bus show {replies[-1]}`" in context
    assert f"It also comes after #{needs[0]}, #{needs[1]}" in context


def test_a_sessions_page_of_mail_leaves_room_for_the_inputs(home, bus):
    bob, first = home.session("bob"), enqueue(home)
    bus.reply(*bus.claim("q"), "x" * 9000)
    bus.post_many([Draft(to="bob", kind="delegate", body="work", after=[first])] * 20)
    assert 10_000 < len(home.run("bus", "inbox", env=bob.env).stdout) < 22_000


def test_an_envelope_names_lines_by_key_in_any_order_and_jobs_by_id(home, bus):
    old = enqueue(home)
    plan = {"key": "docs", "after": ["api", old]}, {"key": "api"}, {"key": "end", "after": "docs"}
    docs, api, end = send_plan(home, *plan)
    assert [bus.show(job).after for job in (docs, end)] == [[old, api], [docs]]
    assert send_plan(home, *plan) == [docs, api, end]
    assert offered(bus) == [old, api]


def test_the_after_flag_adds_to_what_each_line_of_an_envelope_is_after(home, bus):
    old = enqueue(home)
    first, second = send_plan(home, {"key": "a"}, {"after": ["a"]}, more=("--after", old))
    assert [bus.show(job).after for job in (first, second)] == [[old], [old, first]]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ({"after": ["typo"]}, "line 3: it is after 'typo', but no line has that key"),
        ({"after": [99]}, "line 3: no message #99"),
        ({"after": [2**70]}, f"line 3: no message #{2**70}"),
        ({"after": [1]}, "line 3: #1 is a notify"),
        ({"after": [7]}, 'line 3: 7 could be an id or a key; write the key as "7"'),
        ({"after": [True]}, "line 3: 'after' must be a list of ids or keys"),
        ({"after": ["7"] * 1001}, "line 3: a job can come after 1,000 at most"),
        ({"key": "me", "after": ["me"]}, "line 3: its jobs wait for each other (me after me)"),
    ],
)
def test_a_bad_line_refuses_the_whole_plan_and_is_named(home, line, words):
    home.send("human", "not a job")
    plan = envelope({"key": "7"}, None, line, {"key": "z"})
    done = home.run("bus", "send", "--queue", "q", "--envelope", "-", input=plan)
    assert done.returncode and done.stderr.startswith(f"bus: envelope {words}")
    assert len(home.log()) == 1


def test_a_circle_is_spelled_out_from_its_first_line(home):
    circle = [{"key": key, "after": [needs]} for key, needs in ("ab", "bc", "ca")]
    plan = envelope({"key": "free"}, *circle)
    refusal = home.refusal("send", "--queue", "q", "--envelope", "-", input=plan, status=2)
    assert "line 2: its jobs wait for each other (a after b after c after a)" in refusal


def test_only_a_job_can_come_after_another(home):
    argv = "send", "--to", "human", "hi", "--after", enqueue(home)
    assert "only a job" in home.refusal(*argv, status=2)


@pytest.mark.parametrize("after", ["1", 1, [1.0], [None], None, {1: 2}])
def test_the_api_refuses_an_after_that_is_no_list_of_ids(bus, after):
    with pytest.raises(BusError, match="after must be a list"):
        bus.post(Draft(queue="q", body="work", after=after))


@pytest.mark.parametrize("end", ["failed", "was cancelled", "expired"])
def test_what_comes_after_a_lost_job_fails_names_it_and_comes_back_with_its_retry(home, bus, end):
    cause = enqueue(home, more=("--ttl", "1h"))
    middle = enqueue(home, cause, body="middle", more=("--tries", "7", "--priority", "2"))
    last = enqueue(home, middle, body="last")
    if end == "failed":
        bus.ack(*bus.claim("q"), fail=True)
    elif end == "expired":
        home.sql("UPDATE messages SET expires_at = 1 WHERE id = ?", cause)
    else:
        home.bus("cancel", cause)
    late = enqueue(home, last, body="late")
    for job in (middle, last, late):
        assert (bus.show(job).status, bus.show(job).failed_with) == ("failed", cause)
        assert f"it comes after #{cause}, which {end}" in outcomes(bus)[job]
    assert f"`bus retry {cause}`" in home.refusal("retry", last)

    again = home.bus("retry", cause)["ids"]
    assert [bus.show(job).retried_as for job in (cause, middle, last, late)] == again
    assert (bus.show(again[1]).tries, bus.show(again[1]).priority) == (7, 2)
    for job, body in zip(again, ["work", "middle", "last", "late"], strict=True):
        [held] = bus.claim("q", limit=9)
        assert (held.id, held.body) == (job, body)
        bus.ack(held)
    home.bus("wait", "--queue", "q")


def test_a_job_sent_after_a_retried_one_waits_for_the_retry(bus):
    bus.cancel(first := bus.enqueue("q", "work"))
    assert bus.retry(first) == bus.show(bus.enqueue("q", "work", after=[first])).after


@pytest.mark.parametrize("how", ["in order", "in reverse", "together", "by queue"])
def test_a_job_with_two_failed_causes_comes_back_once_when_both_are_retried(bus, how):
    one, two = (bus.enqueue("q", "cause").id for _ in range(2))
    joint = bus.enqueue("q", "joint", after=[one, two])
    bus.enqueue("q", "last", after=[joint])
    for job in bus.claim("q", limit=2):
        bus.ack(job, fail=True)
    told = outcomes(bus)
    if how.startswith("in "):
        first, second = (one, two) if how == "in order" else (two, one)
        made = bus.retry(first)
        assert len(made) == 1 and bus.show(joint).failed_with == (second if first == one else one)
        made += bus.retry(second)
    else:
        made = bus.retry(one, two) if how == "together" else bus.retry(queue="q")
    assert [bus.show(job).body for job in made] == ["cause", "cause", "joint", "last"]
    assert outcomes(bus) == told
    assert [bus.show(job).after for job in made[2:]] == [made[:2], made[2:3]]


def test_cancelling_a_waiting_job_fails_what_follows_and_leaves_what_it_waited_for(home, bus):
    first = enqueue(home)
    last = enqueue(home, middle := enqueue(home, first))
    home.bus("cancel", middle)
    bus.ack(*bus.claim("q"))
    assert [bus.show(job).status for job in (first, middle, last)] == [
        "done",
        "cancelled",
        "failed",
    ]
    again = home.bus("retry", middle)["ids"]
    assert (len(again), offered(bus)) == (2, again[:1])


def test_cancelling_a_queue_cancels_its_waiting_jobs_and_fails_those_elsewhere(home, bus):
    plan = send_plan(home, {"key": "a"}, {"key": "b", "after": "a"}, {"after": "b"})
    elsewhere = bus.enqueue("other", "work", after=plan[-1:])
    offered(bus), home.bus("cancel", "--queue", "q")
    assert {bus.show(job).status for job in plan} == {"cancelled"}
    assert bus.show(elsewhere).failed_with == plan[-1]
    assert home.sql("SELECT * FROM prerequisites") == []


def test_a_label_replaces_a_job_that_still_waits(home, bus):
    first = enqueue(home)
    old, new = (enqueue(home, first, more=("--latest", "deploy")) for _ in range(2))
    bus.ack(*bus.claim("q"))
    assert (bus.show(old).status, offered(bus)) == ("cancelled", [new])


def test_a_job_never_waits_for_the_one_that_it_has_replaced(home, bus):
    old = enqueue(home, more=("--latest", "k"))
    assert bus.show(enqueue(home, old, more=("--latest", "k"))).failed_with == old


def test_a_wait_goes_on_while_a_job_waits_and_ends_with_its_cause(home, bus):
    first = bus.enqueue("other", "work")
    later = enqueue(home, first.id)
    for what in ([later], ["--queue", "q"]):
        home.bus("wait", *what, "--timeout", "0", status=124)
    bus.ack(*bus.claim("other"), fail=True)
    for what in ([later], ["--queue", "q"]):
        ended = home.bus("wait", *what, status=1)
        assert ended["failed"] == [later] and f"after #{first.id}" in ended["messages"][0]["body"]


def test_jobs_counts_waiting_ones_as_new_and_says_how_many_it_left_out(home, bus):
    old = bus.post_many([Draft(queue="q", body="old")] * 2)
    bus.ack(*bus.claim("q", limit=2))
    home.sql("UPDATE messages SET ended_at = ended_at - 7200000 WHERE id = ?", old[0])
    report = '{"seconds": 1.5, "tokens": 10, "cost_usd": 0.25}'
    home.sql("UPDATE messages SET report = ?", report)
    first = enqueue(home)
    bus.post_many([Draft(queue="q", body="waits", after=[first])] * 5)
    offered(bus), bus.enqueue("other", "work")

    def listed(*argv):
        found = home.bus("jobs", "--json", *argv)
        totals = {name: total for name, total in found["totals"].items() if total}
        return len(found["jobs"]), found["left_out"], totals

    spent = {"seconds": 3, "tokens": 20, "cost_usd": 0.5}
    assert listed() == (9, 0, {"new": 6, "claimed": 1, "done": 2} | spent)
    spent = {"seconds": 1.5, "tokens": 10, "cost_usd": 0.25}
    narrow = "--queue", "q", "--since", "1h", "--limit", "2"
    assert listed(*narrow) == (4, 3, {"new": 5, "claimed": 1, "done": 1} | spent)
    counts = home.bus("jobs", "--json", *narrow)["queues"]
    assert (list(counts), counts["q"]["new"], counts["q"]["claimed"]) == (["q"], 5, 1)
    assert "3 not shown" in home.run("bus", "jobs", *narrow).stdout


def test_a_chain_of_10_000_costs_each_job_what_a_chain_of_100_does(bus):
    def steps_for_each_job(length):
        queue, costs = f"q{length}", {}

        def measure(what, call, jobs, grain):
            counted = []
            bus.store.connection.set_progress_handler(lambda: bool(counted.append(1)), grain)
            result = call()
            bus.store.connection.set_progress_handler(None)
            costs[what] = len(counted) * grain / jobs
            return result

        chain = [
            Draft(queue=queue, body="x", key=f"{n}", after=[f"{n - 1}"] if n else [])
            for n in range(length)
        ]
        measure("send", lambda: bus.post_many(reversed(chain)), length, 10)
        measure("work", lambda: [bus.reply(*bus.claim(queue), "ok") for _ in range(9)], 9, 1)
        [cause] = bus.claim(queue)
        measure("fail", lambda: bus.ack(cause, fail=True), length - 9, 10)
        assert len(measure("retry", lambda: bus.retry(cause), length - 9, 10)) == length - 9
        measure("cancel", lambda: bus.cancel(queue=queue), length - 9, 10)
        return costs

    short, long = steps_for_each_job(100), steps_for_each_job(10_000)
    assert [what for what in short if long[what] > short[what] * 1.2] == [], (short, long)
