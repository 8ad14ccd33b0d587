"""16 jobs that need nothing of each other. An agent takes 2 to 6 s, a set-up 4 s and a check 6 s
or 30 s, all as `sleep`. A night runs from the first child's set-up to the last move of the branch.
ralphy's agents run the check themselves. mergetrain only merges, so the bench gives it a pool."""

import json
import shlex
import sqlite3
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from subprocess import DEVNULL

import pytest

from scripts.benchmarks.figures import Figure
from tests.support import tools
from tests.support.home import Home, wait_until
from tests.workers.project import Repository

_SECONDS = [4, 2, 6, 3, 5, 4, 6, 2, 3, 5, 4, 4, 2, 6, 5, 3]
_LONGEST = 900

_NOTE = 'echo "$(date +%s.%N) {} $PWD" >> {}'
# A job is NUMBER-SECONDS-FAILURES. It is broken in that many of its first turns.
_AGENT = """
test -e .ready || sh setup.sh
echo >> {turns}/$1; sleep $2
[ $(wc -l < {turns}/$1) -le $3 ] && echo broken > job-$1 || echo fine > job-$1
"""
_ACP = r"""
import json, pathlib, re, subprocess, sys
memory = pathlib.Path(sys.argv[1], pathlib.Path.cwd().name)
for request in map(json.loads, sys.stdin):
    result = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
    if request.get("method") == "session/prompt":
        if found := re.search(r"#(\d+) job.*?JOB-([\d-]+)", json.dumps(request)):
            memory.write_text(f"agent {found[2].replace('-', ' ')}; bus reply {found[1]} Done.")
        subprocess.run(["sh", memory], stdin=subprocess.DEVNULL, stdout=sys.stderr)
        result = {"stopReason": "end_turn"}
    if "id" in request:
        result["sessionId"] = memory.name
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
_CLAUDE = """
job=$({ echo "$@"; timeout 5 cat; } | grep -oE 'JOB(-[0-9]+){3}' | head -1 | tr JOB- ' ')
[ "$job" ] && agent $job && sh check.sh && git add job-* && git commit -qm done
echo '{"type": "result", "result": "Done."}'
"""


class _Night(Repository):
    def __init__(self, root: Path, check: int, failures: dict[int, int]) -> None:
        root.mkdir()
        super().__init__(Home(root))
        self.jobs = [f"JOB-{n}-{took}-{failures.get(n, 0)}" for n, took in enumerate(_SECONDS)]
        self.scratch, self.bin = root / "scratch", root / "stand-ins"
        self.scratch.mkdir(), self.bin.mkdir()
        self.home.env |= {"TEST_CACHE": str(self.scratch)}  # So that bus's sandbox opens it.
        self.home.env["PATH"] = f"{self.bin}:{self.home.env['PATH']}"
        self.log = self.scratch / "log"
        self.write(".gitignore", ".ready\n.mergetrain/\n")
        self.write("setup.sh", f"{_NOTE.format('setup', self.log)}; sleep 4; touch .ready\n")
        looking = "! grep -s broken first.txt job-* | grep ."
        self.write("check.sh", f"{_NOTE.format('check', self.log)}; sleep {check}; {looking}\n")
        self.program("agent", _AGENT.format(turns=self.scratch))
        self.sh("git config user.name Bench; git config user.email bench@example.org")

    def write(self, name: str, text: str) -> None:
        (path := self.home.project / name).parent.mkdir(exist_ok=True)
        path.write_text(text)

    def program(self, name: str, script: str) -> None:
        (self.bin / name).write_text(f"#!/bin/sh\n{script}")
        (self.bin / name).chmod(0o700)

    def noted(self, kind: str, *, in_staging: bool = False) -> list[float]:
        rows = (line.split(" ", 2) for line in self.log.read_text().splitlines())
        return [
            float(at)
            for at, what, folder in rows
            if what == kind and folder.endswith(".staging") == in_staging
        ]

    def span(self, jobs: int = 16, git_folder: str = ".git") -> tuple[float, float]:
        """Returns when the night began and ended."""
        files = self.sh(f"git --git-dir={git_folder} ls-tree --name-only night").split()
        assert sum(name.startswith("job-") for name in files) == jobs, files
        moved = (self.home.project / git_folder / "refs/heads/night").stat().st_mtime
        return self.noted("setup")[0], moved


def _bus(night: _Night, width: int, settings: str = "", landing: int = 16) -> dict[str, float]:
    home, acp = night.home, night.bin / "acp.py"
    acp.write_text(_ACP)
    setup = 'setup = "sh setup.sh"\nsetup_inputs = ["setup.sh"]\n'
    night.write("bus.toml", f'{setup}{settings}\n[checks]\ntest = "sh check.sh"\n')
    night.write("night.md", "".join(f"- [ ] [P] {job}\n" for job in night.jobs))
    night.sh("commit; bus trust --yes")
    agent = shlex.join([sys.executable, "-S", str(acp), str(night.scratch)])
    started = time.time()
    home.run("bus", "work", "night.md", "--max", width, "--acp", agent, timeout=_LONGEST)
    ended, (began, landed) = time.time(), night.span(landing)
    reports = [job.report for job in home.log() if job.queue and job.status == "done"]
    return {
        "night": landed - began,
        "before": began - started,
        "after": ended - landed,
        "checks": len(night.noted("check", in_staging=True)) - 2,
        "repairs": sum(report["check"]["rounds"] - 1 for report in reports),
    }


def _ralphy(night: _Night, width: int) -> dict[str, float]:
    night.program("claude", _CLAUDE)
    tasks = [{"title": job, "completed": False, "parallel_group": 1} for job in night.jobs]
    night.write("tasks.yaml", json.dumps({"tasks": tasks}))
    night.write(".ralphy/config.yaml", json.dumps({"commands": {"test": "sh check.sh"}}))
    night.sh("commit; git checkout -qb night")
    options = ("--base-branch", "night", "--no-browser", "--parallel", "--max-parallel", width)
    night.home.run(tools.find_ralphy(), "--yaml", "tasks.yaml", *options, timeout=_LONGEST)
    began, landed = night.span()
    return {"night": landed - began}


def _mergetrain(night: _Night, width: int) -> dict[str, float]:
    branch = {"remote": "origin", "integration_branch": "night", "push_refs": ["night"]}
    gate = {"name": "test", "run": "sh setup.sh && sh check.sh"}
    settings = {"version": 2, "project": {"name": "night"}, "git": branch, "gates": [gate]}
    night.write(".mergetrain.yaml", json.dumps(settings))
    night.sh("commit; git init -q --bare ../origin; git remote add origin $PWD/../origin")
    night.sh("git push -q origin main:night; git fetch -q; mergetrain status")
    night.home.spawn("mergetrain", "daemon", "--interval", 1, stdout=DEVNULL, stderr=DEVNULL)

    def work(job: str) -> None:
        script = f"git worktree add -q --no-track -b {job} ../{job} origin/night; cd ../{job}\n"
        script += f"agent {job[4:].replace('-', ' ')}; commit\n"
        night.sh(f"{script}mergetrain enqueue --task {job} --branch {job} --auto", timeout=_LONGEST)

    with ThreadPoolExecutor(width) as pool:
        [*pool.map(work, night.jobs)]
    with closing(sqlite3.connect(night.home.project / ".mergetrain/queue.sqlite")) as queue:
        left = "SELECT 1 FROM deploy_queue WHERE status IN ('queued', 'in_progress')"
        wait_until(lambda: not queue.execute(left).fetchall(), "mergetrain", _LONGEST)
    began, landed = night.span(git_folder="../origin")
    return {"night": landed - began}


def measure(home: Home) -> Iterator[Figure]:
    if not tools.find_ralphy():
        pytest.skip("ralphy is not fetched")

    def run(tool, width, check=6, failures=None, *options) -> dict[str, float]:
        night = _Night(home.root / f"{time.monotonic_ns():x}", check, failures or {})
        with closing(night.home):
            return tool(night, width, *options)

    shapes = [(4, 6), (8, 6), (4, 30)]
    ours = {shape: run(_bus, *shape) for shape in shapes}
    half = dict.fromkeys(range(0, 16, 2), 1)
    with ThreadPoolExecutor(9) as pool:  # The rivals sleep nearly all the time.
        rivals = {
            (tool, shape): pool.submit(run, tool, *shape)
            for tool in (_ralphy, _mergetrain)
            for shape in shapes
        }
    for (width, check), own in ours.items():
        name = f"{width} at once, a check of {check} s"
        tips = f"{own['before']:.0f} s before it and {own['after']:.0f} s after it check the tip"
        yield Figure(name, own["night"], "s", f"{own['checks']} checks; {tips}")
        for tool in (_ralphy, _mergetrain):
            theirs = rivals[tool, (width, check)].result()["night"]
            target = 0.5 if (tool, check) == (_ralphy, 30) else 1
            ratio = own["night"] / theirs
            yield Figure(f"/ {tool.__name__[1:]}", ratio, "x", f"{theirs:.0f} s", at_most=target)

    with ThreadPoolExecutor(3) as pool:
        runs = [(({5: 99}), "", 15), (half, "", 16), (half, "batch = 1", 16)]
        bad, batched, single = pool.map(lambda options: run(_bus, 4, 6, *options), runs)
    more = bad["checks"] - ours[4, 6]["checks"]
    yield Figure("Checks that one bad job adds", more, "", at_most=8)
    yield Figure("Rounds that it costs the others", bad["repairs"], "", at_most=0)
    assert batched["repairs"] == single["repairs"] == len(half)
    ratio, detail = batched["night"] / single["night"], f"{single['night']:.0f} s with `batch = 1`"
    yield Figure("Half fail their first check / with no batches", ratio, "x", detail, at_most=1.25)
