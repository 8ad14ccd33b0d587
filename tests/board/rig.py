"""A running `bus board`, and the browser that looks at it."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from playwright.sync_api import sync_playwright

from tests.link.forked import Forked
from tests.support import tools
from tests.support.home import wait_until

# There is no TLS here, and loading certificates takes longer than a request.
PLAIN = {"trust_env": False, "verify": False, "timeout": 60}
BROWSERS = (
    "chromium-headless-shell",  # The same engine without the browser's own windows: it is lighter.
    "chromium",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


class Served:
    """The real command, in a throwaway home. It starts while the test goes on."""

    def __init__(self, home, *argv, env=None):
        argv = argv or ["--no-open"]
        self._lines = home.lines("bus", "board", *argv, env=env, stderr=subprocess.PIPE)
        self.process = self._lines.process

    @cached_property
    def url(self):
        return json.loads(self._lines.next(60))["url"]

    @property
    def port(self):
        return urlsplit(self.url).port

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.port}"

    def ask(self, method, path, **options):
        """`path` is relative to the page, unless it starts with a slash."""
        address = (self.origin if path.startswith("/") else self.url) + path
        return httpx.request(method, address, **PLAIN, **options)


class ServedQuickly(Served):
    def __init__(self, home, *argv):
        handle, log = tempfile.mkstemp(dir=home.root)
        os.close(handle)
        self._log = Path(log)
        self.process = Forked(home, "board", "--no-open", *argv, log=self._log)

    @cached_property
    def url(self):
        return json.loads(wait_until(self._log.read_text, "the board's address"))["url"]

    def close(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, BROWSERS)), None) or tools.need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


def column(page, name):
    return page.locator(f"[data-column={name}]")


def card(page, subject, within=None):
    return (column(page, within) if within else page).locator(".card", has_text=subject)


def drag(page, subject, to):
    card(page, subject).drag_to(column(page, to))


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def agree(page, verb):
    button(page.get_by_role("alertdialog"), verb).click()


def need(page, words):
    return page.locator(".need", has_text=words)


def agent(page, name):
    return page.locator(f".agent[data-name={name}]")


def reply_box(page):
    return page.get_by_role("textbox", name="Reply")


def hold_updates(page):
    """Leaves the page as it is, as a slow connection would, until it is next loaded."""
    page.evaluate(
        """() => {
            window.EventSource = class { close() {} };
            document.dispatchEvent(new Event("visibilitychange"));
        }"""
    )


def boxes(locator):
    """Returns where each match lies. The page redraws a part when its data changes, as when an
    opened message is marked as read, so a node that has just been replaced is looked up again."""
    measure = """(nodes) => nodes.every((node) => node.isConnected)
        && nodes.map((node) => node.getBoundingClientRect().toJSON())"""
    return wait_until(lambda: locator.evaluate_all(measure), "it to be drawn")
