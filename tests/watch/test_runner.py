"""The shared runner, as hooks start it: trust, recipients, edits, restarts and kills."""

import os
import pty
import sys

import pytest

from bus import trust
from bus.errors import BusError, StoreError
from bus.hosts import shipped
from bus.install import doctor
from bus.watch import monitors
from bus.watch.monitors import runner
from bus.watch.monitors.recipients import Recipients
from tests.support.home import wait_until
from tests.watch.rig import is_running, observed

pytestmark = pytest.mark.usefixtures("detached")

FILES = "{type: file-fingerprint, globs: '*.txt', interval: 0.2s}"


def marking(name):
    return f"{{type: command-poll, command: [touch, {name}], interval: 0.1s}}"


def states(watching):
    return [monitor.state for monitor in watching.monitors().listed()]


def test_a_cloned_monitor_runs_only_once_approved_and_asks_again_when_it_changes(home, watching):
    watching.declare(marking("first"), approved=False)
    ann = home.session("ann")
    asked = watching.wait_for("is not approved", "bus", "ann")
    assert asked.urgency == "quiet" and "bus watch trust" in asked.body
    with pytest.raises(BusError, match="is not approved"):
        watching.monitors().test("m")
    assert "ask your user" in home.refusal("watch", "trust", "--yes", env=ann.env)
    assert "add --yes" in home.refusal("watch", "trust", status=2)
    assert not (home.project / "first").exists()

    assert home.bus("watch", "trust", "--yes")["approved"] == ["m"]
    wait_until((home.project / "first").exists)
    wait_until(lambda: home.show(asked.id).status == "cancelled", "the request to be withdrawn")
    watching.declare(marking("second"), approved=False)
    wait_until(lambda: len(watching.mail("bus", "human")) == 2, "the second request")
    assert "monitors/m.md changed since it was approved" in watching.mail("bus", "human")[1].body
    assert states(watching) == ["unapproved"]
    assert not (home.project / "second").exists()
    assert "watch" not in shipped.MAIL_COMMANDS


def test_an_agent_cannot_approve_by_hiding_its_session(home, watching):
    """The shell plays the host: it starts a session, then runs a command without its variables."""
    watching.declare(marking("ran"), approved=False)
    script = "CLAUDE_CODE_SESSION_ID=s CLAUDE_PID=$$ bus whoami; bus watch trust --yes; exit $?"
    done = home.run("sh", "-c", script)
    assert done.returncode == 1 and "ask your user" in done.stderr


def test_approval_shows_the_file_and_covers_the_scripts_beside_it(home, watching):
    def answer(word):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, word + b"\n")
        asking = home.spawn("bus", "watch", "trust", stdin=terminal, stdout=-1, stderr=-1)
        approved, shown = asking.communicate(timeout=60)
        os.close(keyboard), os.close(terminal)
        assert "touch" in shown and "check.sh" in shown and "\x1b" not in shown
        return approved

    watching.declare(marking("ran"), id="m/MONITOR", body="\x1b[2Jhidden", approved=False)
    watching.write(".claude/monitors/m/check.sh", "true")
    assert '"approved":[]' in answer(b"")
    assert '"approved":["m"]' in answer(b"y")
    assert states(watching) == ["waiting"]
    watching.write(".claude/monitors/m/check.sh", "false")
    [listed] = watching.monitors().listed()
    assert listed.state == "unapproved"
    assert listed.problem == ".claude/monitors/m/check.sh changed since it was approved"
    watching.write(".claude/monitors/m/check.sh", "true")
    assert home.bus("watch", "trust", "--revoke")["revoked"] == ["m"]
    assert states(watching) == ["unapproved"]


