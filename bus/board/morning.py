"""What the page is sent of `bus review`, for each branch that a pool has lately landed work on."""

from bus import text
from bus.api.whole import Bus
from bus.board.views import Json, View
from bus.system import projects
from bus.workers.morning import words
from bus.workers.morning.account import Review

_MOST_ROWS = 200
_DOING = {"new": "it waits for `bus work`", "waiting": "it comes after other jobs"}


def reviews(bus: Bus, _: View) -> Json:
    found = [
        {
            "project": projects.name(review.project),
            "headline": words.headline(review),
            "merge": words.merge_command(review),
            "sections": [
                {
                    "kind": kind,
                    "title": words.TITLES.get(kind, "Still to do"),
                    "rows": [_row(row) for row in rows[:_MOST_ROWS]],
                    "more": max(0, len(rows) - _MOST_ROWS),
                }
                for kind, rows in (words.sections(review) | {"open": _to_do(review)}).items()
                if rows
            ],
        }
        for review in bus.reviews()
    ]
    return {"reviews": [each for each in found if each["sections"]] or found[:1]}


def _to_do(review: Review) -> list[words.Row]:
    waiting = {each["job"] for each in review.waits}
    unfinished = (job for job in review.jobs if not (job["ended_at"] or job["id"] in waiting))
    return [
        words.Row(_DOING.get(job["status"], "it is under way"), job["id"], job["subject"])
        for job in unfinished
    ]


def _row(row: words.Row) -> Json:
    return row._asdict() | {"subject": text.line(row.subject), "words": text.visible(row.words)}
