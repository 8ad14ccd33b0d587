"""`install` and `doctor` name a host that is too old, and a policy that would stop bus."""

import base64
import json

import pytest

from bus import install
from bus.install import doctor
from tests.real_hosts.others.test_rules import PUSHED, put
from tests.support import tools
from tests.support.home import BIN

CLAUDE = "etc/claude-code/managed-settings.json"
SKILLS = {"source": "skills-dir"}
HOOKS_OFF = "[features]\nhooks = false\n"
BLOCKS = [
    ("claude", CLAUDE, {"disableAllHooks": True}, "remove disableAllHooks"),
    ("claude", CLAUDE, {"allowManagedHooksOnly": True}, "remove allowManagedHooksOnly"),
    ("claude", CLAUDE, {"strictKnownMarketplaces": []}, f"add {json.dumps(SKILLS)}"),
    ("claude", CLAUDE, {"allowedMarketplaces": [{"source": "npm"}]}, "to allowedMarketplaces"),
    ("claude", CLAUDE, {"blockedMarketplaces": [SKILLS]}, "from blockedMarketplaces"),
    ("claude", CLAUDE, {"strictPluginOnlyCustomization": ["mcp"]}, "remove strictPluginOnly"),
    ("claude", CLAUDE, {"enabledPlugins": {"bus@skills-dir": False}}, "from enabledPlugins"),
    ("claude", CLAUDE, {"enabledPlugins": {"bus@firm": True}}, "remove bus@firm"),
    ("claude", CLAUDE, "{", "fix it"),
    ("claude", "etc/claude-code/managed-settings.d/1.json", {"disableAllHooks": True}, "remove"),
    ("claude", "home/.claude/remote-settings.json", {"disableAllHooks": True}, "administrator"),
    ("claude", f"{PUSHED}/com.anthropic.claudecode.plist", {"disableAllHooks": True}, "remove"),
    ("claude", "project/.claude/settings.local.json", {"disableAllHooks": True}, "remove"),
    ("codex", "etc/codex/requirements.toml", "allow_managed_hooks_only = true", "remove allow_"),
    ("codex", "etc/codex/requirements.toml", HOOKS_OFF, "features.hooks"),
    ("codex", "etc/codex/managed_config.toml", HOOKS_OFF, "features.hooks"),
    ("codex", "etc/codex/config.toml", "features.codex_hooks = false", "features.hooks"),
    ("codex", "project/.codex/config.toml", HOOKS_OFF, "features.hooks"),
    (
        "codex",
        f"{PUSHED}/com.openai.codex.plist",
        {"config_toml_base64": base64.b64encode(HOOKS_OFF.encode()).decode()},
        "features.hooks",
    ),
    ("gemini", "etc/gemini-cli/settings.json", {"hooksConfig": {"enabled": False}}, "enabled"),
    (
        "gemini",
        "etc/gemini-cli/system-defaults.json",
        {"hooksConfig": {"disabled": ["bus"]}},
        "out",
    ),
    ("gemini", "etc/gemini-cli/settings.json", {"security": {"allowedExtensions": ["x"]}}, "Ext"),
    (
        "gemini",
        "home/.gemini/extensions/extension-enablement.json",
        {"bus": {"overrides": ["/*", "!/*"]}},
        "extensions enable bus",
    ),
]


@pytest.fixture(autouse=True)
def machine(home, monkeypatch):
    """The administrator's files are in the home's root. This runs in a repository's subfolder."""
    monkeypatch.setattr("bus.hosts.managed.ROOT", home.root)
    monkeypatch.setattr("compileall.compile_dir", lambda *_, **__: None)
    home.env["PATH"] = f"{home.root / 'bin'}:{home.env['PATH']}"
    monkeypatch.setenv("PATH", str(home.root / "bin"))
    (home.root / "bin").mkdir()
    (home.root / "bin/bus").symlink_to(BIN / "bus")
    for name in (".git", "sub"):
        (home.project / name).mkdir()
    monkeypatch.chdir(home.project / "sub")


