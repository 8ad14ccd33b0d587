"""Pi's installer and command line, with no Pi."""

import json
import sys
from pathlib import Path

import pytest

from bus.hosts.pi import flags
from tests.real_hosts.others.test_install import complaints, files, put


def test_it_is_installed_where_pi_looks_and_uninstall_leaves_nothing(home):
    put(home, "elsewhere/settings.json", "{}")
    env, before = {"PI_CODING_AGENT_DIR": "~/elsewhere"}, files(home)
    home.bus("install", "pi", env=env)
    assert (home.home / "elsewhere/extensions/bus/index.js").exists()
    assert not (home.home / ".pi").exists()
    home.bus("uninstall", "pi", env=env)
    assert files(home) == before


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("settings.json", {"extensions": ["-extensions/bus/index.js"]}, "disables"),
        ("settings.json", {"extensions": ["!extensions/**"]}, "disables"),
        ("settings.json", {"extensions": ["!**", "+./extensions/bus/index.js"]}, None),
        ("settings.json", {"extensions": ["!extensions/*.js", "-builtin:mcp"]}, None),
        ("extensions/index.ts", "", "loads only"),
        ("extensions/.gitignore", "bus/\n", "ignores it"),
        ("extensions/.gitignore", "*\n!bus/\n", None),
    ],
)
def test_doctor_names_what_keeps_pi_from_loading_the_extension(home, name, content, complaint):
    home.bus("install", "pi")
    put(home, f".pi/agent/{name}", content if isinstance(content, str) else json.dumps(content))
    assert (complaint or "") in complaints(home, status=int(bool(complaint)))


def test_doctor_fails_if_the_python_that_the_extension_runs_is_gone(home):
    home.bus("install", "pi")
    relay = home.home / ".pi/agent/extensions/bus/relay.js"
    relay.write_text(relay.read_text().replace(sys.executable, "/gone/python"))
    assert "/gone/python, which is gone" in complaints(home, status=1)


def test_a_record_keeps_the_options_that_last_and_no_key_or_prompt(root):
    Path(root, "guard.ts").touch()
    given = "pi --api-key secret -t read -e guard.ts --name -nt -e builtin:mcp hello -- -nbt"
    kept = flags.lasting(given.split(), {"PI_CODING_AGENT_DIR": "/a"}, root)
    extensions = ["--extension", f"{root}/guard.ts", "--extension", "builtin:mcp"]
    assert kept == ["--agent-dir", "/a", "--tools", "read", *extensions]


@pytest.mark.parametrize(
    ("given", "merged"),
    [
        ("--model m", "--model m"),
        ("-t read,bash --tools read,write", "--tools read,bus_reply"),
        ("-t * -t read", "--tools read,bus_reply"),
        ("-t read -t +write", "--tools read,bus_reply"),
        ("-t +grep,-write -xt edit", "--tools +grep --exclude-tools write,edit"),
        ("-nt -t bash", "--tools bus_reply --exclude-tools mcp__*"),
        ("-t ls,mcp__a__* -t ls", "--tools ls,bus_reply --exclude-tools mcp__*"),
    ],
)
def test_a_child_gets_only_the_tools_that_every_selection_allows(given, merged):
    assert flags.of_a_child(given.split()) == merged.split()
