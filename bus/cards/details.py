"""All that is known of one card: its whole result, its diff and the jobs around it."""

from bus.cards import listing
from bus.cards.model import Card
from bus.fast.record import Record
from bus.messages import children, diffs, history, plans, storage
from bus.messages.model import Message
from bus.store.database import Store, queries

SQL = queries(__file__)

_MOST_LISTED = 50


class Details(Record):
    card: Card
    result: str | None = None
    """Its outcome, or the reply that is being checked."""
    diff: diffs.Diff | None = None
    prerequisites: list[Card]
    children: list[Card]
    """The jobs that its worker sent while it had this one."""


def of_job(store: Store, job: Message, readable: listing.Readable) -> Details:
    cards = listing.JobCards(store, readable)
    card = cards.of(job)
    needs = plans.latest_tries(store, storage.get_all(store, job.prerequisites[:_MOST_LISTED]))
    sent = store.column(SQL["children"], id=job.id, limit=_MOST_LISTED)
    return Details(
        card=card,
        result=_result(store, job, readable),
        diff=diffs.of(store, job.id),
        prerequisites=[cards.of(need) for need in needs],
        children=[cards.of(child) for child in storage.get_all(store, sent)],
    )


def _result(store: Store, job: Message, readable: listing.Readable) -> str | None:
    if job.state == "checking" and (child := children.of_job(store, job.id)) and child.submitted:
        return child.submitted.body
    outcome = history.outcome_of(store, job.id)
    return readable([outcome])[0].body if outcome else None
