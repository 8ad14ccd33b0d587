"""`bus reject`: takes a job's work off its branch again, by a revert that must pass the check."""

from bisect import bisect_left
from functools import cache

from bus import text, trust
from bus.agents import registry
from bus.errors import RefusedError
from bus.fast.record import Record
from bus.messages import diffs, finish, job_rules, planned, reports, retrying, storage
from bus.messages.model import Message
from bus.store.database import Store
from bus.system import environment, git
from bus.workers.landing import branches, commits, staging
from bus.workers.landing import record as records
from bus.workers.landing.terms import LandingTerms
from bus.workers.project import LARGEST_BATCH
from bus.workers.worktrees import repository

_LONGEST_DIFF = 50_000


class Rejected(Record):
    jobs: list[int]
    commit: str
    """The revert."""
    failed: list[int]
    """The jobs that had yet to start, and named one of those."""
    queued: list[int]
    """With `redo`: the new jobs."""


def reject(
    store: Store, job: Message, why: str | None, *, with_dependents: bool, redo: bool
) -> Rejected:
    trust.require_user(store, f"reject {job.id}")
    record = records.of(store, job)
    if "rejected" in (job.report or {}):
        raise RefusedError(f"#{job.id} has been rejected already; see `bus review`")
    if job.status != "done" or not (record and record.landing and record.terms.into):
        step = f"use `bus cancel {job.id}`" if job.is_unfinished else "there is nothing to take out"
        if job.status == "done" and (job.report or {}).get("landed"):  # As by an earlier release.
            step = f"take it out with `git revert`; `bus review --job {job.id}` names the commit"
        raise RefusedError(f"bus has no record that #{job.id} landed a commit; {step}")
    if redo and not job_rules.is_shared(store, job):
        raise RefusedError(f"#{job.id} is in no queue; leave out --redo, and delegate it again")
    terms = record.terms
    if folder := staging.checked_out_in(terms):
        raise RefusedError(
            f"{terms.into} is checked out in {folder}; switch that to another branch"
        )
    with staging.turn(terms, environment.for_program(), lambda: None) as stage:
        tip = repository.tip(f"{terms.root}", f"{terms.into}")
        if not (tip and repository.contains(f"{terms.root}", tip, record.landing)):
            raise RefusedError(f"the work of #{job.id} is no longer on {terms.into}; leave it")
        revert = _Revert(store, terms, stage, tip, job, record.landing, why)
        out = revert.least(with_dependents=with_dependents)
        commit = revert.commit_without(out)
        assert commit
        with store.write():
            branches.land(terms, tip, commit, stage.locks)
            return _record(store, [job.id, *sorted(out - {job.id})], commit, why, redo=redo)


