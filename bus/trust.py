"""What the user has approved. It is kept beside the settings, where no sandbox can write."""

import hashlib
import os
from pathlib import Path

from bus import launch_records, settings
from bus.errors import BusError, RefusedError
from bus.hosts import calling_session
from bus.store.database import Store


def file_of(place: str) -> Path:
    """Returns the file that holds the approval of one thing, so that no two writers share one."""
    return Path(settings.folder(), "trusted", hashlib.sha256(os.fsencode(place)).hexdigest()[:32])


def _entry(place: str, digest: str) -> bytes:
    return os.fsencode(f"{digest} {place}\n")


def is_approved(place: str, digest: str) -> bool:
    try:
        return file_of(place).read_bytes() == _entry(place, digest)
    except OSError:
        return False


def approve(place: str, digest: str) -> None:
    """Approves the content with this digest, whatever the place holds by now."""
    path = file_of(place)
    try:
        os.makedirs(path.parent, 0o700, exist_ok=True)
        path.write_bytes(_entry(place, digest))
    except OSError as error:
        raise BusError(f"cannot write {path} ({error.strerror}); check its folder") from None


def revoke(place: str) -> None:
    file_of(place).unlink(missing_ok=True)


def is_in_a_session(store: Store) -> bool:
    """Whether an agent runs this. Checks parent processes too, since variables can be unset."""
    return bool(
        calling_session.host_of(store)
        or calling_session.find(store)
        or launch_records.is_under_a_host(store)
    )


def require_user(store: Store, command: str) -> None:
    if is_in_a_session(store):
        raise RefusedError(
            f"an agent's session cannot do this; ask your user to run `bus {command}` in a "
            "terminal of their own"
        )
