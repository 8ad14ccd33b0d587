"""What a pull can change under an approved monitor: its scripts, and where its links lead."""

import hashlib
import json
import os
import shutil

import pytest

from bus import trust
from bus.errors import RefusedError
from bus.watch import monitors
from tests.watch.rig import observed

DOCS = "{type: file-fingerprint, globs: 'docs/**/*.md', interval: 0.05s}"
PRIVATE = "nobody should read this"


def polling(command, **more):
    return json.dumps({"type": "command-poll", "command": command, **more})


def sh(line):
    return ["sh", "-c", line]


def state(watching, folder=None):
    [listed] = watching.monitors(folder).listed()
    return listed.state


@pytest.mark.parametrize("is_users", [False, True])
@pytest.mark.parametrize(
    "target", ["../.env", "../.git/private", "../settings.yml", "../../out.md"]
)
def test_a_link_that_arrives_is_named_without_its_content(home, watching, target, is_users):
    watching.git("init")
    watching.write("docs/spec.md", "the spec")
    watching.write(f"docs/{target}", PRIVATE)
    watch = DOCS.replace("docs/", f"{home.project}/docs/")
    with watching.running(watching.declare(watch, root=home.home if is_users else None)):
        (home.project / "docs/a.md").symlink_to(target)
        watching.wait_for("docs/a.md")
        (home.project / "docs/same.md").symlink_to("spec.md")
        assert "  +the spec" in observed(watching.wait_for("docs/same.md"))
    assert PRIVATE not in watching.monitors().test("m").preview
    assert PRIVATE.encode() not in watching.stored()


def test_a_trial_does_not_show_what_a_link_leads_to(home, watching):
    watching.declare(DOCS)
    (home.project / "docs").mkdir()
    (home.project / "docs/a.md").symlink_to(watching.write("out.md", PRIVATE, home.root))
    assert watching.monitors().test("m").preview.endswith("| docs/a.md")


@pytest.mark.parametrize(
    ("watch", "link"),
    [
        (DOCS, "docs"),
        ("{type: file-fingerprint, globs: '*.md', cwd: docs}", "docs"),
        ("{type: file-fingerprint, globs: docs/a.md}", "docs/a.md"),
        (polling(["cat", "a.md"], cwd="docs"), "docs"),
    ],
)
def test_a_named_path_that_becomes_a_link_needs_a_new_approval(home, watching, watch, link):
    watching.write("docs/a.md", "public")
    watching.write("docs/a.md", PRIVATE, home.root)
    monitor = watching.declare(watch)
    shutil.rmtree(home.project / "docs")
    (home.project / link).parent.mkdir(exist_ok=True)
    (home.project / link).symlink_to(home.root / link)
    assert not monitor.is_current
    assert f"{link} -> {home.root / link}" in watching.monitors().listed()[0].problem
    with pytest.raises(RefusedError, match="not approved"):
        watching.monitors().test("m")
    [changed] = watching.monitors().unapproved()
    trust.approve(changed.place, changed.digest)
    assert PRIVATE in watching.monitors().test("m").preview


def test_your_own_monitor_follows_your_links_but_not_those_in_a_checkout(home, watching):
    watching.git("init")
    notes = watching.write("notes/a.md", PRIVATE, home.root).parent
    for root, is_shown in ((home.home, True), (home.project, False)):
        (root / "docs").symlink_to(notes)
        watching.declare(DOCS.replace("docs/", f"{root}/docs/"), root=home.home)
        assert (PRIVATE in watching.monitors().test("m").preview) == is_shown


@pytest.mark.parametrize(
    "command",
    [
        ["python3", "pkg"],
        ["python3", "-X", "utf8", "pkg"],
        ["node", "."],
        ["go", "run", "./pkg"],
        ["run-parts", "checks"],
        ["find", "checks", "-exec", "sh", "{}", ";"],
        ["env", "-S", "sh ${PWD}/x.sh"],
        ["timeout", "5", "/bin/bash", "-lc", "$PWD/x.sh"],
        sh("~/p/x.sh"),
        sh("sh checks/*.sh"),
        sh("sh checks/{a,b}.sh"),
        sh("$PWD/x.sh"),
        sh('sh "$(pwd)/x.sh"'),
        sh('echo "$(sh $PWD/x.sh)"'),
        sh("echo `sh $PWD/x.sh`"),
        sh("sh -c 'sh checks/*.sh'"),
        sh("# don't\nsh checks/*.sh # can't"),
        sh('for f in checks/*; do sh "$f"; done'),
        sh("cd $DIR; sh x.sh"),
        sh("cat x.sh | sh"),
        sh("ls checks | xargs -n1 sh"),
        sh('eval "$(cat x.sh)"'),
    ],
    ids=" ".join,
)
def test_a_command_that_hides_what_it_runs_is_refused_with_the_plain_form(home, watching, command):
    watching.write("pkg/__main__.py", "")
    monitor = watching.declare(polling(command), approved=False)
    assert "no approval can cover it" in monitor.problem and "as in [" in monitor.problem
    assert monitors.validate(str(monitor.path))[0].problem == monitor.problem
    own = watching.declare(polling(command), root=home.home, approved=False)
    assert own.problem is None and monitors.validate(str(own.path))[0].problem is None


