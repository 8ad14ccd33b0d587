"""What is particular to OpenCode. The conformance suite has the promises that all hosts make."""

import json
import os
import re
import shutil
import signal
import time

import pytest

from bus.errors import RefusedError
from bus.hosts.opencode import ASKS, HOST
from tests.real_hosts.conformance.steps import all_requests, fresh, in_turn, replying
from tests.support.home import wait_until
from tests.support.hosts.driver import write
from tests.support.hosts.model import Call, Shell
from tests.support.hosts.opencode import OpenCode
from tests.support.mock_model import ApiError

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


@pytest.fixture
def own(mixed):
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


# Waking


def test_a_wake_never_leaves_plan_and_never_enters_build(own):
    own.arm()
    assert agent_of(woken(own)) == "build"
    for chosen, expected in [("careful", "careful"), ("build", "careful"), ("plan", "plan")]:
        choose(own, chosen)
        assert agent_of(woken(own)) == expected
    choose(own, "build")
    assert agent_of(woken(own)) == "plan"
    turn(own)
    assert agent_of(woken(own)) == "build"


def test_a_wake_on_the_home_screen_opens_a_conversation_with_the_chosen_agent(own):
    own.arm()
    own.type("/new")
    own.wait_for_screen("Ask anything")
    choose(own, "plan")
    own.press("-l", "half a prompt")
    own.wait_for_screen("half a prompt")
    request = woken(own)
    assert agent_of(request) == "plan" and "hello" not in request.all_text
    own.wait_for_screen("You have mail")
    assert "half a prompt" in own.input_line()


def test_a_wake_on_the_home_screen_does_not_leave_plan_either(own):
    choose(own, "plan")
    own.arm()
    own.type("/new")
    own.wait_for_screen("Ask anything")
    choose(own, "build")
    assert agent_of(woken(own)) == "plan"


def waits_while(session, go_away, come_back):
    wait_until(lambda: session.info.will_wake, "the session to listen")
    go_away()
    wait_until(lambda: not session.info.will_wake, "the session to stop listening")
    sent = session.lab.bus("send", "--to", session.agent_id, "--body", words := fresh("mail"))
    assert "nothing is listening" in str(sent)
    session.wait_for_screen(words)  # Its toast, which follows any nudge.
    assert session.lab.show(sent["message"]["id"]).status == "new"
    come_back()
    session.request(f"> {words}")
    session.lab.wait_until_read(sent["message"]["id"])
    session.wait_until_idle()


def test_mail_waits_while_the_conversation_is_off_screen_or_undone(own):
    own.arm()
    turn(own, OpenCode.subagent("look around"), "seen")
    waits_while(own, lambda: own.press("C-x", "Down"), lambda: own.press("Up"))
    turn(own)
    waits_while(own, lambda: own.press("C-x", "u"), lambda: own.press("C-x", "r"))

    def pick_the_other():
        own.type("/sessions")
        own.wait_for_screen("Sessions")
        own.press("Down", "Enter")

    own.type("/new")
    own.wait_for_screen("Ask anything")
    turn(own)

    def pick_the_newest():
        own.type("/sessions")
        own.wait_for_screen("Sessions")
        own.press("Up", "Enter")

    waits_while(own, pick_the_other, pick_the_newest)


def test_a_wake_that_starts_no_turn_is_no_receipt_and_is_repeated(mixed):
    (plugin := mixed.root / "drop.mjs").write_text("""\
let wakes = 0
export const Drop = async () => ({
  'chat.message': async (_, { parts }) => {
    if (parts[0].text.startsWith('[bus]') && !wakes++) throw new Error('dropped')
  },
})""")
    session = mixed.open("opencode", "dropped", env=configured(plugin=[plugin.as_uri()])).arm()
    number = mixed.send("dropped", words := fresh("mail"))
    assert "repeat" not in session.request(f"> {words}", timeout=90).new_text  # No model saw it.
    mixed.wait_until_read(number)


