"""`bus uninstall` removes what bus added, and nothing else."""

import itertools
import json
import os
import shutil
import sys
from functools import partial
from unittest.mock import Mock

import pytest

from bus import install
from bus.store import error_log
from tests.install.rig import SETTINGS, files
from tests.support.home import wait_until


def test_uninstall_keeps_what_the_user_added_since(home, settings):
    install.install()
    edited = json.loads(settings.read_text())
    edited["sandbox"]["enabled"] = True
    edited["permissions"]["allow"].append("Read")
    settings.write_text(json.dumps(edited))
    install.uninstall()
    assert (
        settings.read_text() == '{"permissions": {"allow": ["Read"]}, "sandbox": {"enabled": true}}'
    )


def test_the_last_uninstall_leaves_nothing_but_the_mail(home):
    for host in ("claude", "codex", "gemini"):
        install.install(host, tmux_wake=True)
    home.register("ci")
    sent, beside = home.send("ci", "keep me"), home.db.parent
    error_log.write(str(home.db), "an old error")
    (beside / "bus.db-backup").touch()
    install.uninstall("claude"), install.uninstall("gemini")
    assert (beside / "bus.db-signals").exists() and not (home.home / ".claude").exists()
    home.bus("uninstall", "codex")
    assert files(home) == {}
    assert sorted(path.name for path in beside.iterdir()) == ["bus.db", "bus.db-backup"]
    assert home.show(sent).body == "keep me"


def test_uninstall_leaves_the_bells_of_a_bus_that_is_in_use(home, settings):
    install.install()
    with home.api() as bus, bus.store.signals.listen("ci"):
        assert "still in use" in home.bus("uninstall")["remarks"][-1]
        assert bus.store.signals.listeners("ci")
    install.uninstall()
    assert list(home.db.parent.iterdir()) == [home.db]


def test_the_last_uninstall_stops_a_stream_that_would_outlive_it(home, settings):
    install.install()
    watcher = home.spawn(
        "bus", "watch", "add", "--name", "log", "--foreground", "--", "sleep", "99"
    )
    wait_until(lambda: home.sql("SELECT 1 FROM streams"))
    assert "Stopped watching log." in install.uninstall().remarks
    assert watcher.wait(30) == 0


@pytest.mark.parametrize("has_receipt", [True, False])
@pytest.mark.parametrize("host", ["claude", "codex", "gemini"])
def test_uninstall_leaves_the_users_files_in_our_folder(home, host, has_receipt):
    install.install(host)
    folder = install.installer(host).folder
    own = {folder / "notes.md", folder / "hooks" / "mine.sh"}
    for path in own:
        path.parent.mkdir(exist_ok=True), path.write_text("mine")
    if not has_receipt:
        (home.home / ".config/bus/installed.json").unlink()
    for _ in range(2):  # Nor do they stand in the way of the next install.
        install.uninstall()
        assert set(folder.rglob("*")) == {*own, folder / "hooks"}
        install.install(host)


def test_uninstall_leaves_a_skill_that_has_taken_the_place_of_ours(home):
    install.install("codex")
    shutil.rmtree(folder := install.installer("codex").folder)
    folder.mkdir(), (folder / "SKILL.md").write_text("timetables")
    install.uninstall()
    assert (folder / "SKILL.md").read_text() == "timetables"


@pytest.mark.parametrize("order", [("work", "play"), ("play", "work")])
@pytest.mark.parametrize(
    ("host", "variable", "name", "content"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", "settings.json", json.dumps(SETTINGS)),
        ("codex", "CODEX_HOME", "config.toml", "a = 1\n"),
    ],
    ids=["claude", "codex"],
)
def test_config_folders_that_share_their_skills_are_each_uninstalled_whole(
    home, monkeypatch, order, host, variable, name, content
):
    def under(config, command):
        monkeypatch.setenv(variable, str(home.home / config))
        return command(host)

    (home.home / "work/skills").mkdir(parents=True), (home.home / "play").mkdir()
    (home.home / "play/skills").symlink_to("../work/skills")
    for config in order:
        (home.home / config / name).write_text(content)
    before = files(home)
    under("work", install.install), under("play", install.install)
    for _ in range(2):
        assert f"from {home.home / order[1]}" in under(order[0], install.uninstall).remarks[0]
        assert (home.home / order[0] / name).read_text() == content
    assert under(order[1], install.installer).is_installed()
    under(order[1], install.uninstall)
    assert files(home) == before


def test_a_host_whose_folder_was_deleted_keeps_its_receipt_until_its_own_uninstall(home, settings):
    settings.write_text("{}")
    install.install("claude"), install.install("codex")
    shutil.rmtree(settings.parent / "skills")
    install.uninstall("codex"), install.uninstall("claude")
    assert files(home) == {settings.parent: False, settings: b"{}"}


@pytest.mark.parametrize("command", [install.install, install.uninstall])
def test_uninstall_mends_a_run_that_was_killed_at_any_step(home, settings, monkeypatch, command):
    monkeypatch.setattr("os.fsync", Mock())  # Both are slow, and neither is a step.
    monkeypatch.setattr("compileall.compile_dir", Mock())
    settings.write_text(json.dumps(SETTINGS))
    before = files(home)
    for steps in itertools.count():
        if command is install.uninstall:
            install.install("claude")
        if not (child := os.fork()):
            try:
                sys.addaudithook(partial(die_after, itertools.count(steps, -1)))
                command("claude")
            finally:
                os._exit(0)
        was_killed = os.waitpid(child, 0)[1]
        install.install("claude", dry_run=True)  # It would not refuse.
        install.uninstall()
        assert files(home) == before, steps
        if not was_killed:
            break
    assert steps > 10


def die_after(steps_left, event, _):
    if event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir") and not next(steps_left):
        os._exit(1)
