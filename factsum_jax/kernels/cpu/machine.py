"""Says what this machine's CPU can do, and how much memory it has."""

from functools import cache
from pathlib import Path

import psutil

_MEMORY_LIMITS = (  # Versions 2 and 1 of Linux's control groups.
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def has_bf16() -> bool:
    return bool(_flags() & {"avx512_bf16", "amx_bf16"})


def has_avx512() -> bool:
    return "avx512f" in _flags()


def host_memory() -> int:
    """Returns the bytes of this machine's memory, or its container's limit if that is lower."""
    limits = [path.read_text("utf-8").strip() for path in _MEMORY_LIMITS if path.exists()]
    return min([psutil.virtual_memory().total, *map(int, filter(str.isdecimal, limits))])


@cache
def _flags() -> frozenset[str]:
    """Returns the instruction sets that Linux lists for the CPU. Elsewhere it is empty."""
    info = Path("/proc/cpuinfo")
    return frozenset(info.read_text("utf-8").split() if info.exists() else ())
