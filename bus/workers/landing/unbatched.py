"""Checks work that lands on no shared branch: on its child's own, or in the person's folder."""

from bus.agents import registry
from bus.messages import children
from bus.workers.landing import own_branch, staging, verdicts
from bus.workers.landing.gates.base import Change
from bus.workers.landing.landing import Landing, StalledError
from bus.workers.worktrees import repository, snapshots


def decide(landing: Landing, env: dict[str, str]) -> None:
    (_keep_on_its_own_branch if landing.work.commit else _check_in_place)(landing, env)


def _keep_on_its_own_branch(landing: Landing, env: dict[str, str]) -> None:
    record, worktree, base = landing.record, landing.worktree, landing.change.base
    if not worktree:
        raise StalledError(f"its worktree {record.worktree} is gone; run it again")
    commit = record.landing or landing.recorded(own_branch.commit_for(record, worktree))
    if landing.terms.is_checked:
        with staging.turn(landing.terms, env, landing.look) as stage:
            if not (
                landing.passes(stage, base, commit)
                and landing.passes_the_later_gates(stage, Change(landing.root, base, commit))
            ):
                return
    old = landing.work.branch_tip
    if repository.tip(landing.root, worktree.branch) not in (old, commit):
        landing.ask_again()  # A person has committed there since.
        return
    end = landing.ending(base, commit)
    with landing.deciding():
        own_branch.move(worktree, old, commit, [])
        end()


def _check_in_place(landing: Landing, env: dict[str, str]) -> None:
    terms, store, record, root = landing.terms, landing.store, landing.record, landing.root
    with staging.turn(terms, env, landing.look) as stage:
        now = record.before and snapshots.tree_of(root)
        result = stage.check_in_place()
        with landing.deciding() as job:
            child = children.of_job(store, job.id)
            agent = child and registry.get(store, child.agent_id)
            if agent and agent.is_live and agent.activity_at != landing.work.turn:
                return verdicts.ask_again(store, record)  # Its files may have changed.
            if result.passed:
                landing.report_check(result)
        if not result.passed:
            # If the checkout has ignored files, the check may fail in staging for want of them.
            can_try_the_base = terms.root and not repository.has_other_files(terms.root)
            return landing.refuse(stage, terms.source if can_try_the_base else None, result)
        if record.before and now and now != record.before:
            base = repository.new_commit(root, record.before, [], "Before")
            commit = repository.new_commit(root, now, [base], "Handed in")
            if not landing.passes_the_later_gates(stage, Change(root, base, commit)):
                return None
        with landing.deciding() as job:
            return verdicts.accept(store, job, record)
