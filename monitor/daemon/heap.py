"""Returns the heap's free pages to the operating system."""

import asyncio
import ctypes
import platform

TRIM_INTERVAL_SECONDS = 30


async def trim_heap_periodically() -> None:
    """glibc would keep the temporary memory of restores, checkpoints and scrapes resident."""
    while platform.libc_ver()[0] == "glibc":
        await asyncio.sleep(TRIM_INTERVAL_SECONDS)
        await asyncio.to_thread(ctypes.CDLL(None).malloc_trim, 0)
