"""Children are started while `bus delegate`, their supervisors, hosts, hooks and tmux are killed.

Each job gets exactly one outcome, a report that was accepted stands, and no process is left.
"""

import shlex
import time

from scripts.stresses.herd import actor

SIZE = 100
STEPS = 40


def run(herd, count):
    home, program = herd.home, herd.home.root / "claude"
    program.write_text(f'#!/bin/sh\nexec {shlex.join([*actor("host"), str(home.root)])} "$@"\n')
    program.chmod(0o755)
    home.env["PATH"] = f"{home.root}:{home.env['PATH']}"
    home.register("parent")
    with home.api("parent") as parent:
        lifetime = None  # Of the first child, which is spared.
        for number in range(count):
            # Names come round again, so a child's end must not fall on its successor.
            command = [
                "delegate",
                "--me",
                "parent",
                "--name",
                f"kid{number % 3}",
                "--close",
                "work",
            ]
            if number and herd.rng.random() < 0.25:
                herd.run_on_a_fuse(STEPS, *command)
            else:
                home.bus(*command)
                began = time.monotonic()
                if number:
                    herd.pause(lifetime)
                    _strike(herd)
            jobs = [message for message in home.log() if message.is_job]
            assert not parent.wait(*jobs, timeout=30).pending, "a job has no outcome"
            lifetime = lifetime or time.monotonic() - began
            herd.until_alone()

    outcomes = [(m.reply_to, m.outcome) for m in home.log() if m.outcome]
    assert sorted(outcomes) == [(job.id, home.show(job.id).status) for job in jobs], "not one each"
    done = {job for job, outcome in outcomes if outcome == "done"}
    assert done >= {jobs[0].id, *(job for (job,) in herd.entries("reported"))}
    return f"{len(jobs)} jobs with one outcome each, {len(done)} done, the rest visibly failed"


def _strike(herd):
    """Every descendant is a child's: its tmux server, its supervisor, its host or a hook."""
    for _ in range(herd.rng.choice([1, 1, 2])):
        if alive := herd.descendants():
            herd.kill_one(alive)
