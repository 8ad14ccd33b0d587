"""Finds `bus.schema.sql`, `hooks/` and `plugin/`."""

import os

PACKAGE = os.path.dirname(__file__)


def path(name: str) -> str:
    """A wheel carries them inside the package; a checkout has them beside it."""
    shipped = os.path.join(PACKAGE, "shipped")
    return os.path.join(shipped if os.path.isdir(shipped) else os.path.dirname(PACKAGE), name)
