"""`install`, `uninstall` and `doctor`, for Claude Code."""

import itertools
import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bus import cli, install
from bus.config_files import entries
from bus.config_files.plan import Plan
from bus.errors import BusError
from bus.hosts.shipped import MAIL_COMMANDS
from bus.install import doctor
from bus.store import error_log
from tests.support.home import BIN, wait_until

SETTINGS = {
    "zebra": "first, é",
    "permissions": {"deny": ["Bash(rm *)"], "allow": ["Read", "Bash(bus list *)"]},
    "hooks": {},
    "apple": 1.5,
}


@pytest.fixture
def settings(home):
    (home.home / ".claude").mkdir()
    return home.home / ".claude" / "settings.json"


def files(home):
    """Folders too, but not the state folder."""
    paths = (path for path in home.home.rglob("*") if ".bus" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in paths}


def test_install_keeps_settings_in_order_and_uninstall_restores_them(home, settings):
    settings.write_text(json.dumps(SETTINGS, indent=4) + "\n")
    before = files(home)
    assert home.bus("install", "claude", "--dry-run")["changes"] and files(home) == before
    assert not home.db.exists()
    assert home.bus("install", "claude")["changes"]
    after = json.loads(settings.read_text())
    assert settings.read_text() == json.dumps(after, indent=4) + "\n"
    assert list(after) == [*SETTINGS, "sandbox"]
    assert after["permissions"]["allow"][:3] == ["Read", "Bash(bus list *)", "Bash(bus send *)"]
    assert after["sandbox"] == {"filesystem": {"allowWrite": [str(home.db.parent)]}}
    assert install.install("claude").changes == []
    home.bus("uninstall")
    assert files(home) == before and home.db.exists()
    assert install.uninstall().changes == []


SPACE = st.sampled_from(["", "", " ", "\n", "\n  ", "\r\n", "\r\n\t", " \n\n"])
SCALAR = st.sampled_from(
    ["1.50", "1e999", "-0", '"\\u00e9"', '"é],}\\""', '"\\ud83d"', '"one"', "null"]
)


@st.composite
def spelled(draw, brackets, members):
    """A list, or with `members` by key an object, with any space between its parts."""
    if isinstance(members, dict):
        keys = draw(st.lists(st.sampled_from(list(members)), unique=True))
        parts = [f'"{key}"{draw(SPACE)}:{draw(SPACE)}{draw(members[key])}' for key in keys]
    else:
        parts = draw(st.lists(members, max_size=3))
    inside = ",".join(draw(SPACE) + part + draw(SPACE) for part in parts) or draw(SPACE)
    return brackets[0] + inside + brackets[1]


INNER = spelled("{}", {"list": spelled("[]", SCALAR), "x": SCALAR})
OUTER = spelled("{}", {"a": INNER, "list": spelled("[]", INNER), "b": INNER})


@given(st.tuples(st.sampled_from(["", "\ufeff"]), SPACE, OUTER, SPACE).map("".join))
@example(None)
@example("")
@example("\ufeff\r\n")
def test_json_comes_back_byte_for_byte_however_it_was_written(root, original):
    path, plan = Path(root, "absent.json"), Plan()
    plan.write(path, original)
    entries.add(plan, path, {"a.list": ["one", {"two": [2]}], "b.made.list": ["three"]}, "add")
    installed = json.loads(plan.read(path))
    assert installed["a"]["list"][-1] == {"two": [2]} and "one" in installed["a"]["list"]
    assert installed["b"]["made"] == {"list": ["three"]}
    entries.withdraw(plan, path, "withdraw")
    assert plan.read(path) == original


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


def test_an_upgrade_takes_out_what_it_no_longer_wants(home, settings, monkeypatch):
    install.install()
    monkeypatch.setattr("bus.hosts.shipped.MAIL_COMMANDS", ("send", "new"))
    install.install()
    allowed = json.loads(settings.read_text())["permissions"]["allow"]
    assert allowed == ["Bash(bus send *)", "Bash(bus new *)"]
    install.uninstall()
    assert not settings.exists()


def test_settings_that_their_host_saves_during_an_install_are_not_overwritten(home, settings):
    plan = install.install(dry_run=True)
    settings.write_text('{"model": "just chosen"}')
    with pytest.raises(BusError, match="has just been changed"):
        plan.apply_install()
    assert files(home) == {settings.parent: False, settings: b'{"model": "just chosen"}'}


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


