"""Installed as users install it, away from the checkout, bus does its main job."""

import re
import shutil

import pytest

from tests.support import tools
from tests.support.home import BIN, ROOT, wait_until
from tests.support.lab import bash


@pytest.fixture
def source(bare_lab):
    """A git repository of the working tree."""
    tools.need("git")
    copy = bare_lab.root / "source"
    ignore = shutil.ignore_patterns(".*cache", ".venv*", ".git", "__pycache__", "tests")
    shutil.copytree(ROOT, copy, ignore=ignore)
    commit = "git -c user.name=t -c user.email=t@example.org commit -qm release"
    bare_lab.run("sh", "-ec", f"git init -q; git add .; {commit}", cwd=copy).check_returncode()
    return copy


def test_the_readmes_two_commands_set_up_a_new_machine(bare_lab, source):
    lab, readme = bare_lab, (ROOT / "README.md").read_text()
    (lab.root / "bin/uv").symlink_to(BIN / "uv")
    env = {
        "PATH": lab.env["PATH"].replace(f"{BIN}:", ""),
        "UV_PYTHON": str(BIN / "python"),
        "UV_FIND_LINKS": str(tools.need_wheels()),
        "UV_OFFLINE": "1",
    }
    commands = re.search(r"^uv tool install .*\n.*", readme, re.M)[0]
    done = lab.run("sh", "-ec", commands, env=env, cwd=source)
    assert done.returncode == 0, done.stderr
    bob = lab.start("bob").arm()
    lab.send("bob", "welcome")
    bob.request("> welcome")


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_from_a_path_with_spaces_it_wakes_an_agent_before_and_after_an_upgrade(
    bare_lab, source, origin
):
    lab, odd = bare_lab, bare_lab.root / "it's my $tools"
    places = {"UV_TOOL_DIR": str(odd), "UV_TOOL_BIN_DIR": str(odd / "bin")}
    offline = ["--no-index", "--find-links", tools.need_wheels(), "--python", BIN / "python"]

    def uv(*argv):
        done = lab.run("uv", *argv, *offline, env=places)
        assert done.returncode == 0, done.stderr

    def release():
        if origin == "git":
            return f"git+file://{source}"
        uv("build", source, "--out-dir", lab.root / "dist")
        return max((lab.root / "dist").glob("*.whl"))

    uv("tool", "install", release())
    assert lab.run(odd / "bin" / "bus", "install", "claude").returncode == 0
    assert str(ROOT) not in (lab.config / "skills/bus/hooks/hooks.json").read_text()

    lab.when("tell bob", bash("bus send --to bob 'the build is green'"))
    alice, bob = lab.start("alice"), lab.start("bob").arm()
    alice.type("tell bob")
    bob.request("> the build is green")
    wait_until(lambda: lab.show(1).status == "done")

    project = source / "pyproject.toml"
    project.write_text(re.sub(r"(?m)^version = .*", 'version = "9.0"', project.read_text()))
    lab.run("sh", "-c", "git -c user.name=t -c user.email=t@example.org commit -qam up", cwd=source)
    uv("tool", "install", "--reinstall", release())
    assert lab.run(odd / "bin" / "bus", "--version").stdout == "bus 9.0\n"
    alice.type("tell bob again")
    wait_until(lambda: [message.status for message in lab.log()] == ["done", "done"])
    assert lab.run(odd / "bin" / "bus", "doctor").returncode == 0
    assert lab.errors() == ""
