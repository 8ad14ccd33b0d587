"""What a section of the benchmark reports.

A section is a module here with `measure(home: Home) -> Iterator[Figure]`. It checks that each
timed call did its work, and raises if not.
"""

import math
import statistics
from dataclasses import dataclass


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    detail: str = ""
    """The measurements behind a ratio, or the tail behind a median."""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_met(self) -> bool | None:
        if self.at_most is not None:
            return self.value <= self.at_most
        return None if self.at_least is None else self.value >= self.at_least


def median(samples):
    return statistics.median(samples)


def percentile(samples, rank):
    """Nearest rank."""
    return sorted(samples)[math.ceil(len(samples) * rank / 100) - 1]
