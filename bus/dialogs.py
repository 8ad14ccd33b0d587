"""Permission dialogs that can be answered from elsewhere: a file for each, and one for its answer.

The files are outside the state folder, so nothing that a sandboxed command writes can answer a
dialog, or change the call that is approved. The waiting hook keeps its dialog's file locked.
"""

from __future__ import annotations

import fcntl
import os
import time

from bus import settings
from bus.errors import RefusedError
from bus.fast import json
from bus.fast.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

    from bus.store.database import Store

TOPIC = "dialogs"
_NUMBER_KEPT = 86_400  # Seconds in which no other dialog can get a closed one's number.
_TIME_TO_TAKE = 5  # Seconds.


class Dialog(Record):
    id: int
    """That of its notice to the person."""
    mark: str
    """Random, so that an answer fits this dialog alone."""
    agent: str
    job: int
    call: str
    """The whole call that waits for permission."""
    notice: str
    ts: int


class Answer(Record):
    mark: str
    allows: bool
    why: str | None


def _folder(store: Store) -> str:
    return settings.private_path("dialogs", store.path)


def post(store: Store, dialog: Dialog) -> BinaryIO | None:
    """Offers the dialog for as long as the returned file is open. None if its number is in use."""
    os.makedirs(folder := _folder(store), 0o700, exist_ok=True)
    for name in os.listdir(folder):
        try:
            is_old = time.time() - os.stat(f"{folder}/{name}").st_mtime > _NUMBER_KEPT
            if is_old and not _read(f"{folder}/{name}"):
                os.unlink(f"{folder}/{name}")
        except FileNotFoundError:
            continue
    return _publish(f"{folder}/{dialog.id}", dialog)


def _publish(path: str, record: Record) -> BinaryIO | None:
    """Makes a locked file appear whole, unless there is one at that path."""
    draft = f"{path}.{os.urandom(4).hex()}"
    file = open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(json.dumps(vars(record)).encode())
        file.flush()
        os.link(draft, path)
    except FileExistsError:
        file.close()
        return None
    finally:
        os.unlink(draft)
    return file


def _read(path: str) -> Dialog | None:
    """Returns the dialog in that file, if its hook still waits."""
    try:
        with open(path, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return Dialog(**json.loads(file.read().decode()))
    except (FileNotFoundError, ValueError):
        pass
    return None


def find(store: Store, number: int) -> Dialog | None:
    return _read(f"{_folder(store)}/{number}")


def waiting(store: Store) -> list[Dialog]:
    names = os.listdir(folder) if os.path.isdir(folder := _folder(store)) else []
    numbers = sorted(int(name) for name in names if name.isdecimal())
    return [dialog for number in numbers if (dialog := find(store, number))]


def answer_to(store: Store, dialog: Dialog) -> Answer | None:
    try:
        with open(f"{_folder(store)}/{dialog.id}-{dialog.mark}", "rb") as file:
            found = Answer(**json.loads(file.read().decode()))
    except FileNotFoundError:
        return None
    return found if found.mark == dialog.mark else None


def close(file: BinaryIO, *, was_answered: bool) -> None:
    """Ends the offer. What stays keeps its number from reuse, and says if the answer was taken."""
    os.ftruncate(file.fileno(), int(was_answered))
    file.close()


def answer(store: Store, dialog: Dialog, *, allows: bool, why: str | None) -> None:
    """Returns once the dialog's hook has taken the answer. The first answer wins."""
    path = f"{_folder(store)}/{dialog.id}"
    if given := _publish(f"{path}-{dialog.mark}", Answer(mark=dialog.mark, allows=allows, why=why)):
        given.close()
        store.signals.listeners(TOPIC, notify=True)
        give_up = time.monotonic() + _TIME_TO_TAKE
        while find(store, dialog.id) and time.monotonic() < give_up:
            time.sleep(0.005)
        if os.stat(path).st_size == 1:
            return
        os.unlink(f"{path}-{dialog.mark}")
    raise RefusedError(
        f"#{dialog.id} was answered elsewhere first, or its agent does not respond; "
        f"see `bus peek {dialog.agent}`"
    )
