"""Takes the view's requests while Warden is stopped. Runs as a process of its own.

`df`, `lsof` and `find` visit every mount, and would wait until `fg`. They are turned away at once. The
program's requests are written to standard output, for Warden to serve when it goes on.

Descriptor 3 is the device. The end of standard input ends the process.
"""

import contextlib
import errno
import marshal
import os
import select

from warden.fuse import callers
from warden.fuse import protocol as wire

_DEVICE = 3
_QUESTIONS = (wire.GETATTR, wire.READLINK, wire.OPEN, wire.OPENDIR, wire.READDIRPLUS, wire.ACCESS)
_ANSWERS = {
    **dict.fromkeys((*_QUESTIONS, wire.GETXATTR, wire.LISTXATTR, wire.STATX), (errno.EACCES, b"")),
    # After any other error the kernel drops the name, and with it what the sandbox has mounted there.
    wire.LOOKUP: (errno.ENOMEM, b""),
    wire.STATFS: (0, bytes(wire.STATFS_OUT.size)),  # `df` leaves out a file system that has no blocks.
}


def main() -> None:
    own_depth = callers.namespace_depth(os.getpid())
    with open(1, "wb", buffering=0) as kept:
        while 0 not in select.select([0, _DEVICE], [], [])[0]:
            try:
                request = os.read(_DEVICE, wire.MAX_TRANSFER + 4096)
            except BlockingIOError:
                continue
            opcode, unique, _ = wire.IN_HEADER.unpack_from(request)
            if opcode in _ANSWERS and callers.namespace_depth(*wire.CALLER.unpack_from(request)) == own_depth:
                error, body = _ANSWERS[opcode]
                with contextlib.suppress(FileNotFoundError):  # The kernel no longer waits for it.
                    os.write(_DEVICE, wire.OUT_HEADER.pack(16 + len(body), -error, unique) + body)
            else:
                marshal.dump(request, kept)
