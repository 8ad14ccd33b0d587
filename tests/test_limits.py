"""Work near a limit grows no faster than its input, and input past one is refused at once."""

import tracemalloc

import pytest

from bus import Bus, BusError, Draft, LimitError, RefusedError, UsageError, reservations, settings
from bus.workers import project


def steps_of(bus, work):
    """Counts SQLite's steps in hundreds, which a busy machine does not change."""
    steps = []
    bus.store.connection.set_progress_handler(lambda: bool(steps.append(1)), 100)
    work()
    return len(steps)


def test_a_dense_plan_costs_the_same_for_each_of_its_edges(home):
    def cost(width):
        layers = [[f"{width} {layer} {n}" for n in range(width)] for layer in range(4)]
        drafts = [
            Draft(queue="q", body="job", key=key, after=before)
            for before, keys in zip([[], *layers], layers, strict=False)
            for key in keys
        ]
        first = bus.last_id() + 1
        work = lambda: (bus.post_many(drafts), bus.cancel(first), bus.retry(first))  # noqa: E731
        return steps_of(bus, work) / width**2

    with home.api() as bus:
        assert cost(80) < cost(20)


def test_lines_that_repeat_a_key_are_one_job_to_come_after(home):
    drafts = [Draft(queue="q", body="first", key="a")] * 2000
    with home.api() as bus:
        *_, later = bus.post_many([*drafts, Draft(queue="q", body="later", after=["a"])])
        assert bus.show(later).after == [1]


def test_one_key_cannot_take_a_job_past_the_limit_of_those_before_it(home):
    drafts = [Draft(queue=f"q{number}", body="first", key="a") for number in range(1001)]
    with home.api() as bus, pytest.raises(UsageError, match="over 1,000 jobs"):
        bus.post_many([*drafts, Draft(queue="q", body="later", after=["a"])])


def test_too_many_reservations_are_refused_before_the_rest_are_written_out():
    with pytest.raises(LimitError, match="1,000 reservations"):
        reservations.patterns_of(["a{1..1000}", "b{1..1000}", "not\nread"])


def test_others_can_write_while_reservations_are_compared_and_a_late_clash_counts(
    home, monkeypatch
):
    alice = home.session("alice")
    alice.bus("reserve", "early.md")
    overlap = reservations.overlap

    def slow_overlap(held, wanted):
        if held.endswith("early.md"):
            alice.bus("reserve", "late.py")
        return overlap(held, wanted)

    monkeypatch.setattr(reservations, "overlap", slow_overlap)
    with Bus() as bus, pytest.raises(RefusedError, match=r"alice reserved .*late\.py"):
        bus.reserve(f"{home.project}/*.py")


def test_a_very_long_key_in_bus_toml_is_refused_in_little_memory(home):
    file = project.File(home.project / project.SETTINGS, "a." * 5000 + "a = 1")
    tracemalloc.start()
    try:
        with pytest.raises(UsageError):
            project.settings_in(file)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_settings_that_are_nested_too_deeply_are_refused_by_name(home):
    home.configure("a = " + "[" * 5000)
    with pytest.raises(BusError, match=r"config\.toml"):
        settings.load()
