"""What users stored with any release opens, whole, in this one."""

import json
import re
import shutil

import pytest

from bus import Bus
from bus.store import migrations
from tests.formats.keep import HERE, contents

RELEASED = range(1, migrations.current() + 1)


def schema(path):
    """Without comments, quotes and layout, which a migration need not reproduce."""
    with Bus(path) as bus:
        rows = bus.store.connection.execute("SELECT name, sql FROM sqlite_schema WHERE sql NOTNULL")
        return {name: re.sub(r'--.*|[\s"]', "", sql) for name, sql in rows}


@pytest.fixture(params=RELEASED)
def old(request, home):
    kept = HERE / f"format-{request.param}.db"
    return shutil.copy(kept, home.root / "old.db"), json.loads(
        kept.with_suffix(".json").read_text()
    )


def test_a_released_database_holds_all_that_it_held_and_still_works(old):
    path, expected = old
    found = contents(path)
    for message, was in zip(found.pop("messages"), expected.pop("messages"), strict=True):
        assert was.items() <= message.items()
    assert found == expected
    with Bus(path, me="reviewer") as bus:
        assert [message.body[:7] for message in bus.inbox()] == ["Unread:"]
        assert bus.ack(*bus.claim("tests"))


def test_a_backup_of_any_release_is_restored_whole_and_left_as_it_is(old, home):
    backup, expected = old
    before = backup.read_bytes()
    home.register("later")
    home.bus("restore", backup)
    restored = contents(home.db)["messages"]
    assert [m["body"] for m in restored] == [m["body"] for m in expected["messages"]]
    assert backup.read_bytes() == before


def test_migrating_ends_in_the_schema_of_a_new_database(old, home):
    assert schema(old[0]) == schema(home.root / "new.db")
