"""The demo, and short seeded runs of the stress scenarios."""

import sys

import pytest

from tests.rig import tools
from tests.rig.home import ROOT


def test_the_demo_shows_a_whole_exchange(home):
    done = home.run(ROOT / "scripts" / "demo", env={"DEMO_PYTHON": sys.executable})
    assert done.returncode == 0, done.stderr
    steps = ["being woken", "[bus] #1 request", "<bus-mail ", "#2 reply from reviewer", "answered"]
    places = [done.stdout.index(step) for step in steps]
    assert places == sorted(places)
    assert not home.db.exists()


@pytest.mark.parametrize(
    "sizes",
    [
        ["--jobs", "1000", "--messages", "0"],
        ["--jobs", "0", "--messages", "3000", "--monitors", "6"],
    ],
    ids=["jobs", "mail"],
)
def test_a_short_stress_run_loses_and_doubles_nothing(home, sizes):
    if "--monitors" in sizes and home.run(tools.need("unshare"), "-rm", "true").returncode:
        pytest.skip("mount namespaces are not allowed here")
    done = home.run(
        sys.executable, "-m", "scripts.stresses", "--seed", "1", *sizes, cwd=ROOT, timeout=220
    )
    assert done.returncode == 0 and "\nok in " in done.stdout, done.stdout + done.stderr
