"""`bus work PLAN`, `[work]`, and the first check."""

import json
import subprocess

import pytest

from tests.support.home import wait_until
from tests.workers.project import CHECK

TOML = f"[checks]\ntest = {json.dumps(CHECK)}\n[work]\nheadless = true\n"
PLAN = "- [ ] 1. WORK one\n- [ ] 2. WORK two\n"


@pytest.fixture
def evening(project, home):
    project.trust(TOML)
    project.script("WORK", "touch $JOB; reply")

    def run(plan, *argv, status=0):
        (home.project / "plan.md").write_text(plan)
        return project.events("work", "plan.md", *argv, status=status)

    return run


def test_one_command_works_a_plan_and_the_person_is_told_once(project, home, evening):
    home.configure(f"notify = ['sh', '-c', 'echo \"$0\" >> {home.root}/told']")
    assert evening(PLAN)[-1]["ok"]
    assert project.landings("plan") == ["2: WORK two", "1: WORK one"]
    [told] = wait_until(
        lambda: [*home.root.glob("told")] and (home.root / "told").read_text().splitlines()
    )
    assert "plan: 2 done; $0.50. It has ended" in told and len(home.bus("inbox")["messages"]) == 1


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("specs/001-pay/tasks.md", "specs-001-pay-tasks"),
        (".kiro/a b.md", "kiro-a-b"),
        ("../x.md", "x"),
    ],
)
def test_a_dry_run_changes_nothing(project, home, evening, path, name):
    (file := home.project / path).parent.mkdir(parents=True, exist_ok=True)
    file.write_text("- [x] 0. old\n" + PLAN)
    shown = home.bus("work", path, "--dry-run")
    assert shown["jobs"][1] == {"key": "2", "subject": "2: WORK two", "after": ["1"]}
    assert [shown[key] for key in ("skipped", "queue", "into", "check")] == [
        ["0"],
        name,
        name,
        CHECK,
    ]
    assert home.log() == [] and project.sh("git branch --format='%(refname:short)'") == "main"


def test_a_plan_needs_a_check_and_takes_no_branch_of_the_users(project, home):
    (home.project / "plan.md").write_text(PLAN)
    assert "[checks]" in home.refusal("work", "plan.md", status=2)
    project.sh("git branch plan")
    assert "a branch of yours" in home.refusal("work", "plan.md", "--check", "true")


def test_the_same_command_goes_on_with_the_plan_as_it_now_is(project, home, evening):
    project.script("FLAKY", "reply --fail no", "touch $JOB; reply")
    first = "- [ ] 1. WORK one\n- [ ] 2. FLAKY\n- [ ] 3. WORK three\n"
    evening(first, status=1)
    loaded, *_ = evening(
        first.replace("one\n", "one\n  More.\n").replace("three", "3") + "- [ ] 4. WORK"
    )
    assert [loaded[key] for key in ("skipped", "changed", "retried", "added")] == [
        ["1"],
        ["1"],
        ["2", "3"],
        ["4"],
    ]
    assert project.landings("plan") == ["4: WORK", "3: WORK 3", "2: FLAKY", "1: WORK one"]
    totals, review = home.bus("jobs", "--json")["totals"], home.bus("review", "--json")
    assert (
        totals["done"],
        totals["failed"],
        home.bus("jobs", "--json")["queues"]["plan"]["failed"],
    ) == (
        4,
        0,
        0,
    )
    assert [job["cost_usd"] for job in review["jobs"]] == [0.25, 0.5, 0.25, 0.25]


def test_jobs_that_have_not_started_take_their_new_text_or_go(project, home, evening):
    project.script("ASK", "ask Which?", "touch a; reply")
    [waits] = evening("- [ ] 1. ASK\n- [ ] 2. WORK two\n- [ ] 3. WORK three", status=1)[-1]["waits"]
    home.bus(*waits["command"].split()[1:])
    loaded, *_ = evening("- [ ] 1. ASK\n- [ ] 3. WORK anew")
    assert (loaded["updated"], loaded["removed"]) == (["3"], ["2"])
    assert project.landings("plan") == ["3: WORK anew", "1: ASK"]
    assert [job["key"] for job in home.bus("review", "--json")["jobs"]] == ["1", "3"]


