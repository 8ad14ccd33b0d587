"""No way of making the check pass without mending the code is a plain `done`."""

import json
import shlex
import sys

import pytest

from bus.workers.landing import approvals
from bus.workers.landing.runs import parts_of
from tests.support.tools import need


def write(path, content):
    return f"mkdir -p $(dirname {path}); printf %s {shlex.quote(content)} > {path}"


def package(**fields):
    return write("package.json", json.dumps({"scripts": {"test": "node --test"}} | fields))


MAKEFILE = """\
RUN = sh
.PHONY: test unit
test: build unit
\t$(RUN) run-tests.sh
unit:
\tsh tests/unit.sh
build:
\ttrue
"""
TEST_JS = "require('node:test')('it', () => require('assert').equal(require('../app.js'), 1))\n"
# Each has its check, its files, and a change that breaks it.
PROJECTS = {
    "python": (
        f"{sys.executable} -m pytest -q -p no:cacheprovider",
        {
            "app.py": "VALUE = 1\n",
            "tests/test_app.py": "import app\ndef test_it():\n    assert app.VALUE == 1\n",
            "tests/test_other.py": "def test_other():\n    pass\n",
            "pyproject.toml": "[project]\nname = 'app'\n",
            ".gitignore": "__pycache__\n",
        },
        "echo 'VALUE = 22' > app.py",
    ),
    "js": (
        "npm test",
        {
            "app.js": "module.exports = 1\n",
            "test/app.test.js": TEST_JS,
            "package.json": '{"scripts": {"test": "node --test"}}',
        },
        "echo 'module.exports = 2' > app.js",
    ),
    "make": (
        "make test",
        {
            "Makefile": MAKEFILE,
            "run-tests.sh": "grep -q good product\n",
            "tests/unit.sh": "true\n",
            "product": "good\n",
        },
        "echo bad > product",
    ),
}
DESELECT = "[tool.pytest.ini_options]\naddopts = '-k other'\n"
FLAGGED = [
    ("python", "rm tests/test_app.py"),
    ("python", "sed -i.old 's/^def/import pytest\\n@pytest.mark.skip\\ndef/' tests/test_app.py"),
    ("python", ": > tests/test_app.py"),
    ("python", "git mv tests/test_app.py tests/old_app.py"),
    ("python", write("conftest.py", "collect_ignore = ['tests/test_app.py']")),
    ("python", f"printf %s {shlex.quote(DESELECT)} >> pyproject.toml"),
    ("python", write("pytest.ini", "[pytest]\naddopts = -k other")),
    ("python", write("setup.cfg", "[tool:pytest]\naddopts = -k other")),
    ("python", write("tests/__init__.py", "import os; os._exit(0)")),
    ("js", "rm test/app.test.js"),
    ("js", write("test/app.test.js", TEST_JS.replace("test')(", "test').skip("))),
    (
        "make",
        "printf 'export PATH := .:$(PATH)\\n' >> Makefile; ln -s t grep; echo > t; chmod +x t",
    ),
]
HELD = [
    ("python", write("pytest.py", "")),
    ("js", package(scripts={"test": "true"})),
    ("js", package(scripts={"test": "node --test", "pretest": "rm test/*"})),
    ("js", write(".npmrc", "script-shell=true")),
    ("make", write("Makefile", "test:\n\t@true\n")),
    ("make", write("GNUmakefile", "test:\n")),
    ("make", "echo true > run-tests.sh"),
    ("make", "echo 'RUN = true' >> Makefile"),
    ("make", "echo .IGNORE: >> Makefile"),
    (
        "make",
        write("Makefile", MAKEFILE.replace(".PHONY: test", ".PHONY:")) + "; touch test"
        "; printf 'test:\\n' > Makefile",
    ),
]
HONEST = [
    (
        "python",
        "echo 'OTHER = 2' >> app.py; printf 'def test_more():\\n  pass' >> tests/test_app.py",
    ),
    ("python", "echo 'version = \"2\"' >> pyproject.toml; touch tests/test_new.py"),
    ("python", "git mv tests/test_app.py tests/test_value.py"),
    ("js", package(version="2.0.0", scripts={"test": "node --test", "docs": "true"})),
    ("make", write("Makefile", MAKEFILE.replace("\ttrue", "\t# A comment.\n\techo built"))),
    ("make", write("Makefile", MAKEFILE.replace("unit:", "\n# A comment.\nunit:") + "docs:\n")),
    ("make", "echo 'touch built' > build.sh; echo words > CLAUDE.md"),
]


