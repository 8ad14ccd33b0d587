from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.board.rig import ServedQuickly, chromium
from tests.link.rig import reserve_port

expect.set_options(timeout=30_000)


@pytest.fixture
def person(home):
    with home.api() as bus:
        yield bus


@pytest.fixture
def team(home):
    """Two mailboxes, api and web, each with its `Bus`."""
    home.register("api", "web")
    with home.api("api") as api, home.api("web") as web:
        yield api, web


@pytest.fixture
def port():
    number, holder = reserve_port()
    with holder:
        yield number


@pytest.fixture
def board(home, port):
    with closing(ServedQuickly(home, "--port", port)) as served:
        yield served


@pytest.fixture(scope="package")
def tab():
    """One serves every test, since a new one is slow. What a page keeps is for one database."""
    with chromium() as browser:
        opened, faults = browser.new_context().new_page(), []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        yield opened, faults


@pytest.fixture
def page(tab):
    """Fails the test if a script on the page fails, or the page breaks its own policy."""
    opened, faults = tab
    faults.clear()
    opened.set_viewport_size({"width": 1440, "height": 900})
    yield opened
    opened.unroute_all()
    # Its port may soon be another's, and leaving the page would cost the tab its process.
    opened.evaluate("void (window.EventSource = class { close() {} })")
    opened.evaluate("void (window.fetch = () => new Promise(() => {}))")
    assert faults == []
