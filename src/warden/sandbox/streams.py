"""Standard streams that would give the program more than their bytes."""

import contextlib
import os
import stat
import sys
import threading
from collections.abc import Iterator


def controlling_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


@contextlib.contextmanager
def fed(source: int) -> Iterator[int]:
    """Standard input as the program gets it.

    A file becomes a pipe, since /proc/self/fd/0 would reopen it for writing. Afterwards its offset is where
    the program stopped reading, as `while read; do ...; done < list` expects.
    """
    if not stat.S_ISREG(os.fstat(source).st_mode):
        yield source
        return
    import fcntl
    import select
    import termios

    file = os.dup(source)
    offset = os.lseek(file, 0, os.SEEK_CUR)
    outlet, inlet = os.pipe()
    stopped, stop = os.pipe()
    os.set_blocking(inlet, False)

    def feed() -> None:
        nonlocal offset
        poll = select.poll()
        poll.register(inlet, select.POLLOUT)
        poll.register(stopped, select.POLLIN)
        with open(inlet, "wb"), contextlib.suppress(OSError):
            while stopped not in dict(poll.poll()) and (data := os.pread(file, 1 << 16, offset)):
                offset += os.write(inlet, data)

    feeder = threading.Thread(target=feed, name="stdin", daemon=True)
    feeder.start()
    try:
        yield outlet
    finally:
        os.close(stop)
        feeder.join()
        unread = int.from_bytes(fcntl.ioctl(outlet, termios.FIONREAD, bytes(4)), sys.byteorder)
        os.lseek(file, max(offset - unread, 0), os.SEEK_SET)
        for descriptor in (file, outlet, stopped):
            os.close(descriptor)
