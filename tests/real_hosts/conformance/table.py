"""The promises of docs/hosts.md, and the mark that ties a test to one of them."""

import re

import pytest

from bus import hosts
from tests.support.home import ROOT

promise = pytest.mark.promise
PAGE = (ROOT / "docs/hosts.md").read_text()


def read(corner):
    """Returns {row: {host: cell}} for the tables whose first heading passes `corner`."""
    names = {hosts.get(name).title: name for name in hosts.INSTALLABLE}
    rows = {}
    for block in PAGE.split("\n\n"):
        lines = [line.strip("| ").split(" | ") for line in block.splitlines() if line[:2] == "| "]
        if lines and corner(lines[0][0]) and set(lines[0][1:]) == set(names):
            for row, *cells in lines[1:]:
                assert row not in rows, f"docs/hosts.md has this row twice: {row}"
                rows[row] = dict(zip(map(names.get, lines[0][1:]), cells, strict=True))
    return rows


FACTS = read(lambda corner: corner == "Host")
ON_EVERY_HOST = re.findall(r"^- (.*)", PAGE.split("## On every host")[1].split("\n## ")[0], re.M)
PROMISES = read(lambda corner: corner != "Host")
PROMISES |= {row: dict.fromkeys(hosts.INSTALLABLE, "yes") for row in ON_EVERY_HOST}
