"""This process's share of the machine: its memory and its cores."""

import ctypes
import functools
import os
import platform
import sys
from pathlib import Path

from lm.errors import UserError

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_MMAP_THRESHOLD, _TRIM_THRESHOLD = -3, -1  # its names for mallopt
_CONTAINER_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]


@functools.cache
def memory_limit() -> int:
    """The least of the machine's memory, the container's and the process's own limits, in bytes."""
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CONTAINER_LIMITS:
        if path.exists() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: float, what: str, fix: str) -> None:
    if needed > (limit := memory_limit()):
        raise UserError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and there is {limit / 1e9:.1f} GB. {fix}"
        )


def usable_cores() -> int:
    """The cores that are this process's to use. Parallel launchers give each worker a share in OMP_NUM_THREADS."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdigit() and int(share):
        return int(share)
    return os.process_cpu_count() or 1


def keep_freed_memory() -> None:
    """Training frees and allocates the same large buffers at each step. Handing them back costs page faults."""
    if _GLIBC and _GLIBC.mallopt(_MMAP_THRESHOLD, 1 << 27):
        _GLIBC.mallopt(_TRIM_THRESHOLD, 1 << 28)


def release_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
