"""Refusing an output that would not fit in memory."""

from pathlib import Path

import psutil

from .._geometry.threads import pool_size

BYTES_PER_THREAD = 200_000_000  # for a block and the steps on it
CONTAINER_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]


def require_memory(n_bytes: float, what: str, advice: str) -> None:
    """Raise a MemoryError that states the size of `what`, followed by `advice`."""
    working = min(3 * n_bytes, BYTES_PER_THREAD * pool_size())
    if n_bytes > 2**24 and n_bytes + working > (free := free_memory()):
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:.2f} GB, and {free / 1e9:.2f} GB are free, of which the work needs "
            f"{working / 1e9:.2f} GB. {advice}"
        )


def free_memory() -> int:
    """The least that the machine, a container and `ulimit -v` leave to this process."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    limits = (path.read_text().strip() for path in CONTAINER_LIMITS if path.exists())
    room += [int(limit) - used.rss for limit in limits if limit.isdigit()]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(cap - used.vms)
    return max(0, min(room))
