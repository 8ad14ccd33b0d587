"""Two projects' pools work through plans on the real Claude Code, headless, while much goes wrong.

The model is scripted. Children lie, crash, conflict, fall silent and ask what nobody answers, and
it has outages, spend limits and errors of no known kind. The check fails at random, a job is
cancelled during its check, and pools, supervisors, landers and checks are killed.

The pools must end by themselves. Each job must have one outcome or be named as waiting, and each
tip must pass the check. No job may land twice or in the other project, or spend a try on an outage,
and no process or landed worktree may be left.
"""

import json
import re
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import psutil

from tests.support.lab import Lab, bash
from tests.support.mock_model import ApiError

SIZE = 200
OUTAGE = 6  # Seconds: longer than the host retries by itself.
STALL = 400  # Seconds in which some job must end.

SOUND = "! grep -rE '^(BROKEN|<<<<<<<)' work && ! sort work/*.ticket | uniq -d | grep ."
HANGS = "sleep 985"
# It is slow enough to be killed, and for jobs to gather. One check of work in 16 fails by chance.
BY_CHANCE = '[ "$BUS_BASE" = $(git rev-parse HEAD) ] || [ $(od -An -N1 -tu1 /dev/urandom) -ge 16 ]'
CHECK = f"sleep 2; [ ! -e work/hangs ] || {HANGS}; {BY_CHANCE} && {SOUND}"
POOL = (
    *("bus", "work", "--queue", "night", "--max", "4", "--check", "test", "--into", "night"),
    *("--until-empty", "--headless", "--", "--allowedTools", "Bash"),
)

# Every plan starts with these. A `clash` passes the check alone, and fails it beside another.
OPENING = ("conflict", "conflict", "outage", "lie", "crash", "hopeless", "doomed", "clash", "clash")
OPENING += ("cancelled", "silent", "asks", "limit", "strange")
LATER = ("honest",) * 8 + ("conflict",) * 4 + ("lie", "lie", "crash", "clash", "clash", "outage")
LATER += ("honest",) * 4 + ("strange", "limit", "asks")
MUST_FAIL = ("hopeless", "doomed")
NEVER_DONE = (*MUST_FAIL, "asks", "cancelled")
IN_THE_OTHER = 3  # Jobs of the second project, which have the first one's queue, keys and branch.


@dataclass
class Task:
    number: int
    kind: str
    after: list[int]
    key: int | None = None
    """Set for a task of the second project."""
    job: int = 0
    turns: int = 0
    excuses: int = 0
    """How many tries it may have lost to something other than an outage."""
    has_met_an_outage: bool = False
    has_had_its_error: bool = False
    """Whether the model has given the error that its kind names. Another's does not count."""

    def line(self):
        tries = 1 if self.kind == "hopeless" else 20
        fields = {
            "key": f"t{self.number if self.key is None else self.key}",
            "body": f"TASK {self.number}",
            "tries": tries,
        }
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
        if self.kind == "silent" and is_first:
            self.excuses += 1
            return "; ".join([*steps, "(setsid sleep 984 >&- 2>&- &); tail -f /dev/null"])
        if self.kind == "asks":
            return "bus send --to human --kind request 'Which one?'; echo REPORTED"
        if self.kind == "cancelled":
            steps.append("touch work/hangs")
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
        self._outage_ends = self._limit_ends = 0

    def __call__(self, request):
        task, news = (
            self.tasks[int(re.search(r"> TASK (\d+)", request.all_text)[1])],
            request.new_text,
        )
        is_finished = "REPORTED" in news and "is not done" not in news.rpartition("REPORTED")[2]
        # An outage starts before the work, or between the reply and the end of the turn.
        is_due = task.kind != "outage" or is_finished or task.number % 2 == 0
        if is_due and not task.has_had_its_error:
            task.has_had_its_error = True
            self._start_error(task)
        if time.monotonic() < self._outage_ends:
            task.has_met_an_outage = True
            status, kind = self.rng.choice([(529, "overloaded_error"), (429, "rate_limit_error")])
            raise ApiError("Come back later.", status, kind)
        if time.monotonic() < self._limit_ends:
            self._refuse_for_spending(task)
        if is_finished:
            return None
        task.excuses += "report 1 more time" in news
        self.seen.update(words for words in ("check failed", "conflicts with") if words in news)
        return bash(task.command())

    def _start_error(self, task):
        if task.kind == "outage":
            self._outage_ends = time.monotonic() + OUTAGE
        if task.kind == "limit":
            self._limit_ends = time.monotonic() + OUTAGE
            self._refuse_for_spending(task)
        if task.kind == "strange":
            task.excuses += 1
            self.seen["strange"] += 1
            raise ApiError(f"Condition {self.rng.randrange(10**6)} holds at the gateway.")

    def _refuse_for_spending(self, task):
        task.has_met_an_outage = True
        self.seen["spend limit"] += 1
        raise ApiError("You have reached your specified API usage limits.")


