"""Tunes glibc's allocator for a process that frees and reallocates gigabytes at every step."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Stops glibc from giving freed memory back to the system.

    Otherwise each step's scratch space is faulted in again, page by page.
    Call it before any thread starts: a malloc arena that already exists is reused, and not tuned.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in (_TRIM_THRESHOLD, -1), (_MMAP_MAX, 0), (_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(option, value)


def release_freed_memory() -> None:
    """Gives freed pages back to the system once, after arrays that will not be made again soon.

    glibc often cannot reuse an aligned block for another of the same size, so those would pile up.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
