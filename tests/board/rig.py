"""A running `bus board`, and the browser that looks at it."""

import json
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
from playwright.sync_api import sync_playwright

from tests.rig import tools


class Served:
    """The real command, in a throwaway home."""

    def __init__(self, home, *argv, env=None):
        lines = home.lines("bus", "board", *argv or ["--no-open"], env=env, stderr=subprocess.PIPE)
        self.process = lines.process
        self.url = json.loads(lines.next(60))["url"]
        self.port = urlsplit(self.url).port
        self.origin = f"http://127.0.0.1:{self.port}"

    def ask(self, method, path, **options):
        """`path` is relative to the page, unless it starts with a slash."""
        address = (self.origin if path.startswith("/") else self.url) + path
        return httpx.request(method, address, trust_env=False, timeout=60, **options)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tools.need("chromium"))
        yield browser
        browser.close()


def column(page, name):
    return page.locator(f"[data-column={name}]")


def card(page, subject, within=None):
    return (column(page, within) if within else page).locator(".card", has_text=subject)


def drag(page, subject, to):
    card(page, subject).drag_to(column(page, to))
