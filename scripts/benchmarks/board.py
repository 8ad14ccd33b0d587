"""The board in real Chromium, over a million messages of history."""

import time
from collections.abc import Iterator

from scripts.benchmarks import history, timing
from scripts.benchmarks.figures import Figure, median, percentile
from tests.board.rig import Served, chromium
from tests.support.home import Home

HISTORY = 1_000_000

# `painted(words)` gives the time at which the frame that first shows them has been drawn.
_WATCH = """
window.painted = (words) => new Promise((resolve, reject) => {
    setTimeout(() => reject(new Error(`${words} never appeared`)), 30_000);
    const observer = new MutationObserver(() => {
        if (!document.querySelector(".thread")?.textContent.includes(words)) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(Date.now())));
    });
    observer.observe(document, {childList: true, subtree: true});
});
if (location.port) window.first = painted("The newest").then((at) => at - performance.timeOrigin);
"""


def _figure(name: str, samples: list[float], at_most: float) -> Figure:
    detail = f"median {median(samples):,.0f} ms, n={len(samples)}"
    return Figure(f"board: {name}, p95", percentile(samples, 95), "ms", detail, at_most=at_most)


def measure(home: Home) -> Iterator[Figure]:
    home.register("peer", "swamped", "behind")
    history.fill(home, messages=HISTORY, unread=10_000, agents=100)
    with home.api() as bus, chromium() as browser:
        bus.send("peer", "The newest")
        board = Served(home)
        window = browser.new_context(viewport={"width": 1440, "height": 900})
        window.add_init_script(_WATCH)
        loads = []
        for _ in range(timing.rounds(20)):
            for earlier in window.pages:
                earlier.close()
            page = window.new_page()
            time.sleep(0.5)  # The browser is still making the tab.
            page.goto(board.url)
            loads.append(page.evaluate("first"))
            assert page.locator(".card").count() >= 100
        yield _figure(f"first paint with all its data, {HISTORY:,} messages", loads, 500)

        delays = []
        for _ in range(timing.rounds(50)):
            words = timing.fresh_words()
            page.evaluate("(words) => { window.next = painted(words); }", words)
            time.sleep(0.1)  # Each is a send by itself, not part of a burst.
            began = time.time() * 1000
            bus.send("peer", words)
            delays.append(page.evaluate("next") - began)
        yield _figure("send to on-screen", delays, 100)
