"""Runs bus under load while its processes are killed at random, in a throwaway home.

Each scenario is a module here. It has a usual `SIZE`, and `run(herd, size)`, which fails on a
broken promise and otherwise says what it did.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from importlib import import_module

import pytest

from scripts.stresses.herd import Herd, check_integrity
from tests.support import tools
from tests.support.home import Home

SCENARIOS = (
    *("jobs", "mail", "waiters", "delegation", "monitors", "streams"),
    *("link", "mcp", "board", "gc", "install", "locks", "night"),
)
OWN_MOUNTS = ["unshare", "-rm"]


def scenario(words):
    name, _, size = words.partition("=")
    if name not in SCENARIOS:
        raise ValueError(name)
    return name, int(size or 0)


def run(name, size, seed):
    module = import_module(f"scripts.stresses.{name}")
    home, started = Home(tempfile.mkdtemp(prefix="bus-")), time.monotonic()
    path = os.environ["PATH"]  # Where the rigs look for outside programs.
    os.environ.clear(), os.environ.update(home.env, PATH=path)
    try:
        with chdir(home.project), Herd(home, random.Random(seed)) as herd:
            summary = module.run(herd, size or module.SIZE)
            check_integrity(home)
    except Exception as error:
        error.add_note(f"{name} failed with seed {seed}; its home is kept in {home.root}")
        raise
    shutil.rmtree(home.root)
    seconds = time.monotonic() - started
    print(f"{name} ok in {seconds:.0f} s, {herd.kills:,} kills: {summary}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="scripts/stress", description=__doc__.split("\n")[0])
    parser.add_argument(
        "scenarios",
        nargs="*",
        type=scenario,
        default=[*map(scenario, SCENARIOS)],
        metavar="NAME[=SIZE]",
        help=f"default: all of {', '.join(SCENARIOS)}",
    )
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--own-mounts", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if sys.platform != "linux":
        sys.exit("only Linux keeps a detached process a descendant; run this there")
    if "night" in dict(options.scenarios):
        try:
            tools.need_host("claude")
        except pytest.skip.Exception as reason:
            sys.exit(f"`night` cannot run: {reason}; name the other scenarios")
    if "mail" in dict(options.scenarios) and not options.own_mounts:
        if subprocess.run([*OWN_MOUNTS, "true"], check=False).returncode:
            sys.exit("the full disk of `mail` needs a mount namespace; name the other scenarios")
        os.execvp("unshare", [*OWN_MOUNTS, *sys.orig_argv, "--own-mounts"])
    print(f"seed {options.seed}", flush=True)
    for name, size in options.scenarios:
        run(name, size, options.seed)


if __name__ == "__main__":
    main()
