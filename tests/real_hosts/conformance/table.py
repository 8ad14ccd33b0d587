"""The tables of docs/hosts.md, and the mark that ties a test to one of their rows."""

import pytest

from bus import hosts
from tests.support.home import ROOT

promise = pytest.mark.promise


def read(corner):
    """Returns {row: {host: cell}} for the tables whose first heading passes `corner`."""
    names = {hosts.get(name).title: name for name in hosts.INSTALLABLE}
    rows = {}
    for block in (ROOT / "docs/hosts.md").read_text().split("\n\n"):
        lines = [line.strip("| ").split(" | ") for line in block.splitlines() if line[:2] == "| "]
        if lines and corner(lines[0][0]) and set(lines[0][1:]) == set(names):
            for row, *cells in lines[1:]:
                assert row not in rows, f"docs/hosts.md has this row twice: {row}"
                rows[row] = dict(zip(map(names.get, lines[0][1:]), cells, strict=True))
    return rows


FACTS = read(lambda corner: corner == "Host")
PROMISES = read(lambda corner: corner != "Host")
