import contextlib
import tempfile

import pytest

from tests.support.hosts.lab import MixedLab


class SharedLab:
    """One lab serves test after test, since these hosts take seconds to start."""

    def __init__(self):
        self._lab, self._cleanup = None, contextlib.ExitStack()

    def get(self):
        if not self._lab:
            # Every path has a space in it.
            folder = tempfile.TemporaryDirectory(prefix="bus ", ignore_cleanup_errors=True)
            lab = MixedLab(self._cleanup.enter_context(folder))
            self._cleanup.callback(lab.close)
            lab.bus("install", "--tmux-wake")
            self._lab = lab
        return self._lab

    def discard(self):
        self._lab = None
        self._cleanup.close()


@pytest.fixture(scope="session")
def shared_lab():
    with contextlib.ExitStack() as cleanup:
        cleanup.callback((shared := SharedLab()).discard)
        yield shared


@pytest.fixture
def mixed(shared_lab, root, request):
    """The real hosts. A test that fails takes its lab with it, and so fails alone."""
    lab, failures = shared_lab.get(), request.session.testsfailed
    yield lab
    with contextlib.ExitStack() as unless_clean:
        unless_clean.callback(shared_lab.discard)
        if request.session.testsfailed == failures:
            lab.reset()
            assert lab.errors() == ""
            unless_clean.pop_all()