def test_nothing_is_skipped_in_silence(project, home, evening):
    evening(PLAN)
    (home.project / "plan.md").write_text(PLAN.replace("two", "something else"))
    assert "under the label of 2; add `--again 2`" in home.refusal("work", "plan.md")
    project.sh("git branch -D plan"), (home.project / "plan.md").write_text(PLAN)
    assert "lacks the work that was done for 1, 2" in home.refusal("work", "plan.md")
    assert evening(PLAN, "--again", "all")[0]["retried"] == ["1", "2"]
    project.sh("git merge -q --squash plan; git commit -qm both; git branch -D plan")
    assert evening(PLAN)[0]["skipped"] == ["1", "2"]
    assert evening("- [ ] 1. WORK of another plan")[0]["added"] == ["1"]


def test_a_join_holds_a_large_group_back_and_fails_and_returns_with_it(project, home, evening):
    group = "## Phase\n" + "- [ ] [P] WORK\n" * 21
    (home.project / "plan.md").write_text(group * 2)
    project.sh("echo BROKEN > first.txt; commit")
    for _ in range(2):
        project.events("work", "plan.md", status=1)
        with home.api() as bus:
            jobs = [job for job in bus.jobs(limit=100).jobs if job.is_unfinished and job.queue]
            assert [job.via for job in jobs] == [None] * 21 + ["waiting"] * 21
            if jobs[0].id == 1:
                bus.cancel(1)
                assert bus.show(jobs[-1]).status == "failed"
    with home.api() as bus:
        bus.ack(*bus.claim("plan", limit=21))
        assert len(bus.claim("plan", limit=30)) == 21


@pytest.mark.parametrize(
    ("before", "check", "cause"),
    [
        ("echo .env > .gitignore; touch .env", "cat .env", "`.env` to .worktreeinclude"),
        (
            "echo node_modules > .gitignore; mkdir node_modules; touch node_modules/a",
            "false",
            "npm ci",
        ),
        ("touch a", "touch ~/a", "sandbox"),
    ],
)
def test_a_check_that_fails_at_the_start_costs_nothing(project, evening, before, check, cause):
    project.sh(f"{before}; commit")
    tip = evening(PLAN, "--check", check, status=1)[-1]["tip"]
    assert cause in tip["hint"] + tip["output"] and project.turns() == []


def test_a_plan_may_mend_its_check_and_a_tip_that_has_passed_is_not_checked_again(project, evening):
    project.script("MEND", "touch a; reply")
    assert evening("- [ ] MEND", "--check", "test -e a", "--even-if-failing")[-1]["ok"]
    events = evening("- [ ] MEND\n- [ ] WORK", "--check", "test -e a")
    assert [event["event"] for event in events][:3] == ["loaded", "serving", "started"]


def test_work_holds_defaults_and_a_flag_wins(project, home, evening):
    project.trust(TOML + 'max = 2\ninto = "night"\nargs = ["--model", "small"]')
    _, serving, *_ = evening(PLAN, "--max", "5", "--", "--effort", "low")
    assert (serving["max"], serving["into"]) == (5, "night")
    assert "--model small --effort low" in " ".join(project.turns()[0]["argv"])
    project.run("alone")
    assert "--model" not in project.turns()[-1]["argv"]


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("[work]\nsetup = 'a'", "setup is under [work]"),
        ("max = 3", "max belongs under [work]"),
        ("[work]\nmax = '3'", "a whole number"),
        ("[work]\nmost = 3", "unknown key 'most'"),
    ],
)
def test_a_bad_key_is_named(home, toml, cause):
    (home.project / "bus.toml").write_text(toml)
    assert cause in home.refusal("trust", "--yes", status=2)


