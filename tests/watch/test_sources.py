"""Each source and strategy, on real files, repositories, commands and loopback servers."""

import base64
import json
import os
import shutil
import sys
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
import watchfiles

from bus.errors import BusError
from bus.system import clock
from bus.watch.monitors import cron
from bus.watch.monitors.sources import factory
from bus.watch.monitors.sources.base import Item, Source
from tests.support.home import wait_until
from tests.watch.rig import observed


def files(globs, more=""):
    """The interval is so long that only file events can explain what is noticed."""
    return f"{{type: file-fingerprint, interval: 1d, globs: {globs}, {more}}}"


def api(site, more=""):
    return f"{{type: api-poll, url: '{site.url}/x', interval: 0.03s, {more}}}"


def command(script, more=""):
    return f"{{type: command-poll, command: [sh, -c, '{script}'], interval: 0.03s, {more}}}"


def look(watching, watch):
    source = factory.make(watching.declare(watch), str(watching.home.db), threading.Event())
    try:
        return source.look({})
    finally:
        source.close()


def inotify_instances():
    return sum("inotify" in os.path.realpath(each) for each in Path("/proc/self/fd").glob("*"))


def test_a_change_of_content_is_mailed_with_its_diff_and_a_touch_is_not(watching):
    for name in ("a.md", "same.md", "gone.md", "built/x.md"):
        watching.write(f"docs/{name}", "one\ntwo\n")
    with watching.running(watching.declare(files("'**/*.md'", "ignore: docs/built"))):
        assert watching.mail() == []
        watching.write("docs/same.md", "one\ntwo\n")
        watching.write("docs/built/x.md", "ignored")
        watching.write("docs/a.txt", "not matched")
        watching.write("docs/a.md", "one\n2\n")
        (watching.project / "docs/gone.md").unlink()
        watching.write("docs/new/deep/b.md", b"\0binary")
        message = watching.wait_for("3 changes")
    assert observed(message) == [
        *["modified docs/a.md", "   one", "  -two", "  +2"],
        *["deleted docs/gone.md", "  -one", "  -two"],
        "created docs/new/deep/b.md",
    ]
    assert ".claude/monitors/m.md:\nDo the thing.\n\nObserved" in message.body
    assert message.urgency == "normal"


def test_a_folder_that_comes_goes_and_comes_again_stays_watched(watching):
    with watching.running(watching.declare(files("'out/logs/**'"))):
        watching.write("out/logs/day/a", "1")
        watching.wait_for("created out/logs/day/a")
        watching.read()
        (watching.project / "out/logs/day").rename(watching.project / "away")
        watching.wait_for("deleted out/logs/day/a")
        shutil.rmtree(watching.project / "out")
        watching.write("out/logs/b", "1")
        watching.wait_for("created out/logs/b")
        watching.write("out/logs/c", "1")
        watching.wait_for("created out/logs/c")


def test_links_pipes_and_odd_names_do_not_stop_a_look(home, watching):
    real = watching.write("real/a", "1", home.root).parent
    (watching.project / "notes").symlink_to(real)
    (real / "loop").symlink_to(real)
    (real / "dangling").symlink_to("nowhere")
    os.mkfifo(real / "pipe")
    with watching.running(watching.declare(files("'notes/**'"))):
        watching.write("a", "2", real)
        assert observed(watching.wait_for("modified")) == ["modified notes/a", "  -1", "  +2"]
        watching.write("line\nfeed", "", real)
        assert "| created notes/line\n| feed" in watching.wait_for("feed").body


def test_the_database_is_never_opened_through_a_link(home, watching):
    """Closing it would drop the locks that SQLite holds for this process."""
    home.register("ann")
    watching.write("a.db", "")
    (watching.project / "link.db").symlink_to(home.db)
    assert list(look(watching, files("'*.db'"))) == ["a.db"]
    (watching.project / ".claude/monitors/n.md").symlink_to(home.db)
    assert "not a plain file" in watching.monitors().listed()[1].problem


@pytest.mark.linux_only("file names of any bytes")
def test_a_file_whose_name_is_not_utf8_is_reported(watching):
    with watching.running(watching.declare(files("'*'"))):
        watching.write(os.fsdecode(b"caf\xe9"), "1")
        watching.wait_for(r"created caf\xe9")
        watching.write("later", "1")
        watching.wait_for("created later")


