"""`bus install` for Codex and Gemini keeps what the user wrote, and `uninstall` undoes it."""

import json
import tomllib

import pytest

from bus.assets import path as asset
from bus.install import shipped

OWN_HOOKS = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo mine"}]}]}}
CONFIGS = {
    "comments": '# mine\nmodel = "o9"  # the best\n\n[tui]\n# quiet\nanimations = false\n',
    "own roots": '[sandbox_workspace_write]\nwritable_roots = [\n  "/a",  # why\n]\n[tui]\nx = 1\n',
    "own table": "[sandbox_workspace_write]  # mine\nnetwork_access = true\n\n[tui]\nx = 1\n",
    "dotted": "sandbox_workspace_write.network_access = true\n\n[tui]\nx = 1\n",
    "inline": 'sandbox_workspace_write = { writable_roots = ["/a"] }\n',
    "crlf": '# mine\r\nmodel = "o9"\r\n',
    "empty": "",
}


def put(home, name, content):
    path = home.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode())
    return path


def files(home):
    found = (path for path in home.home.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found if home.db.parent not in path.parents}


def complaints(home, status=0):
    checks = home.bus("doctor", "--json", status=status)["checks"]
    return " | ".join(check["words"] for check in checks if check["state"] != "ok")


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_codexs_settings_keep_every_comment_and_come_back_byte_for_byte(home, config):
    path = put(home, ".codex/config.toml", config)
    table = put(home, ".codex/hooks.json", json.dumps(OWN_HOOKS, indent=4))
    before = files(home)
    home.bus("install", "codex")
    installed = path.read_text()
    assert tomllib.loads(installed)["sandbox_workspace_write"]["writable_roots"][-1] == str(
        home.db.parent
    )
    assert installed.count("#") == config.count("#")
    assert json.loads(table.read_text())["hooks"]["Stop"][0] == OWN_HOOKS["hooks"]["Stop"][0]
    home.bus("uninstall")
    assert files(home) == before


def test_install_finds_both_hosts_repeats_safely_and_leaves_nothing_behind(home):
    (home.home / ".codex").mkdir()
    put(home, ".gemini/settings.json", '{\n  // mine\n  "ui": {}\n}\n')
    before = files(home)
    assert home.bus("install", "--dry-run")["changes"] and files(home) == before
    home.bus("install")
    assert home.bus("install")["changes"] == []
    assert complaints(home) == "Codex has not been told to trust and run the hooks"

    with open(asset("plugin/skills/bus/SKILL.md"), encoding="utf-8") as skill:
        commands = [line for line in skill if line.startswith("bus ")]
    extension = home.home / ".gemini/extensions/bus"
    for text in (
        (home.home / ".codex/skills/bus/SKILL.md").read_text(),
        (extension / "skills/bus/SKILL.md").read_text(),
        tomllib.loads((extension / "commands/bus.toml").read_text())["prompt"],
    ):
        assert commands and all(line in text for line in commands) and "$ARGUMENTS" not in text
        assert f"cannot find `bus`, run it as {home.home}" in text

    (rule,) = tomllib.loads((home.home / ".gemini/policies/bus.toml").read_text())["rule"]
    assert rule["commandPrefix"] == [
        f"{bus} {command}"
        for bus in ("bus", extension / "bus")
        for command in shipped.MAIL_COMMANDS
    ]
    for launcher in (home.home / ".codex/skills/bus/bus", extension / "bus"):
        assert '"name":"human"' in home.run(launcher, "whoami", env={"PATH": "/nowhere"}).stdout
    assert not (home.home / ".codex/rules").exists()  # A rule there would lift the sandbox.
    home.bus("uninstall")
    assert files(home) == before


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        (".codex/config.toml", "model = ", "is not valid TOML"),
        (".codex/config.toml", "sandbox_workspace_write = 3", "is not an object"),
        (".codex/skills/bus/SKILL.md", "about buses", "holds another skill"),
        (".gemini/extensions/bus/gemini-extension.json", "{}", "is another extension"),
        (".gemini/policies/bus.toml", "# mine", "holds your own rules"),
    ],
)
def test_a_file_that_is_broken_or_not_ours_stops_install_before_any_change(
    home, name, content, words
):
    put(home, name, content)
    before = files(home)
    assert words in home.refusal("install", name[1:].partition("/")[0])
    assert files(home) == before


def test_a_broken_file_of_a_host_that_was_never_set_up_does_not_stop_uninstall(home):
    put(home, ".codex/config.toml", "model = ")
    assert home.bus("uninstall")["changes"] == []


def test_doctor_names_the_settings_that_would_keep_mail_from_a_host(home):
    put(home, ".codex/config.toml", 'sandbox_mode = "read-only"\n[features]\nhooks = false\n')
    off = {"url": "a//b", "hooksConfig": {"enabled": False}, "security": {"toolSandboxing": True}}
    put(home, ".gemini/settings.json", f'\ufeff// "mine\r\n{json.dumps(off)} /* too */')
    assert "Codex does not have the hooks" in complaints(home, status=1)
    home.bus("install")
    found = complaints(home, status=1)
    for words in (
        "turns all hooks off",
        "read-only sandbox",
        "turns the hooks off",
        "Gemini's sand",
    ):
        assert words in found
