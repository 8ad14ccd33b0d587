"""What a stream never stores or mails."""

import os

import pytest

from bus.watch import redaction
from tests.watch.rig import observed
from tests.watch.streaming import add, until_the_end


def test_neither_the_command_nor_its_tokens_are_stored(home, watching, detached, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "made-up-two")
    command = "sh", "-c", 'echo "$1 $MY_TOKEN" # unusual-words', "sh", "--api-key=made-up-one"
    add(home, *command)
    assert observed(until_the_end(watching)[0]) == ["--api-key=[redacted] [redacted]"]
    stored = watching.stored()
    assert b"[redacted]" in stored
    assert b"made-up" not in stored and b"unusual-words" not in stored


@pytest.mark.parametrize(
    ("command", "variable", "seen", "kept"),
    [
        ("", "", "to postgres://me:made-up@db/x", "to postgres://me:[redacted]@db/x"),
        ("", "", "http://db:5432/a@b ssh://git@host", "http://db:5432/a@b ssh://git@host"),
        ("curl -u me:made-up-1 x", "", "me made-up-1", "me [redacted]"),
        ("docker run -u 1000:1000 x", "", "1000 rows", None),
        ("git fetch https://{long}@host/x", "", "{long}@host", "[redacted]@host"),
        (
            "python -u a_script_with_a_very_long_name.py",
            "",
            "a_script_with_a_very_long_name.py",
            None,
        ),
        ("", "/made+up/base64", "is /made+up/base64", "is [redacted]"),
        ("", "/dev/null", "reads /dev/null", None),
        ("", "BEGIN\n{long}\nEND", "{long}", "[redacted]"),
    ],
)
def test_a_secret_is_hidden_wherever_it_was_given(monkeypatch, command, variable, seen, kept):
    long = "made-up-" * 5
    monkeypatch.setattr(os, "environ", {"MY_KEY": variable.format(long=long)})
    redact = redaction.Redactor(redaction.in_command(command.format(long=long).split()))
    assert redact(seen.format(long=long)) == (kept or seen)
