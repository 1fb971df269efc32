"""Process-wide settings of the garbage collector and the memory allocator."""

import atexit
import ctypes
import gc
import platform

# Imports and fetches create many objects, of which few are in a cycle.
GC_THRESHOLD = 200_000
FIRST_GC_THRESHOLD = 1_000_000  # More than the objects of start-up, which are nearly all kept.
M_ARENA_MAX = -8  # See mallopt(3).
MAX_MMAP_THRESHOLD = 2**25 - 2**13  # glibc's maximum, minus space for the block header.


def configure_runtime() -> None:
    gc.set_threshold(FIRST_GC_THRESHOLD)
    gc.callbacks.append(lambda phase, info: gc.set_threshold(GC_THRESHOLD))
    atexit.register(gc.freeze)  # The collections at exit would take longer than a short replay.
    # Freeing one large block raises glibc's mmap and trim thresholds. Temporary arrays then reuse
    # their memory, where each would otherwise cost a page fault per 4 KiB.
    bytes(MAX_MMAP_THRESHOLD)


def share_heap_between_threads() -> None:
    """Call this before any thread starts.

    By default, glibc gives each thread a heap of its own. The memory that one has freed after a
    restore, a checkpoint or a scrape would then be unavailable to the others.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
