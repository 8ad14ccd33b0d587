"""A real session is woken after an upgrade, and after one that changes the database's format."""

from types import SimpleNamespace

import pytest

from tests.formats.installation import Installation
from tests.real_hosts.claude.test_mod import MODS_OFF, on_path
from tests.support.home import wait_until
from tests.support.lab import Session


def listed_by_command(session):
    """Asks the installed release, since the tests' own would migrate the database."""
    listed = session.lab.bus("list", "--json")["agents"]
    unset = {"wake": None}
    return next((SimpleNamespace(**unset | a) for a in listed if a["pid"] == session.pid), None)


@pytest.mark.parametrize("method", ["mod", "monitor"])
def test_a_session_is_woken_across_upgrades(bare_lab, monkeypatch, method):
    lab = bare_lab
    monkeypatch.setattr(Session, "listed", listed_by_command)
    installation = Installation(lab).put_current()
    lab.bus("install", "claude", "--json")
    bob = on_path(lab.start("bob", *(MODS_OFF if method == "monitor" else ())).arm(), method)
    for words, is_next_format in (("first upgrade", False), ("second upgrade", True)):
        installation.put_current(is_next_format=is_next_format)
        lab.send("bob", words)
        bob.request(f"> {words}")
        wait_until(lambda: lab.sql("SELECT DISTINCT status FROM mail") == [("done",)])
        on_path(bob, method).wait_until_idle()
