"""A digest of Warden's own code, to key a cache of what that code worked out.

It goes by content. A version number misses a local change, and some installers give all files one time.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from functools import cache

from warden.base.digests import blake2b

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


@cache
def fingerprint(*parts: str) -> bytes:
    """Differs once any file in `parts` does. They are files or folders below the package: by default all."""
    digest, started = blake2b(digest_size=16), _process_start()
    for part in parts or ("",):
        for path in _files(os.path.join(_PACKAGE, part)):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                status = os.fstat(descriptor)
                digest.update(b"%b\0%d\0" % (os.fsencode(path[len(_PACKAGE) :]), status.st_size))
                digest.update(os.read(descriptor, status.st_size))
            finally:
                os.close(descriptor)
            # After an upgrade under a running Warden, the old code must not file its results as the new's.
            if status.st_ctime > started:
                digest.update(b"%d" % status.st_ctime_ns)
    return digest.digest()


def _files(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
        if entry.is_file():
            yield entry.path
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _files(entry.path)


def _process_start() -> float:
    """When this process began, or the present where the system does not say."""
    with contextlib.suppress(OSError), open("/proc/self/stat", "rb") as file:
        since_boot = int(file.read().rpartition(b")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + since_boot
    return time.time()
