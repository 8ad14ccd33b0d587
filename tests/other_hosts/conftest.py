import shutil
import tempfile

import pytest

from tests.rig.codex_gemini_lab import MixedLab


@pytest.fixture(scope="package")
def shared_lab():
    """One for all tests, since these hosts take seconds to start."""
    folder = tempfile.mkdtemp(prefix="bus ")  # Every path has a space in it.
    made = MixedLab(folder)
    made.bus("install", "--tmux-wake")
    yield made
    made.close()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def mixed(shared_lab, root):
    yield shared_lab
    shared_lab.forget_rules()
    assert shared_lab.errors() == ""


@pytest.fixture(params=["codex", "gemini"])
def agent(mixed, request):
    """An idle, unarmed session of each real host, named after it."""
    session = mixed.session_of(request.param)
    yield session
    session.wait_until_idle()
    if session.info.armed:
        session.command("off")
