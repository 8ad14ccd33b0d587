"""Each test here is one row of docs/hosts.md, and runs on every host.

A test whose row has a "no" takes `promised`, and asserts what the host does in either case.
"""

import random
import threading

import pytest

from bus import hosts
from tests.real_hosts.claude.test_mod import MODS_OFF, kill_at_random
from tests.real_hosts.conformance.table import PROMISES

CLAUDES_OTHER_WAYS = ("claude-mods-off", "claude-resident-killed")


def pytest_generate_tests(metafunc):
    """The wide scope puts each host's tests side by side, so that few workers start that host."""
    if "way" in metafunc.fixturenames:
        ways = [*hosts.INSTALLABLE]
        if metafunc.definition.get_closest_marker("every_way"):
            ways += [pytest.param(way, marks=pytest.mark.long) for way in CLAUDES_OTHER_WAYS]
        metafunc.parametrize("way", ways, scope="session")


@pytest.fixture
def host(way):
    return way.partition("-")[0]


@pytest.fixture
def promised(request, host):
    [row] = request.node.get_closest_marker("promise").args
    return PROMISES[row][host].startswith("yes")


@pytest.fixture
def driver(mixed, host):
    mixed.prepare(host)
    return mixed.drivers[host]


@pytest.fixture
def session(mixed, host, way, request):
    """Returns the test's one session, given its name and options."""
    is_over = threading.Event()

    def get(name, *options, env=None):
        if way == "claude-mods-off":
            options = (*MODS_OFF, *options)
        if way != "claude-resident-killed":
            return mixed.session_of(host, name, *options, env=env)
        opened = mixed.open(host, name, *options, env=env)
        arguments = opened, random.Random(request.node.name), is_over
        threading.Thread(target=kill_at_random, args=arguments).start()
        return opened

    yield get
    is_over.set()


@pytest.fixture
def agent(session, way):
    """An idle, unarmed session with the host's usual settings."""
    return session(way)


@pytest.fixture
def spare(mixed, session, driver, way):
    """As `agent`, but it runs any command, and has a hook that stops "forbidden" prompts."""
    options, env = driver.with_a_veto(mixed)
    return session(f"spare-{way}", *options, *driver.unasked, env=env)


@pytest.fixture
def doomed(mixed, spare):
    """As `spare`, for a test that leaves it unfit for the next."""
    mixed.sessions.pop(spare.name, None)
    return spare