class _Revert:
    def __init__(
        self,
        store: Store,
        terms: LandingTerms,
        stage: staging.Staging,
        tip: str,
        job: Message,
        landed: str,
        why: str | None,
    ) -> None:
        self._store, self._terms, self._stage, self._tip = store, terms, stage, tip
        self._root, self._job, self._why = f"{terms.root}", job, why
        self._commits = self._below(landed) | {job.id: landed} | self._jobs_in(f"{landed}..{tip}")
        """Of the job and of all that may need it, in the order in which they landed."""
        self._output = "the revert conflicts"
        self.commit_without = cache(self._try_without)

    def _below(self, landed: str) -> dict[int, str]:
        """Returns the earlier jobs of its batch, which have passed only together with it."""

        def checked_in(job: int) -> object:
            return (reports.of(self._store, job).get("check") or {}).get("commit")

        top = checked_in(self._job.id) or landed
        earlier = self._jobs_in(f"-{LARGEST_BATCH}", f"{landed}^")
        return {job: commit for job, commit in earlier.items() if checked_in(job) == top}

    def _jobs_in(self, *commits: str) -> dict[int, str]:
        form = "--format=%H %(trailers:key=Bus-Job,valueonly,separator=%x20)"
        log = git.run(self._root, "log", "--reverse", "--no-show-signature", form, *commits)
        named = {
            int(words[-1]): words[0]
            for words in map(str.split, log.splitlines())
            if words[1:] and words[-1].isdecimal()
        }
        told = {job.id: job.report or {} for job in storage.get_all(self._store, named, bare=True)}
        return {
            job: commit
            for job, commit in named.items()
            if told.get(job, {}).get("landed") == commit and "rejected" not in told[job]
        }

    def least(self, *, with_dependents: bool) -> frozenset[int]:
        """Returns the job, with the later ones that cannot stay without it."""
        out = self._with_those_naming({self._job.id})
        while not self.commit_without(out):
            rest = [job for job in self._commits if job not in out]
            # Of the later jobs, the first that cannot stay.
            stays = bisect_left(
                range(len(rest)), True, key=lambda n: not self.commit_without(out | {*rest[n:]})
            )
            if not stays:
                raise RefusedError(
                    f"#{self._job.id} cannot be taken out, even with every later job, so revert it "
                    f"by hand: {text.line(self._output[-400:], 400)}"
                )
            out = self._with_those_naming({*out, rest[stays - 1]})
        if len(out) > 1 and not with_dependents:
            others = ", ".join(f"#{job}" for job in sorted(out - {self._job.id}))
            raise RefusedError(
                f"{text.line(others, 500)} cannot stay without #{self._job.id}; add "
                "--with-dependents to take all of them out"
            )
        return out

    def _with_those_naming(self, jobs: set[int]) -> frozenset[int]:
        for job in self._commits:
            if job in jobs:
                jobs |= self._commits.keys() & planned.naming(self._store, job)
        return frozenset(jobs)

    def _try_without(self, jobs: frozenset[int]) -> str | None:
        """Returns a revert of those jobs, unless it conflicts or fails the check."""
        root, at = self._root, self._tip
        for commit in reversed([each for job, each in self._commits.items() if job in jobs]):
            try:
                tree = self._stage.merged(at, commit, git.run(root, "rev-parse", f"{commit}^"))
            except staging.ConflictError:
                return None
            at = repository.new_commit(root, tree, [at], "Reverting")
        trailers = "".join(f"Bus-Rejects: {job}\n" for job in sorted(jobs))
        parts = f'Revert "{commits.title_of(self._job)}"', text.visible(self._why or ""), trailers
        made, _ = commits.signed(self._terms, tree, self._tip, "\n\n".join(filter(None, parts)))
        if self._terms.check and not (result := self._stage.check(made, self._tip)).passed:
            self._output = result.output
            return None
        return made


def _record(store: Store, out: list[int], commit: str, why: str | None, *, redo: bool) -> Rejected:
    failed, queued = [], dict[int, Message]()
    needed_by = {job: planned.naming(store, job) for job in out}
    for job in storage.get_all(store, out, bare=True):
        reason = why if job.id == out[0] else f"it cannot stay without #{out[0]}"
        reports.update(store, job.id, rejected={"why": reason, "commit": commit})
        if redo and job_rules.is_shared(store, job):
            queued[job.id] = _queue_again(store, job, reason, [*queued.values()][-1:])
    for number, naming in needed_by.items():
        for later in storage.get_all(store, naming, bare=True):
            if later.status == "new" and later.id not in failed:
                finish.fail(store, later, f"it needs #{number}, which was rejected")
                failed.append(later.id)
    return Rejected(jobs=out, commit=commit, failed=failed, queued=[j.id for j in queued.values()])


def _queue_again(store: Store, job: Message, why: str | None, needs: list[Message]) -> Message:
    diff = diffs.of(store, job.id)
    parts = [
        "Your user rejected an earlier try, and it has been taken out"
        + (f": {why}" if why else "."),
        f"Its change was:\n\n{diff.patch[:_LONGEST_DIFF]}" if diff else "",
    ]
    added = "".join(f"\n\n{part}" for part in parts if part)
    planned.ask_for_a_redo(store, job.id, added)
    queue, body = registry.get(store, job.to_agent), job.body + added
    return storage.get(store, retrying.copy(store, job, queue, needs, None, {"body": body}))
