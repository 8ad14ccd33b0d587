"""Durations as people write them, and other people's text made safe to show."""

from bus.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

Duration = str | float
"""Seconds, or text such as `90s`, `5m`, `2h` or `1d`."""

_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000}
_LONGEST = 3650 * _UNITS["d"]

# Control characters would drive a terminal, and direction overrides would reorder what is read.
_VISIBLE = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"}
_VISIBLE |= dict.fromkeys(
    [*range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)], 0xFFFD
)


def milliseconds(duration: Duration, what: str = "duration") -> int:
    number, unit = str(duration).strip().lower(), "s"
    if number[-1:] in _UNITS:
        number, unit = number[:-1], number[-1]
    try:
        value = float(number) * _UNITS[unit]
    except ValueError:
        value = -1
    if value > _LONGEST:
        raise UsageError(f"{what} {duration!r} is over the limit of ten years", "shorten it")
    if not value >= 0:
        raise UsageError(f"{what} {duration!r} is not valid", "write it as 90, 90s, 5m, 2h or 1d")
    return round(value)


def span(ms: int) -> str:
    """A length of time in its largest unit, such as `3h`."""
    return next((f"{ms // size}{unit}" for unit, size in _UNITS.items() if ms >= size), "0s")


def ids(numbers: list[int], most: int = 10) -> str:
    more = f" and {len(numbers) - most:,} more" if len(numbers) > most else ""
    return (", ".join(f"#{number}" for number in numbers[:most]) or "nothing") + more


def age(ms: int) -> str:
    return f"{span(ms)} ago" if ms >= 1000 else "now"


def visible(text: str) -> str:
    """The text with line feeds and tabs as its only control characters."""
    return storable(text).replace("\r\n", "\n").translate(_VISIBLE)


def storable(text: str) -> str:
    """The text, with a "?" for each byte that was not UTF-8, as a file's name may have."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def quoted(text: str) -> str:
    """The text, safe to show, with a bar before each line so that none passes for bus's own."""
    return "│ " + visible(text).replace("\n", "\n│ ")


def line(text: str, width: int = 200) -> str:
    """The start of the text, on one line."""
    start = text.lstrip()[: width * 4]
    flat = visible(" ".join(start.split()))
    return flat if len(flat) <= width and len(start) < width * 4 else flat[: width - 1] + "…"


def start_of(text: str, room: int, size: "Callable[[str], int]") -> str:
    """Returns as much of the text's start as fits the room, as `size` measures it."""
    start = text[:room]
    while start and (taken := size(start)) > room:
        start = start[: len(start) * room // taken]
    return start


def dollars(amount: float) -> str:
    return "under $0.01" if 0 < amount < 0.01 else f"${amount:,.2f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