@pytest.mark.parametrize(
    ("command", "is_covered"),
    [
        ("[tools/check]", True),
        ("[python3, -u, tools/check]", True),
        ("[sh, -c, 'cd . && ./tools/check | sort']", True),
        ("[./check], cwd: tools", True),
        ("[sh, -c, 'cd tools && ./check|sort']", True),
        ('[sh, -c, "set -e\\n. tools/check"]', True),
        ("[wc, -l, tools/check]", False),
        ("[sort, tools/check]", False),
        ("[timeout, '10', tools/check.sh]", True),
        ("[bash, -o, pipefail, tools/check.sh]", True),
        ("[sh, -c, 'A=1 tools/check.sh>out']", True),
        ("[python, -m, tools.check]", True),
        ("[env, A=1, 'tools/my check']", True),
        ("[sh, -c, 'nice \"tools/my check\"']", True),
        ("[sh, -c, 'nice sh -c \"tools/check.sh 1\"']", True),
        ("[sh, -c, 'nice sh -c \"true; tools/check.sh\"']", True),
        ("[prog, --plugin=tools/check.py]", True),
        ("[sh, -c, 'cat tools/check.sh | wc -l']", False),
        ("[git, log, --, tools/check.py]", False),
    ],
)
def test_approval_covers_the_projects_scripts_that_a_command_starts(watching, command, is_covered):
    monitor = watching.declare(f"{{type: command-poll, command: {command}}}")
    for content in ("true", "false"):  # It arrives, and then it changes.
        for name in ("check", "check.sh", "check.py", "my check"):
            watching.write(f"tools/{name}", content).chmod(0o700 if " " in name else 0o600)
        assert not (is_covered and monitor.is_current)
        assert states(watching) == ["unapproved" if is_covered else "waiting"]
        [monitor] = monitors.validate(str(watching.project))
        trust.approve(monitor.place, monitor.digest)


def test_a_link_or_a_data_file_that_becomes_a_script_is_not_run_unasked(watching):
    (watching.project / "link").symlink_to("target")
    data = watching.write("data", "true")
    by_link, by_data = (
        watching.declare(f"{{type: command-poll, command: [nice, ./{name}]}}", id=name)
        for name in ("link", "data")
    )
    watching.write("data", "false")
    assert by_link.is_current and by_data.is_current
    data.chmod(0o700)
    watching.write("target", "false").chmod(0o700)
    assert not by_link.is_current and not by_data.is_current


def test_an_agent_gets_the_monitors_of_every_folder_above_it_and_of_no_other(home, watching):
    def names_by_monitor():
        with home.api() as bus:
            (recipients := Recipients(bus.store)).refresh()
        ready = [monitor for monitor in declared if monitor.root in recipients.roots]
        names = {home.agent(name).agent_id: name for name in present}
        return [{names[each] for each in recipients.of(monitor, ready)} for monitor in ready]

    def arrive(name, folder):
        folder.mkdir(parents=True, exist_ok=True)
        home.bus("register", "--name", name, "--pid", str(os.getpid()), "--cwd", str(folder))
        present.append(name)

    watching.git("init", "commit --allow-empty -m a", "worktree add nested")
    api, nested, present = home.project / "api", home.project / "nested", []
    declared = [
        watching.declare(FILES),
        watching.declare(FILES, id="inner", root=api),
        watching.declare(FILES, root=nested),
    ]
    arrive("ann", api)
    assert names_by_monitor() == [{"ann"}, {"ann"}]
    assert [monitor.id for monitor in watching.monitors(api).listed()] == ["inner", "m"]
    arrive("bob", home.project)
    arrive("kid", nested / "api")
    assert names_by_monitor() == [{"ann", "bob"}, {"ann", "kid"}, {"kid"}]
    assert len(watching.monitors(nested).listed()) == 1


def test_a_monitor_above_the_checkout_is_approved_only_by_name(home, watching):
    def approved(*ids):
        return [monitor.id for monitor in watching.monitors(inner).unapproved(list(ids))]

    watching.git("init")
    inner = home.project / "api"
    for name, root in {"inner": inner, "top": home.project, "outer": home.root}.items():
        watching.declare(FILES, id=name, root=root, approved=False)
    assert (approved(), approved("outer")) == (["inner", "top"], ["outer"])


