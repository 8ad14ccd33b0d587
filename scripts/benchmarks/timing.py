"""Times whole processes, takes turns between rivals, and makes figures of the samples."""

import os
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Hashable
from typing import TypeVar

from scripts.benchmarks.figures import Figure, median, percentile
from tests.support.home import Home

Trial = Callable[[], float]
"""Prepares one call, times it, checks that it did its work, and returns the milliseconds."""

Key = TypeVar("Key", bound=Hashable)

is_quick = False


def rounds(full: int) -> int:
    return max(3, full // 5) if is_quick else full


def run(
    home: Home, *argv: object, stdin: str = "", env: dict[str, str] | None = None
) -> tuple[float, str]:
    """The milliseconds from launch to exit, and the output of a program that must succeed.

    `subprocess` would add its own pipes and polling, which is much beside a 1 ms hook.
    """
    words, environment = list(map(str, argv)), home.env | (env or {})
    program = shutil.which(words[0], path=environment["PATH"])
    assert program, f"{words[0]} is not installed"
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
    ):
        os.pwrite(given.fileno(), stdin.encode(), 0)
        files = enumerate((given, output, errors))
        actions = [(os.POSIX_SPAWN_DUP2, file.fileno(), number) for number, file in files]
        began = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(program, words, environment, file_actions=actions), 0)
        took = (time.perf_counter() - began) * 1000
        output.seek(0)
        errors.seek(0)
        assert status == 0, (words, status, output.read(), errors.read())
        return took, output.read()


def interleave(trials: dict[Key, Trial], count: int, *, warm_up: int = 2) -> dict[Key, list[float]]:
    """Each round runs every trial once, in a new order, so that drift touches all alike."""
    samples: dict[Key, list[float]] = {key: [] for key in trials}
    shuffler = random.Random(0)
    for _ in range(warm_up + count):
        for key in shuffler.sample(list(trials), len(trials)):
            samples[key].append(trials[key]())
    return {key: taken[warm_up:] for key, taken in samples.items()}


def spread(samples: list[float]) -> str:
    return f"{median(samples):,.2f} ms (p95 {percentile(samples, 95):,.2f})"


def duration(name: str, samples: list[float]) -> Figure:
    tail = f"p95 {percentile(samples, 95):,.2f} ms, n={len(samples)}"
    return Figure(name, median(samples), "ms", tail)


def ratio(
    name: str, ours: list[float], theirs: list[float], at_most: float | None = None
) -> Figure:
    detail = f"{spread(ours)} against {spread(theirs)}"
    return Figure(name, median(ours) / median(theirs), "x", detail, at_most=at_most)


def fresh_words() -> str:
    """A one-line body that no other message has."""
    return f"the build is green at {os.urandom(4).hex()}"
