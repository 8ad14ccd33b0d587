"""`bus install` and `bus uninstall` are killed at any step, for each host.

The user's own files are always whole, as they were or as they will be. Running either command
afterwards leaves exactly what it would have left anyway.
"""

from pathlib import Path

SIZE = 100
STEPS = 140
USERS_FILES = {
    ".claude/settings.json": '{\n  "permissions": {\n    "allow": [\n      "Read"\n    ]\n  }\n}\n',
    ".codex/config.toml": '# Mine.\nmodel = "any"\n',
    ".codex/hooks.json": '{\n  "hooks": {}\n}\n',
    ".gemini/settings.json": "{}\n",
}


def run(herd, count):
    home, rng = herd.home, herd.rng
    for name, content in USERS_FILES.items():
        (home.home / name).parent.mkdir(exist_ok=True)
        (home.home / name).write_text(content)
    after = {"uninstall": _files(home)}
    home.bus("install")
    after["install"], last = _files(home), "install"
    for _ in range(count):
        doomed = "uninstall" if last == "install" else "install"
        herd.run_on_a_fuse(STEPS, doomed)
        for name in map(Path, USERS_FILES):
            assert _files(home).get(name) in [each[name] for each in after.values()], (
                f"{name} is torn"
            )
        home.bus(last := rng.choice([doomed, doomed, last]))
        assert not (odd := _files(home).items() ^ after[last].items()), (doomed, last, [*dict(odd)])
    return f"{count} runs, with the settings always whole, and each rerun complete"


def _files(home):
    """But for the mail, which stays."""
    return {
        path.relative_to(home.home): path.read_bytes()
        for path in home.home.rglob("*")
        if path.is_file() and path.parent != home.db.parent
    }