def test_events_go_to_the_projects_agents_or_for_user_scope_to_all(home, watching):
    watching.git("init", "commit --allow-empty -m a", "worktree add ../w")
    own = watching.declare(FILES)
    users = watching.declare(FILES, id="u", root=home.home, approved=False)
    watching.declare("{type: nonsense}", id="broken", approved=False)
    watching.declare(FILES, root=home.root / "w", approved=False)
    for name, cwd in {"ann": "project/src", "kid": "w", "far": "elsewhere"}.items():
        (home.root / cwd).mkdir(exist_ok=True)
        home.session(name, cwd=home.root / cwd)
    home.register("script")
    watching.wait_for("broken.md: watch.type: 'nonsense' is not supported", "bus", "ann")
    watching.wait_for_baseline(own)
    watching.wait_for_baseline(users)

    def reached(sender, root):
        watching.write("a.txt", os.urandom(4).hex(), root)
        return {message.to_name for message in watching.mail(sender)}

    wait_until(lambda: reached("monitor:u", home.home) == {"ann", "kid", "far"})
    wait_until(lambda: reached("monitor:m", home.project) == {"ann", "kid"})
    wait_until(lambda: len(watching.runners()) == 1, "one runner to be left")
    assert watching.mail("bus", "kid") == []


def test_what_happened_while_nobody_ran_reaches_the_next_agent_as_a_net_change(home, watching):
    watching.write("a.txt", "0")
    monitor = watching.declare(FILES)
    ann = home.session("ann")
    watching.wait_for_baseline(monitor)
    watching.write("a.txt", "left unread")
    watching.wait_for("left unread", to="ann")
    ann.exit()
    wait_until(lambda: not watching.runners(), "the runner to end")
    for content in "12":
        watching.write("a.txt", content)
    bob = home.session("bob")
    lines = observed(watching.wait_for("2 changes", to="bob"))
    assert lines == ["modified a.txt (2 changes)", "  -0", "  +2"]
    assert "Do the thing." not in bob.tools().context
    assert "Do the thing." in bob.hook("SessionStart", source="compact").context
    assert "> Do the thing." in bob.stop().context
    assert len(watching.mail(to="bob")) == 1 and home.errors() == ""


def test_monitors_added_and_edited_mid_session_take_effect(home, watching):
    ann = home.session("ann")
    assert not watching.runners()
    monitor = watching.declare(FILES, root=home.home, approved=False)
    ann.stop()
    watching.wait_for_baseline(monitor)
    [process] = watching.runners()
    edited = watching.declare(FILES.replace("txt", "log"), root=home.home, body="New words.")
    watching.wait_for_baseline(edited)
    watching.write("a.log", "1", home.home)
    assert "New words." in watching.wait_for("created a.log").body
    assert watching.runners() == [process]
    edited.path.unlink()
    wait_until(lambda: not is_running(process), "the runner to end")


def test_restart_gives_the_runner_a_new_environment_and_room_for_files_but_no_session(
    home, watching
):
    echo = 'echo "$WORD.$CLAUDE_CODE_SESSION_ID."; [ $(ulimit -n) -gt 256 ] || echo too few files'
    monitor = watching.declare(f"{{type: command-poll, command: [sh, -c, '{echo}']}}")
    home.session("ann", env={"WORD": "old"})
    watching.wait_for_baseline(monitor)
    as_on_macos = "ulimit -Sn 256; bus watch restart"
    assert home.run("sh", "-c", as_on_macos, env={"WORD": "new"}).returncode == 0
    assert observed(watching.wait_for("1 change"))[1:] == ["  -old..", "  +new.."]
    wait_until(lambda: len(watching.runners()) == 1)


def test_an_idle_session_still_hears_of_changes_after_its_runner_has_died(home, watching):
    monitor = watching.declare(FILES)
    ann = home.session("ann", armed=True)
    watching.wait_for_baseline(monitor)
    wait_until(lambda: len(watching.runners()) == 1, "one runner to be left")
    [process] = watching.runners()
    process.kill()
    wait_until(lambda: not is_running(process), "the runner to end")
    watching.write("a.txt", "while no runner ran")
    code = "import bus.wake.monitor as m; m.RUNNER_INTERVAL = 0.1; m.main('monitor')"
    nudges = home.lines(sys.executable, "-c", code, env=ann.env)
    assert "created a.txt" in ann.wake(nudges.next()).context