def run(herd, count):
    lab = Lab(herd.home.root)
    herd.at_exit.callback(lab.model.close)
    lab.tmux("kill-server")
    herd.home.env |= lab.env | {"CLAUDE_CODE_MAX_RETRIES": "1"}
    tasks = _plan(max(count, len(OPENING)), herd.rng)
    others = [Task(len(tasks) + n, "honest", [], key=n) for n in range(IN_THE_OTHER)]
    plans = {lab.project: tasks, lab.root / "other": others}
    lab.model.script = model = Model(tasks + others, herd.rng)
    _shell(lab, "bus install claude"), lab.configure('remind_after = "30s"')
    for folder, own in plans.items():
        _make_project(lab, folder)
        plan = "\n".join(task.line() for task in own)
        sent = lab.bus("send", "--queue", "night", "--envelope", "-", input=plan, cwd=folder)
        for task, job in zip(own, sent["ids"], strict=True):
            task.job = job

    killed, ends = _see_the_night_through(herd, plans)
    herd.until_alone()
    jobs = {task.job: lab.show(task.job) for task in tasks + others}
    _check_outcomes(lab, tasks + others, jobs)
    for folder, own in plans.items():
        asking = [task.job for task in own if task.kind == "asks"]
        assert [each["job"] for each in ends[folder]["waits"]] == asking, ends[folder]
        assert ends[folder]["remaining"] == len(asking), f"a pool gave up: {ends[folder]}"
        _check_branch(lab, folder, [task for task in own if task.kind not in NEVER_DONE], jobs)
    done = [task for task in tasks if task.kind not in NEVER_DONE]
    _check_worktrees(lab, done)
    assert model.seen["spend limit"] and model.seen["strange"], "too little went wrong"
    batched = sum("commit" in jobs[task.job].report["check"] for task in done)
    assert batched or count < 50, "no jobs shared a check"
    limited = sum(task.has_met_an_outage for task in tasks)
    conflicts = model.seen["conflicts with"]
    assert limited and model.seen["check failed"] and len(killed) == 4, "too little went wrong"
    assert conflicts or count < 50, "no work conflicted"
    return (
        f"{len(done)} of {len(tasks)} jobs landed once, {batched} of them below a batch's top, and "
        "the rest ended or wait rightly; "
        f"spend limits: {model.seen['spend limit']}, unknown errors: {model.seen['strange']}, "
        f"failed checks: {model.seen['check failed']}, conflicts: {conflicts}, jobs in an outage: "
        f"{limited}; killed: {', '.join(f'{kind} {times}' for kind, times in killed.items())}"
    )


def _plan(count, rng):
    tasks = [Task(number, kind, []) for number, kind in enumerate(OPENING)]
    tasks[OPENING.index("doomed")].after = [OPENING.index("hopeless")]
    for number in range(len(tasks), count):
        earlier = [task.number for task in tasks[-12:] if task.kind not in NEVER_DONE]
        tasks.append(Task(number, rng.choice(LATER), rng.sample(earlier, rng.randint(0, 2))))
    return tasks


def _shell(lab, script, folder=None):
    done = lab.run("sh", "-ec", script, cwd=folder)
    assert done.returncode == 0, (script, done.stdout, done.stderr)
    return done.stdout


def _make_project(lab, folder):
    folder.mkdir(exist_ok=True)
    (folder / "bus.toml").write_text(f"[checks]\ntest = {json.dumps(CHECK)}\n")
    _shell(
        lab,
        "mkdir work; echo start > work/shared.txt; echo 0 > work/start.ticket; git init -qb main\n"
        "git config user.name Night; git config user.email night@example.org\n"
        "git add .; git commit -qm start; bus trust --yes",
        folder,
    )


