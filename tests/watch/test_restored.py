"""A stream goes on after `bus restore`, and says so if another kind of restore ends it."""

from tests.support import tools
from tests.watch.streaming import add, until_the_end


def follow_a_log(home):
    home.bus("backup", "mail.db")
    (log := home.project / "app.log").touch()
    add(home, "tail", "-n+1", "-F", str(log))
    return log


def test_a_stream_goes_on_after_a_restore(watching, detached):
    log = follow_a_log(watching.home)
    watching.home.bus("restore", "mail.db")
    log.write_text("still watched\n")
    watching.wait_for("still watched", "watch:w")


def test_a_stream_whose_record_sqlite_has_dropped_says_that_it_ended(watching, detached):
    home = watching.home
    follow_a_log(home)
    assert home.run(tools.need("sqlite3"), home.db, ".restore mail.db").stderr == ""
    assert "add it again" in until_the_end(watching)[-1].body
