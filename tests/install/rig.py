"""Settings that a user might have, and a picture of their home."""

SETTINGS = {
    "zebra": "first, é",
    "permissions": {"deny": ["Bash(rm *)"], "allow": ["Read", "Bash(bus list *)"]},
    "hooks": {},
    "apple": 1.5,
}


def files(home):
    """Folders too, but not the state folder."""
    paths = (path for path in home.home.rglob("*") if ".bus" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in paths}
