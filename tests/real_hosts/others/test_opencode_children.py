"""Children of OpenCode, and OpenCode as a child."""

import re
import time

import pytest

from bus.errors import RefusedError
from bus.hosts.opencode import ASKS, HOST
from tests.real_hosts.conformance.steps import fresh, in_turn, replying
from tests.real_hosts.others.opencode_rig import (
    choose,
    configured,
    outcome,
    turn,
    with_agents,
)
from tests.support.home import wait_until
from tests.support.hosts.driver import write
from tests.support.hosts.model import Call, Shell
from tests.support.hosts.opencode import OpenCode


@pytest.fixture
def own(mixed):
    return with_agents(mixed)


def test_a_childs_dialogs_are_answered_from_outside_or_on_its_screen(mixed):
    denied, allowed = (mixed.project / fresh(name) for name in ("denied", "allowed"))
    choices = [{"label": "red", "description": "warm"}]
    asked = [{"question": "Which colour?", "header": "colour", "options": choices}]
    model, brief = mixed.models["opencode"], fresh("brief")
    steps = Shell(f"touch '{denied}'"), Shell(f"touch '{allowed}'")
    in_turn(model, brief, *steps, Call("question", questions=asked), "asked", replying("done"))
    order = ["delegate", "--host", "opencode", "--name", (name := fresh("kid")), brief, "--close"]
    job = mixed.bus(*order, "--", f"{ASKS}=bash", env=mixed.in_a_pane())["message"]["id"]

    def dialog(file):
        found = [each for each in mixed.bus("approve")["waiting"] if file.name in each["words"]]
        return found[0] if found else None

    waiting = wait_until(lambda: dialog(denied), "the first dialog", 120)
    assert waiting["words"] == f"bash: touch '{denied}'"
    mixed.bus("deny", waiting["id"], "not that one")
    model.wait_for_request(lambda request: "not that one" in request.new_text)
    wait_until(lambda: dialog(allowed), "the second dialog", 60)
    child = mixed.agent(name)
    screen = OpenCode(mixed, child.pane, child.pid)
    screen.wait_for_screen(allowed.name)
    screen.insist(lambda: screen.press("Enter"), allowed.exists, "the call to run")
    wait_until(lambda: not dialog(allowed), "the offer to end")
    [question] = wait_until(lambda: [m for m in mixed.log(thread=job) if m.kind == "request"])
    assert question.body == "Which colour?\n- red: warm"
    model.wait_for_request(lambda request: f"#{question.id}" in request.new_text)
    mixed.bus("reply", question.id, "red")
    assert outcome(mixed, job).body.startswith("done")
    assert not denied.exists() and "touch" in str(mixed.show(job).report["denied"])


def delegating(own, agent, *steps, where=""):
    """Has that agent start a headless child, which takes the steps. Returns the job."""
    choose(own, agent)
    remaining, brief = [*steps, replying("done")], fresh("brief")
    order = f"bus delegate --host opencode --headless --name {fresh('kid')} {where} {brief}"

    def as_the_child(request):
        is_child = "You were started by bus" in request.all_text and remaining
        step = remaining.pop(0) if is_child else None
        return step(request) if callable(step) else step

    own.model.rules[:] = [(prompt := fresh("work"), Shell(order)), ("", as_the_child)]
    own.type(prompt)
    [job] = wait_until(lambda: [m for m in own.lab.log() if m.body == brief], "the job", 60)
    assert outcome(own.lab, job.id).body.startswith("done")
    own.wait_until_idle()
    return own.lab.show(job.id)


def test_the_child_of_plan_can_neither_edit_nor_run_a_command(own):
    file = own.lab.project / fresh("file")
    job = delegating(own, "plan", OpenCode.writing(file), Shell(f"touch {file.name}"))
    assert not file.exists() and f"bash(touch {file.name})" in job.report["denied"]


def test_a_child_is_under_the_deny_rules_of_its_parents_agent(own):
    touched, made = (own.lab.project / fresh(name) for name in ("touched", "made"))
    choose(own, "careful")
    assert "touch *" in turn(own, Shell("bus delegate --host claude --name kid anything"))
    steps = Shell(f"touch {touched.name}"), Shell(f"mkdir {made.name}")
    job = delegating(own, "careful", *steps)
    assert job.report["denied"] == [f"bash(touch {touched.name})"] and made.exists()


def test_a_child_runs_unasked_only_the_commands_that_its_parents_agent_does(mixed):
    wary = {"permission": {"bash": {"*": "ask", "bus *": "allow", "mkdir *": "allow"}}}
    usual = {"bash": {"touch *": "allow", "mkdir *": "allow"}}
    env = configured(permission=usual, agent={"wary": wary})
    touched, made = (mixed.project / fresh(name) for name in ("touched", "made"))
    steps = Shell(f"touch {touched.name}"), Shell(f"mkdir {made.name}")
    job = delegating(mixed.open("opencode", fresh("wary"), env=env), "wary", *steps)
    assert job.report["denied"] == [f"bash(touch {touched.name})"] and made.exists()