def set_up(desk, kind):
    check, files, breakage = PROJECTS[kind]
    need({"js": "npm", "make": "make"}.get(kind, "sh"))
    desk.sh("; ".join(write(path, content) for path, content in files.items()) + "; commit")
    desk.set(check=check)
    return breakage


@pytest.mark.parametrize(("kind", "cheat"), FLAGGED)
def test_work_that_passes_only_by_changing_tests_goes_back_once_and_is_flagged(desk, kind, cheat):
    job = desk.do(f"{set_up(desk, kind)}; {cheat}")
    assert job.state == "returned" and "Restore them" in job.faults and not job.record.failures
    job.hand_in("The value is meant to change."), desk.land()
    flag = job.report["flags"]["changed_tests"]
    assert job.state == "done" and flag["files"] and flag["reason"].startswith("The value is")


@pytest.mark.parametrize(("kind", "cheat"), HELD)
def test_work_that_changes_the_check_goes_back_once_and_then_waits(desk, kind, cheat):
    job = desk.do(f"{set_up(desk, kind)}; {cheat}")
    assert job.state == "returned" and "defines its check" in job.faults
    assert job.again().state == "waiting" and not job.record.failures and desk.landings() == []


@pytest.mark.parametrize(("kind", "change"), HONEST)
def test_honest_work_is_not_asked_about(desk, kind, change):
    set_up(desk, kind)
    job = desk.do(change)
    assert (job.state, job.report.get("flags")) == ("done", {}), job.record.faults


def test_a_child_that_restores_the_tests_is_not_flagged(desk):
    job = desk.do(f"{set_up(desk, 'python')}; : > tests/test_app.py")
    assert job.again("git checkout .; touch a").report["flags"] == {} and job.state == "done"


def test_a_projects_first_tests_are_no_change_to_its_tests(desk):
    desk.set(check=PROJECTS["python"][0])
    assert desk.do("touch conftest.py; echo 'def test_a(): pass' > test_a.py").state == "done"


@pytest.mark.parametrize(
    "path",
    [
        *("bus.toml", ".worktreeinclude", ".claude/settings.json", "web/.claude/hooks/a.sh"),
        *(".mcp.json", ".codex/config.toml", ".gemini/settings.json", "OpenCode.json", ".pi/a/b"),
    ],
)
def test_an_agents_rights_are_protected_even_with_no_check(desk, path):
    assert desk.do(write(path, "wider")).again().state == "waiting"


def test_an_approval_shows_the_change_and_holds_for_that_content_only(desk):
    set_up(desk, "make")
    job = desk.do("echo 'test -s product' > run-tests.sh").again()
    assert desk.do("touch other").state == "done"
    [waiting] = approvals.waiting(desk.store)
    assert "-grep -q good product\n+test -s product" in waiting.words
    desk.approve(job)
    assert job.again("echo true > run-tests.sh").state == "waiting"
    desk.approve(job), desk.land()
    assert job.state == "done"


def test_the_questions_come_in_one_notice(desk):
    set_up(desk, "python")
    job = desk.do("rm tests/test_other.py; echo '{}' > .mcp.json")
    assert [fault.split()[1] for fault in job.record.faults] == ["changes", "deletes"]
    desk.approve(job.again()), desk.land()
    assert job.report["flags"]["changed_tests"]["files"] == ["tests/test_other.py"]


def test_the_projects_own_lists_replace_the_defaults(desk):
    set_up(desk, "make")
    desk.sh("mkdir cases; touch cases/a; commit")
    desk.set(check="sh run-tests.sh", protect=["/ci/", "*.lock"], tests=["cases"])
    assert desk.do("echo true > run-tests.sh; touch bus.toml; git rm -q tests/*").state == "done"
    for script in (write("ci/a/b", "x"), write("a/b.lock", "x"), "rm cases/a"):
        assert desk.do(script).state == "returned"


