"""`incoming-changes`, on real repositories."""

import os
import threading

import pytest

from bus.errors import BusError
from bus.watch.monitors.sources import factory
from bus.watch.monitors.sources.base import Item, StoppedError
from tests.support.home import wait_until
from tests.watch.rig import observed

SPECS = "{type: incoming-changes, paths: 'specs/**', interval: 0.1s}"


@pytest.fixture
def publish(home, watching):
    """Commits a file upstream. The project is a clone of that."""
    upstream = home.root / "upstream"

    def commit(name, content, subject):
        watching.write(name, content, upstream)
        watching.git("add .", f"commit -m {subject}", folder=upstream)

    watching.git("init -b main upstream", folder=home.root)
    commit("specs/a.md", "old\n", "First")
    commit("specs/a.md", "v1\n", "Second")
    watching.git("clone ../upstream .")
    return commit


def test_what_a_pull_brought_is_mailed_but_not_other_paths_or_a_checkout(home, watching, publish):
    def wait_for_a_look():
        head = home.run("git", "rev-parse", "HEAD").stdout.strip()
        wait_until(lambda: home.sql("SELECT 1 FROM monitor_items WHERE digest = ?", head))

    with watching.running(watching.declare(SPECS)):
        watching.git("switch -c older HEAD~")
        wait_for_a_look()
        publish("code.py", "", "Unrelated")
        watching.git("switch main", "pull")
        wait_for_a_look()
        watching.write("specs/z.env", "made-up", home.root / "upstream")
        publish("specs/a.md", "v2\n", "Revise")
        watching.git("pull")
        lines = observed(watching.wait_for("1 change"))
    assert lines[:3] == ["modified branch main", "  M\tspecs/a.md", "  A\tspecs/z.env"]
    assert lines[3].endswith("Tester: Revise")
    assert lines[-2:] == ["  -v1", "  +v2"]
    assert len(watching.mail()) == 1


@pytest.mark.parametrize(
    ("steps", "moved"),
    [
        ("switch main; pull", ["main"]),
        ("switch main; pull; switch feat", ["main"]),
        ("switch main; pull; switch -c new", ["main"]),
        ("switch main; pull; switch --orphan new", []),  # Git reads no reflog of such a HEAD.
        ("fetch . main:new; switch new; pull origin main", ["new"]),
        ("switch -c new; pull origin main", ["new"]),
        ("switch main; branch -D feat; fetch; switch -c feat origin/main", []),
        ("branch -m renamed", []),
        ("fetch origin main:main", []),
        ("fetch origin main:main; switch main", ["main"]),
        ("worktree add ../w main; -C ../w pull", []),
    ],
)
def test_a_branch_that_moves_here_between_two_looks_is_news(home, watching, publish, steps, moved):
    def look():
        found = source.look(known)
        news = {key: Item(known[key]) for key, item in found.items() if known and item.is_news}
        known.update({key: item.digest for key, item in found.items()})
        return {key: source.describe(key, news[key], found[key])[-2:] for key in news}

    watching.git("switch -c feat HEAD~", "merge main")
    monitor, known = watching.declare(SPECS.replace("0.1s", "1d")), {}
    source = factory.make(monitor, str(home.db), threading.Event())
    look()
    publish("specs/a.md", "v2\n", "Revise")
    watching.git(*steps.split(";"))
    news = look()
    while source.wait() <= 0:
        news |= look()
    assert news == {f"branch {name}": ["-v1", "+v2"] for name in moved}
    assert look() == {}


def test_a_named_branch_is_followed_whatever_is_checked_out(watching, publish):
    with watching.running(watching.declare(SPECS.replace("}", ", branch: origin/main}"))):
        publish("specs/a.md", "v2\n", "Revise")
        watching.git("fetch")
        assert observed(watching.wait_for("+v2"))[0] == "modified branch origin/main"


def test_a_git_that_hangs_is_ended_by_time_or_by_a_stop(home, watching, monkeypatch):
    watching.write("bin/git", "#!/bin/sh\nsleep 600").chmod(0o700)
    monkeypatch.setenv("PATH", str(watching.project / "bin"), prepend=os.pathsep)
    monkeypatch.setattr("bus.watch.monitors.sources.git_branch._TIMEOUT", 0.05)
    source = factory.make(watching.declare(SPECS), str(home.db), stopped := threading.Event())
    with pytest.raises(BusError, match="git did not finish in time"):
        source.look({})
    stopped.set()
    with pytest.raises(StoppedError):
        source.look({})
