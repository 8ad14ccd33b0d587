"""Processes and file systems, as macOS's kernel records them.

psutil will not do: it shifts start times in a process that has seen the date corrected, which
would make every live agent look dead, and importing it would double the time of each hook.
"""

import ctypes
import os
import struct

_BY_PID = (1, 14, 1)  # CTL_KERN, KERN_PROC, KERN_PROC_PID
_STOPPED, _ZOMBIE = 4, 5

# Of `struct kinfo_proc` in <sys/sysctl.h>, the same on Intel and Arm: p_starttime, p_stat at 36,
# p_pid at 40, and e_ppid at 560.
_RECORD = struct.Struct("<qi 24x b 3x i 516x i 84x")

# Of `struct statfs` in <sys/mount.h>, with 64-bit inodes: f_fstypename and f_mntonname.
_FILE_SYSTEM = struct.Struct("72x 16s 1024s 1056x")

_libc = ctypes.CDLL(None, use_errno=True)


def process(pid: int) -> tuple[int, str, bool] | None:
    """Returns its parent, its start and whether it is stopped, or None if there is none.

    Raises PermissionError if the kernel will not say.
    """
    name = (ctypes.c_int * 4)(*_BY_PID, pid)
    record, size = ctypes.create_string_buffer(_RECORD.size), ctypes.c_size_t(_RECORD.size)
    if _libc.sysctl(name, len(name), record, ctypes.byref(size), None, ctypes.c_size_t(0)):
        raise PermissionError(os.strerror(ctypes.get_errno()))
    if not size.value:
        return None
    seconds, microseconds, state, recorded_pid, parent = _RECORD.unpack(record.raw)
    if recorded_pid != pid:  # A misread record could mark a live agent as dead.
        raise PermissionError("the kernel's record has an unknown layout")
    return None if state == _ZOMBIE else (parent, f"{seconds}.{microseconds}", state == _STOPPED)


def file_system(folder: str) -> tuple[str, str]:
    """Returns its type and mount point, or empty strings if the kernel will not say."""
    statfs = getattr(_libc, "statfs$INODE64", None) or _libc.statfs  # Intel has the first.
    record = ctypes.create_string_buffer(_FILE_SYSTEM.size)
    statfs(os.fsencode(folder), record)
    kind, point = (os.fsdecode(word.partition(b"\0")[0]) for word in _FILE_SYSTEM.unpack(record))
    return kind, point
