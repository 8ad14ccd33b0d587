"""A made-up team at work. `python -m tests.board.scene docs/board.png` takes its picture."""

import json
import os
import subprocess
import sys
import tempfile

from bus.messages import diffs, planned, reports
from bus.workers import private
from tests.board.rig import Served, chromium
from tests.support.home import Home, wait_until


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


def open_dialog(session, command):
    """Returns the hook's process, which waits for the answer. The session must hold a job."""
    home, call = session.home, {"tool_name": "Bash", "tool_input": {"command": command}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    hook = home.spawn(*session.command("PermissionRequest"), env=session.env, **pipes)
    with hook.stdin:
        hook.stdin.write(session.payload("PermissionRequest", **call))
    wait_until(lambda: home.bus("approve")["waiting"], "the dialog")
    return hook


def start_outage(session):
    """Ends its turn with a rate limit, and makes the pause after that a long one."""
    session.hook("StopFailure", error="rate_limit")
    session.home.sql("UPDATE agents SET resting_until = resting_until + 600000 WHERE limited_since")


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
        open_dialog(team["web"], "npm install @shop/address-form")
        asked = api.send("reviewer", "Is it safe to merge?", kind="request", subject="Orders index")
        work(team["reviewer"])
        with home.api("reviewer") as reviewer:
            reviewer.reply(asked, "Yes, if it is built concurrently.")
            reviewer.send("human", "Ship 2.4 today, or wait for payments?", kind="request")
        team["reviewer"].stop()
        work(team["api"])
        api.send("docs", "Orders now take a cursor, not a page number.", subject="API change")
    return team


PATCH = b"""\
diff --git a/shop/refunds.py b/shop/refunds.py
--- a/shop/refunds.py
+++ b/shop/refunds.py
@@ -12,5 +12,7 @@ class Refunds:
     def create(self, order, amount=None):
-        amount = order.total
-        return self.gateway.refund(order.charge, amount)
+        left = order.total - self.refunded(order)
+        if (amount := amount or left) > left:
+            raise TooMuch(order, left)
+        return self.gateway.refund(order.charge, amount, key=order.next_refund_key())
"""


def measure(bus, job, minutes, cost, *, size=None, passed=True, output="212 passed in 31s"):
    """Stores what a supervisor would; test_host.py holds this to a real one."""
    report = {"seconds": minutes * 60, "tokens": int(cost * 310_000), "cost_usd": cost}
    if size:
        report |= {"branch": f"bus/night-{job}", "into": "night", "commits": 2, "files": 1}
        report |= {"insertions": size[0], "deletions": size[1]}
        report["check"] = {"passed": passed, "rounds": 1 if passed else 4, "output": output}
        report["landed"] = "4f9c2e71ab03" if passed else None
    with bus.store.write() as store:
        reports.update(store, job, **report)
        diffs.save(store, job, PATCH if size else b"")


def stage_night(home):
    """A plan that is half done. Returns its jobs' ids by name."""
    steps = {
        "table": ("Add the refunds table", []),
        "client": ("Update the gateway client", []),
        "partial": ("Allow partial refunds", ["table", "client"]),
        "export": ("Export refunds as CSV", ["table"]),
        "hooks": ("Send refund webhooks", ["partial"]),
        "screen": ("Build the refund screen", ["partial"]),
        "notes": ("Write the release notes", ["hooks", "screen"]),
    }
    ids, workers = {}, {}
    with home.api() as person:
        for name, (subject, after) in steps.items():
            after = [ids[other] for other in after]
            ids[name] = person.enqueue("night", subject, after=after).id

        def take(name):
            workers[name] = worker = home.session(f"night-{ids[name]}", cwd=home.root / "shop")
            worker.prompt()
            assert worker.bus("claim", "--queue", "night")["messages"][0]["id"] == ids[name]
            return worker

        def end(name, words, *flags, **report):
            worker = take(name)
            measure(person, ids[name], **report)
            person.dismiss(worker.bus("reply", ids[name], words, *flags)["message"]["id"])
            worker.exit()

        end("table", "Migrated, with an index.", minutes=6, cost=0.42, size=(48, 0))
        end("client", "On version 9.", minutes=11, cost=0.87, size=(63, 41))
        result = "A refund can now be part of an order, and is never made twice.\n\n"
        result += "- `create` takes an `amount`\n"
        result += "- More than is left raises `TooMuch`"
        end("partial", result, minutes=24, cost=2.31, size=(4, 2))
        failure = "FAILED tests/test_export.py::test_totals - 19.99 != 19.990000000000002\n1 failed"
        report = {"size": (92, 5), "passed": False, "output": failure}
        end("export", "Totals are off by a cent.", "--fail", minutes=38, cost=3.05, **report)
        start_outage(take("hooks"))
        measure(person, ids["hooks"], 9, 0.64)
        take("screen").send("human", "The form works; now its errors.", "--reply-to", ids["screen"])
        person.dismiss(person.last_id())
        measure(person, ids["screen"], 14, 1.12)
    return ids


def stage_morning(home, ids):
    """Gives the night's jobs a branch, as a pool would have."""
    shop = home.root / "shop"
    git = "git -c user.name=Demo -c user.email=demo@example.org"
    script = f"git init -qb main; {git} commit -qm start --allow-empty; git checkout -qb night"
    home.run("sh", "-ec", script, cwd=shop)
    with home.api() as bus, bus.store.write() as store:
        for name in ("table", "client", "partial"):
            script = f"{git} commit -qm {name} --allow-empty; git rev-parse HEAD"
            reports.update(
                store, ids[name], landed=home.run("sh", "-ec", script, cwd=shop).stdout.strip()
            )
        flag = {"files": ["tests/test_gateway.py"], "reason": "Version 9 renames the error."}
        reports.update(store, ids["client"], flags={"changed_tests": flag})
        planned.note_branch(store, str(shop), "night", "queue:night", "refs/heads/main", None)
    (private.of_project(str(shop)) / "branches").mkdir(parents=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="bus-") as root, chromium() as browser:
        home = Home(root)
        os.environ["HOME"], picture = str(home.home), os.path.abspath(sys.argv[1])
        os.chdir(home.project)
        try:
            stage(home)
            stage_morning(home, stage_night(home))
            page = browser.new_page(
                viewport={"width": 1440, "height": 900}, device_scale_factor=1.5
            )
            page.goto(Served(home).url)
            page.wait_for_selector(".night")
            page.screenshot(path=picture)
        finally:
            home.close()
