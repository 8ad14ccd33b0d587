"""What hosts write: transcripts, screens and settings."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bus import BusError, hosts, install
from bus.config_files import json_toml
from bus.fast import json as fast_json
from bus.hosts.claude import rules, transcript
from bus.hosts.codex import transcript as rollout
from bus.hosts.gemini import transcript as gemini_transcript
from bus.hosts.transcripts import lines_backwards, rows_since
from tests.fuzz.inputs import SIGNS, mangled, or_refusal, trees


def test_a_transcript_gives_a_verdict_or_none(home):
    keys = st.sampled_from(
        ["parentUuid", "uuid", "type", "timestamp", "attachment", "message", "content", "text"]
    )
    words = st.sampled_from([None, "a", "assistant", "user", "hook_additional_context", "2999"])
    rows = st.dictionaries(keys, trees(keys, words), min_size=3).map(json.dumps)
    path = home.root / "transcript"

    @given(st.lists(rows | st.text(), max_size=5))
    def fuzz(lines):
        path.write_bytes(content := "\n".join(lines).encode())
        assert list(lines_backwards(str(path))) == content.split(b"\n")[:-1][::-1]
        verdicts = (None, "answered", "present", "missed", "absent")
        assert transcript.check(str(path), "mark", 0) in verdicts
        transcript.last_words(str(path)), transcript.users_output(str(path), 2000)
        transcript.was_rewound(str(path))
        rows_since(str(path), 0, rollout.row), rows_since(str(path), 0, gemini_transcript.row)
        gemini_transcript.error_at_end(str(path)), gemini_transcript.has_summary(str(path), 2000)

    fuzz()


@given(
    st.lists(st.text("─\u276f \xa0x", max_size=6), max_size=4),
    st.integers(-3, 9),
    st.integers(0, 5),
)
def test_no_screen_passes_for_an_empty_prompt_unless_the_cursors_line_is_one(screen, column, row):
    for name in hosts.MARKERS:
        if hosts.get(name).is_at_empty_prompt(screen, column, row):
            assert "x" not in screen[row]


def test_a_codex_rollout_gives_a_mode_or_a_refusal(home):
    everything = {"path": {"type": "special", "value": {"kind": "root"}}, "access": "read"}
    turn = {"approval_policy": "never", "sandbox_policy": {"type": "workspace-write"}, "cwd": "/"}
    turn |= {"permission_profile": {"file_system": {"entries": [everything]}}}
    path = home.root / "sessions/1/2/3/rollout-0-thread.jsonl"
    path.parent.mkdir(parents=True)

    @given(mangled(turn))
    def fuzz(payload):
        path.write_text(fast_json.dumps({"type": "turn_context", "payload": payload}) + "\n")
        mode = or_refusal(rollout.permission, str(path))
        assert mode in (None, "plan", "default")

    fuzz()


CLAUDE = {"permissions": {"allow": ["Read"], "deny": ["Edit(./a)"]}, "enabledPlugins": {"a": True}}
CLAUDE |= {"sandbox": {"filesystem": {"allowWrite": ["/a"], "denyRead": ["/b"]}}}
HOST_FILES = {
    ".claude/settings.json": CLAUDE,
    ".codex/hooks.json": {"hooks": {"Stop": [{"hooks": [{"command": "true"}]}]}},
    ".gemini/settings.json": {
        "hooksConfig": {"disabled": ["a"]},
        "security": {"toolSandboxing": True},
        "tools": {"sandboxAllowedPaths": ["/a"], "exclude": ["a"]},
        "policyPaths": ["a"],
    },
}


@pytest.mark.parametrize("name", HOST_FILES)
def test_a_hosts_settings_are_edited_or_refused(home, name):
    (path := home.home / name).parent.mkdir()

    @given(mangled(HOST_FILES[name]))
    def fuzz(document):
        path.write_text(json.dumps(document))
        plan = or_refusal(lambda: install.install(path.parent.name[1:], dry_run=True))
        assert plan is None or plan.changes

    fuzz()


@pytest.mark.parametrize("host", ["claude", "gemini"])
def test_a_projects_permissions_are_understood_or_refused(home, monkeypatch, host):
    monkeypatch.setenv("CLAUDE_PID", str(home.spawn("sleep", "3600").pid))
    monkeypatch.setattr("bus.hosts.claude.rules._MANAGED", ())
    monkeypatch.setattr("bus.hosts.gemini.rules._SYSTEM", ())
    (path := home.project / f".{host}" / "settings.json").parent.mkdir()

    @given(mangled(HOST_FILES[f".{host}/settings.json"]))
    def fuzz(document):
        path.write_text(json.dumps(document).replace("/", "_"))  # No path leaves the project.
        denials = or_refusal(
            lambda: hosts.get(host).permissions.denials(str(home.project), of_caller=False)
        )
        assert all(isinstance(denial, str) for denial in denials or ())
        or_refusal(
            rules.inherited,
            str(home.home / ".claude"),
            str(home.project),
            str(home.root),
        )

    fuzz()


@pytest.mark.parametrize("paths", [[None], [1], "secrets", {"secrets": 1}])
def test_hidden_paths_that_are_not_a_list_of_text_are_refused(home, monkeypatch, paths):
    monkeypatch.setenv("CLAUDE_PID", str(home.spawn("sleep", "3600").pid))
    monkeypatch.setattr("bus.hosts.claude.rules._MANAGED", ())
    (path := home.project / ".claude/settings.json").parent.mkdir()
    path.write_text(json.dumps({"sandbox": {"filesystem": {"denyRead": paths}}}))
    with pytest.raises(BusError, match="cannot read the permissions"):
        rules.inherited(str(home.home / ".claude"), str(home.project), str(home.root))


@given(st.lists(st.sampled_from(['"a"', "'b,]'", ",", " ", "\n", "# c, ]\n"]), max_size=6), SIGNS)
def test_toml_comes_back_as_it_was_written(pieces, root):
    original = f"[box]  # Mine.\nroots = [{''.join(pieces)}]\nlast = 1\n"
    if document := or_refusal(json_toml.parse, Path("a.toml"), original):
        document.add(["box", "roots"], None, root)
        added = tomllib.loads(document.text())["box"]["roots"]
        assert added == [root, *tomllib.loads(original)["box"]["roots"]]
        document = json_toml.parse(Path("a.toml"), document.text())
        document.remove(["box", "roots", 0])
        assert document.text() == original
