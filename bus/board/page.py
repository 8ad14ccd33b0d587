"""The page's files. Its modules are joined into one script, and its style sheets into one.

Loading them one by one took over half the time to the first paint, and a bundler would add a
build step. A module may use only the forms of `import` and `export` that are matched below.
"""

import re
from pathlib import Path

_STATIC = Path(__file__).with_name("static")
_SHEETS = ("base.css", "board.css", "reading.css")
_IMPORT = re.compile(r'^import (?:(\{[\w$, ]+\}) from )?"\./(\w+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:const|function|async function) ([\w$]+))", re.MULTILINE)


def files() -> dict[str, tuple[str, str]]:
    """Returns the content and the media type of each file, by its path."""
    modules: dict[str, str] = {}
    _link("main.js", modules)
    return {
        "/": (_read("index.html"), "text/html"),
        "/icon.svg": (_read("icon.svg"), "image/svg+xml"),
        "/page.css": ("\n".join(map(_read, _SHEETS)), "text/css"),
        "/page.js": ("\n".join(["const modules = {};", *modules.values()]), "text/javascript"),
    }


def _read(name: str) -> str:
    return (_STATIC / name).read_text("utf-8")


def _link(name: str, modules: dict[str, str]) -> None:
    """Adds a module after those that it imports, in a scope of its own."""
    if name in modules:
        return
    source = _read(name)
    for _, imported in _IMPORT.findall(source):
        _link(imported, modules)
    exported = ", ".join(found[2] for found in _EXPORT.finditer(source))
    source = _IMPORT.sub(lambda m: f'const {m[1]} = modules["{m[2]}"];' if m[1] else "", source)
    source = _EXPORT.sub(r"\1", source)
    modules[name] = f'modules["{name}"] = (() => {{\n{source}\nreturn {{ {exported} }};\n}})();'
