"""The parsers that bus has of its own: any input gives a result or a `BusError`, never a crash."""

import itertools
import json
import re
import tempfile
import tomllib
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import tomlkit
from hypothesis import example, given
from hypothesis import strategies as st

from bus import BusError, Draft, hosts, install, reservations, text
from bus import settings as user_settings
from bus.agents import locations, registry
from bus.cli import envelopes
from bus.cli.commands import send
from bus.config_files import json_toml
from bus.fast import json as fast_json
from bus.hosts.claude import permissions, transcript
from bus.hosts.codex import transcript as rollout
from bus.hosts.gemini import transcript as gemini_transcript
from bus.hosts.transcripts import lines_backwards, rows_since
from bus.link import credentials, protocol
from bus.watch import redaction, subprocesses
from bus.watch.monitors import definition, diffs, globs, schema
from bus.watch.monitors.sources import responses
from bus.workers import project

NUMBERS = st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False)


def trees(keys, leaves):
    return st.recursive(
        leaves | st.booleans() | NUMBERS | st.text(max_size=8),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
        max_leaves=10,
    )


SIGNS = st.text("*?[]{},.!^-/~$@:#%\\'\"\0\n a1é", max_size=10)
ANYTHING = trees(SIGNS, st.none() | SIGNS)


def mangled(document):
    """A good document with one part replaced, which gets further into a parser than noise does."""
    if isinstance(document, dict):
        parts = [mangled(v).map(lambda new, k=k: document | {k: new}) for k, v in document.items()]
    elif isinstance(document, list):
        parts = [mangled(document[-1]).map(lambda new: [*document[:-1], new])]
    else:
        parts = [SIGNS.map(lambda signs: f"{document}{signs}"), SIGNS]
    return st.one_of(*parts, ANYTHING)


def or_refusal(function, *arguments):
    try:
        return function(*arguments)
    except BusError as error:
        assert re.search(";|must be|write|say ", str(error)), "it names no next step"
        return None


@given(st.text() | st.lists(st.sampled_from([*"-+ 09_.eEsmhdSw", "inf", "nan"])).map("".join))
def test_a_duration_is_a_length_or_is_refused(words):
    length = or_refusal(text.milliseconds, words)
    assert length is None or 0 <= length <= 3650 * 86_400_000


@given(st.text())
def test_a_title_gives_a_valid_name_or_none(title):
    name = registry.slug(title)
    if name and name.casefold() not in registry.RESERVED:
        assert registry.check_name(name) == name


@given(trees(st.text(max_size=4), st.none() | st.text()))
def test_json_through_sqlite_agrees_with_the_standard_library(value):
    assert json.loads(fast_json.dumps(value)) == value == fast_json.loads(json.dumps(value))
    assert len(fast_json.dumps(value).splitlines()) == 1


@given(st.lists(st.text("/*?.~ab\0 ", max_size=12), min_size=2, max_size=2))
def test_reservations_overlap_symmetrically_or_are_refused(pair):
    first, second = (
        or_refusal(lambda w: reservations.patterns_of([w])[0], words) for words in pair
    )
    if first and second:
        assert reservations.overlap(first, second) == reservations.overlap(second, first)
        assert reservations.overlap(first, first)


def test_an_envelope_is_sent_or_refused(home):
    letter = {"to": "human", "body": "hi", "kind": "request", "subject": "s", "reply-to": 1}
    job = {"queue": "q", "body": "hi", "ttl": "5m", "tries": 2, "priority": 1}
    job |= {"after": [2]}
    objects = mangled(letter) | mangled(job) | st.just(job)
    lines = st.lists(objects.map(json.dumps), max_size=3)
    contents = st.binary() | lines.map("\r\n".join).map(str.encode)
    path = home.project / "envelope"

    def send_all():
        orders = envelopes.read(str(path), send.send, None)
        return bus.post_many(map(send._draft, orders.values()))

    @given(contents)
    def fuzz(content):
        path.write_bytes(content)
        before = bus.last_id()
        sent = or_refusal(send_all)
        assert bus.last_id() - before == len(sent or ())

    with home.api() as bus:
        bus.send("human", "something to reply to"), bus.enqueue("q", "something to come after")
        fuzz()


def test_a_plan_is_refused_whole_or_can_be_worked_to_its_end_in_order(home):
    names = st.sampled_from("abcde")
    lines = st.lists(st.tuples(names, st.lists(names, max_size=2)), min_size=1, max_size=6)
    runs = itertools.count()

    @given(lines)
    @example([("a", ["b", "c"]), ("b", ["c"]), ("c", [])])
    def fuzz(plan):
        queue, before = f"q{next(runs)}", bus.last_id()
        drafts = [Draft(queue=queue, body=key, key=key, after=after) for key, after in plan]
        if not (ids := or_refusal(bus.post_many, drafts)):
            assert bus.last_id() == before
            return
        done = set()
        while batch := bus.claim(queue, limit=9):
            ready = {job.body for job in batch}
            assert all(done.issuperset(after) for key, after in plan if key in ready)
            done |= ready
            bus.ack(*batch)
        assert {job.status for job in bus.stored(ids)} == {"done"}

    with home.api() as bus:
        fuzz()


