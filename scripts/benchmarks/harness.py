"""Runs the sections, each in a throwaway home, and prints their figures as Markdown."""

import argparse
import os
import platform
import signal
import sys
import tempfile
import time
import traceback
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import apsw
import psutil
import pytest

import bus
from scripts.benchmarks import timing
from scripts.benchmarks.figures import Figure
from tests.support import tools
from tests.support.home import Home

_FIRST = [
    *("hooks", "resident", "commands", "wake", "agents", "host", "relayed", "context", "idle"),
    *("api", "contention", "scale"),
]


def sections() -> list[str]:
    """Found by their text, so that one section's imports cannot stop another."""
    files = Path(__file__).parent.glob("*.py")
    found = {file.stem for file in files if "\ndef measure(" in file.read_text()}
    return [name for name in _FIRST if name in found] + sorted(found - set(_FIRST))


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _row(figure: Figure) -> str:
    unit = figure.unit if figure.unit in ("x", "") else f" {figure.unit}"
    bounds = (("≤", figure.at_most), ("≥", figure.at_least))
    target = [f"{sign} {_number(bound)}{unit}" for sign, bound in bounds if bound is not None]
    verdict = {True: "met", False: "**missed**", None: ""}[figure.is_met]
    cells = [figure.name, _number(figure.value) + unit, ", ".join(target), verdict, figure.detail]
    return f"| {' | '.join(cells)} |"


def _setting() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    disks = [d for d in psutil.disk_partitions(all=True) if _holds_scratch(d.mountpoint)]
    packages = [f"{name} {version(name)}" for name in ("bus-for-agents", "hcom", "simplebroker")]
    return (
        f"{models[0] if models else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, {platform.system()} "
        f"{platform.release()}, {max(disks, key=lambda disk: len(disk.mountpoint)).fstype}; "
        f"load {os.getloadavg()[0]:.1f} at the start.\n"
        f"{', '.join(packages)}, Python {platform.python_version()}, SQLite "
        f"{apsw.sqlite_lib_version()}, Claude Code {tools.HOSTS['claude'][0].rpartition('@')[2]}."
    )


def _holds_scratch(mountpoint: str) -> bool:
    return Path(tempfile.gettempdir()).resolve().is_relative_to(mountpoint)


def _run(name: str, figures: list[Figure]) -> None:
    section = import_module(f"scripts.benchmarks.{name}")
    print(f"\n### {name}\n\n{section.__doc__}\n")
    print("| Figure | Result | Target | | Measured |\n|---|--:|--:|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="bus-", ignore_cleanup_errors=True) as root:
        home = Home(root)
        os.environ["HOME"] = str(home.home)
        os.chdir(home.project)
        try:
            for figure in section.measure(home):
                figures.append(figure)
                print(_row(figure), flush=True)
        finally:
            os.chdir("/")
            home.close()


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SECTION", help=", ".join(sections()))
    parser.add_argument("--quick", action="store_true", help="fewer rounds, so rougher figures")
    options = parser.parse_args()
    if unknown := set(options.names) - set(sections()):
        parser.error(f"no section {min(unknown)!r}; there are {', '.join(sections())}")
    if not Path(bus.__file__).is_relative_to(sys.prefix):
        parser.error(f"{bus.__file__} is not from the installed wheel")
    timing.is_quick = options.quick
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its sessions end with it.
    # Calls made in this process must not see the caller's own session or settings either.
    for variable in set(os.environ) - {"PATH", "LANG", "TMPDIR"}:
        del os.environ[variable]

    print(_setting() + (" A quick run." if options.quick else ""))
    figures: list[Figure] = []
    failed, skipped = [], []
    for name in options.names or sections():
        began = time.monotonic()
        try:
            _run(name, figures)
        except pytest.skip.Exception as reason:
            print(f"\nSkipped: {reason}.")
            skipped.append(name)
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"({name} took {time.monotonic() - began:.0f} s)", file=sys.stderr)
    verdicts = [figure.is_met for figure in figures]
    print(f"\n{verdicts.count(True)} targets met, {verdicts.count(False)} missed.")
    if unfinished := skipped + failed:
        print(f"Not measured, or only in part: {', '.join(unfinished)}.")
    sys.exit(f"These sections failed: {', '.join(failed)}" if failed else 0)
