"""What differs on macOS: its kernel's records, and its Pythons.

bus reads the records by byte offsets. Here they are laid out by ctypes, from the types of their
members in Apple's headers, so a wrong offset fails. No macOS kernel is asked.
"""

import ctypes
import os
from ctypes import c_char as char
from ctypes import c_int16 as short
from ctypes import c_int32 as int32
from ctypes import c_int64 as int64
from ctypes import c_uint64 as pointer
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

from bus.board import auth
from bus.errors import RefusedError
from bus.hosts.claude import rules, tasks
from bus.store.signals import Signals
from bus.system import processes, processes_macos


def struct(**members):
    """A C struct. Neighbours of one type that bus does not read are given as one array."""
    return type("Struct", (ctypes.Structure,), {"_fields_": list(members.items())})


# fmt: off
TIMEVAL = struct(tv_sec=int64, tv_usec=int32)
EXTERN_PROC = struct(  # <sys/proc.h>
    p_starttime=TIMEVAL, p_vmspace=pointer, p_sigacts=pointer, p_flag=int32, p_stat=ctypes.c_int8,
    p_pid=int32, p_oppid=int32, p_dupfd=int32, user_stack=pointer, exit_thread=pointer,
    p_debugger_to_pctcpu=int32 * 5, p_wchan=pointer, p_wmesg=pointer, p_swtime=int32,
    p_slptime=int32, p_realtimer=TIMEVAL * 2, p_rtime=TIMEVAL, ticks=int64 * 3, p_traceflag=int32,
    p_tracep=pointer, p_siglist=int32, p_textvp=pointer, p_holdcnt=int32, signal_sets=int32 * 3,
    priorities=char * 3, p_comm=char * 17, p_pgrp=pointer, p_addr=pointer, p_xstat=short,
    p_acflag=short, p_ru=pointer,
)
EPROC = struct(  # <sys/sysctl.h>, with vmspace from <sys/vm.h>
    e_paddr=pointer, e_sess=pointer,
    e_pcred=struct(pc_lock=char * 72, pc_ucred=pointer, ids=int32 * 4, p_refcnt=int32),
    e_ucred=struct(cr_ref=int32, cr_uid=int32, cr_ngroups=short, cr_groups=int32 * 16),
    e_vm=struct(dummy=int32, dummy2=pointer, dummy3=int32 * 5, dummy4=pointer * 3),
    e_ppid=int32, e_pgid=int32, e_jobc=short, e_tdev=int32, e_tpgid=int32, e_tsess=pointer,
    e_wmesg=char * 8, e_xsize=int32, text_counts=short * 3, e_flag=int32, e_login=char * 12,
    e_spare=int32 * 4,
)
KINFO_PROC = struct(kp_proc=EXTERN_PROC, kp_eproc=EPROC)
STATFS = struct(  # <sys/mount.h>, with 64-bit inodes
    f_bsize=int32, f_iosize=int32, f_blocks_to_ffree=int64 * 5, f_fsid=int32 * 2,
    f_owner_to_fssubtype=int32 * 4, f_fstypename=char * 16, f_mntonname=char * 1024,
    f_mntfromname=char * 1024, f_flags_ext=int32, f_reserved=int32 * 7,
)
# fmt: on
SRUN, SSTOP, SZOMB = 2, 4, 5


def noise(kind):
    """A record with no zero in it, so that a read of the wrong member shows."""
    return kind.from_buffer_copy(b"\x55" * ctypes.sizeof(kind))


def kernel(monkeypatch, *, status=0, exists=True, state=SRUN, pid=42):
    record = noise(KINFO_PROC)
    record.kp_proc.p_starttime.tv_sec, record.kp_proc.p_starttime.tv_usec = 1_700_000_000, 250
    record.kp_proc.p_stat, record.kp_proc.p_pid, record.kp_eproc.e_ppid = state, pid, 7

    def sysctl(name, length, buffer, filled, *_):
        assert (list(name), length) == ([1, 14, 1, 42], 4)  # CTL_KERN, KERN_PROC, KERN_PROC_PID
        buffer[:] = bytes(record)  # Fails unless the sizes are equal.
        ctypes.cast(filled, ctypes.POINTER(ctypes.c_size_t))[0] = len(buffer) if exists else 0
        return status

    monkeypatch.setattr(processes_macos, "_libc", SimpleNamespace(sysctl=sysctl))


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ({}, (7, "1700000000.250", False)),
        ({"state": SSTOP}, (7, "1700000000.250", True)),
        ({"exists": False}, None),
        ({"state": SZOMB}, None),
    ],
)
def test_a_process_has_its_raw_start_unless_it_is_gone_or_a_zombie(monkeypatch, answer, expected):
    kernel(monkeypatch, **answer)
    assert processes_macos.process(42) == expected


@pytest.mark.parametrize("answer", [{"status": -1}, {"pid": 0}])
def test_a_refusal_or_a_strange_record_is_no_sign_of_death(monkeypatch, answer):
    kernel(monkeypatch, **answer)
    with pytest.raises(PermissionError):
        processes_macos.process(42)


def test_a_folder_has_the_type_and_mount_point_of_its_file_system(monkeypatch):
    record = noise(STATFS)
    record.f_fstypename, record.f_mntonname = b"smbfs", b"/Volumes/team"

    def statfs(_, buffer):
        buffer[:] = bytes(record)

    monkeypatch.setattr(processes_macos, "_libc", SimpleNamespace(statfs=statfs))
    assert processes_macos.file_system("/Volumes/team/bus") == ("smbfs", "/Volumes/team")


def test_a_listener_needs_no_mkfifoat(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "mkfifo", lambda path, mode, make=os.mkfifo: make(path, mode))
    signals = Signals(str(tmp_path / "bus.db"))
    with signals.listen("bob") as listener:
        assert signals.listeners("bob", notify=True) == [listener.name] and listener.wait(0)
    assert [path.name for path in tmp_path.iterdir()] == ["bus.db-signals"]


@pytest.fixture
def unreadable(monkeypatch):
    """psutil fails as it can on macOS, with errors that are not its own."""
    errors = {"net_connections": RuntimeError, "cmdline": SystemError, "environ": SystemError}
    for method, error in errors.items():
        monkeypatch.setattr(psutil.Process, method, Mock(side_effect=error))


def test_the_board_passes_over_a_process_whose_sockets_cannot_be_read(unreadable, monkeypatch):
    monkeypatch.setattr(auth, "_HAS_SOCKET_TABLES", False)
    assert auth._users_behind(("127.0.0.1", 1), ("127.0.0.1", 2)) == set()


def test_a_command_line_that_cannot_be_read_is_empty(unreadable, monkeypatch):
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform="darwin"))
    assert processes.command(os.getpid()) == []


def test_a_parent_whose_command_line_cannot_be_read_is_refused_in_words(unreadable, monkeypatch):
    monkeypatch.setenv("CLAUDE_PID", str(os.getpid()))
    with pytest.raises(RefusedError, match="cannot be seen"):
        rules.proven("bypassPermissions")


def test_tasks_are_found_by_the_session_if_its_variables_cannot_be_read(unreadable, tmp_path):
    assert tasks._folder(str(tmp_path), "one", os.getpid(), "stamp") == tmp_path / "tasks/one"
