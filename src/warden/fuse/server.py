"""The loop that takes the kernel's requests and answers them. It knows nothing of files."""

import _thread
import contextlib
import errno
import mmap
import os
import select
from collections.abc import Callable, Iterator
from typing import Any

from warden.base.errors import WardenError
from warden.fuse import protocol as wire

Handler = Callable[[int, memoryview], bytes | None]  # Node and request in; the answer, if one is due, out.
Rewriter = Callable[
    [int, int, memoryview], memoryview
]  # Opcode, node and request in; the request to serve out.
MAX_WAITING = 256
# A sleeping thread takes longer to wake than most requests take to serve, so look again a few times first.
_SPINS = 60 if len(os.sched_getaffinity(0)) > 1 else 0
_FATAL_SIGNALS = sum(1 << (number - 1) for number in (1, 2, 3, 9, 15))


class Wait(Exception):
    """Raised by a handler, before it has changed anything, for work that must not hold up other requests.

    `job` runs in a thread. The request is then served anew, with the result in `Server.results[key]`.
    `then` follows under the server's lock, however the request has fared. `locked` are the folders that the
    kernel keeps locked meanwhile, beside the request's own node.
    """

    def __init__(
        self,
        key: object,
        job: Callable[[], object],
        *,
        interruptible: bool = False,
        locked: tuple[int, ...] = (),
        then: Callable[[], None] = lambda: None,
    ) -> None:
        self.key = key
        self.job = job
        self.interruptible = interruptible
        self.locked = locked
        self.then = then
        self.is_abandoned = False  # The request has ended, so a long job may stop.


class Held(Wait):
    """A wait with no job and no thread. It lasts until `Server.serve_held`."""

    def __init__(self) -> None:
        super().__init__(None, lambda: None)


