"""Flags and listeners: files beside the database that tell other processes to look at it.

    bus.db-signals/flags/NAME          there may be something to do; the shell gate tests for it
    bus.db-signals/to-TOPIC/ROLE.N     one listener's FIFO; N ends with its pid and stamp

They are hints, never the truth. Sandboxed agents can write this folder, so no link in it is
followed, and nothing but a FIFO is written to.
"""

from __future__ import annotations

import errno
import os
import stat
import time

from bus.fast import deferred
from bus.system import processes

ANY_CHANGE = "*"
"""The topic that is notified whenever any other is. Most others are mailbox ids."""

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def _file_name(name: str) -> str:
    return name.replace("/", "_")[:200]


def _open_folder(name: str, parent: int | None = None) -> int:
    """Opens the folder, after making it if need be."""
    try:
        return os.open(name, _FOLDER, dir_fd=parent)
    except FileNotFoundError:
        try:
            os.mkdir(name, 0o700, dir_fd=parent)
        except FileExistsError:
            pass
        return os.open(name, _FOLDER, dir_fd=parent)


class Signals:
    def __init__(self, database: str) -> None:
        self._path = database + "-signals"
        self._root = _open_folder(self._path)

    def close(self) -> None:
        os.close(self._root)

    def raise_flag(self, name: str) -> None:
        flags = _open_folder("flags", self._root)
        try:
            mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            os.close(os.open(_file_name(name), mode, 0o600, dir_fd=flags))
        except FileExistsError:
            pass
        finally:
            os.close(flags)

    def is_raised(self, name: str) -> bool:
        return os.access("flags/" + _file_name(name), os.F_OK, dir_fd=self._root)

    def lower_flag(self, name: str) -> None:
        flags = _open_folder("flags", self._root)
        try:
            os.unlink(_file_name(name), dir_fd=flags)
        except FileNotFoundError:
            pass
        finally:
            os.close(flags)

    def listen(self, topic: str, role: str = "waiter") -> Listener:
        deferred.finish()
        pid = os.getpid()
        name = f"{role}.{time.time_ns()}-{os.urandom(3).hex()}+{pid}+{processes.stamp(pid)}"
        # Made aside, since until it is open a sender would take it for a dead listener's. And by
        # path, which is the only way in some builds of Python for macOS.
        draft = f"{self._path}.{name}"
        os.mkfifo(draft, 0o600)
        fifo = os.open(draft, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            folder = _open_folder("to-" + _file_name(topic), self._root)
        except OSError:
            os.close(fifo)
            os.unlink(draft)
            raise
        os.rename(draft, name, dst_dir_fd=folder)
        return Listener(folder, name, fifo)

    def listeners(self, topic: str, *, notify: bool = False) -> list[str]:
        """Returns the names of the topic's live listeners, even in a sandbox that hides pids."""
        try:
            folder = os.open("to-" + _file_name(topic), _FOLDER, dir_fd=self._root)
        except OSError:
            return []
        try:
            return [name for name in os.listdir(folder) if _is_heard(folder, name, notify)]
        finally:
            os.close(folder)

    def until_gone(self, topic: str, role: str) -> int | None:
        """Returns a descriptor that ends when the topic's listener in that role does, if any."""
        for name in [name for name in self.listeners(topic) if name.startswith(role + ".")]:
            try:
                path = f"to-{_file_name(topic)}/{name}"
                fifo = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=self._root)
            except OSError:
                continue
            os.set_blocking(fifo, True)
            return fifo
        return None

    def roles(self, topic: str) -> set[str]:
        """Returns the roles of the topic's live listeners."""
        return {name.partition(".")[0] for name in self.listeners(topic)}

    def running_roles(self, topic: str) -> set[str]:
        """As `roles`, less the listeners that are seen to be suspended."""
        return {name.partition(".")[0] for name in self.listeners(topic) if not _is_suspended(name)}

    def forget(self, topic: str) -> None:
        """Removes the topic's folder, unless somebody listens."""
        if not self.listeners(topic):
            try:
                os.rmdir("to-" + _file_name(topic), dir_fd=self._root)
            except OSError:
                pass


def _is_suspended(name: str) -> bool:
    pid, _, stamp = name.partition("+")[2].partition("+")
    return pid.isdecimal() and processes.is_suspended(int(pid), stamp)


def _is_heard(folder: int, name: str, notify: bool) -> bool:
    try:
        fifo = os.open(name, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder)
    except OSError as error:
        if error.errno == errno.ENXIO:  # Its listener was killed.
            _remove(folder, name)
        return False
    try:
        if not stat.S_ISFIFO(os.fstat(fifo).st_mode):
            return False
        if notify:
            os.write(fifo, b"!")
    except OSError:
        pass  # It is full, or its listener has just left.
    finally:
        os.close(fifo)
    return True


def _remove(folder: int, name: str) -> None:
    try:
        os.unlink(name, dir_fd=folder)
    except OSError:
        pass


class Listener:
    """One listener's FIFO. Open it before the first query, so that no change is missed."""

    def __init__(self, folder: int, name: str, fifo: int) -> None:
        self._folder, self.name, self._fifo = folder, name, fifo

    def fileno(self) -> int:
        return self._fifo

    def is_in_place(self) -> bool:
        """False once its file has been deleted, after which nobody can notify it."""
        return os.access(self.name, os.F_OK, dir_fd=self._folder)

    def wait(self, seconds: float, also: int | None = None) -> bool:
        """Sleeps until it, or the pipe `also`, is written to, and says whether one was."""
        import select

        poller = select.poll()
        for pipe in (self._fifo,) if also is None else (self._fifo, also):
            poller.register(pipe, select.POLLIN)
        ready = poller.poll(max(0.0, seconds) * 1000)
        for pipe, _ in ready:
            os.read(pipe, 1 << 16)
        return bool(ready)

    def close(self) -> None:
        _remove(self._folder, self.name)
        os.close(self._fifo)
        os.close(self._folder)

    def __enter__(self) -> Listener:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
