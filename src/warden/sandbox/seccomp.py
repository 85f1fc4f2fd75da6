"""A system call filter for what namespaces leave shared with the host.

The keyring holds the login session's keys. A vsock reaches a virtual machine's host from any network
namespace, and io_uring would open one unseen. TIOCSTI and TIOCLINUX type into a terminal. Namespace
calls stay allowed, since agents build sandboxes of their own.
"""

import errno
import os
import struct
from collections.abc import Mapping

from warden.base.errors import WardenError

# By audit architecture: (ioctl, socket, socketcall, add_key, request_key, keyctl).
X86 = {0xC000003E: (16, 41, None, 248, 249, 250), 0x40000003: (54, 359, 102, 286, 287, 288)}
ARM = {0xC00000B7: (29, 198, None, 217, 218, 219), 0x40000028: (54, 281, None, 309, 310, 311)}
MACHINES: dict[str, Mapping[int, tuple[int, int, int | None, int, int, int]]] = {
    "x86_64": X86,
    "i686": X86,
    "aarch64": ARM,
    "armv7l": ARM,
    "riscv64": {0xC00000F3: (29, 198, None, 217, 218, 219)},
}
IO_URING_SETUP = 425  # The same everywhere.
X32_CALLS = 0x40000000
TIOCSTI, TIOCLINUX, AF_VSOCK, SYS_SOCKET = 0x5412, 0x541C, 40, 1

NUMBER, ARCHITECTURE, FIRST, SECOND = 0, 4, 16, 24  # Offsets in seccomp_data; arguments' low halves.
LOAD, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x00050000


def program() -> bytes:
    machine = os.uname().machine
    if machine not in MACHINES:
        raise WardenError(f"Warden has no system call filter for {machine}", f"it has: {', '.join(MACHINES)}")
    code = [_step(LOAD, ARCHITECTURE)]
    for architecture, (ioctl, socket, socketcall, *keyring) in MACHINES[machine].items():
        rules = [_step(LOAD, NUMBER), *_when(X32_CALLS, _fail(errno.ENOSYS), IF_AT_LEAST)]
        for number in (*keyring, IO_URING_SETUP):
            rules += _when(number, _fail(errno.ENOSYS))
        rules += _when(ioctl, _refuse(SECOND, (TIOCSTI, TIOCLINUX), errno.EPERM))
        rules += _when(socket, _refuse(FIRST, (AF_VSOCK,), errno.EAFNOSUPPORT))
        if socketcall:  # Its family is behind a pointer, where no filter can look.
            rules += _when(socketcall, _refuse(FIRST, (SYS_SOCKET,), errno.ENOSYS))
        code += _when(architecture, [*rules, _step(RETURN, ALLOW)])
    return b"".join([*code, *_fail(errno.ENOSYS)])


def _step(operation: int, value: int, skip: int = 0) -> bytes:
    return struct.pack("HBBI", operation, 0, skip, value)


def _when(value: int, steps: list[bytes], test: int = IF_EQUAL) -> list[bytes]:
    return [_step(test, value, len(steps)), *steps]


def _fail(error: int) -> list[bytes]:
    return [_step(RETURN, FAIL | error)]


def _refuse(argument: int, values: tuple[int, ...], error: int) -> list[bytes]:
    tests = [step for value in values for step in _when(value, _fail(error))]
    return [_step(LOAD, argument), *tests, _step(RETURN, ALLOW)]
