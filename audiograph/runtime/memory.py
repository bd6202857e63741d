"""Keeping freed memory for the next step or recording, which asks for the same again."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
KEPT_BYTES, LARGEST_POOLED_BYTES = 2**29, 2**25


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, which zeroes them page by page when they are next used."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_POOLED_BYTES)
