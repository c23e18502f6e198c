"""This module makes glibc give freed memory back to the system. With another C library it does nothing."""

import ctypes

from arbiter_protocol.limits import MIB

_LIBC = ctypes.CDLL(None)

# These are option numbers from mallopt(3).
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def return_large_blocks() -> None:
    """Have large blocks returned when freed. By default glibc keeps those of up to 32 MiB for each thread."""
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 2 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 4 * MIB)


def share_one_heap() -> None:
    """Let each thread use what the others have freed. By default glibc gives every thread a heap of its own."""
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def return_free_pages() -> None:
    """Give back the free pages in the middle of the heap, which many small blocks leave behind."""
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(0)
