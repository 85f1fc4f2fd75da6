"""The small processes that work beside the view. Each is started when first needed."""

import contextlib
import marshal
import os
import signal

from warden.base.programs import spawn_module


class Courier:
    def __init__(self, device: int) -> None:
        (orders, self._orders), (self._receipts, receipts) = os.pipe(), os.pipe()
        self._process = spawn_module("warden.fuse.invalidator", {0: orders, 1: receipts, 3: device})
        os.close(orders)
        os.close(receipts)

    def deliver(self, batch: list[tuple[bytes, ...]]) -> None:
        with open(self._orders, "wb", closefd=False) as stream:
            marshal.dump(batch, stream)
        if not os.read(self._receipts, 1):
            raise BrokenPipeError("the courier has ended")

    def close(self) -> None:
        os.close(self._orders)
        os.close(self._receipts)
        os.waitpid(self._process, 0)


class Bell:
    def __init__(self, mountpoint: str) -> None:
        paths, self._paths = os.pipe()
        self.process = spawn_module("warden.fuse.inotify_helper", {0: paths}, mountpoint)
        os.close(paths)
        os.set_blocking(self._paths, False)

    def ring(self, paths: list[str]) -> None:
        """In a flood, what does not fit in the pipe is left out."""
        with contextlib.suppress(BlockingIOError):
            for path in paths:
                os.write(self._paths, os.fsencode(path) + b"\0")

    def close(self) -> None:
        os.kill(self.process, signal.SIGKILL)
        os.close(self._paths)
        os.waitpid(self.process, 0)