def test_linked_settings_stay_linked_and_a_byte_order_mark_is_read(home, settings):
    dotfile = home.root / "dotfile.json"
    dotfile.write_text("\ufeff\n" + json.dumps(SETTINGS))
    dotfile.chmod(0o640), settings.symlink_to(dotfile)
    install.install()
    assert settings.is_symlink() and dotfile.stat().st_mode & 0o777 == 0o640
    assert json.loads(dotfile.read_text())["zebra"] == SETTINGS["zebra"]


@pytest.mark.parametrize(
    "content",
    ['{"a": 1,}', "// note\n{}", "[]", '{"a": 1, "a": 2}', '{"permissions": {"allow": 1}}'],
)
def test_settings_that_cannot_be_kept_whole_are_refused_untouched(home, settings, content):
    settings.write_text(content)
    before = files(home)
    with pytest.raises(BusError, match="Nothing was changed"):
        install.install()
    assert files(home) == before


def test_settings_that_were_moved_to_dotfiles_since_stay_there(home, settings):
    install.install()
    settings.symlink_to(settings.rename(home.root / "dotfile.json"))
    install.uninstall()
    assert settings.is_symlink() and json.loads(settings.read_text()) == {}


def test_read_only_settings_are_left_for_the_user_to_edit(home, settings):
    settings.write_text("{}"), settings.chmod(0o444)
    assert '"Bash(bus send *)"' in home.bus("install")["remarks"][0]
    assert "is read-only" in str(doctor.examine())
    install.uninstall()
    assert files(home) == {settings.parent: False, settings: b"{}"}
    settings.chmod(0o600), install.install(), settings.chmod(0o444)
    before = files(home)
    assert "is read-only" in home.refusal("uninstall") and files(home) == before


def test_a_projects_broken_settings_do_not_stop_install(home, settings):
    (home.project / ".claude").mkdir()
    (home.project / ".claude/settings.local.json").write_text('{"a": 1,}')
    assert "settings.local.json is not valid JSON" in home.bus("install")["remarks"][0]


def test_an_upgrade_removes_the_files_that_it_no_longer_ships_and_no_others(home, settings):
    folder = install.installer("claude").folder
    plan = Plan()
    plan.write_folder(folder, {"hooks/gate.sh": "", "hooks/old.tsx": "old"}, "an earlier release")
    plan.apply_install()
    (folder / "the-hosts-own").touch()
    install.install()
    assert not (folder / "hooks/old.tsx").exists() and (folder / "the-hosts-own").exists()


def test_somebody_elses_skill_named_bus_is_never_touched(home, settings):
    skill = settings.parent / "skills" / "bus" / "SKILL.md"
    skill.parent.mkdir(parents=True), skill.write_text("timetables")
    assert "is not bus's own" in home.refusal("install")
    install.uninstall()
    assert skill.read_text() == "timetables"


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


def test_only_commands_that_move_mail_are_approved():
    others = {name for names in cli.MODULES.values() for name in names} - set(MAIL_COMMANDS)
    assert others >= {"delegate", "monitor", "install", "uninstall", "doctor", "gc", "init"}
    assert not {"watch", "board", "mcp", "link"} & set(MAIL_COMMANDS)


def test_install_and_doctor_say_that_the_replaced_tool_is_still_enabled(home, settings):
    plugin = "tmux-message-bus@tmux-message-bus"
    settings.write_text(json.dumps({"enabledPlugins": {plugin: True}}))
    assert f"claude plugin disable {plugin}" in " ".join(home.bus("install")["remarks"])
    assert "still enabled" in str(home.bus("doctor", "--json", status=1))


