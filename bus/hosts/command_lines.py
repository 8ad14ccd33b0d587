"""Reads and writes the parts of a host's command line."""


def narrower(mode: str, other: str | None) -> str:
    """Returns the permission mode that allows less. One that is not known counts as `default`."""
    order = ("plan", "dontAsk", "default", "acceptEdits", "auto", "bypassPermissions")
    known = [each if each in order else "default" for each in (mode, other) if each]
    return min(known, key=order.index)


def values_of(options: list[str], *flags: str) -> list[str]:
    """Returns each value that is given to one of these flags, as the next word or after `=`."""
    words = [w for option in options for w in option.split("=", int(option.startswith("-")))]
    return [words[place + 1] for place, word in enumerate(words[:-1]) if word in flags]


def shell_word(path: str) -> str:
    """As `shlex.quote`, whose import would slow every hook."""
    is_plain = all(sign.isalnum() or sign in "/._-" for sign in path)
    return path if is_plain else "'" + path.replace("'", "'\\''") + "'"
