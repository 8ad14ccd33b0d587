"""Finds out whether the shell that a host runs its hooks in prints anything as it starts.

Those words come before the hook's JSON, which the host then cannot read. The hook cannot see them,
so it starts that shell once more.
"""

import os

_END = b"bus: the shell has started"


def of(shell: str) -> str:
    """The shell gets the hook's own stdin, since bash reads ~/.bashrc if that is a socket."""
    reader, writer = os.pipe()
    streams = [
        (os.POSIX_SPAWN_DUP2, writer, 1),
        (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
    ]
    command, printed = [shell, "-c", f"echo {_END.decode()}"], b""
    with open(reader, "rb", buffering=0) as output:
        try:
            pid = os.posix_spawnp(shell, command, os.environ, file_actions=streams)
        except OSError:
            return ""
        finally:
            os.close(writer)
        # Not to the end of the file: a start-up file may leave a program that holds the pipe.
        while _END not in printed and (more := output.read(65536)):
            printed += more
        os.waitpid(pid, 0)
    return printed.partition(_END)[0].decode(errors="replace").strip()
