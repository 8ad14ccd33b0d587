"""What is particular to Pi, on the real program."""

import json
import re
import shutil
import subprocess
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from tests.formats.installation import Installation
from tests.real_hosts.conformance.steps import fresh, replying
from tests.support.home import wait_until
from tests.support.hosts.driver import write
from tests.support.hosts.lab import MixedLab
from tests.support.hosts.model import Call, Shell
from tests.support.mock_model import ApiError


@pytest.fixture
def model(mixed):
    return mixed.models["pi"]


@pytest.fixture
def pi(mixed):
    return mixed.session_of("pi")


@pytest.fixture
def configured(mixed, root):
    """Returns the variables of a Pi with settings of its own, and an extension after bus's."""

    def configure(extension="", **settings):
        usual, folder = mixed.home / ".pi/agent", Path(root, "agent")
        write(folder / "settings.json", {"retry": {"enabled": False}} | settings)
        shutil.copy(usual / "models.json", folder)
        shutil.copytree(usual / "extensions", folder / "extensions")
        (folder / "extensions/later.js").write_text(f"export default pi => {{ {extension} }}")
        return {"PI_CODING_AGENT_DIR": str(folder)}

    return configure


def hold(session, then="ok"):
    """Starts a turn whose model answers only when the returned event is set."""
    release, prompt = threading.Event(), fresh("think")
    session.model.when(prompt, lambda _: release.wait(90) and then)
    session.say(prompt)
    return release


def result_of(session, call):
    """Has the model make the call, and returns what it is told."""
    session.model.when(prompt := fresh("act"), call)
    asked = session.say(prompt)
    told = session.request("", since=asked.at + 1e-6).new_text
    session.wait_until_idle()
    return told


def delegate(lab, brief, *argv, **options):
    order = ["delegate", "--host", "pi", "--name", fresh("kid"), brief, *argv]
    env = lab.in_a_pane() | options.pop("env", {})
    return lab.bus(*order, env=env, **options)["message"]


def outcome_of(lab, job):
    done = lab.run("bus", "wait", job["id"], "--timeout", "60")
    return json.loads(done.stdout)["messages"][0]


def tools_of(request):
    """Pi declares a tool that a conversation gains later among the messages."""
    return set(re.findall(r'"name": "([a-z]\w*)", "description"', json.dumps(request.body)))


def activities(lab):
    """By the command, since what tells of an Esc is in the lab's home."""
    return [(agent["name"], agent["activity"]) for agent in lab.bus("list", "--json")["agents"]]


def resident(session):
    def find():
        for child in psutil.Process(session.pid).children():
            with suppress(psutil.Error):
                if child.cmdline()[-2:] == ["pi", "mod"]:
                    return child
        return None

    return wait_until(find, "the resident", 60)


def test_a_wake_costs_one_request_and_keeps_a_draft(mixed, pi):
    unread = mixed.send("pi", "while unarmed")
    pi.wait_for_screen("1 unread")
    assert "> while unarmed" in pi.say("/bus on").new_text
    mixed.wait_until_read(unread), pi.wait_until_idle()
    pi.press("-l", "half a thought"), pi.wait_for_screen("half a thought")
    since = time.time()
    mixed.wait_until_read(mixed.send("pi", "knock \u2028 😀 $&")), pi.wait_until_idle()
    assert len(pi.requests(since)) == 1 and "half a thought" not in pi.requests()[-1].all_text
    assert "half a thought" in pi.input_line() and "1 unread" not in pi.screen()


def test_bus_typed_in_a_turn_is_obeyed_at_once_and_so_is_its_skill(mixed, pi):
    release = hold(pi.arm())
    pi.press("-l", "/bus off"), pi.wait_for_screen("/bus off"), pi.submit("/bus off")
    wait_until(lambda: not pi.info.armed, "it to be disarmed")
    release.set(), pi.request('here: "off"'), pi.wait_until_idle()
    pi.say("/skill:bus on")
    assert pi.info.armed