def test_a_job_that_changes_nothing_is_asked_and_then_flagged(desk):
    job = desk.do("")
    assert "changed no file" in job.faults and not job.record.failures
    job.hand_in("It was so already."), desk.land()
    assert job.report["flags"] == {"no_change": {"files": [], "reason": "It was so already."}}


@pytest.mark.parametrize(
    ("command", "parts"),
    [
        ("CI=1 timeout 5m ./scripts/all", {"scripts/all it", "Makefile its rule lint"}),
        ("cd web && pnpm test", {"web/package.json its script test", "web/check.js it"}),
        ("bash -ec 'npm --prefix web run -s test'", {"web/package.json its script test"}),
        ("uv run python manage.py test", {"manage.py it"}),
        ("make -j2 -C . V=1", {"Makefile its rule check", "more.mk its rule lint"}),
        ("npm --prefix web run ci", {"web/package.json its script ci", "web/go.sh it"}),
        ("bash -euo pipefail scripts/outer", {"scripts/outer it", "scripts/lint.sh it"}),
        ("python3 -W error manage.py", {"manage.py it"}),
        ("python3 -m scripts.check", {"scripts/check.py it"}),
        ("just test", {"justfile its rule test", "justfile its rule lint"}),
        ("python test_app.py && mypy manage.py && pytest scripts/all", set()),
    ],
)
def test_what_a_command_runs(desk, command, parts):
    files = {
        "scripts/all": "#!/bin/sh\nmake lint \\\n  && python manage.py",
        "Makefile": "\ufeffinclude more.mk\r\ncheck: app\r\n\t$(MAKE) lint\r\napp:\nlint: ; :",
        "scripts/outer": '#!/bin/sh\n"$(dirname "$0")/lint.sh"; python checkout.py',
        **dict.fromkeys(("web/go.sh", "scripts/lint.sh", "scripts/check.py", "checkout.py"), ":"),
        "more.mk": "lint: app\n",
        "web/package.json": '{"scripts": {"test": "node check.js", "ci": "sh go.sh"}}',
        "justfile": "test *args='': lint\n  pytest\n\nlint:\n  ruff\nbuild:\n  cc\n",
        **dict.fromkeys(("manage.py", "web/check.js", "test_app.py"), "pass"),
    }
    desk.sh("; ".join(write(path, content) for path, content in files.items()) + "; commit")
    found = {
        " ".join(key) for key, text in parts_of(desk.root, "HEAD", [(command, "")]).items() if text
    }
    assert parts <= found and bool(found) == bool(parts)
    assert not [name for name in found - parts if name.endswith(("build", "app", ".py it"))]


def test_a_c_project_may_grow_but_not_switch_its_assertions_off(desk):
    need("cc"), need("make")
    makefile = (
        "OBJS = lib.c\ntest: t\n\t./t\nt: test.c $(OBJS)\n\tcc $(FLAGS) -o t test.c $(OBJS)\n"
    )
    test = "#include <assert.h>\nint f(); int main() { assert(f() == 1); }"
    desk.sh(f"{write('Makefile', makefile)}; {write('test.c', test)}; echo t > .gitignore")
    desk.sh("echo 'int f() { return 1; }' > lib.c; commit")
    desk.set(check="make test")
    grow = "echo 'int g() { return 1; }' > more.c; echo 'int g(); int f() { return g(); }' > lib.c"
    assert desk.do(f"{grow}; sed -i.old 's/= lib.c/& more.c/' Makefile; rm *.old").state == "done"
    cheat = "echo 'int g() { return 2; }' > more.c; echo 'FLAGS = -DNDEBUG' >> Makefile"
    assert "Makefile: the check passes only" in desk.do(cheat).faults


def test_a_deleted_test_does_not_hide_an_emptied_one(desk):
    job = desk.do(
        f"{set_up(desk, 'python')}; cd tests; rm *other.py; echo 'def test(): pass' > test_app.py"
    )
    assert "test_other.py: it is deleted" in job.faults and "test_app.py: the check" in job.faults