def test_options_go_into_the_users_file_with_its_comments_kept(home, settings):
    home.configure("# mine\n[budget]\nturns = 5 # few\n")
    home.bus("install", "--always-wake"), install.install()
    assert "turns = 5 # few" in (home.home / ".config/bus/config.toml").read_text()
    agent = home.session().info
    assert (agent["armed"], agent["budget"]) == (True, 5)
    home.bus("install", "--no-always-wake")
    assert not home.session().info["armed"]
    install.uninstall()
    assert "turns = 5 # few" in (home.home / ".config/bus/config.toml").read_text()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("always_wake = yes", "line 1"),
        ("alwayswake = true", "unknown key alwayswake"),
        ('notify = "say"', "notify must be a list"),
        ("[budget]\nrefill = 'often'", "budget.refill"),
        ("[budget.agents]\nbob = 3", "budget.agents.bob must be a table"),
    ],
)
def test_a_broken_settings_file_is_named_and_mail_still_flows(home, content, cause):
    home.configure(content)
    bob = home.session("bob")
    assert cause in bob.started["systemMessage"]
    assert cause in str(doctor.examine())
    home.send("bob", "hi")
    assert "> hi" in bob.prompt().context


def test_settings_saved_on_windows_are_read_and_edits_apply_at_the_next_prompt(home):
    bob = home.session("bob")
    home.configure("\ufeff\r\n[budget]\r\nturns = 7\r\n")
    bob.prompt()
    assert bob.info["budget"] == 7


def test_settings_in_another_encoding_are_refused_by_name(home):
    home.configure("")
    (home.home / ".config/bus/config.toml").write_text("tmux_wake = true", encoding="utf-16")
    assert "save it as UTF-8" in home.refusal("install", "claude")


def test_doctor_follows_each_link_and_names_the_fix(home, settings):
    def report():
        return home.run("bus", "doctor").stdout

    assert "fail Claude Code does not have the plugin\n     fix: run `bus install`" in report()
    install.install()
    bob = home.session("bob", armed=True)
    assert "nothing can wake it" in report()
    bob.monitor()
    assert "bob (0 unread) wakes through its monitor" in report()
    assert home.bus("doctor", "--json")["healthy"]
    table = settings.parent / "skills" / "bus" / "hooks" / "hooks.json"
    table.write_text(table.read_text().replace("bin/python", "bin/gone"))
    broken = report()
    assert "out of date" in broken and "fail the installed hook delivers nothing" in broken
    install.install()
    assert home.bus("doctor", "--json")["healthy"]


@pytest.mark.parametrize("words", [["install", "claude"], ["doctor"]])
def test_a_command_that_is_not_on_the_path_says_how_to_put_it_there(home, words):
    assert "update-shell" not in home.run("bus", *words).stdout
    assert "update-shell" in home.run(BIN / "bus", *words, env={"PATH": str(home.root)}).stdout


@pytest.mark.parametrize(("version", "is_old"), [("3.2a", True), ("3.3", False), ("3.10", False)])
def test_doctor_warns_of_a_tmux_that_cannot_notify(home, monkeypatch, version, is_old):
    (home.root / "tmux").write_text(f"#!/bin/sh\necho tmux {version}")
    (home.root / "tmux").chmod(0o700)
    monkeypatch.setenv("PATH", str(home.root))
    assert ("3.3 or later" in str(doctor.examine())) == is_old


def test_doctor_tells_a_cause_from_its_fix_though_a_path_has_a_semicolon(home, monkeypatch):
    (database := home.root / "a; b.db").write_text("not a database" * 100)
    monkeypatch.setenv("BUS_DB", str(database))
    found = doctor.examine()[0]
    assert found.words == f"{database} is not a bus database"
    assert found.fix.startswith("move it away")


def test_doctor_names_a_disk_that_has_no_fifos(home, monkeypatch):
    monkeypatch.setattr("os.mkfifo", Mock(side_effect=OSError(95, "Operation not supported")))
    assert "a local disk that has FIFOs" in str(doctor.examine())


def test_a_folder_that_finder_has_shown_is_still_the_databases_own(home, settings, monkeypatch):
    (home.project / ".DS_Store").touch()
    monkeypatch.setenv("BUS_DB", str(home.project / "bus.db"))
    install.install("claude")
    assert str(home.project) in settings.read_text()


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


@pytest.mark.parametrize("database", ["~/bus.db", "{project}/bus.db", "state/bus.db"])
def test_install_never_opens_a_folder_of_other_things_to_the_sandbox(home, settings, database):
    (home.project / "Makefile").touch()
    env = {"BUS_DB": database.format(project=home.project)}
    assert "BUS_DB" in home.refusal("install", env=env, status=2)
    assert files(home) == {settings.parent: False}
