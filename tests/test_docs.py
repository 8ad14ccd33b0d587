"""The manual's examples run, and its links lead somewhere."""

import re
import sys

import pytest

from bus import Bus, settings
from tests.support.home import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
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


def test_every_method_of_the_api_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    methods = [name for name in dir(Bus) if name[0] != "_" and name not in ("close", "me", "path")]
    assert [name for name in methods if not re.search(rf"[`.]{name}[`(]", manual)] == []


def test_the_settings_page_shows_the_defaults(home):
    defaults = settings.load()
    home.configure(
        re.search(r"```toml\n(.*?)```", (ROOT / "docs/settings.md").read_text(), re.S)[1]
    )
    shown = settings.load()
    for name in ("always_wake", "tmux_wake", "notify", "hold_mail"):
        assert getattr(shown, name) == getattr(defaults, name)
    for name in ("turns", "refill", "ceiling"):
        assert getattr(shown.budget, name) == getattr(defaults.budget, name)
        assert getattr(shown.budget, name) == getattr(Bus().me, f"budget_{name}")
