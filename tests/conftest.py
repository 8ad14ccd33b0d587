import os
import shutil
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.support.home import Home
from tests.support.lab import Lab
from tests.support.systems import IS_LINUX

OF_A_SESSION = ("BUS_", "CLAUDE", "CODEX", "GEMINI", "OPENCODE", "PI_", "TMUX", "XDG_")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A run started with `&` ignores Ctrl-C, and so would every process that a test sends it to.
signal.signal(signal.SIGINT, signal.default_int_handler)

# macOS's own folder is behind a link, and leaves too little of the 104 bytes of a socket's path.
tempfile.tempdir = os.path.realpath(tempfile.gettempdir() if IS_LINUX else "/tmp")


@pytest.fixture
def root(monkeypatch):
    """A short path, since sockets go in it. This process forgets its own home and session."""
    folder = tempfile.mkdtemp(prefix="bus-")
    for name in list(os.environ):
        if name.startswith(
            ("BUS_", "CLAUDE", "CODEX", "GEMINI", "OPENCODE", "PI_", "TMUX", "XDG_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", f"{folder}/home")
    monkeypatch.chdir(folder)  # Or what it sends would belong to bus's own repository.
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def home(root):
    made = Home(root)
    yield made
    made.close()


@pytest.fixture
def bare_lab(root):
    """The real host, before `bus install`."""
    made = Lab(root)
    yield made
    made.close()


@pytest.fixture
def lab(bare_lab):
    bare_lab.bus("install", "claude")
    return bare_lab


LONG = (
    *("real_hosts/claude/", "real_hosts/others/", "board/test_morning"),
    *(f"plans/test_{name}" for name in ("evening", "morning")),
    *(f"landing/test_{name}" for name in ("cheats", "staging", "worktrees")),
    *(f"workers/test_{name}" for name in ("landing", "nights", "own_work", "projects", "review")),
    *(f"workers/test_{name}" for name in ("sandbox", "spending", "stalls", "trust")),
)
"""Each test in these runs a real host or a whole pool, so the default run leaves them out."""


def pytest_itemcollected(item):
    if item.nodeid.removeprefix("tests/").startswith(LONG):
        item.add_marker("long")


def pytest_collection_modifyitems(config, items):
    """Tests that need Linux are left out, not skipped, since under CI a skip is a failure."""
    if not IS_LINUX:
        left_out = [item for item in items if item.get_closest_marker("linux_only")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = (
            "failed",
            f"under CI a skip is a failure: {report.longrepr}",
        )
    return report
