"""A pool works through a plan on the real Claude Code, headless, while much goes wrong.

The model is scripted: children lie, crash and conflict, and it has outages. The pool, supervisors,
landers and checks are killed. Each job must have one outcome, each tip of the branch must pass the
check, no job may land twice or spend a try on an outage, and no process or landed worktree may be
left.
"""

import json
import re
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle

import psutil

from tests.support.lab import Lab, bash
from tests.support.mock_model import ApiError

SIZE = 200
OUTAGE = 6  # Seconds: longer than the host retries by itself.
STALL = 400  # Seconds in which some job must end.

SOUND = "! grep -rE '^(BROKEN|<<<<<<<)' work && ! sort work/*.ticket | uniq -d | grep ."
CHECK = f"sleep 0.3; {SOUND}"  # Slow enough to be killed.
POOL = (
    *("bus", "work", "--queue", "night", "--max", "4", "--check", "test", "--into", "night"),
    *("--until-empty", "--headless", "--", "--allowedTools", "Bash"),
)

# Every plan starts with these. A `clash` passes the check alone, and fails it beside another.
OPENING = ("conflict", "conflict", "outage", "lie", "crash", "hopeless", "doomed", "clash", "clash")
LATER = ("honest",) * 8 + ("conflict",) * 4 + ("lie", "lie", "crash", "clash", "clash", "outage")
MUST_FAIL = ("hopeless", "doomed")


@dataclass
class Task:
    number: int
    kind: str
    after: list[int]
    job: int = 0
    turns: int = 0
    excuses: int = 0
    """How many tries it may have lost to something other than an outage."""
    has_met_an_outage: bool = False

    def line(self):
        tries = 1 if self.kind == "hopeless" else 20
        fields = {"key": f"t{self.number}", "body": f"TASK {self.number}", "tries": tries}
        return json.dumps(fields | {"after": [f"t{number}" for number in self.after]})

    def command(self):
        """Each turn adds a line, so that a second landing would have something to land."""
        self.turns += 1
        own, is_first = f"work/{self.number}", self.turns == 1
        steps = [
            *(f"test -f work/{n}.txt || bus reply {self.job} --fail early" for n in self.after),
            f"echo turn >> {own}.txt",
            f"sed -i -E '/^(BROKEN|<<<<<<<|=======|>>>>>>>)/d' {own}.txt work/shared.txt",
        ]
        if self.kind == "hopeless" or (is_first and self.kind in ("lie", "crash")):
            steps.append(f"echo BROKEN >> {own}.txt")
        if self.kind == "crash" and is_first:
            self.excuses += 1
            return "; ".join([*steps, 'kill -9 "$CLAUDE_PID"'])
        if self.kind == "conflict":
            steps.append(f"echo {self.number} >> work/shared.txt")
        if self.kind == "clash":
            steps.append(f"n=$(ls work/*.ticket | grep -cv {own}.ticket); echo $n > {own}.ticket")
        if self.number % 2:  # The others do not commit.
            steps.append("git add -A; git commit -qm work")
        return "; ".join([*steps, f"bus reply {self.job} 'All pass.'; echo REPORTED"])


class Model:
    def __init__(self, tasks, rng):
        self.tasks, self.rng = tasks, rng
        self.seen = Counter()
        self._outage_ends = 0

    def __call__(self, request):
        task, news = (
            self.tasks[int(re.search(r"> TASK (\d+)", request.all_text)[1])],
            request.new_text,
        )
        is_finished = "REPORTED" in news and "is not done" not in news.rpartition("REPORTED")[2]
        # An outage starts before the work, or between the reply and the end of the turn.
        is_due = is_finished or task.number % 2 == 0
        if task.kind == "outage" and not task.has_met_an_outage and is_due:
            self._outage_ends = time.monotonic() + OUTAGE
        if time.monotonic() < self._outage_ends:
            task.has_met_an_outage = True
            status, kind = self.rng.choice([(529, "overloaded_error"), (429, "rate_limit_error")])
            raise ApiError("Come back later.", status, kind)
        if is_finished:
            return None
        task.excuses += "report 1 more time" in news
        self.seen.update(words for words in ("check failed", "conflicts with") if words in news)
        return bash(task.command())


def run(herd, count):
    lab = Lab(herd.home.root)
    herd.at_exit.callback(lab.model.close)
    lab.tmux("kill-server")
    herd.home.env |= lab.env | {"CLAUDE_CODE_MAX_RETRIES": "1"}
    tasks = _plan(max(count, len(OPENING)), herd.rng)
    lab.model.script = model = Model(tasks, herd.rng)
    _make_project(lab)
    plan = "\n".join(task.line() for task in tasks)
    sent = lab.bus("send", "--queue", "night", "--envelope", "-", input=plan)
    for task, job in zip(tasks, sent["ids"], strict=True):
        task.job = job

    killed = _see_the_night_through(herd, {task.job: task for task in tasks})
    herd.until_alone()
    jobs = {task.job: lab.show(task.job) for task in tasks}
    _check_outcomes(lab, tasks, jobs)
    done = [task for task in tasks if task.kind not in MUST_FAIL]
    _check_branch(lab, done, jobs)
    _check_worktrees(lab, done)
    limited = sum(task.has_met_an_outage for task in tasks)
    conflicts = model.seen["conflicts with"]
    assert limited and model.seen["check failed"] and len(killed) == 4, "too little went wrong"
    assert conflicts or count < 50, "no work conflicted"
    return (
        f"{len(done)} of {len(tasks)} jobs landed once, and the rest failed as they had to; "
        f"failed checks: {model.seen['check failed']}, conflicts: {conflicts}, jobs in an outage: "
        f"{limited}; killed: {', '.join(f'{kind} {times}' for kind, times in killed.items())}"
    )