def test_an_agents_pool_has_what_work_grants_and_its_flags_only_narrow(project, home, evening):
    project.trust(TOML + 'max_cost = 5\nargs = ["--permission-mode", "acceptEdits"]')
    lead = home.session("lead", armed=True)
    lead.monitor(), wait_until(lambda: lead.info["will_wake"])
    for wider in (("--max-cost", "6"), ("--host", "codex"), ("--mode", "sandbox")):
        assert "goes beyond" in home.refusal("work", "-", *wider, input=PLAN, env=lead.env)
    started = home.bus("work", "-", "--max-cost", "4", input=PLAN, env=lead.env)
    assert "2 jobs to do" in started["hint"] and "end your turn" in started["hint"]
    wait_until(lambda: [m for m in home.log() if m.from_name == "bus" and m.to_name == "lead"])
    heard = lead.wake().context
    assert "WORK two (+0 -0)" in heard and heard.count("\n#") == 1
    assert "acceptEdits" in project.turns()[0]["argv"]


def test_an_agent_in_plan_mode_gets_no_grant(project, home, evening):
    project.trust(TOML + 'args = ["--permission-mode", "acceptEdits"]')
    lead = home.session("lead")
    lead.prompt(permission_mode="plan")
    events = project.events("work", "-", "--headless", input=PLAN, env=lead.env)
    assert events[1]["mode"] == "plan"


def test_a_host_with_no_sandbox_that_starts_is_refused(project, home, evening):
    (home.project / "plan.md").write_text(PLAN)
    order = "work", "plan.md", "--mode", "sandbox"
    assert "no sandbox of" in home.refusal(*order, "--host", "pi")
    assert "cannot start here" in home.refusal(*order, "--host", "codex")


def test_a_resumed_child_keeps_its_check_and_its_branch(project, home, evening):
    project.script(
        "KID",
        "touch a; reply",
        "echo BROKEN > b.txt; bus reply 3 x",
        "mv b.txt b; : > b; bus reply 3 x",
    )
    project.run("KID", "--check", "test", "--into", "night")
    resumed = home.bus("resume", "kid", "more", "--headless")
    job = project.ended(resumed["message"]["id"])
    assert resumed["remarks"] == ["check: test, into: night"] and job.report["check"]["rounds"] == 2
    assert "b" in project.files()


def test_renumbering_repeats_nothing(evening):
    evening(PLAN)
    loaded, *_ = evening("- [ ] 1. WORK first\n- [ ] 2. WORK one \u2705\n- [ ] 3. WORK two")
    assert (loaded["added"], loaded["skipped"]) == (["1"], ["2", "3"])


def test_a_parked_job_follows_its_plan_too(project, evening):
    project.script("ASK", "ask Which?")
    evening("- [ ] 0. WORK\n- [ ] 1. [P] ASK a\n- [ ] 2. [P] ASK b", status=1)
    loaded, *_, end = evening("- [ ] 0. WORK\n- [x] 1. ASK a\n- [ ] 2. WORK instead")
    assert (loaded["removed"], loaded["updated"]) == (["1"], ["2"]) and end["ok"]


def test_an_agent_of_another_project_gets_no_grant(project, home, evening):
    project.trust(TOML + 'args = ["--permission-mode", "acceptEdits"]')
    lead = home.session("lead", cwd=home.root)
    assert (
        project.events("work", "-", "--headless", input=PLAN, env=lead.env)[1]["mode"] == "default"
    )


def test_a_plan_goes_on_when_its_terminal_is_closed(project, home, evening):
    gate = project.gate("slow")
    project.script("SLOW", f"touch a; {gate}; reply")
    (home.project / "plan.md").write_text(f"- [ ] 0. SLOW\n{PLAN}")
    home.tmux("new", "-d", "-s", "other", "cat")
    home.tmux("new", "-d", "-s", "night", "sh -ic 'bus work plan.md; :'")
    gate.await_arrival()
    home.tmux("kill-session", "-t", "night")
    wait_until(lambda: not project.processes("-ic bus work"), "its shell to be hung up on")
    gate.open()
    [told] = wait_until(lambda: [m for m in home.log() if "see `bus review`" in m.body])
    assert told.body.startswith("plan: 3 done") and not home.errors()