DOOMED_RUNNER = """
import os, sys
from bus.store.database import Store, Transaction
from bus.watch.monitors import baseline, runner

database, query, when = sys.argv[1:]
run, announce, is_doomed = Store.run, Transaction._announce, False

def spied(store, name, /, **values):
    global is_doomed
    changed = run(store, name, **values)
    is_doomed |= name == baseline.SQL[query]
    if is_doomed and when == "before":
        os.kill(os.getpid(), 9)
    return changed

Store.run = spied
Transaction._announce = lambda self: os.kill(os.getpid(), 9) if is_doomed else announce(self)
runner.main(database, "runner")
"""


def test_a_runner_killed_at_each_step_of_an_event_loses_and_repeats_nothing(home, watching):
    ann = home.session("ann")
    watching.write("a.txt", "0")
    with_baseline = watching.declare(FILES)
    ann.stop()
    watching.wait_for_baseline(with_baseline)
    [process] = watching.runners()
    process.kill()
    wait_until(lambda: not is_running(process), "the runner to end")
    watching.write("a.txt", "1")
    for query in ("put_item", "forget_told"):
        for when in ("before", "after"):  # Its commit.
            assert watching.mail() == []
            assert (
                home.run(sys.executable, "-c", DOOMED_RUNNER, home.db, query, when).returncode == -9
            )
    [message] = watching.read()
    assert observed(message) == ["modified a.txt", "  -0", "  +1"]
    watching.write("b.txt", "")
    ann.stop()
    assert observed(watching.wait_for("b.txt")) == ["created b.txt"]
    assert len(watching.mail()) == 2


def test_a_killed_runner_leaves_no_command_behind(home, watching):
    watching.declare("{type: command-poll, command: [sleep, '600']}")
    home.session("ann")
    [process] = wait_until(watching.runners)
    wait_until(lambda: len(process.children()) == 2, "the command and its guard")
    family = process.children()
    process.kill()
    wait_until(lambda: not any(map(is_running, family)), "them to end")


def test_a_runner_outlasts_a_write_that_fails(home, watching, monkeypatch):
    def look(_):
        if not home.errors():
            raise StoreError("the disk is full")
        looks.append("again")
        ann.crash()

    looks, ann = [], home.session("ann")
    watching.declare(FILES)
    monkeypatch.setattr(runner.Runner, "_look", look)
    monkeypatch.setattr(runner, "_POLL_INTERVAL", 0)
    with home.api() as bus:
        runner.Runner(bus.store).run()
    assert "again" in looks and "the disk is full" in home.errors()


def test_trying_a_monitor_shows_what_it_sees_and_stores_nothing(home, watching):
    watching.declare(FILES)
    with pytest.raises(BusError, match=r"m\.md: watch\.globs: no file matches"):
        watching.monitors().test("m")
    watching.write("a.txt", "words")
    trial = home.bus("watch", "test", "m")
    assert trial["items"] == 1 and trial["preview"].endswith("| a.txt\n|   +words")
    assert home.sql("SELECT * FROM monitors") == home.log() == []


def test_doctor_names_the_fix_for_each_monitor_that_does_not_run(home, watching, monkeypatch):
    watching.declare("{type: nonsense}", id="broken", approved=False)
    watching.declare(FILES, id="cloned", approved=False)
    watching.declare("{type: command-poll, command: [no-such-program]}")
    home.session("ann")
    watching.wait_for("m: failing")
    monkeypatch.chdir(home.project)
    broken, cloned, failing = (f for f in doctor.examine() if f.words.startswith("monitor "))
    assert "'nonsense' is not supported" in broken.words and "watch validate" in broken.fix
    assert cloned.fix == "run `bus watch trust cloned`"
    assert "cannot run no-such-program" in failing.words and "watch test m" in failing.fix
