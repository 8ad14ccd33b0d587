"""Runs bus under load while its processes are killed at random, on a throwaway database."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time

from scripts.stresses import jobs, mail
from tests.rig.home import Home

OWN_MOUNTS = ["unshare", "-rm"]


def main():
    parser = argparse.ArgumentParser(prog="scripts/stress", description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000, help="0 skips the queue scenario")
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--messages", type=int, default=100_000, help="0 skips the mail scenario")
    parser.add_argument("--monitors", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--own-mounts", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.messages and not options.own_mounts:
        if subprocess.run([*OWN_MOUNTS, "true"], check=False).returncode:
            sys.exit("the full disk needs a mount namespace; run with --messages 0 to go without")
        os.execvp("unshare", [*OWN_MOUNTS, *sys.orig_argv, "--own-mounts"])

    print(f"seed {options.seed}")
    for scenario, size in ((jobs, options.jobs), (mail, options.messages)):
        if size:
            with tempfile.TemporaryDirectory(prefix="bus-") as root:
                home, started = Home(root), time.monotonic()
                os.environ.clear(), os.environ.update(home.env)
                os.environ["TMPDIR"] = os.path.dirname(root)
                try:
                    summary = scenario.run(home, options, random.Random(options.seed))
                finally:
                    home.close()
                print(f"ok in {time.monotonic() - started:.0f} s: {summary}", flush=True)


main()