def test_a_projects_settings_are_read_or_refused(home):
    chosen = {"setup": "npm ci", "check_timeout": "5m", "checks": {"test": "make test"}}
    tables = mangled(chosen).filter(
        lambda table: isinstance(table, dict) and "None" not in str(table)
    )
    odd = st.sampled_from(["check_timeout = 1979-05-27", "check_timeout = nan", "[[checks]]"])

    @given((tables.map(tomlkit.dumps) | odd | st.text()).map(str.encode) | st.binary())
    def fuzz(content):
        (home.project / project.SETTINGS).write_bytes(content)
        file = or_refusal(project.read, str(home.project), project.SETTINGS)
        if file and (found := or_refusal(project.settings_in, file)):
            assert text.milliseconds(found.check_timeout) > 0
            for command in [*found.checks.values(), *[found.setup] * (found.setup is not None)]:
                assert command.strip() and "\0" not in command

    fuzz()


def test_a_settings_file_is_read_or_refused(home):
    budget = {"turns": 1, "refill": "2m", "ceiling": 3}
    chosen = {"always_wake": True, "notify": ["a"], "budget": budget | {"agents": {"ann": budget}}}
    tables = mangled(chosen).filter(
        lambda table: isinstance(table, dict) and "None" not in str(table)
    )

    @given(tables.map(tomlkit.dumps) | st.text())
    def fuzz(content):
        home.configure(content)
        if loaded := or_refusal(user_settings.load):
            assert loaded.budget.refill > 0 and loaded.budget.turns >= 0

    fuzz()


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
    monkeypatch.setattr("bus.hosts.claude.permissions._MANAGED", ())
    monkeypatch.setattr("bus.hosts.gemini.permissions._SYSTEM", ())
    (path := home.project / f".{host}" / "settings.json").parent.mkdir()

    @given(mangled(HOST_FILES[f".{host}/settings.json"]))
    def fuzz(document):
        path.write_text(json.dumps(document).replace("/", "_"))  # No path leaves the project.
        denials = or_refusal(lambda: hosts.get(host).denials(str(home.project), of_caller=False))
        assert all(isinstance(denial, str) for denial in denials or ())
        or_refusal(
            permissions.inherited,
            str(home.home / ".claude"),
            str(home.project),
            str(home.root),
        )

    fuzz()


@pytest.mark.parametrize("paths", [[None], [1], "secrets", {"secrets": 1}])
def test_hidden_paths_that_are_not_a_list_of_text_are_refused(home, monkeypatch, paths):
    monkeypatch.setenv("CLAUDE_PID", str(home.spawn("sleep", "3600").pid))
    monkeypatch.setattr("bus.hosts.claude.permissions._MANAGED", ())
    (path := home.project / ".claude/settings.json").parent.mkdir()
    path.write_text(json.dumps({"sandbox": {"filesystem": {"denyRead": paths}}}))
    with pytest.raises(BusError, match="cannot read the permissions"):
        permissions.inherited(str(home.home / ".claude"), str(home.project), str(home.root))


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


def test_an_address_reaches_a_mailbox_or_is_refused(home):
    words = st.lists(st.sampled_from(["@", "ann", "all", "claude-", "queue:"]) | SIGNS, max_size=3)

    @given(words.map("".join))
    def fuzz(address):
        sent = or_refusal(bus.send, address, "hello")
        assert sent is None or sent.to_name == "ann"

    home.register("ann")
    with home.api() as bus:
        fuzz()


@given(st.from_regex(r"[a-z]{1,5}\.org", fullmatch=True), st.text("ab-_/", min_size=1), SIGNS)
def test_the_spellings_of_a_git_remote_agree(host, path, noise):
    spellings = ["git@{}:x{}y.git", "https://{}/x{}y/", "ssh://git@{}:22/x{}y.git"]
    assert len({locations._repository(each.format(host, path)) for each in spellings}) == 1
    locations._repository(noise.replace("\0", ""))


WATCHES = [
    {"type": "file-fingerprint", "globs": ["a/*"], "cwd": "a", "interval": "1s"},
    {"type": "api-poll", "url": "http://a", "auth": {"type": "bearer", "token-env": "A"}},
    {"type": "command-poll", "command": ["sh", "a"], "cwd": "~", "env": {"A": "a"}},
    {"type": "schedule", "cron": "0 9 * * 1", "timezone": "UTC"},
]


