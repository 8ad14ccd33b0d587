"""Columns of one-line cells. rich's `Table` lays out each cell, which takes ten times as long."""

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

_GAP = 2
_LEAST = 16


class Grid:
    """In a narrow window the last column gives way, and then the widest."""

    def __init__(self, *headings: str) -> None:
        self._rows = [tuple(Text(heading, "dim") for heading in headings)]

    def add_row(self, *cells: Text) -> None:
        self._rows.append(cells)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        columns = zip(*self._rows, strict=True)
        widths = [max(cell.cell_len for cell in column) + _GAP for column in columns]
        room = options.max_width - min(widths.pop() - _GAP, _LEAST)
        while sum(widths) > room and max(widths) > _LEAST:
            widths[widths.index(max(widths))] -= 1
        for *cells, last in self._rows:
            line = Text()
            for cell, width in zip(cells, widths, strict=True):
                if cell.cell_len > width - _GAP:
                    cell.truncate(width - _GAP, overflow="ellipsis")
                line.append_text(cell).pad_right(width - cell.cell_len)
            line.append_text(last).truncate(options.max_width, overflow="ellipsis")
            yield from line.render(console, end="\n")
