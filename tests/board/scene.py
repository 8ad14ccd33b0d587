"""A made-up team at work. `python -m tests.board.scene docs/board.png` takes its picture."""

import json
import sys
import tempfile

from tests.board.rig import Served, chromium
from tests.support.home import Home


def write_task(session, number, subject, status="pending", *, folder=None, **fields):
    """A file as Claude Code writes it; test_host.py holds this to the real one."""
    folder = session.home.home / ".claude" / "tasks" / (folder or session.id)
    folder.mkdir(parents=True, exist_ok=True)
    task = {"id": str(number), "subject": subject, "description": "", "status": status}
    path = folder / f"{number}.json"
    path.write_text(json.dumps(task | {"blocks": [], "blockedBy": []} | fields, indent=2))
    return path


def work(session):
    """A turn in which it reads its mail."""
    context = session.prompt().context
    session.tools()
    return context


def stage(home):
    team = {}
    for name, project in {
        "api": "shop",
        "web": "shop",
        "reviewer": "shop",
        "docs": "guide",
    }.items():
        (home.root / project).mkdir(exist_ok=True)
        team[name] = home.session(name, cwd=home.root / project, armed=name != "docs")
        team[name].monitor()
    with home.api() as person, home.api("api") as api, home.api("web") as web:

        def start(agent, subject, description):
            card = person.add_card(subject, description, agent=agent)
            person.move_card(card.key, "in_progress")
            work(team[agent])
            return int(card.key)

        dropped = person.add_card("Try another CSS framework", agent="web")
        person.move_card(dropped.key, "cancelled")
        outcomes = [
            api.reply(start("api", "Paginate orders", "By cursor."), "Merged, with 14 new tests."),
            web.reply(start("web", "Fix the cart badge", "It lags."), "It now updates at once."),
        ]
        person.dismiss(*outcomes)
        driver = start("api", "Upgrade the database driver", "Move to version 5.")
        api.reply(driver, "Version 5 drops the pool we rely on.", fail=True)
        person.add_card(
            "Document refunds", "Cover partial refunds and their webhooks.", agent="docs"
        )
        person.add_card("Rate-limit sign-in", "Five tries a minute for each address.")
        api.enqueue("tests", "Run it against the staging data.", subject="Checkout test suite")
        start("api", "Make payments idempotent", "A retried request must never charge twice.")
        start("web", "Redesign the checkout form", "One page, with errors beside their fields.")
        write_task(team["web"], 1, "Check keyboard order", "in_progress")
        write_task(team["web"], 2, "Remove the old address step", "completed")
        team["web"].hook("PermissionRequest")
        asked = api.send("reviewer", "Is it safe to merge?", kind="request", subject="Orders index")
        work(team["reviewer"])
        with home.api("reviewer") as reviewer:
            reviewer.reply(asked, "Yes, if it is built concurrently.")
            reviewer.send("human", "Ship 2.4 today, or wait for payments?", kind="request")
        team["reviewer"].stop()
        work(team["api"])
        api.send("docs", "Orders now take a cursor, not a page number.", subject="API change")
    return team


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="bus-") as root, chromium() as browser:
        home = Home(root)
        try:
            stage(home)
            page = browser.new_page(
                viewport={"width": 1440, "height": 820}, device_scale_factor=1.5
            )
            page.goto(Served(home).url)
            page.wait_for_selector(".card")
            page.screenshot(path=sys.argv[1])
        finally:
            home.close()
