"""The rules of docs/design.md that import-linter cannot hold."""

import ast
import re
import sys

import pytest

from bus import hosts
from bus.messages import job_rules
from bus.store import migrations
from bus.store.database import queries
from tests.support.home import ROOT

PACKAGE = ROOT / "bus"
MODULES = {path: ast.parse(path.read_text()) for path in sorted(PACKAGE.rglob("*.py"))}
QUERY_FILES = sorted(PACKAGE.rglob("*.sql"))
UPGRADES = sorted(PACKAGE.glob("store/upgrades/*.sql"))

FAST_PATH = [
    *("bus.drain", "bus.wake.monitor", "bus.resident", "bus.cli"),
    *(f"bus.cli.commands.{name}" for name in ("send", "read", "jobs")),
    *(f"bus.hosts.{name}" for name in hosts.MARKERS),
    *(f"bus.hosts.{path.parent.name}.transcript" for path in PACKAGE.glob("hosts/*/transcript.py")),
    # Those import these inside a function, when they need them.
    *("bus.agents.remote", "bus.drain.job_reminders", "bus.hosts.renames", "bus.settings"),
    *("bus.messages.notify_user", "bus.messages.reading", "bus.messages.wait", "bus.reservations"),
    *("bus.cli.commands.reach", "bus.api.peeking", "bus.drain.blocked", "bus.messages.holds"),
    *("bus.dialogs", "bus.drain.dialog_handlers", "bus.launch_records"),
    "bus.api.roster",  # `bus whoami` and `bus unread` run in status lines.
    *(
        "bus.messages.retrying",
        "bus.store.migrations",
        "bus.system.tmux",
        "bus.wake.forecast",
        "bus.watch.autostart",
    ),
]


def name_of(path):
    return str(path.relative_to(PACKAGE))


def nodes(path, kind):
    return [node for node in ast.walk(MODULES[path]) if isinstance(node, kind)]


def strings(path):
    return [node.value for node in nodes(path, ast.Constant) if isinstance(node.value, str)]


def writes_state(sql):
    sql = re.sub(r"--.*", "", sql)
    update = r"(?is)\bUPDATE (?:OR \w+ )?messages\b.*?\bSET\b(.*?)(?:\bWHERE\b|;|$)"
    updates = re.findall(update, sql)
    inserts = re.findall(r"(?i)\bINTO messages\s*\((.*?)\)", " ".join(sql.split()))
    return any(re.search(r"(^|,)\s*(status|via|holder)\s*=", part) for part in updates) or any(
        re.search(r"\b(status|via|holder)\b", columns) for columns in inserts
    )


def test_one_module_changes_a_messages_state():
    texts = {path: [path.read_text()] for path in QUERY_FILES}
    texts |= {path: strings(path) for path in MODULES}
    writers = [name_of(path) for path, found in texts.items() if any(map(writes_state, found))]
    assert writers == ["messages/states.sql"]


def test_the_manual_shows_the_one_table_of_job_rules():
    page = (ROOT / "docs/design.md").read_text()
    words = {"put_back": "put back", "leave_open": "leave open", True: "yes", False: "no"}
    for field in set(job_rules.Rules.__annotations__) - {"kind"}:
        kinds = (job_rules.QUEUED, job_rules.DIRECT, job_rules.DELEGATED)
        cells = [words.get(value := getattr(rules, field), value) for rules in kinds]
        assert f"(`{field}`) | {' | '.join(cells)} |" in page


def test_only_the_job_rules_branch_on_a_jobs_queue():
    def branches(path):
        tests = [node.test for node in nodes(path, ast.If | ast.IfExp)]
        terms = [term for test in tests for term in getattr(test, "values", [test])]
        return any(re.fullmatch(r"(not )?job\.queue", ast.unparse(term)) for term in terms)

    assert [name_of(path) for path in MODULES if branches(path)] == ["messages/job_rules.py"]


def test_every_upgrade_is_one_of_the_migrations():
    assert list(map(str, UPGRADES)) == migrations.MIGRATIONS


@pytest.mark.parametrize("file", sorted({*QUERY_FILES} - {*UPGRADES}), ids=name_of)
def test_every_query_is_used_by_the_module_beside_it(file):
    module = file.with_suffix(".py")
    keys = [node.slice for node in nodes(module, ast.Subscript) if ast.unparse(node.value) == "SQL"]
    used = {n.value for key in keys for n in ast.walk(key) if isinstance(n, ast.Constant)}
    assert used == set(queries(str(module)))


def test_no_module_runs_the_queries_of_another():
    def borrows(path):
        calls = [ast.unparse(call) for call in nodes(path, ast.Call)]
        return (
            any(node.attr == "SQL" for node in nodes(path, ast.Attribute))
            or any(node.name == "SQL" for node in nodes(path, ast.alias))
            or any(re.match(r"(\w+\.)?queries\((?!__file__\))", call) for call in calls)
        )

    assert [name_of(path) for path in MODULES if borrows(path)] == []


@pytest.mark.parametrize("host", hosts.INSTALLABLE)  # The other is also the name of an option.
def test_a_host_is_named_only_in_its_folder_and_in_the_list_of_hosts(host):
    def names_it(path):
        imported = [node.module or "" for node in nodes(path, ast.ImportFrom)]
        imported += [node.name for node in nodes(path, ast.alias)]
        # Whole, or as the start of an agent's id or flag. Help and advice may mention a host.
        is_name = re.compile(f"{host}[-.]?").fullmatch
        return any(map(is_name, strings(path))) or any(host in n.split(".") for n in imported)

    found = [path for path in MODULES if names_it(path)]
    scripts = [*QUERY_FILES, *PACKAGE.rglob("*.js")]
    found += [path for path in scripts if re.search(f"['\"]{host}\\b", path.read_text())]
    outside = [name for name in map(name_of, found) if not name.startswith(f"hosts/{host}/")]
    assert outside == ["hosts/__init__.py"]
    assert host not in (ROOT / "hooks/gate.sh").read_text()


@pytest.fixture
def loaded(home):
    """The file of each module in a process that has imported the whole fast path."""
    code = f"import sys, {', '.join(FAST_PATH)}\n"
    code += "for name, module in sys.modules.items(): print(name, getattr(module, '__file__', ''))"
    done = home.run(sys.executable, "-I", "-c", code)
    assert done.returncode == 0, done.stderr
    return dict(line.split(" ", 1) for line in done.stdout.splitlines())


def test_the_fast_path_loads_no_slow_module(loaded):
    assert loaded.keys() & {"typing", "re", "json", "dataclasses"} == set()


def test_a_send_loads_no_code_for_jobs_until_it_waits(home):
    code = "import sys; from bus import cli; cli._run(sys.argv[1:]); print(*sys.modules)"
    command = sys.executable, "-I", "-c", code, "send", "--to", "human", "hi"
    unused = {"bus.messages.children", "bus.messages.places", "bus.messages.history"}
    loaded = {*home.run(*command).stdout.split()}
    assert "bus.messages.send" in loaded and loaded.isdisjoint({*unused, "bus.api.cards"})
    assert unused <= {*home.run(*command, "--wait", "--timeout", "0.1s").stdout.split()}


def test_start_up_tricks_stay_on_the_fast_path(loaded):
    tricky = [path for path in MODULES if "\nTYPE_CHECKING = False" in path.read_text()]
    cold = [name_of(path) for path in tricky if str(path) not in loaded.values()]
    assert not cold, f"import typing in these, or add them to FAST_PATH: {', '.join(cold)}"
