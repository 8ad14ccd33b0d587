"""When a monitor's changes are mailed: debounce, throttle, rollup and urgency."""

import pytest

from bus.watch.monitors import reports
from bus.watch.monitors.baseline import State
from tests.support.home import wait_until
from tests.watch.rig import observed

WATCH = "{type: file-fingerprint, globs: '*.txt', interval: 0.1s}"
DAY = 86_400_000


def change(watching, *contents):
    """Each one is seen, and held."""
    for times, content in enumerate(contents, 1):
        watching.write("a.txt", content)
        watching.wait_until_held(times)


def age(home):
    home.sql(
        "UPDATE monitors SET first_at = first_at - ?1, last_at = last_at - ?1, sent_at = 0", 2 * DAY
    )


@pytest.mark.parametrize(
    ("more", "last", "due"),
    [
        ("", 5000, 1000),
        ("urgency: high", 5000, 20_000),
        ("urgency: high", 59_000, 61_000),
        ("notify: {strategy: debounce, settle-for: 1m}", 5000, 65_000),
        ("notify: {strategy: throttle, suppress-for: 1m}", 5000, 60_500),
        ("notify: {strategy: rollup, window: '0 9 * * *', timezone: Etc/GMT-1}", 5000, DAY // 3),
    ],
)
def test_each_strategy_sets_its_own_time(watching, more, last, due):
    front = watching.declare(WATCH, more).front
    state = State(first_at=1000, last_at=last, sent_at=500)
    assert reports.due_at(front, front.urgency[0], state, now=last) == due


def test_debounce_sends_the_net_change_once_it_is_quiet(home, watching):
    watching.write("a.txt", "0")
    monitor = watching.declare(WATCH, "notify: {strategy: debounce, settle-for: 0.2s}")
    with watching.running(monitor):
        written = watching.write("a.txt", "1").stat().st_mtime
        message = watching.wait_for("+1")
    assert message.ts / 1000 >= written + 0.2


def test_changes_that_cancel_out_while_settling_send_nothing(home, watching):
    watching.write("a.txt", "0")
    with watching.running(monitor := watching.declare(WATCH, "urgency: high")):
        change(watching, "1", "0")
    age(home)
    with watching.running(monitor):
        watching.wait_until_held(0)
    assert watching.mail() == []


def test_throttled_changes_are_counted_into_the_next_message(home, watching):
    monitor = watching.declare(WATCH, "notify: {strategy: throttle, suppress-for: 1h}")
    with watching.running(monitor):
        watching.write("a.txt", "0")
        watching.wait_for("1 change")
        watching.read()
        change(watching, "1", "2", "3")
    assert len(watching.mail()) == 1
    age(home)
    with watching.running(monitor):
        lines = observed(watching.wait_for("3 changes"))
    assert lines == ["modified a.txt (3 changes)", "  -0", "  +3"]


def test_a_rollup_outlasts_a_restart_and_a_missed_window(home, watching):
    monitor = watching.declare(WATCH, "notify: {strategy: rollup, window: '0 0 29 2 *'}")
    with watching.running(monitor):
        change(watching, "1", "2")
    assert watching.mail() == []
    home.sql("UPDATE monitors SET first_at = 1")
    with watching.running(monitor):
        assert observed(watching.wait_for("2 changes")) == ["created a.txt (2 changes)", "  +2"]


def test_unread_events_are_coalesced_and_those_handed_over_are_left_alone(home, watching):
    watching.write("a.txt", "0")
    with watching.running(watching.declare(WATCH)):
        for content in "12":
            watching.write("a.txt", content)
            watching.wait_for(f"+{content}")
        with home.api("ann") as bus:
            [claimed] = bus.claim()
        assert observed(claimed) == ["modified a.txt (2 changes)", "  -0", "  +2"]
        watching.write("a.txt", "3")
        watching.wait_for("+3")
        home.lapse()
        home.bus("gc")
        watching.write("a.txt", "4")
        watching.wait_for("+4")
    diffs = [observed(message)[1:] for message in watching.read()]
    assert diffs == [["  -0", "  +2"], ["  -2", "  +4"]]


def test_an_unread_message_is_withdrawn_once_its_change_is_undone(home, watching):
    with watching.running(watching.declare(WATCH)):
        path = watching.write("a.txt", "0")
        message = watching.wait_for("created")
        path.unlink()
        wait_until(lambda: home.show(message.id).status == "cancelled")
    assert watching.read() == []


@pytest.mark.parametrize("more", ["", "notify: {strategy: throttle, suppress-for: 1h}"])
def test_what_all_its_readers_left_unread_goes_to_the_next_agent_once(watching, more):
    watching.write("a.txt", "0")
    with watching.running(monitor := watching.declare(WATCH, more)):
        watching.write("a.txt", "1")
        watching.wait_for("+1")
    watching.exit("ann")
    watching.write("a.txt", "2")
    for name in ("bob", "cy"):
        with watching.running(monitor, name):
            message = watching.wait_for("+2", to=name)
        assert observed(message) == ["modified a.txt (2 changes)", "  -0", "  +2"]
        watching.exit(name)
    assert [(m.to_name, m.status) for m in watching.mail()] == [
        (name, "new") for name in ("ann", "bob", "cy")
    ]


def test_what_one_of_its_readers_has_read_is_not_passed_on(watching):
    with watching.running(monitor := watching.declare(WATCH), "ann", "bob"):
        watching.write("a.txt", "0")
        watching.wait_for("a.txt")
        watching.read("bob")
    watching.exit("ann", "bob")
    watching.write("b.txt", "")
    with watching.running(monitor, "cy"):
        assert observed(watching.wait_for("b.txt")) == ["created b.txt"]


def test_a_deletion_takes_the_top_of_an_urgency_band(watching):
    with watching.running(watching.declare(WATCH, "urgency: low..normal")):
        path = watching.write("a.txt", "0")
        assert watching.wait_for("created").urgency == "low"
        watching.read()
        path.unlink()
        assert watching.wait_for("deleted").urgency == "normal"


def test_editing_what_is_watched_mails_what_was_held_and_starts_a_new_baseline(watching):
    watching.write("b.md", "0")
    with watching.running(watching.declare(WATCH, "urgency: high")):
        change(watching, "1")
    with watching.running(watching.declare(WATCH.replace("txt", "md"))):
        assert [observed(message) for message in watching.mail()] == [["created a.txt"]]


def test_hundreds_of_changes_make_one_short_message_that_counts_them(home, watching):
    with watching.running(monitor := watching.declare(WATCH)):
        pass
    for number in range(300):
        (home.project / f"{number}.txt").write_text("line\n" * 100)
    with watching.running(monitor):
        [message] = wait_until(watching.mail)
    assert (message.subject, observed(message)[-1]) == ("m: 300 changes", "and 200 more")
    assert len(message.body) < 8000
