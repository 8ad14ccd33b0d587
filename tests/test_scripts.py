"""The demo, and the smallest seeded run of each stress scenario."""

import os
import re
import sys

import pytest

from scripts.stresses.__main__ import SCENARIOS
from tests.support import tools
from tests.support.home import ROOT

SMALLEST = {
    "jobs": 20,
    "mail": 200,
    "waiters": 12,
    "delegation": 4,
    "monitors": 2,
    "streams": 4,
    "link": 100,
    "mcp": 1,
    "board": 2,
    "gc": 3,
    "install": 3,
    "locks": 12,
    "night": 13,
}
PROGRAMS = {"mail": "unshare", "delegation": "tmux", "link": "nats-server"}
OUTSIDE = {"PATH": os.environ["PATH"], "BUS_TEST_CACHE": str(tools.CACHE)}


def test_the_demo_shows_a_whole_exchange(home):
    done = home.run(ROOT / "scripts" / "demo", "mail", env={"DEMO_PYTHON": sys.executable})
    assert done.returncode == 0, done.stderr
    steps = ["being woken", "[bus] #1 request", "<bus-mail ", "#2 reply from reviewer", "answered"]
    places = [done.stdout.index(step) for step in steps]
    assert places == sorted(places) and "will not wake" not in done.stdout
    assert not home.db.exists()


def test_the_demo_runs_the_four_lines_of_the_manual(home):
    tools.need_host("claude")
    env = OUTSIDE | {"DEMO_PYTHON": sys.executable}
    done = home.run(ROOT / "scripts" / "demo", "night", env=env, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    block = re.search(r"```sh\n(bus trust\n.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    lines = block.replace("bus trust", "bus trust --yes").splitlines()
    steps = ["Scripted: the model", *(f"$ {line}\n" for line in lines)]
    steps[3:] = ["passed in round 2", steps[3], "[changed_tests]", "Took out #4", steps[4]]
    places = [done.stdout.rindex(step) for step in steps]
    assert len(lines) == 4 and places == sorted(places)
    assert "create mode 100644 GUIDE" in done.stdout
    assert not home.db.exists()


@pytest.mark.long
def test_each_situation_is_written_apart_from_its_right_answer(home):
    shown, right = home.root / "shown", home.root / "right.md"
    done = home.run(sys.executable, "-m", "scripts.situations_played", shown, right, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    answers = re.findall(r"- (\d+), \w+: (.+)", right.read_text())
    assert len(answers) == len(list(shown.iterdir())) > 12
    for number, answer in answers:
        assert answer not in (shown / f"{number}.md").read_text()


@pytest.mark.linux_only("a subreaper, and mount namespaces")
@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.long
def test_a_short_stress_run_breaks_no_promise(home, name):
    tools.need(PROGRAMS.get(name, "sh"))
    if name == "night":
        tools.need_host("claude")
    if name == "mail" and home.run("unshare", "-rm", "true").returncode:
        pytest.skip("mount namespaces are not allowed here")
    stress = [sys.executable, "-m", "scripts.stresses", "--seed", "1", f"{name}={SMALLEST[name]}"]
    done = home.run(*stress, cwd=ROOT, env=OUTSIDE, timeout=220)
    assert done.returncode == 0 and f"\n{name} ok in " in done.stdout, done.stdout + done.stderr