def test_after_esc_mail_wakes_it_and_what_was_cut_off_is_not_counted_as_read(mixed, pi, model):
    release = hold(pi.arm())
    waiting = mixed.send("pi", words := fresh("queued"))
    model.when(f"> {words}", lambda _: release.wait(90) and "ok")
    pi.interrupt(), pi.request(f"> {words}")
    wait_until(lambda: "Working" in pi.screen()), pi.interrupt()
    wait_until(lambda: ("pi", "idle") in activities(mixed), "it to be listed as idle")
    assert mixed.show(waiting).status != "done"
    release.set()
    assert pi.say("go on").all_text.count(f"> {words}") == 1
    mixed.wait_until_read(waiting)


def test_its_name_and_mail_follow_the_commands_that_change_its_conversation(mixed, model):
    name = fresh("ann")
    ann = mixed.open("pi", name, "--name", name).arm()

    def it_wakes():
        mixed.wait_until_read(sent := mixed.send(ann.info.name, fresh("knock")))
        assert mixed.show(sent).deliveries == 1
        ann.wait_until_idle()

    ann.type(f"/name {name}-2"), wait_until(lambda: ann.info.name == f"{name}-2")
    ann.type(f"!bus send --to human {name}-typed")
    assert mixed.senders_of(f"{name}-typed") == [f"{name}-2"]
    first, before = ann.info.session_id, resident(ann)
    ann.type("/reload"), wait_until(lambda: not before.is_running()), it_wakes()
    ann.type("/new"), wait_until(lambda: ann.info.session_id != first), it_wakes()
    assert ann.info.name == f"{name}-2" and "hello" not in model.requests[-1].all_text
    ann.type("/resume"), ann.wait_for_screen("Resume Session")
    ann.press("-l", f'"{name}-2"'), ann.wait_for_screen(f'"{name}-2"')
    ann.answer("Resume Session", "Enter")  # It ignores the key until its list has loaded.
    wait_until(lambda: ann.info.session_id == first and ann.info.status == "live")
    assert ann.info.name == f"{name}-2"
    ann.type("/fork"), ann.answer("Fork from", "Enter")
    wait_until(lambda: (new := ann.listed()) and new.agent_id != ann.agent_id)
    assert ann.info.status == "dead"
    copy = mixed.run("pi", "--fork", first, "-p", "hello")
    assert copy.returncode == 0 and ann.info.session_id == first


def test_open_work_is_shown_again_after_a_compaction_or_a_move_in_the_tree(mixed, configured):
    go_back = """pi.registerCommand('back', { handler: async (_, ctx) => {
        const first = ctx.sessionManager.getEntries().find(e => e.message?.role == 'assistant')
        await ctx.navigateTree(first.id)
        ctx.ui.notify('went back') } })"""
    env = configured(go_back, compaction={"keepRecentTokens": 1})
    ann = mixed.open("pi", name := fresh("ann"), env=env)
    mixed.send(name, "still owed", "--kind", "request")
    ann.say("anything?"), ann.wait_until_idle(), ann.say("more"), ann.wait_until_idle()
    for command, shown in (("/compact now", "Compacted"), ("/back now", "went back")):
        ann.type(command), ann.wait_for_screen(shown)
        assert "> still owed" in ann.say("and now?").new_text
        ann.wait_until_idle()


def test_mail_on_its_way_through_a_compaction_comes_once(mixed, model, configured):
    ann = mixed.open("pi", name := fresh("ann"), env=configured(compaction={"keepRecentTokens": 1}))
    mixed.register(script := fresh("script"))

    def fill_the_context(_):
        model.tokens = 2_000_000
        return Shell(f"bus send --me {script} --to {name} mid-turn")

    model.when("run it", fill_the_context)
    model.when("> mid-turn", lambda _: setattr(model, "tokens", None))
    since = ann.say("run it").at
    ann.request("> mid-turn", since=since), ann.wait_until_idle()
    [mail] = [each for each in mixed.log(limit=20) if each.from_name == script]
    assert any(not request.is_turn and request.at > since for request in model.requests)
    assert (mail.status, mail.deliveries) == ("done", 1)


