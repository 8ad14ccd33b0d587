"""Known caches and build output: the ignored files that can be deleted without asking."""

import os

_CACHES = {
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"),
    *(".venv", "venv", ".eggs", ".coverage", "htmlcov", "node_modules", ".nyc_output", ".next"),
    *(".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".eslintcache", ".gradle", ".dart_tool"),
    *(".zig-cache", "CMakeFiles", "CMakeCache.txt", ".DS_Store"),
}
_ENDINGS = (".pyc", ".egg-info", ".tsbuildinfo", ".class", ".o", ".a", ".gcda", ".gcno")

# Folders of these names also hold people's own files, so they count only beside a build file.
_OUTPUT = {"build", "_build", ".build", "dist", "target", "coverage"}
_BUILD_FILES = (
    *("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "pom.xml", "build.gradle"),
    *("build.gradle.kts", "CMakeLists.txt", "meson.build", "mix.exs", "Package.swift", "Makefile"),
)

_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def is_disposable(path: str) -> bool:
    """Judges one file or folder by itself, whatever folder it is in."""
    above, name = os.path.split(path)
    if name in _CACHES or name.endswith(_ENDINGS):
        return True
    if os.path.isdir(path):
        marks = [f"{path}/CACHEDIR.TAG", f"{path}/pyvenv.cfg"]
        marks += [f"{above}/{file}" for file in _BUILD_FILES] if name in _OUTPUT else []
        return any(map(os.path.exists, marks))
    if os.path.isfile(path) and os.access(path, os.X_OK | os.R_OK):
        with open(path, "rb") as file:
            return file.read(4) in _COMPILED
    return False