def test_a_file_of_secrets_is_reported_without_its_content(home, watching):
    watching.write(".env.local", "DATABASE=made-up-1")
    with watching.running(watching.declare(files("'.env*'"))):
        watching.write(".env.local", "DATABASE=made-up-2")
        assert observed(watching.wait_for("1 change")) == ["modified .env.local"]
    assert home.sql("SELECT content FROM monitor_items") == [(None,)]


def test_a_secret_that_only_the_next_runner_knows_is_no_change_and_is_hidden(watching, monkeypatch):
    watching.write("conf", "pw = made-up-secret\n")
    monitor = watching.declare("{type: command-poll, command: [cat, conf]}")
    source = partial(factory.make, monitor, str(watching.home.db), threading.Event())
    [(key, before)] = source().look({}).items()
    monkeypatch.setenv("DB_PASSWORD", "made-up-secret")
    assert source().look({key: before.digest}) == {}
    watching.write("conf", "pw = made-up-secret\nmore\n")
    after = source().look({key: before.digest})[key]
    assert source().describe(key, before, after) == [" pw = [redacted]", "+more"]


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [("1\n", "1", "final newline"), ("1\n", "1\r\n", "line endings"), ("1", "1", "a secret")],
)
def test_a_change_that_a_diff_cannot_show_is_explained(before, after, words):
    [line] = Source(1000).describe("a", Item("old", before), Item("new", after))
    assert words in line


