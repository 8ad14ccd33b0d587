"""The diff of a child's work. It is stored, so that whoever shows it need not run git."""

from bus.fast.record import Record
from bus.store.database import Store, queries

SQL = queries(__file__)

MOST_BYTES = 256 << 10
CUT = b"\\ The rest is cut here.\n"
"""Ends a file that is too long. In a patch, a backslash starts a remark."""


class Diff(Record):
    patch: str
    is_cut: bool


def save(store: Store, job: int, patch: bytes) -> None:
    """Keeps the patch, in place of the job's earlier one."""
    kept = patch[:MOST_BYTES].decode(errors="backslashreplace")
    is_cut = max(len(patch), len(kept)) > MOST_BYTES or b"\n" + CUT in patch
    store.run(SQL["save"], job=job, patch=kept, is_cut=is_cut)


def of(store: Store, job: int) -> Diff | None:
    return store.one(Diff, SQL["of"], job=job, most=MOST_BYTES)
