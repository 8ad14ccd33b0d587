"""`bus install`, for Claude Code, and its edits to the host's settings."""

import json
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bus import cli, install
from bus.config_files import entries
from bus.config_files.plan import Plan
from bus.errors import BusError
from bus.hosts.shipped import MAIL_COMMANDS
from bus.install import doctor
from tests.install.rig import SETTINGS, files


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


def test_only_commands_that_move_mail_are_approved():
    others = {name for names in cli.MODULES.values() for name in names} - set(MAIL_COMMANDS)
    assert others >= {"delegate", "monitor", "install", "uninstall", "doctor", "gc", "init"}
    assert not {"watch", "board", "mcp", "link"} & set(MAIL_COMMANDS)


def test_install_and_doctor_say_that_the_replaced_tool_is_still_enabled(home, settings):
    plugin = "tmux-message-bus@tmux-message-bus"
    settings.write_text(json.dumps({"enabledPlugins": {plugin: True}}))
    assert f"claude plugin disable {plugin}" in " ".join(home.bus("install")["remarks"])
    assert "still enabled" in str(home.bus("doctor", "--json", status=1))


@pytest.mark.parametrize("database", ["~/bus.db", "{project}/bus.db", "state/bus.db"])
def test_install_never_opens_a_folder_of_other_things_to_the_sandbox(home, settings, database):
    (home.project / "Makefile").touch()
    env = {"BUS_DB": database.format(project=home.project)}
    assert "BUS_DB" in home.refusal("install", env=env, status=2)
    assert files(home) == {settings.parent: False}