def _plan(count, rng):
    tasks = [Task(number, kind, []) for number, kind in enumerate(OPENING)]
    tasks[OPENING.index("doomed")].after = [OPENING.index("hopeless")]
    for number in range(len(tasks), count):
        earlier = [task.number for task in tasks[-12:] if task.kind not in MUST_FAIL]
        tasks.append(Task(number, rng.choice(LATER), rng.sample(earlier, rng.randint(0, 2))))
    return tasks


def _shell(lab, script):
    done = lab.run("sh", "-ec", script)
    assert done.returncode == 0, (script, done.stdout, done.stderr)
    return done.stdout


def _make_project(lab):
    (lab.project / "bus.toml").write_text(f"[checks]\ntest = {json.dumps(CHECK)}\n")
    _shell(
        lab,
        "mkdir work; echo start > work/shared.txt; echo 0 > work/start.ticket; git init -qb main\n"
        "git config user.name Night; git config user.email night@example.org\n"
        "git add .; git commit -qm start; bus install claude; bus trust --yes",
    )


def _see_the_night_through(herd, tasks):
    """Kills about one process for each job that ends, until a pool ends by itself."""
    home, killed = herd.home, Counter()
    kinds = cycle(["check", "supervisor", "pool", "lander", "supervisor"])
    kind, pool, ended, ended_at = next(kinds), None, 0, time.monotonic()
    with (home.root / "pool.log").open("a") as log, home.api() as bus:
        while pool is None or pool.poll() in (None, -signal.SIGKILL):
            if pool is None or pool.returncode:
                pool = home.spawn(*POOL, stdout=log, stderr=log)
            herd.pause(2)
            if (now := len(tasks) - bus.left_in("night")) > ended:
                ended, ended_at = now, time.monotonic()
            assert time.monotonic() - ended_at < STALL, f"no job has ended for {STALL} s"
            if herd.kills < ended + 2 and _strike(herd, kind, pool, tasks):
                killed[kind] += 1
                kind = next(kinds)
    last = (home.root / "pool.log").read_text().splitlines()[-1]
    assert '"remaining":0' in last, f"the pool gave up: {last}"
    return killed


def _strike(herd, kind, pool, tasks):
    """Returns whether there was such a process to kill."""
    if kind == "pool":
        return herd.kill_one([pool])
    with suppress(psutil.NoSuchProcess):
        if kind == "check":
            checks = [p for p in herd.descendants(CHECK) if p.cmdline()[1:] == ["-c", CHECK]]
            return checks and herd.kill_one(checks)
        if kind == "lander":
            return (landers := herd.descendants("bus.workers.landing.line")) and herd.kill_one(
                landers
            )
        if supervisors := herd.descendants("bus.workers.child.supervisor"):
            return _strike_supervisor(herd, herd.rng.choice(supervisors), tasks)
    return False


def _strike_supervisor(herd, victim, tasks):
    """Spares that of an `outage` job, which then has no excuse for a second try."""
    victim.suspend()  # So that it takes no job while its own is looked up.
    try:
        files = " ".join(file.path for file in victim.open_files())
        own = [tasks[int(job)] for job in re.findall(r"-night-(\d+)x*/bus-in-use", files)]
        if any(task.kind == "outage" for task in own):
            return False
        for task in own:
            task.excuses += 1
        return herd.kill_one([victim])
    finally:
        with suppress(psutil.NoSuchProcess):
            victim.resume()


def _check_outcomes(lab, tasks, jobs):
    ends = [(task.job, "failed" if task.kind in MUST_FAIL else "done") for task in tasks]
    wrong = [
        (job, jobs[job].status, jobs[job].note) for job, end in ends if jobs[job].status != end
    ]
    assert not wrong, f"ended otherwise than they should: {wrong}"
    outcomes = [(message.reply_to, message.outcome) for message in lab.log() if message.outcome]
    assert sorted(outcomes) == sorted(ends), "not one outcome each"
    spent = [task for task in tasks if jobs[task.job].deliveries > 1 + task.excuses]
    assert not spent, f"lost a try to an outage, or to nothing: {spent}"


def _check_branch(lab, done, jobs):
    form = "%(trailers:key=Bus-Job,valueonly,separator=) %H"
    lines = _shell(lab, f"git log --format='{form}' main..night").splitlines()
    landed = [(int(job), commit) for job, commit in map(str.split, lines)]
    reported = [(task.job, jobs[task.job].report["landed"]) for task in done]
    assert sorted(landed) == sorted(reported), "not one landing for each job that is done"
    tips = set(_shell(lab, "git log --walk-reflogs --format=%H night").split())
    assert tips >= {commit for _, commit in landed}
    for tip in tips:
        folder = lab.root / "tips" / tip
        _shell(lab, f"mkdir -p {folder}; git archive {tip} | tar -xC {folder}")
        assert lab.run("sh", "-c", SOUND, cwd=folder).returncode == 0, f"{tip} fails the check"
    shared = set(_shell(lab, "git show night:work/shared.txt").split())
    assert shared == {"start", *(str(task.number) for task in done if task.kind == "conflict")}
    _shell(lab, "; ".join(f"git cat-file -e night:work/{task.number}.txt" for task in done))
    assert not _shell(lab, "git status --porcelain"), "the person's checkout was changed"


def _check_worktrees(lab, done):
    folders = [path.name for path in lab.root.glob(f"{lab.project.name}-*")]
    names = " ".join([*folders, _shell(lab, "git worktree list; git branch")])
    left = {int(job) for job in re.findall(r"night-(\d+)", names)}
    assert not left & {task.job for task in done}, f"a landed job's worktree is left: {names}"