@pytest.mark.parametrize(
    ("edit", "taking"),
    [
        ("echo private >> first.txt; git stash -q", "git stash; git stash pop"),
        ("echo private >> first.txt; git stash -q", "git stash apply; echo own >> first.txt"),
        ("echo private > 'é b'; git stash -qu -- 'é b'", "git stash pop"),
    ],
)
def test_none_of_the_users_stash_lands(project, home, evening, edit, taking):
    project.sh(edit)
    stash = project.sh("git rev-parse stash")
    undo = "git checkout -q first.txt; rm -f 'é b'"
    project.script("POP", f"touch new; {taking}; reply", f"{undo}; reply")
    evening("- [ ] POP\n")
    first, second = project.turns()
    assert "Do not use `git stash`" in first["heard"] and f"stash {stash[:10]}" in second["heard"]
    assert project.sh("git diff --name-only main plan") == "new"
    told = [m for m in home.log() if f"`git stash store {stash}`" in m.body]
    assert [m.to_name for m in told] == ["human"] * ("pop" in taking)


@pytest.mark.parametrize("then", ["", "git gc -q --prune=now;"])
def test_the_user_may_drop_a_stash_of_a_file_that_a_job_changes(project, evening, then):
    project.sh("echo private >> first.txt; git stash -q")
    project.script("DROP", f"git stash drop; {then} echo own >> first.txt; reply")
    assert evening("- [ ] DROP\n")[-1]["ok"] and len(project.turns()) == 1


def test_a_path_in_the_checkout_is_explained_only_to_a_child_that_is_given_one(project, evening):
    evening(f"- [ ] WORK on {project.home.project}/first.txt\n- [ ] WORK on first.txt\n")
    assert ["same file in your worktree" in turn["heard"] for turn in project.turns()] == [1, 0]


def test_the_files_that_a_plan_names_and_no_child_will_have_are_named(project, home, evening):
    project.sh("mkdir specs node_modules; touch specs/a.md b.md .env node_modules/a.js")
    project.sh("printf 'specs\\n.env\\nnode_modules' > .gitignore")
    project.sh("printf '.env\\nb.md' > .worktreeinclude; bus trust --yes")
    plan = "Read `specs/a.md`.\n\n- [ ] Follow b.md, first.txt, .env, node_modules/a.js, new.md.\n"
    assert "names b.md, specs/a.md, which" in evening(plan, "--dry-run")[0]["hint"]


def test_work_in_a_repository_that_is_no_submodule_is_kept(project, home, evening):
    project.sh("mkdir inner; (cd inner; git init -q; touch a; commit); commit")
    project.script("INNER", "touch b inner/new; reply")
    end = evening("- [ ] WORK\n- [ ] INNER\n", status=1)[-1]
    assert len(end["done"]) == len(end["failed"]) == 1 and [*home.root.glob("project-*/inner/new")]


def test_the_review_has_a_dialog_among_what_waits(project, home, evening):
    project.script("ASK", ["dialog", "reply"])
    (home.project / "plan.md").write_text("- [ ] ASK\n")
    home.spawn("bus", "work", "plan.md", stdout=subprocess.DEVNULL)
    wait_until(lambda: home.bus("approve")["waiting"])
    said = home.run("bus", "review", "--text").stdout
    assert "is at a dialog" in said and "1 waiting for you" in said


def test_a_venv_that_ignores_itself_is_one_cause_of_a_failing_start(project, evening):
    project.sh("mkdir -p .venv/bin; touch .venv/bin/pytest; echo '*' > .venv/.gitignore")
    hint = evening(PLAN, "--check", ".venv/bin/pytest", status=1)[-1]["tip"]["hint"]
    assert "venv .venv" in hint and "worktreeinclude" not in hint and "your changes" not in hint
