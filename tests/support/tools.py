"""Programs that the tests need from outside. `python -m tests.support.tools` fetches them.

That is a step of its own because the tests then run with no network but loopback.
"""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import systems

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("BUS_TEST_CACHE") or ROOT / ".cache")
WHEELS = CACHE / "wheels"

# The npm package of each host, and where its program is inside it.
HOSTS = {
    "claude": ("@anthropic-ai/claude-code@2.1.358", "@anthropic-ai/claude-code-*/claude"),
    "codex": ("@openai/codex@0.177.4", "@openai/codex-*/vendor/*/bin/codex"),
    "gemini": ("@google/gemini-cli@0.72.0", "@google/gemini-cli/bundle/gemini.js"),
    "opencode": ("opencode-ai@1.19.5", "opencode-*-*/bin/opencode"),
    "pi": ("@earendil-works/pi-coding-agent@1.11.0", ".bin/pi"),
    # Only over the Agent Client Protocol.
    "qwen": ("@qwen-code/qwen-code@0.24.4", ".bin/qwen"),
}
NODE = "22.22.3"  # Pi needs 22.19. It is fetched from conda-forge if the one on PATH is older.
GIT = "2.54.0"  # The first with hooks in its settings. It is fetched from conda-forge.
RALPHY = "ralphy-cli@4.7.2"  # A rival, for the benchmarks alone.
# The oldest that bus works with. A test holds these equal to the installers' own.
OLDEST = {
    "claude": "@anthropic-ai/claude-code@2.1.286",
    "codex": "@openai/codex@0.156.0",
    "gemini": "@google/gemini-cli@0.39.0",
}


def _folder(package):
    return CACHE / package.replace("/", "-")


def find_host(host, package=None):
    pinned, program = HOSTS[host]
    return min((_folder(package or pinned) / "node_modules").glob(program), default=None)


def find_ralphy():
    built = f"ralphy-{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"
    return min(_folder(RALPHY).glob(f"node_modules/ralphy-cli/dist/{built}"), default=None)


def need(program):
    if not (path := shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip(f"{program} is not installed")
    return path


def need_host(host):
    need("tmux")
    if not (program := find_host(host)):
        pytest.skip(f"{HOSTS[host][0]} is not fetched; run scripts/test where npm works")
    if not systems.has_only_loopback():
        pytest.skip("a real host needs a network of loopback only; scripts/test makes one")
    return program


def find_node():
    """Returns a Node that is new enough for every host."""
    check = "const [a, b] = process.versions.node.split('.'); process.exit(+(a * 1e3 + +b < 22019))"
    for node in filter(None, map(shutil.which, ("node", CACHE / f"nodejs-{NODE}/bin/node"))):
        if subprocess.run([node, "-e", check], check=False).returncode == 0:
            return node
    return None


def need_node():
    return find_node() or pytest.skip("Node 22.19 is needed; scripts/test gets it with micromamba")


def need_new_git():
    """Returns the folder that has it."""
    folder = CACHE / f"git-{GIT}/bin"
    return folder if folder.exists() else pytest.skip(f"git {GIT} is not fetched; run scripts/test")


def need_wheels():
    if not any(WHEELS.glob("*.whl")):
        pytest.skip("the dependencies' wheels are not fetched; run scripts/test")
    return WHEELS


def _install(package):
    if shutil.which("npm"):
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefix", _folder(package)]
        subprocess.run(["npm", "install", *options, package], check=False)


def fetch():
    if "--rivals" in sys.argv and not find_ralphy():
        _install(RALPHY)
    for host, package in [*((host, HOSTS[host][0]) for host in HOSTS), *OLDEST.items()]:
        if not find_host(host, package):
            _install(package)
    conda = shutil.which("micromamba") or shutil.which("conda")
    for name, version in [("git", GIT), *([] if find_node() else [("nodejs", NODE)])]:
        if conda and not (folder := CACHE / f"{name}-{version}").joinpath("bin").exists():
            place = ["--prefix", folder, "--channel", "conda-forge"]
            subprocess.run([conda, "create", "-qy", *place, f"{name}={version}"], check=False)
    lock, fetched = ROOT / "requirements.lock", WHEELS / f"lock-{sys.implementation.cache_tag}"
    if not fetched.exists() or fetched.read_bytes() != lock.read_bytes():
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", WHEELS]
        if subprocess.run([*pip, "-c", lock, ROOT, "hatchling"], check=False).returncode == 0:
            shutil.copy(lock, fetched)


if __name__ == "__main__":
    fetch()