def test_a_python_script_that_imports_its_neighbour_keeps_its_approval(watching, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.delenv("PYTHONPYCACHEPREFIX", raising=False)
    watching.write(".claude/monitors/m/helper.py", "")
    script = watching.write(".claude/monitors/m/check.py", "import helper")
    watch = f"{{type: command-poll, command: ['{sys.executable}', '{script}']}}"
    watching.declare(watch, id="m/MONITOR")
    watching.monitors().test("m")
    assert watching.monitors().listed()[0].state == "waiting"


def test_a_folder_that_the_system_refuses_to_watch_is_polled_and_that_is_said_once(
    home, watching, monkeypatch
):
    def over_the_limit(*_, ignore_permission_denied, **options):
        """As the library does: that option hides this error too."""
        if not ignore_permission_denied:
            raise OSError("OS file watch limit reached")
        yield from real(home.root / "tmp", **options)

    real = watchfiles.watch
    monkeypatch.setattr(watchfiles, "watch", over_the_limit)
    with watching.running(watching.declare("{type: file-fingerprint, globs: a, interval: 0.1s}")):
        wait_until(home.errors)
        for content in "12":
            watching.write("a", content)
            watching.wait_for(f"+{content}")
        assert home.errors().count("watch limit reached), so it is polled") == 1
        os.unlink(f"{home.db}-errors.log")


def test_monitors_share_the_systems_watches_and_each_hears_of_its_own_files(watching):
    with ExitStack() as running:
        for number in range(8):
            watching.write(f"{number}/a", "")
            monitor = watching.declare(
                files(f"'{number}/{'*' * (number % 2 + 1)}'"), id=f"m{number}"
            )
            running.enter_context(watching.running(monitor))
        for number in range(8):
            watching.write(f"{number}/b", "")
        for number in range(8):
            message = watching.wait_for("created", f"monitor:m{number}")
            assert observed(message) == [f"created {number}/b"]
        wait_until(lambda: inotify_instances() <= 2, "the earlier watches to close")


def test_json_is_compared_by_meaning_and_text_as_it_is(watching, site):
    site.answer('{"a": 1, "b": [1, 2]}', content_type="application/ld+json; charset=utf-8")
    with watching.running(watching.declare(api(site))):
        site.answer('{"b":[1,2],"a":1.0}', content_type="application/json")
        site.wait_for_looks()
        assert watching.mail() == []
        site.answer('{"b":[1,2],"a":2}', content_type="application/json")
        assert '  + "a": 2,' in observed(watching.wait_for("1 change"))
    with watching.running(watching.declare(api(site, "change-detection: {strategy: text-diff}"))):
        site.answer('{"a":2,"b":[1,2]}', content_type="application/json")
        watching.wait_for('+{"a":2,"b":[1,2]}')


def test_with_status_code_an_error_reply_is_the_change(watching, site):
    more = "method: POST, change-detection: {strategy: status-code}"
    with watching.running(watching.declare(api(site, more))):
        site.answer("other words")
        site.wait_for_looks()
        site.answer("", 503)
        assert observed(watching.wait_for("1 change"))[1:] == ["  -status 200", "  +status 503"]
    assert site.requests[0].command == "POST"


def test_an_error_reply_keeps_the_baseline_and_is_reported_once_as_is_recovery(watching, site):
    with watching.running(watching.declare(api(site))):
        for status in (500, 502):
            site.answer("oops", status)
            site.wait_for_looks()
        site.answer("hello again")
        watching.wait_for("1 change")
    failing, recovered, change = watching.mail()
    assert (failing.subject, recovered.subject) == ("m: failing", "m: recovered")
    assert observed(failing) == [f"{site.url} answered 500 Internal Server Error"]
    assert observed(change)[1:] == ["  -hello", "  +hello again"]


def test_a_later_agent_hears_quietly_of_a_failure_and_nobody_of_one_that_is_over(watching, site):
    with watching.running(monitor := watching.declare(api(site))):
        site.answer("", 500)
        watching.wait_for("500")
        site.answer("", 401)
        site.wait_for_looks()
    with watching.running(monitor, "ann", "bob"):
        assert watching.wait_for("401", to="bob").urgency == "quiet"
    site.answer("hello")
    with watching.running(monitor, "bob", "cy"):
        watching.wait_for("recovered", to="bob")
    assert [message.to_name for message in watching.mail()] == ["ann", "bob", "bob"]


def test_tokens_are_sent_but_never_stored_even_when_echoed(home, watching, site, monkeypatch):
    monkeypatch.setenv("FOR_THE_API", "made-up-bearer\n")
    more = "auth: {type: bearer, token-env: FOR_THE_API}, headers: {X-Api-Key: made-up-header}"
    watch = api(site, more).replace("/x", "/x?access_token=made-up-query")
    with watching.running(watching.declare(watch)):
        site.answer("you sent made-up-bearer, made-up-header and made-up-query")
        watching.wait_for("you sent [redacted], [redacted] and [redacted]")
        site.answer("made-up-bearer is refused", 401)
        watching.wait_for("401")
    headers = site.requests[0].headers
    assert (headers["Authorization"], headers["X-Api-Key"]) == (
        "Bearer made-up-bearer",
        "made-up-header",
    )
    stored = watching.stored()
    assert b"[redacted]" in stored and b"made-up" not in stored


def test_a_redirect_to_another_server_carries_no_credentials(watching, site, other_site):
    more = "auth: {type: basic, username: u, password: made-up}, headers: {X-Plain: made-up}"
    site.answer("", 302, location=other_site.url, set_cookie="session=made-up")
    assert look(watching, api(site, more))[site.url].content == "hello"
    login = base64.b64encode(b"u:made-up").decode()
    assert site.requests[0].headers["Authorization"] == f"Basic {login}"
    assert not {"authorization", "x-plain", "cookie"} & {
        name.lower() for name in other_site.requests[0].headers
    }
    site.answer("", 302, location=f"{other_site.url}/?next=made-up")
    with pytest.raises(BusError, match="another host with a token"):
        look(watching, api(site, more))
    assert len(other_site.requests) == 1


def test_ten_redirects_are_followed_and_the_replys_charset_is_heeded(watching, site):
    site.first_replies = [(b"", 302, {"location": "/again"})] * 10
    site.reply = b"caf\xe9", 200, {"content-type": "text/plain; charset=latin-1"}
    assert look(watching, api(site))[site.url].content == "caf\xe9"


def test_a_poll_that_cannot_be_made_names_the_cause(watching, site):
    with pytest.raises(BusError, match="token-env names is not set"):
        look(watching, api(site, "auth: {type: bearer, token-env: NOT_SET}"))
    with pytest.raises(BusError, match="a character that HTTP bars"):
        look(watching, api(site, r'headers: {X-A: "a\nb"}'))
    site.answer("", 307, location="/again")
    with pytest.raises(BusError, match="redirects over 10 times"):
        look(watching, api(site))
    site.answer("\u8a9e" * (4 << 20))
    with pytest.raises(BusError, match="over 10 MiB"):
        look(watching, api(site))


@pytest.mark.parametrize(
    ("script", "detection", "same", "different", "line"),
    [
        ("cat f", "text-diff", "1", "2", "  +2"),
        ("cat f", "json-diff", " 1.0\n", "[]", "  +[]"),
        ("grep 1 f", "exit-code", "11", "2", "  +exited with status 1"),
    ],
)
def test_a_command_is_compared_by_its_strategy(watching, script, detection, same, different, line):
    looks = watching.write("looks", "")
    watching.write("f", "1")
    watch = command(f"echo >> looks; {script}", f"change-detection: {{strategy: {detection}}}")
    with watching.running(watching.declare(watch)):
        watching.write("f", same)
        before = looks.stat().st_size
        wait_until(lambda: looks.stat().st_size >= before + 2)
        watching.write("f", different)
        assert line in observed(watching.wait_for("1 change"))
    assert len(watching.mail()) == 1


def test_a_collection_is_compared_element_by_element(watching):
    def tasks(*rows):
        listed = [dict(zip(("id", "state", "at"), row, strict=True)) for row in rows]
        watching.write("f", json.dumps({"tasks": listed}))

    tasks((1, "open", 0), (2, "open", 0), (3, "open", 0))
    collection = "{path: $.tasks, key: id, ignore-paths: [at]}"
    more = f"change-detection: {{strategy: json-diff, collection: {collection}}}"
    with watching.running(watching.declare(command("cat f", more))):
        tasks((4, "open", 9), (2, "late", 9), (1, "open", 9))
        lines = observed(watching.wait_for("3 changes"))
    assert [line for line in lines if line[0] != " "] == [
        "modified id 2",
        "deleted id 3",
        "created id 4",
    ]


@pytest.mark.parametrize(
    ("script", "more", "words"),
    [
        ("echo no login >&2; exit 4", "", "exited with status 4\nno login"),
        ("sleep 600", "timeout: 0.2s", "did not finish in time"),
        ("yes", "", "over 10 MiB"),
        ("true", "env: {A=B: c}", "illegal environment variable name"),
        ("true", "cwd: nowhere", "cannot enter .*nowhere: No such file.*; correct `cwd`"),
    ],
)
def test_a_command_that_gives_no_answer_is_a_failure_and_not_a_change(
    watching, script, more, words
):
    with pytest.raises(BusError, match=words):
        look(watching, command(script, more))


def test_json_that_indenting_would_blow_up_is_refused(watching, monkeypatch):
    monkeypatch.setattr("bus.watch.monitors.sources.responses._LAID_OUT", 40_000)
    watching.write("f", "[" * 100 + "1," * 500 + "1" + "]" * 100)
    with pytest.raises(BusError, match="too large and deep"):
        look(watching, command("cat f", "change-detection: {strategy: json-diff}"))


def test_a_schedule_starts_in_silence_and_catches_up_once(home, watching):
    this_hour = time.gmtime().tm_hour
    watch = f"{{type: schedule, cron: '0 {(this_hour + 12) % 24} * * *', label: Stand-up}}"
    with watching.running(monitor := watching.declare(watch)):
        assert watching.mail() == []
    home.sql("UPDATE monitor_items SET digest = ?", str(clock.now() - 3 * 86_400_000))
    with watching.running(monitor):
        assert observed(watching.wait_for("Stand-up"))[0].startswith("due 3 times since ")
    assert len(watching.mail()) == 1


def test_a_schedule_fires_when_its_minute_comes(watching, monkeypatch):
    real = clock.now
    with watching.running(monitor := watching.declare("{type: schedule, cron: '0 0 1 7 *'}")):
        july = next(cron.after("0 0 1 7 *", "UTC", real()))
    ahead = july - real() - 300
    monkeypatch.setattr(clock, "now", lambda: real() + ahead)
    with watching.running(monitor):
        message = watching.wait_for("-07-01 00:00 UTC")
    assert message.ts >= july