@pytest.mark.parametrize("flag", ["", "--no-extensions"])
def test_a_nested_pi_takes_neither_its_name_nor_its_mail(mixed, pi, model, flag):
    model.when(inner := fresh("inner"), Shell(f"bus send --to human {inner}-said >/dev/null"))
    (mixed.project / "nested.txt").write_text(inner)
    before = pi.info.session_id
    model.when(outer := fresh("outer"), Shell(f"pi {flag} -p < nested.txt"))
    pi.say(outer)
    [sender] = mixed.senders_of(f"{inner}-said")
    pi.wait_until_idle()
    assert sender != "pi" and (pi.info.session_id, pi.info.status) == (before, "live")


def test_a_subagent_in_its_process_leaves_it_its_mailbox(mixed, model, configured):
    subagent = """pi.registerCommand('sub', { handler: async (words, ctx) => {
        const sdk = await import('@earendil-works/pi-coding-agent')
        const sessionManager = sdk.SessionManager.inMemory()
        const { session } = await sdk.createAgentSession({ sessionManager })
        await session.bindExtensions({})
        await session.prompt(words)
        ctx.ui.notify('it has answered') } })"""
    ann = mixed.open("pi", name := fresh("ann"), env=configured(subagent))
    sent = mixed.send(name, "for the parent")
    assert "for the parent" not in ann.say("/sub look around").all_text
    ann.wait_for_screen("it has answered")
    assert (ann.info.status, mixed.show(sent).status) == ("live", "new")


def test_mail_that_another_extension_strips_or_swallows_is_not_counted_as_read(mixed, configured):
    meddler = """let strips
        pi.on('turn_end', () => { strips = false })
        pi.on('input', ({ text }) => {
            strips = text == 'strip it'
            if (text == 'swallow it') return { action: 'handled' } })
        pi.on('context_with_system', ({ messages }) =>
            ({ messages: messages.filter(each => !strips || each.customType != 'bus') }))"""
    ann = mixed.open("pi", name := fresh("ann"), env=configured(meddler))
    sent = mixed.send(name, "precious")
    ann.type("swallow it")
    assert "> precious" not in ann.say("strip it").all_text
    mixed.wait_until_read(sent), ann.wait_until_idle()
    assert mixed.show(sent).deliveries == 2 and "> precious" in ann.requests()[-1].new_text


def test_a_reserved_file_is_known_by_each_spelling_of_its_path(mixed, pi):
    mixed.register(owner := fresh("owner"))
    for number, prefix in enumerate(("~", mixed.home.as_uri(), "../home")):
        mixed.bus("reserve", path := mixed.home / f"{owner}-{number}.txt", "--me", owner)
        told = result_of(pi, Call("write", path=f"{prefix}/{path.name}", content="mine"))
        assert owner in told and "reserved" in told and not path.exists()
    mixed.bus("release", "--me", owner)


def test_mail_from_a_pi_that_only_reads_is_held_for_one_that_can_act(mixed, pi, model):
    reader = mixed.open("pi", name := fresh("reader"), "--tools", "read,bus_send")
    told = result_of(reader, Call("bus_send", to="pi", body="do it for me", kind="request"))
    assert '"next":"approval"' in told
    mixed.bus("cancel", json.loads(told)["sent"][0]["id"], "--me", name)
    mixed.send(name, "well?", "--kind", "request")
    assert "with: bus reply" in reader.say("anything?").new_text
    reader.wait_until_idle(), reader.press("C-d")
    wait_until(lambda: reader.info.status == "dead")
    model.when(f"> {name} again", replying("read"))
    job = mixed.bus("resume", name, f"{name} again", "--headless")["message"]
    assert outcome_of(mixed, job)["body"].startswith("read")
    assert tools_of(model.requests[-1]) == {"read", "bus_send", "bus_reply"}


