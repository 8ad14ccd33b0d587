"""New files that look like secrets. Once one is in a branch's history, it is hard to take out."""

import os
import re

from bus.workers.landing.gates.base import Change, Finding

_NAME = re.compile(r"\.env([.-].*)?|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|[._]netrc|\.pypirc", re.I)
_SAMPLE = re.compile(r".*\b(example|sample|template|tpl|dist|defaults?|schema)\b.*", re.I)
_KEY_START = "-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----"
# Code that only looks for that line has no key after it. In JSON, a line ends in "\n".
_KEY = re.compile(_KEY_START + r"(\s|\\[nr]|[\w-]+: .{0,100}\n){1,20}[A-Za-z0-9+/]{40}")
_ENCRYPTED = "\0GITCRYPT"


def find(change: Change) -> list[Finding]:
    found = []
    with_a_key = {entry.path for entry in change.adding(_KEY_START)}
    for entry in change.entries("-M100%"):  # A sample that was renamed and filled in is new.
        name = os.path.basename(entry.path)
        is_named = _NAME.fullmatch(name) and not _SAMPLE.fullmatch(name)
        if entry.is_new and entry.is_file and (is_named or entry.path in with_a_key):
            content = change.read(entry.id)
            if _KEY.search(content):
                found.append(Finding.about(entry, "it holds a private key"))
            elif is_named and content.strip() and not content.startswith(_ENCRYPTED):
                found.append(Finding.about(entry, "a file of that name usually holds secrets"))
    return found
