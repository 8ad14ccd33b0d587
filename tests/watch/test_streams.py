"""How a stream starts, is refused and ends, on real commands."""

import os
import signal
import sys

import psutil
import pytest

from bus.errors import BusError
from bus.system.groups import Group
from bus.watch.streams import Streams
from tests.support import tools
from tests.support.home import wait_until
from tests.watch.rig import end_watchers, is_running, observed, watchers
from tests.watch.streaming import add, follow, following, ring, stop, until_the_end

FAMILY = ["sh", "-c", "sleep 600 & echo $!; wait"]


def grandchild(watching):
    return psutil.Process(int(observed(watching.wait_for("1 event", "watch:w"))[0]))


def test_stopping_ends_the_whole_process_group(home, watching, detached):
    add(home, *FAMILY)
    sleeper = grandchild(watching)
    assert "stream w (id 1): sh to human, 1 event" in home.run("bus", "watch", "list").stdout
    assert home.bus("watch", "stop", "w")["stopped"] == "w"
    wait_until(lambda: not is_running(sleeper) and not watchers(home))
    assert len(watching.mail("watch:w")) == 1


def test_a_group_that_ignores_sigterm_is_killed():
    group = Group(["sh", "-c", "trap '' TERM; " + FAMILY[2]], None, os.environ)
    with group.process as process:
        sleeper = psutil.Process(int(process.stdout.readline()))
        group.end(grace=0.1)
    assert process.returncode == -signal.SIGKILL
    wait_until(lambda: not is_running(sleeper))


def test_a_process_left_holding_the_pipe_does_not_keep_the_stream(home, watching, monkeypatch):
    monkeypatch.setattr("bus.watch.streams.feeds._LINGER", 0.1)
    assert follow(home, "sh", "-c", "sleep 600 &", match="a") == "sh exited with status 0"


def test_add_in_the_foreground_does_not_take_standard_input_for_its_source(home):
    words = "watch", "add", "--name", "w", "--foreground"
    assert "say what to watch" in home.refusal(*words, status=2)


def test_the_recipient_is_told_when_somebody_else_stops_its_watch(home, watching):
    home.register("ann")
    with following(home, "sleep", "600", me="ann"):
        stop(home, "W")
    assert "human stopped it" in watching.mail("watch:w", "ann")[0].body


def test_a_timeout_ends_the_command_and_says_so(home, watching):
    before = set(psutil.Process().children())
    follow(home, "sleep", "600", timeout="0.1s")
    assert "its timeout of" in watching.mail("watch:w")[0].body
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_watcher_is_reported_once_and_leaves_no_command_behind(
    home, watching, detached, number
):
    stream = add(home, *FAMILY)
    sleeper = grandchild(watching)
    os.kill(stream.pid, number)
    assert "its watcher was killed" in until_the_end(watching)[1].body
    wait_until(lambda: not is_running(sleeper) and not watchers(home))
    assert len(watching.mail("watch:w")) == 2


def test_a_watcher_killed_along_with_its_guard_is_reported_after_the_next_turn(
    home, watching, detached
):
    ann = home.session("ann")
    add(home, "sleep", "600", me="ann")
    end_watchers(home)
    assert watching.mail("watch:w") == []
    ann.stop()
    assert "its watcher was killed" in until_the_end(watching)[0].body


def test_a_stream_ends_with_its_recipient(home, watching, detached):
    ann = home.session("ann")
    add(home, *FAMILY, to=["ann"])
    sleeper = grandchild(watching)
    ann.crash()
    ring(home)
    assert until_the_end(watching)[1].urgency == "quiet"
    assert not is_running(sleeper)
    with pytest.raises(BusError, match="ann has exited"):
        add(home, "true", to=["ann"])


def test_from_python_one_recipient_may_be_a_string_but_a_command_may_not(home):
    home.register("reviewer")
    follow(home, "echo", "hi", to="reviewer")
    assert {message.to_name for message in home.log()} == {"reviewer"}
    with home.api() as bus, pytest.raises(BusError, match="list of words"):
        Streams(bus.store, bus.me).add("w", "echo hi")


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ([], {}, "say what to watch"),
        (["true"], {"ws": "ws://127.0.0.1"}, "say what to watch"),
        (["no-such-program"], {}, "cannot run no-such-program"),
        (["tail -F log"], {}, "cannot run 'tail ...' as one word"),
        (["echo", "\0"], {}, "cannot run the command"),
        ([], {"ws": "feed"}, "not a WebSocket URL"),
        ([__file__], {}, "check that it is executable"),
        (["true"], {"match": "("}, "not a regular expression"),
        (["true"], {"match": "((a{1000}){1000}){1000}"}, "over 100,000 repeats"),
        (["true"], {"timeout": "soon"}, "timeout 'soon' is not valid"),
        (["true"], {"urgency": "dire"}, "unknown urgency"),
        (["true"], {"name": "a b"}, "try 'a-b'"),
        (["true"], {"to": ["nobody"]}, "no agent 'nobody'"),
    ],
)
def test_a_watch_that_cannot_start_is_refused_and_leaves_nothing(home, command, options, words):
    with pytest.raises(BusError, match=words):
        follow(home, *command, **options)
    assert home.sql("SELECT * FROM streams") == home.log() == []


def test_a_refusal_by_the_detached_watcher_reaches_the_caller_with_its_exit_status(home):
    words = "watch", "add", "--name", "w", "--match", "(", "--", "true"
    assert "not a regular expression" in home.refusal(*words, status=2)


@pytest.mark.linux_only("pid namespaces")
def test_add_is_refused_under_the_first_process_of_codexs_sandbox(home):
    own_pids = "--dev-bind", "/", "/", "--unshare-pid", "--as-pid-1", "--proc", "/proc"
    script = "exec -a codex-linux-sandbox sh -c 'bus watch add --name w -- true; exit $?'"
    done = home.run(tools.need("bwrap"), *own_pids, "bash", "-c", script)
    assert done.returncode == 1 and "with --foreground, as a background task" in done.stderr


def test_a_name_belongs_to_whoever_added_it(home, watching):
    home.register("ann", "bob")
    with following(home, "sleep", "600", me="ann"), following(home, "sleep", "600", me="bob"):
        with pytest.raises(BusError, match="you have a watch named w"):
            follow(home, "true", me="ann")
        with pytest.raises(BusError, match="give its id: 1, 2"):
            stop(home)
        stop(home, me="bob")
        assert home.sql("SELECT id FROM streams") == [(1,)]


def test_none_of_the_watch_libraries_loads_on_the_mail_path_or_for_help(home):
    script = (
        "import sys, bus.drain, bus.api.whole, bus.cli.app as a; a.build(); print(*sys.modules)"
    )
    loaded = set(home.run(sys.executable, "-c", script).stdout.split())
    assert "bus.cli.commands.watch" in loaded
    assert not loaded & {
        "watchfiles",
        "httpx",
        "websockets",
        "cronsim",
        "ruamel",
        "pydantic",
        "regex",
    }
