"""Settings of the wrong shape are refused, since ignoring them would lift a limit."""

import json

import pytest

from bus.errors import RefusedError
from bus.hosts.claude import rules


@pytest.mark.parametrize("is_inline", [False, True])
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"sandbox": {"filesystem": {"denyRead": [None]}}}, "denyRead is not a list of strings"),
        ({"sandbox": {"filesystem": {"denyWrite": {}}}}, "denyWrite is not a list of strings"),
        ({"permissions": {"deny": "Bash"}}, "permissions.deny is not a list of strings"),
        ({"sandbox": []}, "sandbox is not an object"),
    ],
)
def test_malformed_claude_settings_are_refused_by_key(
    home, monkeypatch, settings, words, is_inline
):
    (path := home.project / ".claude/settings.json").parent.mkdir()
    path.write_text("{}" if is_inline else json.dumps(settings))
    given = ["--settings", json.dumps(settings)] if is_inline else []
    monkeypatch.setenv("CLAUDE_PID", str(home.spawn("sh", "-c", "sleep 600; :", *given).pid))
    monkeypatch.setattr(rules, "_MANAGED", ())
    with pytest.raises(RefusedError, match=words):
        rules.inherited(str(home.home / ".claude"), str(home.project), str(home.root))
