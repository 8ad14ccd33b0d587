"""A supervisor's side of landing: it hands its child's work in, and gives it back to repair."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bus.agents.model import HUMAN
from bus.drain import frame
from bus.errors import BusError
from bus.messages import candidates, delivery, finish, questions, states, storage
from bus.messages.model import Message
from bus.system import git
from bus.workers.child import reviewing
from bus.workers.child.attempt import Attempt, OverError, StoppedError
from bus.workers.landing import branches, hand_in, line, verdicts
from bus.workers.landing import record as records
from bus.workers.landing.gates import stashes
from bus.workers.landing.record import JobRecord, Work
from bus.workers.worktrees import catch_up, changes, content, format_2, setup, snapshots
from bus.workers.worktrees import worktree as worktrees

_MOST_LANDERS = 5  # For one hand-in. Each one after the first replaces one that died.


class Handover:
    def __init__(self, attempt: Attempt, is_at_rest: Callable[[], bool]) -> None:
        """`is_at_rest` says whether the child is between turns."""
        self._is_at_rest = is_at_rest
        self._attempt, self._store, self._terms = attempt, attempt.store, attempt.terms
        self._worktree = attempt.assignment.worktree
        self._line = self._terms.line(attempt.assignment.env)
        self._has_a_host = False
        self._landers = 0
        self._stashes: list[str] = []
        self._review = reviewing.Review(attempt)

    def begin(self) -> bool:
        """Makes the child's folder ready. Returns True if the job needs no child after all.

        That is so if an earlier try's work only had to land. Raises `SetupError`.
        """
        attempt, assignment = self._attempt, self._attempt.assignment
        root = self._terms.shares_its_check and self._terms.root
        before = snapshots.tree_of(root) if root else None
        self._stashes = stashed = stashes.of_the_user(self._worktree.root) if self._worktree else []
        with self._store.write() as store:
            attempt.require_job()
            earlier = next(iter(storage.get_all(store, [assignment.retries or 0])), None)
            record = hand_in.begin_try(
                store,
                attempt.job,
                self._terms,
                self._line,
                self._worktree,
                earlier,
                before,
                stashed,
            )
        if self._worktree and assignment.is_continuing:  # A child that was killed may have left it.
            Path(self._worktree.git_folder, "index.lock").unlink(missing_ok=True)
        faults = []
        if work := record.work or self._work_of_format_2(record, earlier or attempt.job):
            work.turn = attempt.child.activity_at
            self._queue(work, record)
            if self._await_verdict():
                return True
        elif assignment.is_continuing:
            faults = [*self._catch_up(), *(record.faults or ())]
        if self._worktree:
            try:
                setup.run_if_due(self._worktree, self._terms.setup, attempt.runner())
            except setup.SetupError as error:
                if not assignment.is_continuing:
                    raise
                faults.append(frame.setup_failed(str(error)))  # An earlier try may be the cause.
        self._tell_of_earlier_tries(earlier or attempt.job, has_faults=bool(faults))
        if faults:
            with self._store.write():
                self._send(faults, 0)
        self._has_a_host = True
        return False

    def tell_of_lost_stashes(self) -> None:
        """bus cannot see who has dropped one, so it tells the person how to bring it back."""
        if self._stashes and self._worktree:
            for stash in {*self._stashes} - {*stashes.of_the_user(self._worktree.root)}:
                with suppress(BusError), self._store.write() as store:
                    words = frame.stash_dropped(self._attempt.job, stash)
                    storage.send_notice(store, HUMAN, words, once=f"stash {stash}")

    def _tell_of_earlier_tries(self, before: Message, *, has_faults: bool) -> None:
        """Tells a new child why the last try ended, what that left, and what it asked."""
        attempt, worktree = self._attempt, self._worktree
        job, old = attempt.job, before.report or {}
        if old.get("check") or old.get("stalled"):
            attempt.report(check=None, stalled=None)
        has_been_seen = before.read_at or attempt.assignment.is_continuing
        if attempt.assignment.session_id or not has_been_seen:
            return
        changed = []
        with suppress(git.GitError):
            if worktree:
                own = changes.between(worktree.root, worktree.base, content.tree(worktree))
                changed = [entry.path for entry in own]
        check = old.get("check") or {}
        output = None if has_faults or check.get("passed") else check.get("output")
        with self._store.write() as store:
            notices = [frame.earlier_try(job, before.note, changed, output)]
            asked = questions.of_job(store, job.id)
            notices += [frame.earlier_question(job, *each) for each in reversed(asked)]
            words, child = "\n\n".join(notices), attempt.child.agent_id
            storage.send_notice(store, child, words, about=job, lane=delivery.OUTCOME)

    def _work_of_format_2(self, record: JobRecord, job: Message) -> Work | None:
        """Returns the work that was being checked or landed when the database was migrated."""
        worktree, reply = self._worktree, self._attempt.record.submitted
        if not (worktree and worktree.is_from_format_2):
            return None
        if reply and not reply.failed:
            format_2.set_aside_what_its_check_wrote(worktree, (job.report or {}).get("uncommitted"))
            record.landing, record.work = worktree.landed, hand_in.take(worktree, reply, 0)
        worktree.is_from_format_2 = False
        worktree.save()
        return record.work

    def run(self) -> bool:
        """Deals with a reply whose turn has ended. Returns False if the child is still needed."""
        attempt = self._attempt
        reply = attempt.record.submitted
        assert reply
        attempt.count(is_last=True)
        if reviewed := attempt.assignment.reviews:
            return reviewing.pass_on(attempt, reviewed, reply)
        if reply.failed or not self._terms.needs_a_lander:
            self.measure()
            with self._store.write() as store:
                attempt.require_job()
                if is_same := attempt.record.submitted == reply:
                    finish.accept(store, attempt.job, attempt.child, reply)
            return is_same
        if not self._is_in_line():
            attempt.give_up_its_place()
            try:
                work = hand_in.take(self._worktree, reply, attempt.child.activity_at)
            except git.GitError as error:
                return self._refuse(error)
            if not self._worktree and self._terms.root:
                work.content = snapshots.tree_of(self._terms.root)
            self.measure(work)
            self._queue(work)
        return self._await_verdict()

    def _is_in_line(self) -> bool:
        with self._store.read() as store:
            return candidates.of(store, self._attempt.job.id) is not None

    def _record(self) -> JobRecord:
        if not (record := records.of(self._store, self._attempt.job)):
            raise OverError("its text was changed, or its record is gone")
        return record

    def _queue(self, work: Work, record: JobRecord | None = None) -> None:
        """`record` is given for work that an earlier try handed in."""
        attempt = self._attempt
        with self._store.write() as store:
            attempt.require_job()
            now = attempt.record.submitted
            if record or (now and vars(now) == work.reply):  # Else it has just replied again.
                attempt.stop_the_clock()
                hand_in.queue(store, record or self._record(), attempt.child.agent_id, work)
                attempt.is_handed_in, self._landers = True, 0
                attempt.wake()  # Its next look gives up its place.

    def _refuse(self, error: git.GitError) -> bool:
        with self._store.write() as store:
            self._attempt.require_job()
            record = self._record()
            record.failures += 1
            candidates.add(store, record.job, self._line)
            candidates.change(store, record.job, "start")
            verdicts.send_back(store, self._attempt.job, record, [frame.in_disorder(str(error))])
        return self._await_verdict()

    def _await_verdict(self) -> bool:
        """Returns True if the job has ended or waits for the person, and False for more work."""
        attempt = self._attempt
        while True:
            with self._store.read() as store:
                if not attempt.refresh() and attempt.job.status == "done":
                    return True
                attempt.require_job()
                candidate = candidates.of(store, attempt.job.id)
            if candidate is None:  # The child has replied again, or its files have changed.
                attempt.is_handed_in = False
                return False if self._has_a_host else self._give_back(has_replied=False)
            if candidate.state == "stalled":
                raise StoppedError(self._why_it_stalled())
            if candidate.state == "waiting" and attempt.assignment.is_pooled:
                return True
            # A person may have given the child another turn, in which its files must not move.
            if candidate.state == "returned" and (not self._has_a_host or self._is_at_rest()):
                return self._give_back(has_replied=self._has_a_host)
            if candidate.state in candidates.WITH_THE_LANDER:
                self._require_a_lander()
            elif candidate.state == "reviewing":
                self._review.keep_going(self._record())
            try:
                attempt.pause()
            except OverError:
                if attempt.job.status != "done":
                    raise

    def _why_it_stalled(self) -> str:
        job = self._attempt.job
        why = f"{(job.report or {}).get('stalled')}"
        is_pooled = self._attempt.assignment.is_pooled
        return why if is_pooled else f"{why} (`bus delegate --retry {job.id}` then lands this work)"

    def _require_a_lander(self) -> None:
        if not line.has_lander(self._store, self._line):
            if (count := self._landers) >= _MOST_LANDERS:
                raise StoppedError(f"its lander died {count} times; see `bus doctor`")
            self._landers += 1
            with suppress(BusError):
                line.ensure_lander(self._store, self._line, self._attempt.assignment.env)

    def _give_back(self, *, has_replied: bool) -> bool:
        """Brings the worktree up to date, and has the child go on. Returns False."""
        attempt = self._attempt
        attempt.wait_for_a_place()
        record = self._record()
        reply = attempt.record.submitted
        faults = [*self._catch_up(), *(record.faults or ())]
        if self._worktree and has_replied:
            try:
                setup.run_if_due(self._worktree, self._terms.setup, attempt.runner())
            except setup.SetupError as error:
                faults += [frame.setup_failed(str(error))] if faults else []
        with self._store.write() as store:
            attempt.require_job()
            candidates.remove(store, record.job)
            attempt.is_handed_in = False
            if not has_replied:
                states.assign(store, record.job, attempt.child)
            elif faults and attempt.record.submitted == reply:
                states.reopen(store, record.job)
            else:  # The conflict has gone, or the child has replied again. So hand it in afresh.
                faults = []
                attempt.wake()
            if faults:
                self._send(faults, record.failures)
        return False

    def _send(self, faults: list[str], failures: int) -> None:
        job, child = self._attempt.job, self._attempt.child.agent_id
        words = frame.sent_back(job, faults, verdicts.MOST_FAILURES - failures)
        storage.send_notice(self._store, child, words, about=job, lane=delivery.OUTCOME)

    def _catch_up(self) -> list[str]:
        """Puts the worktree on the tip. Returns what its child must be told of that."""
        if not (worktree := self._worktree):
            return []
        if (saved := worktrees.find(worktree.root, worktree.folder)) and saved.landed:
            worktree.landed = saved.landed
        into = self._terms.into
        worktree.landed = worktree.landed if into else None
        setup.ask_for_another(worktree)
        try:
            paths = catch_up.onto(worktree, branches.tip(self._terms) if into else None)
        except git.GitError:
            if worktree.moving:
                raise
            return []  # Its child is told that when it reports, if it has not been already.
        return [frame.conflict(f"{into}", paths)] if paths else []

    def measure(self, work: Work | None = None) -> None:
        """Reports what the worktree holds. If that fails, the outcome only names the branch."""
        if not (worktree := self._worktree):
            return
        with suppress(git.GitError, OSError):
            base = work.base if work else content.base_of(worktree)
            tree = work.commit if work else content.tree(worktree)
            facts = content.measure(worktree, f"{base}", f"{tree}")
            patch = hand_in.patch(worktree.root, f"{base}", f"{tree}")
            with self._store.write(durable=False) as store:
                if self._attempt.refresh():
                    hand_in.report(store, self._attempt.job.id, patch, facts)
