"""`fuse.py N ARGUMENT...` is `bus ARGUMENT...`, killed just before its Nth step.

A brief command is nearly all imports, so a blow from outside would seldom find it at work.
A step is a call that can change something: either end of a transaction, a file, the output.
"""

import os
import signal
import sys

import apsw

from bus.cli import main

CALLS = {
    *("mkdir", "mkfifo", "symlink", "rename", "replace", "unlink", "rmdir"),
    *("write", "flush", "fork_exec"),
}
steps_left = int(sys.argv.pop(1))


def step():
    global steps_left
    steps_left -= 1
    if not steps_left:
        os.kill(os.getpid(), signal.SIGKILL)


def on_call(_, event, function):
    if event == "c_call" and function.__name__ in CALLS:
        owner = type(function.__self__).__module__
        if owner == "_io" or function.__module__ in ("posix", "_posixsubprocess"):
            step()


def on_statement(_, sql, __):
    if "BEGIN IMMEDIATE" in sql or "COMMIT" in sql:
        step()
    return True


apsw.connection_hooks.append(lambda connection: connection.set_exec_trace(on_statement))
sys.setprofile(on_call)
main()
