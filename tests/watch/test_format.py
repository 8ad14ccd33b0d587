"""Reading MONITOR.md files, and the rules of globs, cron and diffs."""

import os
from datetime import datetime
from itertools import islice

import pytest

from bus.errors import UsageError
from bus.watch import roots
from bus.watch.monitors import cron, diffs, discovery, globs, parsing, validate

CLEAN = """---
name: no  # Not a boolean in YAML 1.2.
watch:
  type: file-fingerprint
  globs: docs/**
urgency: normal..high
notify:
  strategy: debounce
  settle-for: 120
tags:
---

Read it.

---
  Then *act*.
"""


def test_a_file_gives_its_settings_and_its_body_word_for_word():
    front, body = parsing.parse(CLEAN.encode())
    assert (front.name, front.watch.globs, front.urgency) == ("no", ["docs/**"], ("normal", "high"))
    assert front.notify.settle_for == 120_000
    assert body == "Read it.\n\n---\n  Then *act*."


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\ufeff\r\n  \r\n" + CLEAN.replace("---\n", "--- \n", 2),
        CLEAN.rstrip(),
    ],
)
def test_a_file_as_people_save_it_loads_as_the_clean_one(saved):
    assert parsing.parse(saved.encode()) == parsing.parse(CLEAN.encode())


FILES = "watch: {type: file-fingerprint, globs: a}\n"
API = "watch: {type: api-poll, url: 'http://127.0.0.1', "