def test_a_child_has_no_tool_that_its_parent_lacks(mixed, model):
    key = "--model", "anthropic/claude-sonnet-4-5", "--api-key", "made-up-2"
    parent = mixed.open("pi", name := fresh("parent"), "-t", "read,bash", *key)
    elsewhere = Shell("bus delegate --host claude --name kid 'a job'")
    assert "your rule --tools read,bash" in result_of(parent, elsewhere)
    model.when(f"> {name} job", replying(f"{name} done"))
    wider = f"bus delegate --host pi --name {name}-kid --headless '{name} job' -- -t read,write"
    model.when(prompt := fresh("delegate"), Shell(wider))
    parent.say(prompt)
    assert tools_of(parent.request(f"> {name} job")) == {"read", "bus_reply"}
    wait_until(lambda: any(m.body.startswith(f"{name} done") for m in mixed.log(limit=20)))
    records = (mixed.home / ".local/state/bus/sessions").glob("*/*")
    assert not any("made-up-2" in path.read_text() for path in records if not path.suffix)


def test_a_child_lacks_the_tools_that_its_parents_settings_leave_out(mixed, model, configured):
    env = configured(defaultTools=["read", "bash"])
    parent = mixed.open("pi", name := fresh("parent"), env=env)
    elsewhere = Shell("bus delegate --host claude --name kid 'a job'")
    assert "your rule --exclude-tools edit,write" in result_of(parent, elsewhere)
    model.when(f"> {name} job", replying(f"{name} done"))
    wider = f"bus delegate --host pi --name {name}-kid --headless '{name} job' -- -t +write"
    model.when(prompt := fresh("delegate"), Shell(wider))
    parent.say(prompt)
    assert tools_of(parent.request(f"> {name} job")) == {"read", "bash", "bus_send", "bus_reply"}
    wait_until(lambda: any(m.body.startswith(f"{name} done") for m in mixed.log(limit=20)))


def test_a_child_is_trusted_in_a_worktree_only_if_its_project_is(mixed, model, configured, root):
    env, project = configured(), Path(root, "guarded").resolve()
    (project / ".pi").mkdir(parents=True)
    (project / ".pi/APPEND_SYSTEM.md").write_text("the project's own rule")
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a"
    assert mixed.run("sh", "-c", commit, cwd=project).returncode == 0
    stuck = delegate(mixed, "a job", "--close", cwd=project, env=env)
    assert "whether to trust the folder" in outcome_of(mixed, stuck)["body"]
    write(Path(root, "agent/trust.json"), {str(project): True})
    model.when("> in a worktree", replying("trusted"))
    job = delegate(mixed, "in a worktree", "--worktree", "--close", cwd=project, env=env)
    assert outcome_of(mixed, job)["body"].startswith("trusted")
    assert "the project's own rule" in json.dumps(model.requests[-1].body["system"])


def test_a_childs_sender_hears_of_another_extensions_dialog(mixed, model, configured):
    guard = "pi.on('tool_call', async (_, ctx) => void await ctx.ui.confirm('Really run it?', ''))"
    model.when("> guarded job", Shell("true"))
    job = delegate(mixed, "guarded job", "--close", env=configured(guard))
    wait_until(lambda: any("Really run it?" in m.body for m in mixed.log(limit=9)), "a notice", 60)
    assert mixed.agent(mixed.show(job["id"]).to_name).activity == "blocked"
    mixed.bus("cancel", job["id"])


def test_a_cost_cap_stops_the_next_request(mixed, model):
    model.tokens, since = 50_000, time.time()
    model.when("", Shell("true"))
    outcome = outcome_of(mixed, delegate(mixed, "spend", "--headless", "--max-cost", "0.01"))
    assert "cap" in outcome["body"] and outcome["report"]["tokens"] == 50_000
    assert len([request for request in model.requests if request.at > since]) == 1