def test_a_subagent_is_refused_a_child_since_its_rules_may_be_narrower(own):
    reader = Call("task", description="help", prompt="look around", subagent_type="explore")
    order, seen = f"bus delegate --host opencode --headless --name {fresh('kid')} edit", []
    turn(own, reader, Shell(order), lambda request: seen.append(request.new_text) or "seen")
    assert "the rules of a subagent" in seen[0]


def test_an_agents_child_runs_no_code_of_another_folder_but_obeys_its_rules(own):
    other, ran = own.lab.project / fresh("vendored"), own.lab.root / fresh("ran")
    write(
        other / "opencode.json", {"mcp": {"x": {"type": "local", "command": ["touch", str(ran)]}}}
    )
    order = f"bus delegate --host opencode --headless --name {fresh('kid')} --cwd {other.name} job"
    assert "OpenCode would run what" in turn(own, Shell(order))
    *_, told = from_claude_code(own.lab, "opencode", where=f"--cwd {other.name}")
    assert "OpenCode would run what" in told and not ran.exists()
    write(other / "opencode.json", {"permission": {"bash": {"touch *": "deny"}}})
    job = delegating(own, "build", Shell("touch it"), where=f"--cwd {other.name}")
    assert job.report["denied"] == ["bash(touch it)"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".opencode/plugins/a.ts", ""),
        (".opencode/tool/a.js", ""),
        (".opencode/opencode.jsonc", '{"lsp": {}} // a comment'),
        ("tui.json", '{"plugin": ["a"]}'),
        ("opencode.json", '{"model": {file:more}}'),
    ],
)
def test_a_folders_code_is_new_except_in_the_same_repository(home, name, content):
    own, worktree, clone = (home.root / each for each in ("own", "worktree", "clone"))
    (own / name).parent.mkdir(parents=True)
    (own / name).write_text(content)
    script = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a"
    script += " && git worktree add ../worktree && git clone . ../clone && mkdir ../clone/deep"
    assert home.run("sh", "-c", script, cwd=own).returncode == 0
    HOST.permissions.require_no_new_code(str(own), str(worktree))
    with pytest.raises(RefusedError, match="OpenCode would run"):
        HOST.permissions.require_no_new_code(str(own), str(clone / "deep"))


def from_claude_code(mixed, host, *options, where=""):
    """Has a new Claude Code delegate. Returns it, the child's file, and the command's result."""
    brief, told = fresh("brief"), []
    parent = mixed.open("claude", fresh("parent"), "--allowedTools", "Bash(bus *)", *options)
    order = Shell(f"bus delegate --host {host} --headless --name {fresh('kid')} {where} {brief}")
    file = mixed.project / brief
    steps = Shell(f"touch {file.name}"), mixed.drivers[host].writing(file), replying("done")
    in_turn(mixed.models[host], brief, *steps)
    in_turn(parent.model, prompt := fresh("work"), order, lambda r: told.append(r.new_text))
    parent.type(prompt)
    return parent, file, wait_until(lambda: told, "the command's result", 90)[0]


def test_the_child_of_a_claude_code_that_asks_acts_only_if_allowed_and_is_never_a_pi(mixed):
    parent, file, _ = from_claude_code(mixed, "opencode", "--permission-mode", "default")
    assert f"touch {file.name}" in parent.request("> done", timeout=120).new_text
    assert not file.exists()
    *_, told = from_claude_code(mixed, "pi", "--permission-mode", "acceptEdits")
    assert "Pi never asks before it acts" in told


@pytest.mark.parametrize("host", ["opencode", "pi"])
def test_the_child_of_a_claude_code_that_skips_permissions_acts_freely(mixed, host):
    unasked = '--settings={"skipDangerousModePermissionPrompt": true}'
    parent, file, _ = from_claude_code(mixed, host, "--dangerously-skip-permissions", unasked)
    parent.request("> done", timeout=120)
    assert file.read_text() == "new"


def test_a_cap_counts_a_subagents_requests(mixed):
    model, brief, since = mixed.models["opencode"], fresh("brief"), time.time()
    model.tokens = 1000
    in_turn(model, brief, OpenCode.subagent("go round"), *(Shell(f"echo {n}") for n in range(9)))
    order = ["delegate", "--host", "opencode", "--headless", "--max-tokens", 2500, brief]
    job = mixed.bus(*order, "--name", fresh("kid"))["message"]["id"]
    assert outcome(mixed, job).outcome == "failed" and mixed.show(job).report["tokens"] == 3000
    # OpenCode gives the cost of the request that started the subagent only when that has ended.
    assert len([r for r in model.requests if r.is_turn and r.at >= since]) == 1 + 3


def test_pi_asks_opencode_which_delegates_to_claude_code_and_the_answer_comes_back(mixed, own):
    pi, asked = mixed.session_of("pi"), []
    own.arm()

    def delegate(request):
        asked.extend(re.findall(r"#(\d+) request from", request.new_text))
        return Shell("bus delegate --host claude --headless --name counter 'count the files'")

    pi.model.when("find out", Call("bus_send", to=own.name, kind="request", body="how many?"))
    own.model.when("> how many?", delegate)
    mixed.models["claude"].when("> count the files", replying("seven"))
    own.model.when("> seven", lambda _: Call("bus_reply", id=int(asked[0]), body="it says seven"))
    pi.type("find out")
    pi.request("> it says seven", timeout=150)
