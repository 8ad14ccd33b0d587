"""Refuses a state folder that other machines can open too.

SQLite's log, the FIFOs and the process ids all work within one kernel. A second machine would
corrupt the database, and take the first one's agents for dead.
"""

import os
import sys

from bus.errors import StoreError

_SHARED = (
    *("nfs", "cifs", "smb", "afpfs", "webdav", "afs", "ceph", "lustre", "gpfs", "beegfs"),
    *("glusterfs", "ocfs2", "gfs2", "sshfs", "rclone", "juicefs", "s3fs", "gcsfuse"),
    *("9p", "virtiofs", "vboxsf", "prl_fs", "vmhgfs", "fakeowner"),  # A virtual machine's shares.
)


def require_local(folder: str) -> None:
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    kind, mount_point = _file_system(folder)
    # A machine's root is its own, wherever that is stored.
    if mount_point != "/" and kind.removeprefix("fuse.").startswith(_SHARED):
        raise StoreError(
            f"{folder} is on a shared file system ({kind}), where mail would be lost",
            fix="set BUS_DB to a file on a local disk, run `bus install`, and bring any mail with "
            "`bus restore`",
        )


def _file_system(folder: str) -> tuple[str, str]:
    """Returns its type and mount point, or empty strings if it is a local disk or is hidden."""
    if sys.platform == "linux":
        device = os.stat(folder).st_dev
        return ("", "") if os.major(device) else _mounted_at(folder)
    from bus.system import processes_macos

    return processes_macos.file_system(folder)


def _mounted_at(folder: str) -> tuple[str, str]:
    found = ("", "")
    try:
        with open("/proc/self/mounts", "rb") as mounts:
            for _, place, kind, *_ in (os.fsdecode(line).split(" ") for line in mounts):
                point = place.replace("\\040", " ")
                if f"{folder}/".startswith(point.rstrip("/") + "/") and len(point) >= len(found[1]):
                    found = kind, point
    except OSError:
        pass
    return found
