"""Hands cache invalidations to the kernel. Runs as a process of its own.

An invalidation waits, unkillably, for any request in flight on the same folder or page. A thread of
Warden's that was waiting so when Warden was killed would keep the device open, and so wait for ever.

Standard input is a stream of batches; each is acknowledged with one byte. Descriptor 3 is the device.
"""

import fcntl
import marshal
import os
import sys

CLONE = 0x8004E500


def deliver(device: int, alternatives: tuple[bytes, ...]) -> None:
    for notification in alternatives:
        try:
            os.write(device, notification)
        except OSError:  # The kernel has nothing cached under that number or name.
            continue
        return


def main() -> None:
    # With a clone, Warden's death fails the requests that it had taken, and that frees their locks.
    device = os.open("/dev/fuse", os.O_RDWR)
    fcntl.ioctl(device, CLONE, (3).to_bytes(4, sys.byteorder))
    os.close(3)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        for alternatives in marshal.load(sys.stdin.buffer):
            deliver(device, alternatives)
        os.write(1, b".")
