"""The `.sql` files and the schema fit each other."""

from collections import defaultdict
from pathlib import Path

import apsw
import pytest

import bus
from bus.store.database import Store, queries

PACKAGE = Path(bus.__file__).parent
FILES = [path for path in sorted(PACKAGE.rglob("*.sql")) if path.with_suffix(".py").exists()]


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_every_query_compiles(home, path):
    """A new column can make a name ambiguous in a query that is seldom run."""
    faults = {}
    with Store(home.db) as store:
        for name, query in queries(str(path.with_suffix(".py"))).items():
            cursor = store.connection.cursor()
            try:
                if "{" not in query:  # Its module fills in the others.
                    cursor.execute(query, defaultdict(int), explain=1).fetchall()
            except apsw.SQLError as error:
                faults[name] = str(error)
    assert not faults
