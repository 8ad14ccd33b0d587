"""Writes one of bus's own small files, so that no reader meets half of it."""

import os


def replace(path: str, content: bytes, *, durable: bool = False) -> None:
    """It follows no link, since a sandboxed command may be able to write the folder.

    If it is `durable`, the content has reached the disk before it takes the old one's place.
    """
    draft = f"{path}.{os.urandom(4).hex()}"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        try:
            file.write(content)
            file.flush()
            if durable:
                os.fsync(file.fileno())
            os.replace(draft, path)
        except OSError:
            os.unlink(draft)
            raise