def test_a_monitor_file_is_read_or_has_a_problem(home):
    notify = {"strategy": "rollup", "window": "0 9 * * 1"}
    fronts = st.one_of(*(mangled({"watch": watch}) for watch in WATCHES))
    fronts |= mangled({"watch": WATCHES[0], "urgency": "low", "notify": notify})
    contents = (fronts.map(json.dumps) | SIGNS).map("---\n{}\n---\nDo it.".format).map(str.encode)
    path = home.project / "m.md"

    @given(contents | st.binary())
    def fuzz(content):
        path.write_bytes(content)
        monitor = definition.load(path, str(home.project))
        assert bool(monitor.front) != bool(monitor.problem)
        assert "\n" not in (monitor.problem or "")

    fuzz()


@given(SIGNS.filter(lambda pattern: "\0" not in pattern), st.text("ab.[*", min_size=1, max_size=4))
def test_a_glob_is_refused_or_matches_no_less_beside_another(pattern, name):
    try:
        alone = globs.Globs([globs.check(pattern)], "/top")
    except ValueError as error:
        assert ";" in str(error)
        return
    both = globs.Globs([pattern, "a*"], "/top")
    is_matched = alone.matches(f"/top/{name}") or name.startswith("a")
    assert both.matches(f"/top/{name}") == is_matched


@given(mangled({"tasks": [{"id": 1, "age": 2}], "at": 3}))
def test_a_json_reply_is_the_same_however_it_is_spaced_or_ordered(document):
    collection = {"path": "$.tasks", "key": "id", "ignore-paths": ["age"]}
    for more in ({"ignore-paths": ["at.x"]}, {"collection": collection}):
        detection = schema.Detection.model_validate({"strategy": "json-diff"} | more)
        spellings = json.dumps(document), json.dumps(document, indent=1, sort_keys=True)
        one, other = (or_refusal(responses.items, "k", s, True, detection, str) for s in spellings)
        assert one == other


@given(*[st.lists(st.sampled_from(["a", "b", "", "--", "@@", "++ c"]), max_size=8)] * 2)
def test_a_diff_accounts_for_every_line_that_came_or_went(old, new):
    lines = diffs.between(*("".join(f"{line}\n" for line in side) for side in (old, new)))
    come, gone = ([line[1:] for line in lines if line[0] == sign] for sign in "+-")
    assert sorted(old + come) == sorted(new + gone) and bool(lines) == (old != new)


@given(
    st.lists(st.sampled_from([b"\n", b"\r\n", b"\x1b[1m", "é".encode()]) | st.binary(max_size=3))
)
def test_a_streams_lines_are_the_same_wherever_a_read_ends(pieces):
    def lines(padding):
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(padding + b"".join(pieces)), file.seek(0)
            return [line for read in subprocesses.lines_of(file.fileno()) for line in read]

    assert lines(b"\n") == lines(b" " * (subprocesses.LONGEST_READ - 6) + b"\n")


@given(st.from_regex(r"[A-Za-z0-9_+.-]{8,12}", fullmatch=True), st.lists(SIGNS, max_size=3))
def test_a_secret_in_a_command_is_hidden_among_any_other_words(secret, words):
    for spelling in (["--token", secret], [f"--api-key={secret}"], [f"http://me:{secret}@host"]):
        redact = redaction.Redactor(redaction.in_command([*words, *spelling, *words]))
        assert secret not in redact(f"it said {secret}")


LETTER = {"type": "letter", "id": 1, "sender": "ann", "to": "bob", "body": "hi", "note": "n"}
MARK = {"life": "0" * 16, "packed": 1, "confirmed": 1, "landed": 1, "landed_crc": 1}
PRESENCE = {"version": 1, "life": "0" * 16, "marks": {"a": MARK}, "roster": [["ann", "team"]]}


@given((mangled(LETTER) | mangled(PRESENCE)).map(json.dumps).map(str.encode) | st.binary())
def test_what_another_machine_sends_is_understood_or_malformed(data):
    packet = protocol.Packet("0" * 16, "f" * 16, 1, data)
    assert protocol.parse_packet(packet.encode()) == packet and protocol.parse_packet(data) is None
    with suppress(protocol.MalformedError):
        event = protocol.parse_event(data)
        assert [*map(protocol.parse_event, protocol.encode_events([event]).splitlines())] == [event]
    with suppress(protocol.MalformedError):
        assert protocol.parse_presence(data).version == 1


@given(
    st.sampled_from(["", "nats://", "tls://"]), st.sampled_from(["", "localhost", "[::1]"]), SIGNS
)
def test_only_loopback_is_a_server_that_needs_no_credentials(scheme, host, rest):
    if server := or_refusal(credentials.checked, scheme + host + rest):
        assert urlsplit(server.url).hostname in ("localhost", "::1")
