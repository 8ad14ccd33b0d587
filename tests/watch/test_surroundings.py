"""Text in UTF-16, and a shell whose folder was deleted."""

import pytest

from tests.watch.rig import observed
from tests.watch.streaming import follow, until_the_end

LOG = "fine\r\nERROR 上海 is full\r\nfine again\r\n"  # 上 holds the byte of a newline.
GONE = "the current folder no longer exists; `cd`"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_stream_in_utf16_is_matched(home, watching, encoding):
    follow(home, "cat", str(watching.write("log", LOG.encode(encoding))), match="ERROR")
    assert observed(until_the_end(watching)[0]) == ["ERROR 上海 is full"]


@pytest.mark.parametrize(
    "watch", ["{type: file-fingerprint, globs: log}", "{type: command-poll, command: [cat, log]}"]
)
def test_a_monitor_reads_utf16(watching, watch):
    watching.write("log", LOG.encode("utf-16"))
    watching.declare(watch)
    assert "+ERROR 上海 is full" in watching.monitors().test("m").preview


def test_a_reply_in_utf16_needs_no_charset(watching, site):
    site.reply = LOG.encode("utf-16"), 200, {}
    watching.declare(f"{{type: api-poll, url: '{site.url}'}}")
    assert "+ERROR 上海 is full" in watching.monitors().test("m").preview


def test_names_that_end_in_a_zero_byte_are_not_taken_for_utf16(watching):
    watching.write("sub/name", "")
    watching.declare("{type: command-poll, command: [find, ., -print0], cwd: sub}")
    assert "./name" in watching.monitors().test("m").preview


def from_a_deleted_folder(home, *words):
    script = 'mkdir gone && cd gone && rmdir ../gone && exec bus "$@"'
    return home.run("sh", "-c", script, "sh", *words)


@pytest.mark.parametrize(
    "words",
    ["list", "test own", "validate HOME", "add --name w -- echo own", "restart"],
)
def test_what_needs_no_folder_works_in_a_deleted_one(home, watching, detached, words):
    watching.declare("{type: command-poll, command: [echo, a]}", id="own", root=home.home)
    done = from_a_deleted_folder(home, "watch", *words.replace("HOME", str(home.home)).split())
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "words", ["validate", "validate m.md", "test m", "trust", "trust --revoke"]
)
def test_what_needs_a_folder_says_that_it_was_deleted(home, words):
    done = from_a_deleted_folder(home, "watch", *words.split())
    assert done.returncode and GONE in done.stderr


def test_doctor_checks_your_own_monitors_from_a_deleted_folder(home, watching):
    home.register("ann")
    watching.declare("{type: nonsense}", id="own", root=home.home, approved=False)
    assert "'nonsense' is not supported" in from_a_deleted_folder(home, "doctor").stdout