def program(home, name, script):
    put(home, name, f"#!/bin/sh\n{script}\n")
    (home.root / name).chmod(0o700)


def found(state):
    return [f"{each.words}; {each.fix}" for each in doctor.examine() if each.state == state]


@pytest.mark.parametrize(("host", "name", "content", "remedy"), BLOCKS)
def test_a_setting_that_stops_bus_is_named_with_its_remedy(home, host, name, content, remedy):
    program(home, f"bin/{host}", "echo 99.0.0")
    put(home, name, content)
    [warning] = install.install(host).remarks
    [failure] = found("fail")
    assert failure in warning
    assert str(home.root / name) in failure and remedy in failure.partition("; ")[2]


def test_a_policy_that_lets_bus_in_or_is_overruled_fails_nothing(home):
    put(home, CLAUDE, {"strictKnownMarketplaces": [], "disableAllHooks": True})
    lifted = {"strictKnownMarketplaces": [SKILLS], "disableAllHooks": False}
    put(home, "etc/claude-code/managed-settings.d/bus.json", lifted)
    put(home, "etc/codex/config.toml", HOOKS_OFF)
    put(home, "home/.codex/config.toml", "features.hooks = true")
    put(home, "etc/gemini-cli/system-defaults.json", {"hooksConfig": {"enabled": False}})
    put(home, "home/.gemini/settings.json", {"hooksConfig": {"enabled": True}})
    enablement = {"bus": {"overrides": ["!/*", f"{home.project}/*"]}}
    put(home, "home/.gemini/extensions/extension-enablement.json", enablement)
    for host in tools.OLDEST:
        install.install(host)
    assert found("fail") == []


@pytest.mark.parametrize(
    ("host", "printed", "version"),
    [
        ("claude", "{} (Claude Code)", "2.1.97"),
        ("codex", "codex-cli {}", "0.143.0"),
        ("gemini", "{}", "0.9.0"),
    ],
)
def test_a_host_that_is_too_old_fails_doctor_and_is_named_by_install(home, host, printed, version):
    package, _, oldest = tools.OLDEST[host].rpartition("@")
    program(home, f"bin/{host}", f"echo '{printed.format(version)}'")
    warning = home.bus("install", host)["remarks"][-1]
    for words in (warning, str(home.bus("doctor", "--json", status=1))):
        assert version in words and f"upgrade it to {oldest} or later" in words and package in words
    program(home, f"bin/{host}", f"echo '{printed.format(oldest)}'")
    assert found("fail") == [] and f"is {oldest}" in str(found("ok"))


@pytest.mark.parametrize("script", ["echo hello", "echo 'needs node 22.0.0'; exit 1", None])
def test_a_version_that_cannot_be_read_is_not_called_ok(home, script):
    if script:
        program(home, "bin/claude", script)
    assert "version is unknown" in install.install("claude").remarks[0]
    assert "version is unknown" in str(found("warn")) and "or later" not in str(found("ok"))


def test_a_host_from_npm_is_not_started_for_its_version(home):
    program(home, "npm/bundle/gemini.js", f": > {home.root}/started")
    put(home, "npm/bundle/package.json", {"type": "module"})
    put(home, "npm/package.json", {"name": "@google/gemini-cli", "version": "0.9.0-preview.1"})
    put(home, "package.json", {"name": "a project", "version": "99.0.0"})
    (home.root / "bin/gemini").symlink_to(home.root / "npm/bundle/gemini.js")
    assert "0.9.0" in install.install("gemini").remarks[0]
    assert not (home.root / "started").exists()


@pytest.mark.parametrize("host", tools.OLDEST)
def test_a_host_is_set_up_checked_and_undone_from_a_deleted_folder(home, host):
    program(home, f"bin/{host}", "echo 99.0.0")
    (home.project / "sub").rmdir()
    install.install(host)
    assert "fail" not in [each.state for each in install.installer(host).examine()]
    assert install.uninstall().changes
