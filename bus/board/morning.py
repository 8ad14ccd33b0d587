"""What the page is sent of `bus review`, for each branch that a pool has lately landed work on."""

from bus import text
from bus.api.whole import Bus
from bus.board.views import Json, View
from bus.system import projects
from bus.workers.morning import words

_MOST_ROWS = 200


def reviews(bus: Bus, _: View) -> Json:
    found = [
        {
            "project": projects.name(review.project),
            "headline": words.headline(review),
            "merge": words.merge_command(review),
            "sections": [
                {
                    "kind": kind,
                    "title": words.TITLES[kind],
                    "rows": [_row(row) for row in rows[:_MOST_ROWS]],
                    "more": max(0, len(rows) - _MOST_ROWS),
                }
                for kind, rows in words.sections(review).items()
                if rows
            ],
        }
        for review in bus.reviews()
    ]
    return {"reviews": [each for each in found if each["sections"]] or found[:1]}


def _row(row: words.Row) -> Json:
    return row._asdict() | {"subject": text.line(row.subject), "words": text.visible(row.words)}
