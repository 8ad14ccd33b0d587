"""Runs `bus work`: applies `[work]`, loads the plan, runs the pool, and tells of the end."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from bus import text
from bus.agents import registry
from bus.agents.model import HUMAN, SYSTEM, Agent
from bus.errors import BusError, UsageError
from bus.messages import delivery, finish, planned, states, storage
from bus.messages.model import Draft
from bus.store.database import Store
from bus.system import projects
from bus.workers import defaults, private
from bus.workers.morning import account, words
from bus.workers.options import Options, Terms, resolve
from bus.workers.plans import named_files
from bus.workers.plans.loading import Loader
from bus.workers.plans.model import Plan
from bus.workers.pool import Event, Pool
from bus.workers.worked import Worked

_LINES_FOR_AN_AGENT = 30  # In each section of the review.


@dataclass
class Evening:
    store: Store
    caller: Agent
    session: Agent | None
    queue: str | None
    plan: Plan | None
    again: Collection[str]
    options: Options
    most: int | None

    def __post_init__(self) -> None:
        if not (self.plan or self.queue):
            raise UsageError("name a plan, as in `bus work plan.md`, or a queue with --queue")
        if self.again and not self.plan:
            raise UsageError("--again names jobs of a plan; for a queue's, use `bus retry`")
        name = self.plan.name if self.plan else None
        self.queue = self.queue or name
        self.options, self.most = defaults.fill(
            self.store, self.session, self.options, self.most, name
        )

    def preview(self) -> dict[str, Any]:
        if not self.plan:
            raise UsageError("--dry-run shows a plan; for a queue, use `bus jobs`")
        terms = resolve(self.store, self.session, self.options)
        loader = Loader(
            self.store, self.plan, registry.queue_id(f"{self.queue}"), terms, terms.project
        )
        return self._about(loader.preview(self.again).as_json(), terms)

    def _about(self, loaded: dict[str, Any], terms: Terms) -> dict[str, Any]:
        assert self.plan
        remarks = [*self.plan.remarks]
        if lacking := named_files.lacking(self.plan, terms.folder, terms.include):
            remarks.append(
                f"the plan names {text.line(', '.join(lacking), 300)}, which no child will have; "
                "commit what they need or, if git ignores it, list it in .worktreeinclude"
            )
        return loaded | {
            "queue": self.queue,
            "into": self.options.into,
            "check": terms.check,
            "hint": "; ".join(remarks) or None,
        }

    def run(
        self, on_event: Callable[[Event], None], *, until_empty: bool, even_if_failing: bool
    ) -> Worked:
        store, queue, plan = self.store, f"{self.queue}", self.plan
        pool = Pool(store, self.caller, self.session, queue, self.options, on_event)
        if not plan:
            return pool.run(self.most, until_empty=until_empty, even_if_failing=even_if_failing)
        terms, is_loaded = pool.terms, False

        def load() -> Event:
            nonlocal is_loaded
            loader = Loader(store, plan, registry.queue_id(queue), terms, terms.project)
            loaded, is_loaded = loader.load(self.caller, self.again), True
            return self._about(loaded.as_json(), terms)

        try:
            worked = pool.run(
                self.most, until_empty=True, even_if_failing=even_if_failing, load=load
            )
        except Exception as error:
            if is_loaded:
                why = str(error) if isinstance(error, BusError) else repr(error)
                self._tell(f"{terms.into}: the pool has failed, as {why}", "")
            raise
        self._tell_of_the_end(worked, terms)
        return worked

    def _tell_of_the_end(self, worked: Worked, terms: Terms) -> None:
        with self.store.write() as store:
            place = terms.project, registry.queue_id(f"{self.queue}"), self.caller.agent_id
            unread = planned.unread_outcomes(store, *place)
            states.end(store, unread, "done", note="the review has it")
        with self.store.read() as store:
            review = account.of(store, terms.folder, terms.into)
        line = words.headline(review) + ("" if worked.stopped else ". It has ended")
        self._tell(line, words.plain(review, _LINES_FOR_AN_AGENT))

    def _tell(self, line: str, details: str) -> None:
        """The person gets the line. An agent that started the plan is woken with all of it."""
        with self.store.write() as store:
            label = f"night {private.digest(projects.here(), self.queue)}"  # It outdates the last.
            draft = Draft(body=f"{text.line(line, 300)}; see `bus review`.", latest=label)
            finish.replace_and_insert(store, SYSTEM, registry.get(store, HUMAN), draft)
            if self.caller.agent_id != HUMAN:
                whole = f"{line}.\n{details}".strip()
                storage.send_notice(store, self.caller.agent_id, whole, lane=delivery.OUTCOME)
