"""`install`, `uninstall` and `doctor`, for Claude Code."""

import json

import pytest

from bus import cli
from bus.install.shipped import MAIL_COMMANDS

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
    outside_the_state = (p for p in home.home.rglob("*") if p.is_file() and ".bus" not in p.parts)
    return {path: path.read_bytes() for path in outside_the_state}


@pytest.mark.parametrize(("indent", "newline"), [(2, "\n"), (4, "\r\n"), ("\t", "\n")])
def test_install_keeps_settings_in_order_and_uninstall_restores_them(
    home, settings, indent, newline
):
    original = json.dumps(SETTINGS, indent=indent, ensure_ascii=False) + "\n"
    settings.write_bytes(original.replace("\n", newline).encode())
    before = files(home)
    assert home.bus("install", "claude", "--dry-run")["changes"] and files(home) == before
    assert not home.db.exists()
    assert home.bus("install", "claude")["changes"]
    after = json.loads(settings.read_text())
    assert list(after) == [*SETTINGS, "sandbox"]
    assert after["permissions"]["allow"][:3] == ["Read", "Bash(bus list *)", "Bash(bus send *)"]
    assert after["sandbox"] == {"filesystem": {"allowWrite": [str(home.db.parent)]}}
    assert home.bus("install", "claude")["changes"] == []
    home.bus("uninstall")
    assert files(home) == before and home.db.exists()
    assert home.bus("uninstall")["changes"] == []


def test_uninstall_keeps_what_the_user_added_since(home, settings):
    home.bus("install")
    edited = json.loads(settings.read_text())
    edited["sandbox"]["enabled"] = True
    settings.write_text(json.dumps(edited))
    home.bus("uninstall")
    assert json.loads(settings.read_text()) == {"sandbox": {"enabled": True}}


def test_uninstall_leaves_nothing_but_the_mail(home, settings):
    home.bus("install"), home.bus("uninstall")
    assert files(home) == {}


def test_linked_settings_stay_linked_and_a_byte_order_mark_is_read(home, settings):
    dotfile = home.root / "dotfile.json"
    dotfile.write_text("\ufeff\n" + json.dumps(SETTINGS))
    dotfile.chmod(0o640), settings.symlink_to(dotfile)
    home.bus("install")
    assert settings.is_symlink() and dotfile.stat().st_mode & 0o777 == 0o640
    assert json.loads(dotfile.read_text())["zebra"] == SETTINGS["zebra"]


@pytest.mark.parametrize(
    "content",
    ['{"a": 1,}', "// note\n{}", "[]", '{"a": 1, "a": 2}', '{"permissions": {"allow": 1}}'],
)
def test_settings_that_cannot_be_kept_whole_are_refused_untouched(home, settings, content):
    settings.write_text(content)
    before = files(home)
    assert "Nothing was changed" in home.refusal("install")
    assert files(home) == before


def test_somebody_elses_skill_named_bus_is_never_touched(home, settings):
    skill = settings.parent / "skills" / "bus" / "SKILL.md"
    skill.parent.mkdir(parents=True), skill.write_text("timetables")
    assert "another skill" in home.refusal("install")
    home.bus("uninstall")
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


def test_options_go_into_the_users_file_with_its_comments_kept(home, settings):
    home.configure("# mine\n[budget]\nturns = 5 # few\n")
    home.bus("install", "--always-wake"), home.bus("install")
    assert "turns = 5 # few" in (home.home / ".config/bus/config.toml").read_text()
    agent = home.session().info
    assert (agent["armed"], agent["budget"]) == (True, 5)
    home.bus("install", "--no-always-wake")
    assert not home.session().info["armed"]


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
    assert cause in home.run("bus", "doctor").stdout
    home.send("bob", "hi")
    assert "> hi" in bob.prompt().context


def test_settings_saved_on_windows_are_read_and_edits_apply_at_the_next_prompt(home):
    bob = home.session("bob")
    home.configure("\ufeff\r\n[budget]\r\nturns = 7\r\n")
    bob.prompt()
    assert bob.info["budget"] == 7


def test_doctor_follows_each_link_and_names_the_fix(home, settings):
    def report():
        return home.run("bus", "doctor").stdout

    assert "fail Claude Code does not have the plugin\n     fix: run `bus install`" in report()
    home.bus("install")
    bob = home.session("bob", armed=True)
    assert "nothing can wake it" in report()
    bob.monitor()
    assert "bob (0 unread) wakes through its monitor" in report()
    assert home.bus("doctor", "--json")["healthy"]
    table = settings.parent / "skills" / "bus" / "hooks" / "hooks.json"
    table.write_text(table.read_text().replace("bin/python", "bin/gone"))
    assert "out of date" in report() and "fail the installed hook delivers nothing" in report()
    home.bus("install")
    assert home.bus("doctor", "--json")["healthy"]


@pytest.mark.parametrize("database", ["~/bus.db", "{project}/bus.db", "state/bus.db"])
def test_install_never_opens_a_folder_of_other_things_to_the_sandbox(home, settings, database):
    (home.project / "Makefile").touch()
    env = {"BUS_DB": database.format(project=home.project)}
    assert "BUS_DB" in home.refusal("install", env=env, status=2)
    assert files(home) == {}
