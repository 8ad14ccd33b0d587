"""The tables of docs/hosts.md say what this suite checks, and nothing else."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

from bus import hosts
from tests.real_hosts.conformance.table import FACTS, PROMISES
from tests.support import tools


def suite():
    for path in Path(__file__).parent.glob("test_*.py"):
        if path.name != Path(__file__).name:
            module = importlib.import_module(f"{__package__}.{path.stem}")
            yield from (test for name, test in vars(module).items() if name.startswith("test_"))


def row_of(test):
    marks = getattr(test, "pytestmark", ())
    return next((mark.args[0] for mark in marks if mark.name == "promise"), test.__name__)


def test_each_row_has_one_test_and_each_test_one_row():
    assert sorted(map(row_of, suite())) == sorted(PROMISES)


def test_each_cell_says_yes_or_no_and_each_no_is_put_to_its_test():
    for test in suite():
        answers = {re.match(r"\w*", cell)[0] for cell in PROMISES[row_of(test)].values()}
        takes_a_no = "promised" in inspect.signature(test).parameters
        assert answers <= ({"yes", "no"} if takes_a_no else {"yes"}), row_of(test)


@pytest.mark.parametrize("name", hosts.INSTALLABLE)
def test_the_facts_are_those_of_the_code(name):
    installer = importlib.import_module(f"bus.hosts.{name}.install").INSTALLER
    assert {row: cells[name] for row, cells in FACTS.items()} == {
        "Name for `install` and `--host`": f"`{name}`",
        "Version tested": tools.HOSTS[name][0].rpartition("@")[2],
        "Oldest version allowed": installer.oldest,
        "Armed by": f"`{hosts.get(name).arm_command}`",
    }
