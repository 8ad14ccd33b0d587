"""Large new files, which every clone would then carry for good."""

from bus.workers.landing.gates.base import Change, Finding

_LARGEST = 10_000_000


def find(change: Change) -> list[Finding]:
    new = [entry for entry in change.all if entry.is_new and entry.is_file]
    return [
        Finding.about(entry, f"it is a new file of {size / 1e6:,.1f} MB", goes_back=False)
        for entry, size in zip(new, change.sizes(new), strict=True)
        if size > _LARGEST
    ]
