"""The host's process for one child: starting it, telling whether it has ended, and closing it."""

import signal
import subprocess
import time
from contextlib import suppress

from bus.agents import registry
from bus.errors import StoreError
from bus.hosts.base import CHILD_VARIABLE
from bus.system import processes, strays
from bus.workers.child import launchers
from bus.workers.child.attempt import Attempt


class HostProcess:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._is_headless = attempt, attempt.terms.is_headless
        self._place = launchers.own_place(is_headless=self._is_headless)
        self._process: subprocess.Popen[bytes] | None = None
        self._made_at = attempt.store.now
        self.started_at = time.monotonic()
        """When it was last started. A headless child has one process for each turn."""
        self.is_hung_up = False
        """Its window was closed, or its supervisor was told to end."""

    @property
    def was_started(self) -> bool:
        return self._process is not None

    @property
    def status(self) -> int | None:
        return self._process.poll() if self._process else None

    def start(self, prompt: str, session_id: str | None) -> None:
        attempt, assignment = self._attempt, self._attempt.assignment
        command = attempt.host.launching.command(assignment.launch(prompt, session_id))
        env = assignment.host_variables() | attempt.meter.variables()
        env |= attempt.host.launching.trust_variables(
            assignment.original_folder, assignment.folder, attempt.folder
        )
        try:
            self._process = self._place.run(
                command, assignment.folder, env, attempt.folder, attempt.locks
            )
        except OSError as error:
            why = f"it could not run `{command[0]}` ({error.strerror}); install it on PATH"
            raise attempt.never_started(why) from None
        self.started_at = time.monotonic()
        attempt.wake_on_exit(self._process)

    def has_moved(self) -> bool:
        """Whether the host has moved the conversation to a process outside any pane."""
        child = self._attempt.child
        is_elsewhere = not (child.pane or child.awaits_brief or self._is_headless)
        return bool(is_elsewhere and child.pid and processes.is_running(child.pid, child.process))

    def has_exited(self) -> bool:
        if self._process is None or self.status is not None:
            return not self.has_moved()
        if self._is_headless or registry.is_running(self._attempt.child):
            return False
        # It may be a wrapper, which is about to pass on the exit status.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        return True

    def how_it_ended(self) -> str:
        if self.is_hung_up or (status := self.status) is None:
            return "was closed"
        return f"crashed (signal {-status})" if status < 0 else f"exited with status {status}"

    def is_attended(self) -> bool:
        """Whether a person has typed in its window."""
        return self._attempt.child.prompted_at >= self._made_at

    def recent_output(self) -> str:
        return self._place.recent_output()

    def remember_the_screen(self) -> None:
        """Keeps what the host shows as the child's last words, unless its turn ended with some."""
        attempt, screen = self._attempt, self.recent_output()
        with suppress(StoreError), attempt.store.write(durable=False) as store:
            is_own = attempt.refresh()
            child = attempt.child
            if is_own and screen and not (child.last_words and child.activity == "idle"):
                registry.update(store, child, last_words=screen)

    def wait_for_the_person(self) -> None:
        """Waits until they close it, and passes on the signals that would end this process."""
        if process := self._process:
            self._attempt.stop_listening()
            signal.signal(signal.SIGHUP, lambda *_: process.send_signal(signal.SIGHUP))
            signal.signal(signal.SIGTERM, lambda *_: process.terminate())
            process.wait()

    def end(self) -> None:
        self._place.end()

    def end_if_hung_up(self) -> None:
        if self.is_hung_up and not self.has_moved():
            self.end()

    def close(self) -> None:
        """Ends the host and all that it has started, and reports what lives on."""
        process, assignment = self._process, self._attempt.assignment
        started = strays.below(process.pid) if process and self.status is None else []
        self.end()
        left = strays.end({CHILD_VARIABLE: assignment.agent_id}, started)
        if assignment.worktree and process:
            left += strays.orphans_in(assignment.worktree.folder, self._made_at / 1000 - 1)
        if left:
            with suppress(StoreError):
                self._attempt.report(left_running=sorted({*left})[:20])
