"""`bus install` for Codex and Gemini keeps what the user wrote, and `uninstall` undoes it."""

import json
import sys
import tomllib

import pytest

from bus import install
from bus.assets import path as asset
from bus.errors import BusError
from bus.hosts.shipped import MAIL_COMMANDS

OWN_HOOKS = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo mine"}]}]}}
CONFIGS = {
    "comments": '# mine\nmodel = "o9"  # the best\n\n[tui]\n# quiet\nanimations = false\n',
    "own roots": '[sandbox_workspace_write]\nwritable_roots = [\n  "/a",  # why\n]\n[tui]\nx = 1\n',
    "own table": "[sandbox_workspace_write]  # mine\nnetwork_access = true\n\n[tui]\nx = 1\n",
    "dotted": "sandbox_workspace_write.network_access = true\n\n[tui]\nx = 1\n",
    "inline": 'sandbox_workspace_write = { writable_roots = ["/a"] }\n',
    "crlf": '# mine\r\nmodel = "o9"\r\n',
    "mixed ends": "a = 1\r\nb = 2\n[tui]\r\nx = 1\n\n\n",
    "marked, with no last newline": '\ufeffmodel="o9" # mine',
    "tight": '[sandbox_workspace_write]\nwritable_roots=["/a","/b",]\n[tui]\nx=1\n',
    "padded": '[sandbox_workspace_write]\nwritable_roots = [ "/a" ]\n',
    "no last comma": '[sandbox_workspace_write]\nwritable_roots = [\n\t"/a" # why\n]\n',
    "no roots yet": "[sandbox_workspace_write]\nwritable_roots = [ ]\n",
    "inline without roots": "sandbox_workspace_write = {network_access=true}\n",
    "remarked": '[sandbox_workspace_write]\n  writable_roots  =  ["/a"]  # mine\n',
    "blank": "\n\n",
    "empty": "",
}


def put(home, name, content):
    path = home.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode())
    return path


def files(home):
    paths = (path for path in home.home.rglob("*") if ".bus" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in paths}


def complaints(home, status=0):
    checks = home.bus("doctor", "--json", status=status)["checks"]
    words = (check["words"] for check in checks if check["state"] != "ok")
    return " | ".join(each for each in words if "version is unknown" not in each)


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_codexs_settings_keep_every_comment_and_come_back_byte_for_byte(home, config):
    path = put(home, ".codex/config.toml", config)
    table = put(home, ".codex/hooks.json", "\ufeff" + json.dumps(OWN_HOOKS, indent=4))
    before = files(home)
    install.install("codex")
    installed = path.read_text()
    assert tomllib.loads(installed)["sandbox_workspace_write"]["writable_roots"][0] == str(
        home.db.parent
    )
    assert installed.count("#") == config.count("#")
    assert json.loads(table.read_text())["hooks"]["Stop"][0] == OWN_HOOKS["hooks"]["Stop"][0]
    install.uninstall()
    assert files(home) == before


def test_uninstall_forgets_codexs_trust_in_our_hooks_and_in_no_others(home):
    config, table = put(home, ".codex/config.toml", "a = 1\n"), home.home / ".codex/hooks.json"
    review = '\n[hooks.state."{}:stop:{}:0"]\ntrusted_hash = "sha256:0"\n'
    install.install("codex")
    config.write_text(config.read_text() + "\n[hooks.state]\n" + review.format(table, 0))
    install.uninstall()
    assert config.read_text() == "a = 1\n"

    table.write_text(json.dumps(OWN_HOOKS))
    config.write_text(own := "a = 1\n" + review.format(table, 0))
    install.install("codex")
    config.write_text(config.read_text() + review.format(table, 1))
    install.uninstall()
    assert config.read_text() == own


def test_geminis_sandbox_keeps_its_own_defaults_and_gains_only_the_state_folder(home, monkeypatch):
    put(home, ".gemini/settings.json", '{"security": {"toolSandboxing": true}}')
    put(home, "npm/policies/sandbox-default.toml", "[modes.plan]\nreadonly = true\n\n[commands]\n")
    put(home, "npm/gemini", "").chmod(0o700)
    monkeypatch.setenv("PATH", str(home.home / "npm"))
    before = files(home)
    install.install("gemini")
    policy = tomllib.loads((home.home / ".gemini/policies/sandbox.toml").read_text())
    assert policy["modes"] == {"plan": {"readonly": True}}
    assert policy["commands"]["bus"] == {"allowed_paths": [str(home.db.parent)]}
    install.uninstall()
    assert files(home) == before