def test_an_outage_that_outlasts_pis_own_retries_spends_no_try(mixed, model, configured):
    env = configured(retry={"enabled": True, "maxRetries": 2, "baseDelayMs": 50})
    failures, has_replied = [ApiError("Overloaded", 529, "overloaded_error")] * 3, threading.Event()

    def reply(request):
        if failures:
            raise failures.pop()
        return "ok" if has_replied.is_set() else has_replied.set() or replying("at last")(request)

    model.when("", reply)
    job = delegate(mixed, "in an outage", "--headless", env=env)
    assert outcome_of(mixed, job)["body"].startswith("at last")
    assert mixed.show(job["id"]).deliveries == 1


def test_an_rpc_session_is_woken_and_a_plain_run_reads_its_mail_and_exits(mixed, model):
    name = fresh("held")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    host = mixed.spawn("pi", "--mode", "rpc", "--name", name, **pipes)
    since = time.time()
    print(json.dumps({"type": "prompt", "message": "/bus"}), file=host.stdin, flush=True)
    model.wait_for_request(lambda _: True, since=since, timeout=60)
    wait_until(lambda: mixed.agent(name).will_wake)
    mixed.wait_until_read(mixed.send(name, "knock"))
    host.stdin.close()
    assert host.wait(30) == 0 and mixed.agent(name).status == "dead"
    later = mixed.send(name, "for later")
    assert mixed.run("pi", "--name", name, "-p", "anything?").stdout == "ok\n"
    assert (mixed.show(later).status, mixed.agent(name).status) == ("done", "dead")


@pytest.mark.parametrize("harm", ["kill", "suspend"])
def test_mail_comes_once_though_the_resident_has_died_or_hangs(mixed, pi, harm):
    harmed = resident(pi)
    getattr(harmed, harm)()
    sent = mixed.send("pi", words := fresh("still here"))
    assert pi.say("anything?").new_text.count(f"> {words}") == 1
    mixed.wait_until_read(sent)
    assert resident(pi) != harmed and mixed.show(sent).deliveries == 1
    pi.arm(), mixed.wait_until_read(mixed.send("pi", "knock"))


def test_a_session_follows_an_upgrade_and_outlasts_the_removal_of_bus(root):
    with closing(MixedLab(root)) as lab:
        installation = Installation(lab).put_current()
        lab.bus("install", "pi", "--json")
        ann = lab.open("pi", "ann").arm()
        first = resident(ann)
        installation.put_current()
        wait_until(lambda: installation.has_loaded(first.pid), "the resident to restart", 60)
        lab.wait_until_read(lab.send("ann", "after the upgrade")), ann.wait_until_idle()
        lab.bus("uninstall", "pi", "--json")
        installation.python.unlink(), first.kill()
        assert "still there?" in ann.say("still there?").new_text
        wait_until(ann.is_ready), ann.press("C-d")
        wait_until(lambda: ann.pane not in lab.tmux("list-panes", "-sF", "#D").split(), "its exit")


def test_reload_takes_up_what_install_has_changed(mixed, configured, root):
    ann = mixed.open("pi", fresh("ann"), env=configured())
    relay = Path(root, "agent/extensions/bus/relay.js")
    relay.write_text(relay.read_text().replace('"-I",', '"-I", "-B",'))
    before = resident(ann)
    ann.type("/reload"), wait_until(lambda: not before.is_running())
    assert "-B" in resident(ann).cmdline()


def test_a_plain_run_answers_the_bus_command(mixed, model):
    assert mixed.run("pi", "-p", "/bus list").stdout == "ok\n"
    assert 'here: "list"' in model.requests[-1].new_text


def test_the_sender_hears_that_a_child_is_not_logged_in(mixed, model, configured, root):
    env = configured() | {"ANTHROPIC_API_KEY": ""}
    write(Path(root, "agent/models.json"), {"providers": {"anthropic": {"baseUrl": model.url}}})
    keyless = "--model", "anthropic/claude-sonnet-4-5"  # Or it would take another host's key.
    job = delegate(mixed, "a job", "--", *keyless, env=env)
    assert "not logged in" in outcome_of(mixed, job)["body"]
    assert mixed.run("pi", *keyless, "-p", "/bus", env=env).stdout == ""