def test_a_script_that_becomes_a_folder_is_not_run(watching):
    monitor = watching.declare(polling(["python3", "pkg"]))
    watching.write("pkg/__main__.py", "")
    assert not monitor.is_current and state(watching) == "invalid"


@pytest.mark.parametrize(
    ("command", "env", "script"),
    [
        (["env", "-C", "sub", "sh", "x.sh"], {}, "sub/x.sh"),
        (["env", "-Csub", "sh", "x.sh"], {}, "sub/x.sh"),
        (["uv", "run", "--directory=sub", "x.py"], {}, "sub/x.py"),
        (sh("if cd sub; then sh x.sh; fi"), {}, "sub/x.sh"),
        (sh("sh my\\ x'.sh'"), {}, "my x.sh"),
        (["check"], {"PATH": "sub:/usr/bin"}, "sub/check"),
        (["bash", "-c", "true"], {"BASH_ENV": "x.sh"}, "x.sh"),
        (["bash", "-o", "pipefail", "check"], {}, "check"),
        (["node", "check"], {}, "check.js"),
        (["python3", "-mpkg.check"], {}, "pkg/__init__.py"),
        (["sh", "../x.sh"], {}, "../x.sh"),
        (["sh", "ALIAS/x.sh"], {}, "x.sh"),
        (["./large"], {}, "large"),
    ],
)
def test_a_script_is_covered_however_the_command_finds_it(home, watching, command, env, script):
    watching.git("init")
    root, padding = home.project / "api", " " * (2 << 20) * (script == "large")
    (home.root / "alias").symlink_to(root)
    command = [word.replace("ALIAS", f"{home.root}/alias") for word in command]
    watching.write(script, "true" + padding, root)
    monitor = watching.declare(polling(command, env=env), root=root)
    assert monitor.is_current and state(watching, root) == "waiting"
    watching.write(script, "false" + padding, root)
    assert not monitor.is_current and state(watching, root) == "unapproved"


@pytest.mark.parametrize(
    ("command", "covered"),
    [
        (["python3", "-u", "b.py", "docs"], ["b.py"]),
        ([".venv/bin/large", "b.py"], ["b.py"]),
        (sh("sh z.sh && python3 b.py | jq ."), ["z.sh", "b.py"]),
        (sh("cd docs && sh ../z.sh 2>&1"), ["z.sh"]),
        (["python3", "-m", "pytest", "docs"], []),
        (["npm", "run", "docs"], []),
        (["docs", "--jq", ".[] | {a: $b}"], []),
        (["python3", "-c", "print(eval('2*3'))"], []),
        (sh("curl -H \"Authorization: Bearer $T\" $URL | awk '{print $1}'"), []),
        (sh('n=$(ls docs/*.md | wc -l); if [ $n = 0 ]; then echo "$n"; fi'), []),
        (sh("git ls-files | xargs wc -l | python3 -m json.tool"), []),
    ],
)
def test_the_approval_of_a_plain_command_keeps_its_digest(home, watching, command, covered):
    """The digest is written out here as 0.1.0 stored it."""
    for name in ("b.py", "z.sh", "docs/a.md", ".venv/pyvenv.cfg"):
        watching.write(name, name)
    os.chmod(watching.write(".venv/bin/large", bytes(2 << 20)), 0o700)
    monitor = watching.declare(polling(command))
    held = hashlib.sha256(monitor.content).digest()
    for name in covered:
        held += f"./{name}\0".encode() + hashlib.sha256(name.encode()).digest()
    assert monitor.digest == hashlib.sha256(held).hexdigest()
