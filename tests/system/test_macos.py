"""What differs on macOS, played here: its kernel's record of a process, and its Pythons."""

import ctypes
import os
from types import SimpleNamespace

import pytest

from bus.store.signals import Signals
from bus.system import processes_macos


def kernel(monkeypatch, *, status=0, size=648, state=2, pid=42):
    def sysctl(name, length, record, filled, *_):
        assert (list(name), length, len(record)) == ([1, 14, 1, 42], 4, 648)
        for offset, value in {0: 1_700_000_000, 8: 250, 36: state, 40: pid, 560: 7}.items():
            record[offset : offset + 4] = value.to_bytes(4, "little")
        ctypes.cast(filled, ctypes.POINTER(ctypes.c_size_t))[0] = size
        return status

    monkeypatch.setattr(processes_macos, "_libc", SimpleNamespace(sysctl=sysctl))


@pytest.mark.parametrize(
    ("answer", "expected"),
    [({}, (7, "1700000000.250", False)), ({"size": 0}, None), ({"state": 5}, None)],
)
def test_a_process_has_its_raw_start_unless_it_is_gone_or_a_zombie(monkeypatch, answer, expected):
    kernel(monkeypatch, **answer)
    assert processes_macos.process(42) == expected


@pytest.mark.parametrize("answer", [{"status": -1}, {"pid": 0}])
def test_a_refusal_or_a_strange_record_is_no_sign_of_death(monkeypatch, answer):
    kernel(monkeypatch, **answer)
    with pytest.raises(PermissionError):
        processes_macos.process(42)


def test_a_bell_needs_no_mkfifoat(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "mkfifo", lambda path, mode, make=os.mkfifo: make(path, mode))
    signals = Signals(str(tmp_path / "bus.db"))
    with signals.listen("bob") as bell:
        assert signals.listeners("bob", notify=True) == [bell.name] and bell.wait(0)
    assert [path.name for path in tmp_path.iterdir()] == ["bus.db-signals"]
