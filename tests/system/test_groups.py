"""A program that bus runs has no terminal, is read to its end, and leaves nothing running."""

import os
import subprocess
import sys

import pytest

from bus.system.groups import Group, keeping_the_end

AT_A_TERMINAL = """
import fcntl, os, pty, sys, termios
from bus.workers.commands import Runner
os.setsid()
fcntl.ioctl(pty.openpty()[1], termios.TIOCSCTTY, 0)
print(Runner(os.environ, 20_000).run(sys.argv[1], "/").output)
"""


def follow(script, seconds=20):
    end = bytearray()
    group = Group(["sh", "-c", script], None, os.environ, stderr=subprocess.STDOUT)
    return group.follow([keeping_the_end(end, 8)], seconds, lambda: None), bytes(end)


@pytest.mark.parametrize("command", ["read answer </dev/tty", "stty -echo </dev/tty"])
def test_a_check_that_uses_the_persons_terminal_fails_in_place_of_hanging(home, command):
    said = home.run(sys.executable, "-c", AT_A_TERMINAL, command).stdout
    assert "/dev/tty" in said and "It exited with status" in said


def test_only_the_end_of_the_output_is_kept():
    assert follow("seq 100000; echo no >&2; exit 3") == (3, b"0000\nno\n")


@pytest.mark.parametrize("left", ["sleep 600", "yes", "(trap '' TERM; sleep 600)"])
def test_what_a_program_leaves_running_does_not_hold_up_its_status(left):
    assert follow(f"{left} & exit 0")[0] == 0


def test_a_program_that_has_closed_its_output_is_still_waited_for():
    assert follow("exec >&- 2>&-; sleep 0.3; exit 4") == (4, b"")


def test_what_a_program_says_as_it_is_timed_out_is_kept():
    assert follow("trap 'seq 100000; echo stuck; exit' TERM; sleep 600 & wait", 1) == (
        None,
        b"0\nstuck\n",
    )


def test_a_program_whose_starter_dies_at_once_is_ended(home):
    start = "import os, sys; from bus.system.groups import Group"
    start += "; Group(['sh', '-c', sys.argv[1]], None, os.environ, stdout=1).process.wait()"
    for _ in range(5):  # Its output ends only when the program has.
        done = home.run(sys.executable, "-c", start, "kill -9 $PPID; exec sleep 600")
        assert done.returncode == -9