@pytest.mark.parametrize(
    ("front", "words"),
    [
        ("", "watch: is missing"),
        ("---\n" + FILES, "between the first two --- lines"),
        ("watch:\n\xa0 type: schedule", "line 3 has a no-break space"),
        ("- a", "front matter: must be a block"),
        ("watch: {globs: a}", "watch.type: is missing"),
        ("watch: {type: webhook}", "watch.type: 'webhook' is not supported; use one of 'file-"),
        ("watch: {type: file-fingerprint, glob: a}", "watch.glob: is not a supported key; did you"),
        ("watch: {type: file-fingerprint, globs: '!a'}", "watch.globs.0: negation"),
        (FILES + "shape: {render: rendered}", "shape: is not a supported key"),
        (FILES + "baseline-strategy: incremental", "baseline-strategy: 'incremental' is not sup"),
        (FILES + "urgency: high..low", "urgency: is not an urgency"),
        (FILES + "notify: {strategy: throttle}", "notify.suppress-for: is missing"),
        (FILES + "notify: {strategy: debounce, settle-for: on}", "notify.settle-for: is not a len"),
        (API + "interval: 0.05s}", "watch.interval: is too short; write 0.1s or more"),
        ("watch: {type: schedule, cron: '61 * * * *'}", "watch.cron: bad minute"),
        ("watch: {type: schedule, cron: '* * * * *', timezone: Mars}", "watch.timezone: is not"),
        ("watch: {type: command-poll, command: ls -l}", "watch.command: is run without a shell"),
        ("watch: {type: command-poll, command: [sleep, 1]}", "watch.command.1: must be text"),
        ("watch: {type: api-poll, url: 'file:///made-up'}", "watch.url: is not a web address"),
        (API + "auth: {type: bearer}}", "watch.auth: needs one token"),
        (API + "change-detection: {composite: {}}}", "change-detection.composite: is not a supp"),
        (
            API + "auth: {token: made-up-1, token: made-up-2}}",
            'line 2: found duplicate key "token"',
        ),
        (API + "auth: {token: *made-up}}", "line 2: aliases are not supported;"),
        ("name: x\nwatch:\n\ttype: schedule", "line 4: "),
        ("tags: [&a [x, x], &b [*a, *a], &c [*b, *b]]", "aliases are not supported"),
        ("watch: " + "[" * 60, "nested too deeply"),
        ("name: !!bool x", "not plain YAML"),
        ("name: !!int ''", "not plain YAML"),
        (r'name: "\UFFFFFFFF"', "not plain YAML"),
        (API + "auth: {type: bearer, token:made-up}}", "watch.auth.token:…: is not a supp"),
        (API + "auth: {type: Bearer made-up}}", "watch.auth.type: 'Bearer …' is not supp"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_refused_by_key_with_a_fix_and_no_value_that_could_be_a_token(front, words):
    with pytest.raises(UsageError) as refusal:
        parsing.parse(f"---\n{front}\n---\n".encode())
    assert words in str(refusal.value)
    assert ";" in str(refusal.value) and "made-up" not in str(refusal.value)


def test_both_layouts_are_found_and_a_bad_file_spoils_only_itself(home, watching):
    folder = home.project / ".claude/monitors"
    for name in ("flat.md", "a/MONITOR.md", "team/b/Monitor.md", "twin.md", "twin/MONITOR.md"):
        watching.write(name, CLEAN, folder)
    for name in ("README.md", "a/notes.md", ".hidden.md", "plain.md"):
        watching.write(name, "Just words.", folder)
    watching.write("wide.md", CLEAN.encode("utf-16"), folder)
    watching.write("large.md", CLEAN + "x" * 70_000, folder)
    os.mkfifo(folder / "pipe.md")
    found = {m.id: (m.problem or "")[:15] for m in discovery.around(str(home.project / "deep/er"))}
    assert found == {
        **dict.fromkeys(["flat", "a", "b"], ""),
        "twin": "another monitor",
        "plain": "has no front ma",
        "wide": "is not UTF-8 te",
        "large": "is over the lim",
        "pipe": "pipe.md is not ",
    }


def test_of_the_hidden_files_beside_a_monitor_only_finders_is_passed_over(home, watching):
    for name in ("MONITOR.md", ".DS_Store", ".profile"):
        watching.write(f".claude/monitors/m/{name}", CLEAN)
    assert [monitor.assets for monitor in discovery.around(str(home.project))] == [(".profile",)]


def test_a_folder_with_only_a_placeholder_starts_no_runner_and_hides_no_monitor(home, watching):
    for name in (".gitkeep", "README.md"):
        watching.write(f"part/.claude/monitors/{name}", "")
    assert roots.of_project(str(home.project / "part")) == []
    watching.write(".claude/monitors/m.md", CLEAN)
    assert roots.of_project(str(home.project / "part")) == [str(home.project)]


def test_what_is_read_before_any_approval_is_bounded(home, watching, monkeypatch):
    monkeypatch.setattr(discovery, "_MOST_FOLDERS", 3)
    for name in "abc":
        watching.write(f".claude/monitors/{name}/MONITOR.md", CLEAN)
    for name in "12":
        watching.write(f".claude/monitors/a/{name}", bytes(5 << 20))
    a, b = discovery.around(str(home.project))
    assert "beside it are over 8 MiB" in a.problem and b.front


def test_a_command_too_long_to_check_for_scripts_is_refused(watching):
    watch = f"{{type: command-poll, command: [sh, -c, {'a ' * 2000}]}}"
    assert "over 2,000 words" in watching.declare(watch, approved=False).problem


def test_validate_names_the_file_and_fails_if_any_is_wrong(home, watching):
    good = watching.write(".claude/monitors/good/MONITOR.md", CLEAN)
    bad = watching.write(".claude/monitors/bad.md", CLEAN.replace("globs", "paths"))
    assert [monitor.problem for monitor in validate(str(good.parent))] == [None]
    done = home.run("bus", "watch", "validate", "--text")
    assert done.returncode == 1
    assert f"{bad}: watch.globs: is missing; add it. watch.paths: is not a supp" in done.stdout
    assert f"{good}: valid" in done.stdout


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("*.md", "a.md", "d/a.md .a.md a.mdx"),
        ("**/*.{ts,tsx}", "a.ts d/e/a.tsx", ".git/a.ts a.js"),
        ("docs/**", "docs/a docs/d/e", "docs docs/.a doc/a"),
        ("docs/", "docs/d/e", "docs"),
        ("./a/**/b/?[0-9]", "a/b/x1 a/b/c/b/x2", "a/b/xx a/x1"),
        (".env*", ".env .env.local", "env"),
        ("caf\xe9/\xe9*", "cafe\u0301/e\u0301a caf\xe9/\xe9a", "cafe/ea"),
        ("../up.md", "../up.md", "up.md"),
        ("a\\b*", "a\\b a\\bc", "ab"),
        ("**/.github/*.yml", ".github/a.yml d/.github/a.yml", ".git/.github/a.yml"),
    ],
)
def test_globs_mean_what_they_do_in_a_shell(pattern, matching, others):
    folder = "/a [b]/*"
    compiled = globs.Globs([pattern], folder)
    names = f"{matching} {others}".split()
    paths = {name: os.path.normpath(f"{folder}/{name}") for name in names}
    assert [name for name in names if compiled.matches(paths[name])] == matching.split()
    assert all(compiled.may_match_below(os.path.dirname(paths[name])) for name in matching.split())


@pytest.mark.parametrize("folder", ["/p/node_modules", "/p/docs/.git", "/p/src/a/b"])
def test_a_walk_stays_out_of_folders_in_which_nothing_can_match(folder):
    assert not globs.Globs(["docs/**", "src/*/*.py", "*.md"], "/p").may_match_below(folder)


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("0 9 * * *", "03-07T00:00-05", ["03-07 09:00 EST", "03-08 09:00 EDT"]),
        ("30 2 * * *", "03-07T12:00-05", ["03-08 03:00 EDT", "03-09 02:30 EDT"]),
        ("30 1 * * *", "11-01T00:00-04", ["11-01 01:30 EDT", "11-02 01:30 EST"]),
        ("30 1 * * *", "11-01T01:10-05", ["11-02 01:30 EST", "11-03 01:30 EST"]),
        ("30 * * * *", "11-01T01:00-04", ["11-01 01:30 EDT", "11-01 01:30 EST"]),
    ],
)
def test_a_clock_change_neither_skips_nor_doubles_a_run(expression, start, expected):
    moment = int(datetime.fromisoformat(f"2026-{start}").timestamp() * 1000)
    coming = islice(cron.after(expression, "America/New_York", moment), 2)
    assert [cron.shown(due, "America/New_York")[9:] for due in coming] == expected


def test_a_diff_finds_the_change_in_one_long_line_and_in_very_many_lines():
    page = "<p>same</p>" * 5000
    assert "+down</b>" in diffs.between(f"{page}<b>up</b>{page}", f"{page}<b>down</b>{page}")
    many = "\n".join(map(str, range(50_000)))
    assert diffs.between(f"a\n{many}\nb", f"c\n{many}\nb!") == ["-a", "-b", "+c", "+b!"]