class Server:
    """`add_handlers` is called at the first request that has no handler yet."""

    def __init__(
        self, device: int, report: Callable[[Exception], None], *, add_handlers: Callable[[], None]
    ) -> None:
        self.device = device
        self.lock = (
            _thread.allocate_lock()
        )  # Held while a request is served: all the view's state is under it.
        self.handlers: dict[int, Handler] = {
            wire.INIT: self._init,
            wire.INTERRUPT: self._interrupt,
            wire.OPENDIR: _unsupported,
        }
        self.rewriters: dict[int, Rewriter] = {}
        self.screen: Callable[[int, int, memoryview], None] | None = None  # May raise Held.
        self.results: dict[object, Any] = {}
        self.waiting: dict[int, tuple[memoryview, Wait]] = {}
        self.afterwards: list[Callable[[], None]] = []  # Done once the caller has its answer and can go on.
        self.told_stale: set[int] = set()  # Threads that may have used up the kernel's one retry.
        self._held: dict[int, dict[object, Any]] = {}  # Those of the waiting, in order, with their results.
        self._report = report
        self._add_handlers = add_handlers
        self._has_all_handlers = self._failed = False
        self._request = memoryview(b"")
        self._wake, self._waker = os.pipe()
        self._running = _thread.allocate_lock()
        self._pauses: list[tuple[_thread.LockType, list[bytes]]] = []

    def start(self) -> None:
        os.set_blocking(self.device, False)
        self._running.acquire()
        _thread.start_new_thread(self._loop, ())

    def stop(self) -> None:
        """Serve what is already queued, then take no more."""
        os.close(self._waker)
        with self._running:
            os.close(self._wake)

    @contextlib.contextmanager
    def paused(self) -> Iterator[list[bytes]]:
        """Take no request meanwhile. Those that are put in the list are served first afterwards."""
        pause = _thread.allocate_lock()
        backlog: list[bytes] = []
        with pause:
            self._pauses.append((pause, backlog))
            os.write(self._waker, b".")
            yield backlog

    def caller(self) -> int:
        """The thread whose request is being served."""
        thread: int = wire.CALLER.unpack_from(self._request)[0]
        return thread

    def unique(self) -> int:
        """The number of the request that is being served."""
        number: int = wire.IN_HEADER.unpack_from(self._request)[1]
        return number

    def fail(self, error: Exception) -> None:
        """Refuse every request from now on: stale answers could undo the user's work."""
        self._report(error)
        self._failed = True
        self._break_handlers()

    def _break_handlers(self) -> None:
        self.handlers.update(dict.fromkeys(set(self.handlers).difference(wire.ENDINGS), _broken))

    def _late_handler(self, opcode: int) -> Handler:
        if not self._has_all_handlers:
            self._add_handlers()
            self._has_all_handlers = True
            if self._failed:
                self._break_handlers()
        return self.handlers.get(opcode, _unsupported)

    def abandon_waiting(self) -> None:
        for unique in list(self.waiting):
            self._abandon(unique, errno.EIO)

    def _abandon(self, unique: int, error: int) -> None:
        self.waiting.pop(unique)[1].is_abandoned = True
        self._held.pop(unique, None)
        self._answer(unique, b"", error)

    def serve_held(self) -> None:
        """Try the held requests again, in the order in which they came. Call it between requests."""
        held, self._held = self._held, {}
        for unique, results in held.items():
            if unique in self.waiting:
                self._serve_again(self.waiting.pop(unique)[0], results)

    def busy_nodes(self) -> set[int]:
        """Nodes that the kernel may hold locked for a request that is waiting."""
        busy: set[int] = set()
        for request, wait in self.waiting.values():
            busy.update((wire.IN_HEADER.unpack_from(request)[2], *wait.locked))
        return busy

    def _loop(self) -> None:
        # Unlike a bytearray's, these pages cost nothing until a request fills them.
        buffer = memoryview(mmap.mmap(-1, wire.MAX_TRANSFER + 4096, mmap.MAP_PRIVATE))
        poller = select.poll()
        poller.register(self.device, select.POLLIN)
        poller.register(self._wake, select.POLLIN)
        lock, serve, pauses, idle = self.lock, self._serve, self._pauses, 0
        try:
            with open(self.device, "rb", buffering=0, closefd=False) as device:
                receive = device.readinto
                while True:
                    if pauses:
                        self._sit_out(*pauses.pop(0))
                    elif size := receive(buffer):
                        idle = 0
                        with lock:
                            serve(buffer[:size])
                    elif (idle := idle + 1) > _SPINS:
                        is_woken = all(fd == self._wake for fd, _ in poller.poll())
                        if is_woken and not os.read(self._wake, 1):
                            return
        except OSError as error:
            if error.errno != errno.ENODEV:  # Unmounted.
                self._report(error)
        finally:
            self._running.release()

    def _sit_out(self, pause: _thread.LockType, backlog: list[bytes]) -> None:
        with pause, self.lock:
            for request in backlog:
                self._serve(memoryview(request))

    def _serve(self, request: memoryview) -> None:
        self._request = request
        opcode, unique, node = wire.IN_HEADER.unpack_from(request)
        try:
            served = self.rewriters[opcode](opcode, node, request) if opcode in self.rewriters else request
            if self.screen:
                self.screen(opcode, node, served)
            answer = (self.handlers.get(opcode) or self._late_handler(opcode))(node, served)
        except OSError as error:
            if error.errno == errno.ESTALE:
                self.told_stale.add(self.caller())
            self._answer(unique, b"", error.errno or errno.EIO)
        except Wait as wait:
            self._postpone(unique, memoryview(bytes(request)), wait.with_traceback(None))
        except Exception as error:
            try:
                self._report(error)
            finally:
                self._answer(unique, b"", errno.EPERM if isinstance(error, WardenError) else errno.EIO)
        else:
            if answer is not None:
                self._answer(unique, answer)
        if self.afterwards:
            self.catch_up()

    def catch_up(self) -> None:
        while self.afterwards:
            try:
                self.afterwards.pop(0)()
            except Exception as error:
                self._report(error)

    def _answer(self, unique: int, body: bytes, error: int = 0) -> None:
        try:  # noqa: SIM105 - this is the hottest line, and suppress() is slow
            os.writev(self.device, (wire.OUT_HEADER.pack(16 + len(body), -error, unique), body))
        except FileNotFoundError:  # The kernel no longer waits for it.
            pass

    def store(self, node: int, data: bytes) -> bool:
        """Fill the page cache of a file that nobody has open: no page of it can be locked by a request."""
        try:
            os.writev(self.device, wire.store(node, data))
        except OSError:
            return False
        return True

    def forget_attributes(self, node: int) -> None:
        try:
            os.write(self.device, wire.forget_attributes(node))
        except OSError:  # The kernel has none.
            return

    def _postpone(self, unique: int, request: memoryview, wait: Wait) -> None:
        if isinstance(wait, Held):
            self.waiting[unique], self._held[unique] = (request, wait), dict(self.results)
        elif len(self.waiting) - len(self._held) >= MAX_WAITING:
            self._answer(unique, b"", errno.EAGAIN)
            self.afterwards.append(wait.then)
        else:
            self.waiting[unique] = request, wait
            _thread.start_new_thread(self._resume, (unique, wait, dict(self.results)))

    def _resume(self, unique: int, wait: Wait, results: dict[object, Any]) -> None:
        results.pop(wait.key, None)
        try:
            results[wait.key] = wait.job()
        except Exception as error:
            self._report(error)
        with self.lock:
            if unique in self.waiting and wait.key in results:
                self._serve_again(self.waiting.pop(unique)[0], results)
            elif unique in self.waiting:
                self._abandon(unique, errno.EIO)
            self.afterwards.append(wait.then)
            self.catch_up()

    def _serve_again(self, request: memoryview, results: dict[object, Any]) -> None:
        earlier, self.results = self.results, results
        try:
            self._serve(request)
        finally:
            self.results = earlier

    def _interrupt(self, node: int, request: memoryview) -> None:
        (unique,) = wire.U64.unpack_from(request, wire.BODY)
        if unique in self.waiting:
            waiting, wait = self.waiting[unique]
            # Few programs expect EINTR from open(), so a question outlasts the likes of SIGCHLD.
            if wait.interruptible or _is_ending(*wire.CALLER.unpack_from(waiting)):
                self._abandon(unique, errno.EINTR)

    def _init(self, node: int, request: memoryview) -> bytes:
        _, minor, readahead, offered = wire.INIT_IN.unpack_from(request, wire.BODY)
        if minor < wire.OLDEST_MINOR:
            raise OSError(errno.EPROTO, "Linux 5.4 or later is needed")
        background = 1024  # A RELEASE past this many would be overtaken by later requests.
        pages = wire.MAX_TRANSFER // os.sysconf("SC_PAGESIZE")
        flags = offered & wire.CAPABILITIES
        return wire.INIT_OUT.pack(
            *wire.VERSION, readahead, flags, background, background, wire.MAX_TRANSFER, 1, pages
        )


def _unsupported(node: int, request: memoryview) -> bytes:
    """The kernel stops asking, and does without: that covers OPENDIR, extended attributes and more."""
    raise OSError(errno.ENOSYS, "not supported")


def _broken(node: int, request: memoryview) -> bytes:
    raise OSError(errno.EIO, "the view has failed")


def _is_ending(thread: int) -> bool:
    try:
        with open(f"/proc/{thread}/status", "rb") as status:
            pending = [int(line[7:], 16) for line in status if line.startswith((b"SigPnd:", b"ShdPnd:"))]
    except OSError:
        return True
    return any(signals & _FATAL_SIGNALS for signals in pending)