def test_a_wake_waits_for_a_persons_own_command(own):
    own.arm()
    own.press("!")
    own.wait_for_screen("Shell")
    number = own.lab.send(own.agent_id, words := fresh("mail"))
    own.press("-l", "echo $((6 * 7))done")
    own.wait_for_screen("7))done")
    assert own.lab.show(number).status == "new"
    own.press("Enter")
    own.wait_for_screen("42done")
    own.request(f"> {words}")


# Identity


def test_a_resumed_conversation_keeps_its_name_and_plan_and_a_fork_is_new(mixed):
    first = mixed.open("opencode", name := fresh("planner"), "--agent", "plan").arm()
    session_id, known = first.info.session_id, mixed.sql("SELECT count(*) FROM agents")
    os.kill(first.pid, signal.SIGHUP)
    wait_until(lambda: mixed.agent(name).status == "dead")
    mixed.send(name, words := fresh("mail"))
    again = start(mixed, "--continue")
    assert agent_of(again.request(f"> {words}", timeout=90)) == "plan"
    assert mixed.agent(name).pid == again.pid
    assert mixed.sql("SELECT count(*) FROM agents") == known
    in_turn(again.model, "who?", Shell("bus whoami"))
    assert mixed.run("opencode", "run", "-s", session_id, "--fork", "who?").returncode == 0
    assert f'"name":"{name}"' not in again.request('"name":').new_text
    assert mixed.agent(name).pid == again.pid


def test_a_reload_of_its_settings_does_not_end_the_session(own):
    own.arm()
    log = next((own.lab.home / ".local/share/opencode/log").iterdir())
    before, name = log.read_text().count("disposing instance"), own.name
    own.lab.bus("reserve", "--me", name, label := fresh("label"))
    os.kill(own.pid, signal.SIGUSR2)
    wait_until(lambda: log.read_text().count("disposing instance") > before, "the reload")
    woken(own)
    assert label in str(own.lab.bus("reserve"))


def test_a_conversation_in_the_background_takes_no_mail(own):
    go = own.lab.root / fresh("go")
    own.model.when("> in front", "noted")
    own.model.when("slow one", Shell(f"until [ -e '{go}' ]; do sleep 0.1; done; echo fin''ished"))
    own.say("slow one")
    own.wait_for_screen("until [")
    own.press("C-x", "n")
    own.wait_for_screen("Ask anything")
    own.say("quick one")
    own.wait_until_idle()
    number = own.lab.send(own.agent_id, "in front")
    since = time.time()
    go.touch()
    assert "in front" not in own.request("finished", since=since).all_text
    assert "> in front" in own.say("anything?").new_text
    own.lab.wait_until_read(number)


def test_open_requests_are_shown_again_after_an_undo(own):
    asked = own.lab.send(own.agent_id, words := fresh("question"), "--kind", "request")
    assert words in turn(own)
    own.lab.wait_until_read(asked)
    own.press("C-x", "u")
    own.wait_for_screen("reverted")
    assert words in own.say("once more").new_text
    own.wait_until_idle()
    own.lab.bus("cancel", asked)


def test_mini_gets_mail_at_a_prompt_and_says_that_it_will_not_wake(mixed):
    session = start(mixed, "--mini", "--prompt", words := fresh("hello"))
    session.request(words, timeout=90)
    session.agent_id = session._identify(None)
    session.wait_until_idle()
    mixed.sql("UPDATE agents SET armed = 1 WHERE agent_id = ?", session.agent_id)
    assert "nothing is listening" in str(mixed.bus("send", "--to", session.name, "--body", "hi"))
    session.press("-l", prompt := fresh("anything"))
    session.wait_for_screen(prompt)
    session.press("Enter")
    assert "> hi" in session.request(prompt).new_text


