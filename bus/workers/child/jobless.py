"""Runs the host of an agent that is resumed with no job. It has nothing to hand in."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from bus import hosts
from bus.agents import registry
from bus.agents.model import HUMAN
from bus.messages import recovery, storage
from bus.store.database import Store
from bus.wake import nudge
from bus.workers import private
from bus.workers.child import launchers
from bus.workers.child.assignment import Assignment
from bus.workers.worktrees import setup

_START_LIMIT = 60  # Seconds.


def let_keys_wake(store: Store, assignment: Assignment) -> None:
    """Lets mail start the first turn of a host that was resumed with no prompt, once it runs."""
    host, agent = hosts.get(assignment.terms.host), registry.get(store, assignment.agent_id)
    has_a_prompt = (
        host.launching.continues_with_a_prompt
        or assignment.terms.is_headless
        or not assignment.session_id
    )
    if not has_a_prompt and agent.awaits_brief and agent.pid != os.getpid():
        with store.write():
            registry.update(store, agent, awaits_brief=0)
            store.notify(agent.agent_id)


def run(store: Store, assignment: Assignment) -> None:
    with private.hold(files := private.folder_of(store.path, assignment.agent_id)):
        _run(store, assignment, files)


def _run(store: Store, assignment: Assignment, files: Path) -> None:
    host, terms = hosts.get(assignment.terms.host), assignment.terms
    place = launchers.own_place(is_headless=terms.is_headless)
    terms.limits.save(files)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C in the pane is for the host.
    with store.write():
        registry.stand_in(store, registry.get(store, assignment.agent_id))
    lock = assignment.worktree.lock() if assignment.worktree else None
    try:
        if assignment.worktree:
            setup.run_if_due(assignment.worktree, terms.setup, terms.runner(assignment.env))
        command = host.launching.command(assignment.launch(nudge.RESUMED, assignment.session_id))
        trust = host.launching.trust_variables(assignment.original_folder, assignment.folder, files)
        process = place.run(
            command, assignment.folder, assignment.host_variables() | trust, files, []
        )
    except (OSError, setup.SetupError) as error:
        problem: str | None = str(error)
    else:
        give_up, problem = time.monotonic() + _START_LIMIT, None
        while registry.get(store, assignment.agent_id).awaits_brief and not problem:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
            let_keys_wake(store, assignment)
            problem = host.launching.blocking_dialog(place.recent_output())
            if process.poll() is not None or time.monotonic() > give_up:
                problem = problem or place.recent_output() or "it took no prompt"
        if registry.get(store, assignment.agent_id).pid != os.getpid():  # Its hooks have run.
            problem = None
            process.wait()
    place.end()
    with store.write():
        agent = registry.get(store, assignment.agent_id)
        if problem:
            storage.send_notice(
                store, assignment.parent or HUMAN, f"{agent.name} was not resumed: {problem}"
            )
        if agent.is_live and (agent.pid == os.getpid() or not registry.is_running(agent)):
            recovery.mark_dead(store, agent, "was closed")
    if lock:
        lock.close()
