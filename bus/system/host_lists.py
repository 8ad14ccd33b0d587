"""Reads the lists that each host keeps beside its code, such as its variables or its logins."""

from pathlib import Path

from bus import assets


def words(name: str) -> list[str]:
    files = Path(assets.PACKAGE).glob(f"hosts/*/{name}.txt")
    return [word for file in files for word in file.read_text().split()]