def _see_the_night_through(herd, plans):
    """Kills about one process for each job that ends, until each pool ends by itself.

    A pool is started again if it was killed, or has stopped for errors in a row.
    """
    home, killed, pools, ends = herd.home, Counter(), dict.fromkeys(plans), {}
    tasks = {task.job: task for own in plans.values() for task in own}
    kinds = cycle(["check", "supervisor", "pool", "lander", "supervisor"])
    kind, ended, ended_at = next(kinds), 0, time.monotonic()
    while pools:
        for folder, pool in [*pools.items()]:
            log = home.root / f"{folder.name}.log"
            if pool and pool.poll() not in (None, -signal.SIGKILL):
                ends[folder] = json.loads(log.read_text().splitlines()[-1])
                if "in a row ended in an error" not in ends[folder].get("stopped", ""):
                    del pools[folder]
                    continue
            if pool is None or pool.returncode is not None:
                with log.open("a") as file:
                    pools[folder] = home.spawn(*POOL, stdout=file, stderr=file, cwd=folder)
        herd.pause(2)
        if {*herd.descendants(HANGS)} - {*herd.descendants(CHECK)}:
            home.run("bus", "cancel", *(j for j, task in tasks.items() if task.kind == "cancelled"))
        # After a spend limit, bus would wait five minutes.
        home.sql(
            "UPDATE agents SET resting_until = 0"
            " WHERE resting_until - last_seen > 200000 AND limited_since"
        )
        [(now,)] = home.sql("SELECT count(*) FROM messages WHERE outcome IS NOT NULL")
        if now > ended:
            ended, ended_at = now, time.monotonic()
        assert time.monotonic() - ended_at < STALL, f"no job has ended for {STALL} s"
        if pools and herd.kills < ended + 2 and _strike(herd, kind, [*pools.values()], tasks):
            killed[kind] += 1
            kind = next(kinds)
    return killed, ends


def _strike(herd, kind, pools, tasks):
    """Returns whether there was such a process to kill."""
    if kind == "pool":
        return herd.kill_one(pools)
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
    special = dict.fromkeys(MUST_FAIL, "failed") | {"cancelled": "cancelled"}
    ends = [(task.job, special.get(task.kind, "done")) for task in tasks if task.kind != "asks"]
    wrong = [
        (job, jobs[job].status, jobs[job].note) for job, end in ends if jobs[job].status != end
    ]
    assert not wrong, f"ended otherwise than they should: {wrong}"
    outcomes = [(message.reply_to, message.outcome) for message in lab.log() if message.outcome]
    assert sorted(outcomes) == sorted(end for end in ends if "cancelled" not in end), (
        "not one outcome each"
    )
    spent = [task for task in tasks if jobs[task.job].deliveries > 1 + task.excuses]
    assert not spent, f"lost a try to an outage, or to nothing: {spent}"


def _check_branch(lab, project, done, jobs):
    shell = partial(_shell, lab, folder=project)
    form = "%(trailers:key=Bus-Job,valueonly,separator=) %H"
    lines = shell(f"git log --format='{form}' main..night").splitlines()
    landed = [(int(job), commit) for job, commit in map(str.split, lines)]
    reported = [(task.job, jobs[task.job].report["landed"]) for task in done]
    assert sorted(landed) == sorted(reported), "not one landing for each job that is done"
    tips = set(shell("git log --walk-reflogs --format=%H night").split())
    checks = [(jobs[job].report["check"], commit) for job, commit in landed]
    assert tips >= {check.get("commit", commit) for check, commit in checks}
    for tip in tips:
        folder = lab.root / "tips" / tip
        shell(f"mkdir -p {folder}; git archive {tip} | tar -xC {folder}")
        assert lab.run("sh", "-c", SOUND, cwd=folder).returncode == 0, f"{tip} fails the check"
    shared = set(shell("git show night:work/shared.txt").split())
    assert shared == {"start", *(str(task.number) for task in done if task.kind == "conflict")}
    shell("; ".join(f"git cat-file -e night:work/{task.number}.txt" for task in done))
    assert not shell("git status --porcelain"), "the person's checkout was changed"


def _check_worktrees(lab, done):
    folders = [path.name for path in lab.root.glob(f"{lab.project.name}-*")]
    names = " ".join([*folders, _shell(lab, "git worktree list; git branch")])
    left = {int(job) for job in re.findall(r"night-(\d+)", names)}
    assert not left & {task.job for task in done}, f"a landed job's worktree is left: {names}"