def test_under_a_server_commands_work_and_mail_waits_for_bus_inbox(mixed):
    server = mixed.lines("opencode", "serve", "--port", "0")
    url = wait_until(lambda: re.search(r"http://127\S+", server.next(90)))[0]
    name, model = fresh("served"), mixed.models["opencode"]
    script = f"bus register --name {name}; bus send --me script --to {name} kept; bus inbox"
    mixed.register("script")
    in_turn(model, "go on", Shell(script))
    assert mixed.run("opencode", "run", "--attach", url, "go on").returncode == 0
    request = model.wait_for_request(lambda request: name in request.new_text, timeout=60)
    assert '"kept"' in request.new_text
    assert not mixed.agent(name).will_wake and "bus_send" not in str(request.body["tools"])
    server.process.kill()


# Evidence


def test_mail_that_only_a_summary_held_comes_again(own):
    own.lab.register("script")
    words, since = fresh("mail"), time.time()

    def overflow(_):
        own.model.tokens = 900_000
        return Shell(f"bus send --me script --to {own.name} {words[:2]}''{words[2:]}")

    in_turn(own.model, prompt := fresh("work"), overflow)
    own.type(prompt)
    own.wait_for_screen("bus send")
    own.model.tokens = None
    own.wait_for_screen("Compaction")
    assert any(f"> {words}" in request.all_text for request in all_requests(own, since))


def test_its_own_retries_show_as_an_outage_and_deliver_the_mail_once(own):
    own.arm()
    states, since = [], time.time()
    overloaded = ApiError("not now", 529, "overloaded_error")
    in_turn(own.model, words := fresh("mail"), overloaded, lambda _: states.append(retrying()))

    def retrying():
        return HOST.transcript.is_retrying(own.info)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(own.lab.home))
        own.lab.wait_until_read(own.lab.send(own.agent_id, words))
    requests = all_requests(own, since)
    assert states == [True] and [r.all_text.count(words) for r in requests] == [1, 1]


# Tools


def test_the_typed_tools_take_optional_arguments_and_obey_the_users_rules(own):
    choose(own, "careful")
    in_turn(own.model, prompt := fresh("work"), Call("bus_send", to="human", body=prompt))
    tools = {tool["name"]: tool for tool in own.say(prompt).body["tools"]}
    assert tools["bus_send"]["input_schema"]["required"] == ["body"]
    own.wait_for_screen("Permission required")
    assert prompt not in [message.body for message in own.lab.log()]
    own.answer("Permission required", "Enter")
    assert own.lab.senders_of(prompt) == [own.name]


def test_a_patch_is_stopped_at_a_reserved_file(mixed):
    mixed.register("script")
    file, model = mixed.project / fresh("file"), mixed.models["opencode"]
    mixed.bus("reserve", "--me", "script", file)
    patch = f"*** Begin Patch\n*** Add File: a\n+a\n*** Add File: {file.name}\n+b\n*** End Patch"
    in_turn(model, "patch it", Call("apply_patch", patchText=patch))
    env = configured(model="anthropic/gpt-9", provider={"anthropic": {"models": {"gpt-9": {}}}})
    assert mixed.run("opencode", "run", "patch it", env=env).returncode == 0
    model.wait_for_request(lambda r: "reserved" in r.new_text and file.name in r.new_text)
    assert not file.exists()


def test_mail_from_a_session_that_asks_is_held_even_for_plan(mixed, own):
    env = {"OPENCODE_PERMISSION": json.dumps({"bash": "ask"})}
    asking = mixed.open("opencode", name := fresh("asking"), env=env)
    choose(own, "plan")  # Which still runs any command unasked.
    turn(own)
    turn(asking, Call("bus_send", to=own.name, body="do this"))
    [held] = mixed.bus("approve")["waiting"]
    assert "do this" in held["words"]
    mixed.bus("deny", held["id"])
    turn(own, Call("bus_send", to=name, body="in return"))
    assert "> in return" in turn(asking)


# Children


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


# The rules of a child, without the host
