"""Steps that the tests of OpenCode share."""

import json
import re
import shutil

from tests.real_hosts.conformance.steps import fresh, in_turn
from tests.support.home import wait_until
from tests.support.hosts.opencode import OpenCode

OF_BUS = ("plugins", "tui.json", "tui.jsonc")
CAREFUL = {
    "mode": "primary",
    "prompt": "You are the careful agent.",
    "permission": {"bash": {"touch *": "deny"}, "bus_send": "ask", "webfetch": "deny"},
}


def configured(**settings):
    return {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)}


def agent_of(request):
    if CAREFUL["prompt"] in str(request.body["system"]):
        return "careful"
    return "plan" if "Plan mode ACTIVE" in request.new_text else "build"


def choose(session, name):
    def is_chosen():
        return re.search(rf"{name.title()}( auto)? \u00b7", session.input_line())

    while not is_chosen():
        before = session.input_line()
        session.insist(lambda: session.press("Tab"), lambda: session.input_line() != before, name)  # noqa: B023


def woken(session):
    """Sends it mail, and returns the request that this causes."""
    number = session.lab.send(session.agent_id, words := fresh("mail"))
    request = session.request(f"> {words}")
    session.lab.wait_until_read(number)
    session.wait_until_idle()
    return request


def turn(session, *steps):
    """Types a prompt that is answered with these steps. Returns all that the model then sees."""
    seen = []
    in_turn(session.model, prompt := fresh("work"), *steps, seen.append)
    session.type(prompt)
    wait_until(lambda: seen, "the turn's last request", 90)
    session.wait_until_idle()
    return seen[0].all_text.rpartition(prompt)[2]


def start(lab, *args, env=None):
    """Starts OpenCode in a new window, and types nothing."""
    variables = (f"{key}={value}" for key, value in (env or {}).items())
    window = ["new-window", "-dP", "-F", "#{pane_id} #{pane_pid}", "-c", lab.project]
    pane, pid = lab.tmux(*window, "env", *variables, "opencode", *args).split()
    return OpenCode(lab, pane, int(pid))


def outcome(lab, job):
    found = wait_until(lambda: [m for m in lab.log(thread=job) if m.outcome], "the outcome", 150)
    return found[0]


def with_agents(mixed):
    """An idle session whose last prompt was to build. It has a custom agent too."""
    env = configured(agent={"careful": CAREFUL})
    # The plugin is in the usual folder, which OpenCode reads beside this one.
    env["OPENCODE_CONFIG_DIR"] = shutil.copytree(
        mixed.home / ".config/opencode", mixed.root / fresh("config"), ignore=lambda *_: OF_BUS
    )
    session = mixed.session_of("opencode", "with-agents", env=env)
    choose(session, "build")
    turn(session)
    session.model.rules.clear()
    return session
