"""`bus doctor`, for Claude Code."""

from unittest.mock import Mock

import pytest

from bus import install
from bus.install import doctor
from tests.support.home import BIN


def test_doctor_follows_each_link_and_names_the_fix(home, settings):
    def report():
        return home.run("bus", "doctor").stdout

    assert "fail Claude Code does not have the plugin\n     fix: run `bus install`" in report()
    install.install()
    bob = home.session("bob", armed=True)
    assert "nothing can wake it" in report()
    bob.monitor()
    assert "bob (0 unread) wakes through its monitor" in report()
    assert home.bus("doctor", "--json")["healthy"]
    table = settings.parent / "skills" / "bus" / "hooks" / "hooks.json"
    table.write_text(table.read_text().replace("bin/python", "bin/gone"))
    broken = report()
    assert "out of date" in broken and "fail the installed hook delivers nothing" in broken
    install.install()
    assert home.bus("doctor", "--json")["healthy"]


@pytest.mark.parametrize("words", [["install", "claude"], ["doctor"]])
def test_a_command_that_is_not_on_the_path_says_how_to_put_it_there(home, words):
    assert "update-shell" not in home.run("bus", *words).stdout
    assert "update-shell" in home.run(BIN / "bus", *words, env={"PATH": str(home.root)}).stdout


@pytest.mark.parametrize(("version", "is_old"), [("3.2a", True), ("3.3", False), ("3.10", False)])
def test_doctor_warns_of_a_tmux_that_cannot_notify(home, monkeypatch, version, is_old):
    (home.root / "tmux").write_text(f"#!/bin/sh\necho tmux {version}")
    (home.root / "tmux").chmod(0o700)
    monkeypatch.setenv("PATH", str(home.root))
    assert ("3.3 or later" in str(doctor.examine())) == is_old


def test_doctor_tells_a_cause_from_its_fix_though_a_path_has_a_semicolon(home, monkeypatch):
    (database := home.root / "a; b.db").write_text("not a database" * 100)
    monkeypatch.setenv("BUS_DB", str(database))
    found = doctor.examine()[0]
    assert found.words == f"{database} is not a bus database"
    assert found.fix.startswith("move it away")


def test_doctor_names_a_disk_that_has_no_fifos(home, monkeypatch):
    monkeypatch.setattr("os.mkfifo", Mock(side_effect=OSError(95, "Operation not supported")))
    assert "a local disk that has FIFOs" in str(doctor.examine())


def test_a_folder_that_finder_has_shown_is_still_the_databases_own(home, settings, monkeypatch):
    (home.project / ".DS_Store").touch()
    monkeypatch.setenv("BUS_DB", str(home.project / "bus.db"))
    install.install("claude")
    assert str(home.project) in settings.read_text()