def test_install_finds_both_hosts_repeats_safely_and_leaves_nothing_behind(home):
    (home.home / ".codex").mkdir()
    put(home, ".gemini/settings.json", '{\n  // mine\n  "ui": {}\n}\n')
    before = files(home)
    assert install.install(dry_run=True).changes and files(home) == before
    home.bus("install")
    assert install.install().changes == []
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
        f"{bus} {command}" for bus in ("bus", extension / "bus") for command in MAIL_COMMANDS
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
        (".codex/skills/bus/SKILL.md", "about buses", "is not bus's own"),
        (".gemini/extensions/bus/gemini-extension.json", "{}", "is not bus's own"),
        (".gemini/policies/bus.toml", "# mine", "holds your own rules"),
    ],
)
def test_a_file_that_is_broken_or_not_ours_stops_install_before_any_change(
    home, name, content, words
):
    put(home, name, content)
    before = files(home)
    with pytest.raises(BusError, match=words):
        install.install(name[1:].partition("/")[0])
    assert files(home) == before


def test_a_broken_file_of_a_host_that_was_never_set_up_does_not_stop_uninstall(home):
    put(home, ".codex/config.toml", "model = ")
    assert install.uninstall().changes == []


def test_doctor_names_the_settings_that_would_keep_mail_from_a_host(home):
    put(home, ".codex/config.toml", 'sandbox_mode = "read-only"\n[features]\nhooks = false\n')
    off = {"url": "a//b", "hooksConfig": {"enabled": False}, "security": {"toolSandboxing": True}}
    put(home, ".gemini/settings.json", f'\ufeff// "mine\r\n{json.dumps(off)} /* too */')
    assert "Codex does not have the skill" in complaints(home, status=1)
    home.bus("install")
    found = complaints(home, status=1)
    for words in (
        "turns all hooks off",
        "read-only sandbox",
        "turns the hooks off",
        "Gemini's sand",
    ):
        assert words in found


@pytest.mark.parametrize("config", ['model = "o9"\n', None])
@pytest.mark.parametrize("added", ["# soon\n", "\n# old\n# [x]\n\n# the docs\n[docs]\na = 1\n"])
def test_comments_written_under_our_table_outlive_it(home, config, added):
    path = put(home, ".codex/config.toml", config) if config else home.home / ".codex/config.toml"
    install.install("codex")
    path.write_text(path.read_text() + added)
    install.uninstall()
    assert path.read_text().endswith(added.lstrip())
    assert path.read_text().split() == ((config or "") + added).split()


@pytest.mark.parametrize("is_an_upgrade", [False, True])
def test_trust_in_the_users_later_hook_moves_up_with_it(home, monkeypatch, is_an_upgrade):
    install.install("codex")
    config, table = home.home / ".codex/config.toml", home.home / ".codex/hooks.json"
    hooks = json.loads(table.read_text())
    hooks["hooks"]["Stop"] += OWN_HOOKS["hooks"]["Stop"]
    table.write_text(json.dumps(hooks))
    for place, whose in enumerate(["ours", "theirs"]):
        review = f'[hooks.state."{table}:stop:{place}:0"]\ntrusted_hash = "{whose}"\n'
        config.write_text(config.read_text() + review)
    monkeypatch.setattr("sys.executable", "/another/python" if is_an_upgrade else sys.executable)
    install.install("codex") if is_an_upgrade else install.uninstall()
    assert json.loads(table.read_text())["hooks"]["Stop"][:1] == OWN_HOOKS["hooks"]["Stop"]
    reviews = tomllib.loads(config.read_text())["hooks"]["state"]
    assert reviews == {f"{table}:stop:0:0": {"trusted_hash": "theirs"}}


@pytest.mark.parametrize("is_installed_again", [False, True])
def test_uninstall_needs_no_receipt(home, monkeypatch, is_installed_again):
    table = put(home, ".codex/hooks.json", json.dumps(OWN_HOOKS))
    config = put(home, ".codex/config.toml", "a = 1\n")
    settings = put(home, ".claude/settings.json", '{"permissions": {"allow": ["Read"]}}')
    before = [path.read_text() for path in (table, config, settings)]
    install.install()
    (home.home / ".config/bus/installed.json").unlink()
    monkeypatch.setattr("sys.executable", "/another/python")
    if is_installed_again:
        install.install()
    install.uninstall()
    assert [path.read_text().strip() for path in (table, config, settings)] == [
        text.strip() for text in before
    ]


def test_a_hook_table_of_an_odd_shape_does_not_stop_uninstall(home):
    install.install("codex")
    table = put(home, ".codex/hooks.json", '{"hooks": {"Stop": 3}}')
    install.uninstall()
    assert table.read_text() == '{"hooks": {"Stop": 3}}'
