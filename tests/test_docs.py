"""The manual's examples run, and its links lead somewhere."""

import json
import plistlib
import re
import sys
import tomllib

import pytest

from bus import Bus, settings
from tests.support.home import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = [
    pytest.param(language, code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(
        re.findall(r"<!-- tested -->\n```(\w+)\n(.*?)```", page.read_text(), re.DOTALL)
    )
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_an_example_runs(home, language, code):
    done = home.run(*{"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}[language], code)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_has_a_target(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", ["link", "work"])
def test_the_launchd_recipe_runs_the_command_of_the_systemd_one(home, name):
    page = (ROOT / f"docs/{name}.md").read_text()
    job = plistlib.loads(re.search(r"```xml\n(.*?)```", page, re.S)[1].encode())
    assert f"~/Library/LaunchAgents/{job['Label']}.plist" in page
    for folder in (".local/bin", "Library/Logs", "project"):
        (home.home / folder).mkdir(parents=True)
    for program, script in {"bus": 'echo "$@" >&2', "caffeinate": 'shift; exec "$@"'}.items():
        (path := home.home / ".local/bin" / program).write_text(f"#!/bin/sh\n{script}")
        path.chmod(0o700)
    assert home.run(*job["ProgramArguments"]).returncode == 0
    [log] = (home.home / "Library/Logs").iterdir()
    words = re.search(r"ExecStart=\S+ (.*)", page)[1].replace("%h", str(home.home)).split()
    assert log.read_text().split() == words
    assert home.run("bus", *words, "--help").returncode == 0  # An unknown option is refused first.


def test_every_method_of_the_api_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    methods = [name for name in dir(Bus) if name[0] != "_" and name not in ("close", "me", "path")]
    assert [name for name in methods if not re.search(rf"[`.]{name}[`(]", manual)] == []


def test_the_package_the_plugin_and_the_changelog_give_one_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    plugin = json.loads((ROOT / "plugin/.claude-plugin/plugin.json").read_text())
    newest = re.search(r"^## (\d.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1]
    assert version == plugin["version"] == newest


def test_the_settings_page_shows_the_defaults(home):
    defaults = settings.load()
    home.configure(
        re.search(r"```toml\n(.*?)```", (ROOT / "docs/settings.md").read_text(), re.S)[1]
    )
    shown = settings.load()
    for name in ("always_wake", "tmux_wake", "notify", "hold_mail", "remind_after", "deny_after"):
        assert getattr(shown, name) == getattr(defaults, name)
    for name in ("turns", "refill", "ceiling"):
        assert getattr(shown.budget, name) == getattr(defaults.budget, name)
        assert getattr(shown.budget, name) == getattr(Bus().me, f"budget_{name}")
