import pytest
from playwright.sync_api import expect

from tests.board.rig import Served, chromium

expect.set_options(timeout=30_000)


@pytest.fixture
def person(home):
    with home.api() as bus:
        yield bus


@pytest.fixture
def board(home):
    return Served(home)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test if a script on the page fails, or the page breaks its own policy."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    opened, faults = context.new_page(), []
    opened.on("pageerror", faults.append)
    opened.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield opened
    context.close()
    assert faults == []
