"""The first code to run inside, under `python -IS`. It imports nothing of Warden's, and little else.

It hands out the sockets and the terminal that only a process inside can make, then becomes the program.
If asked to stay resident it is process 1 instead, which nothing inside can signal or inspect.

A request is one message: a letter, a number and descriptors. Running a command takes six of those: its
description, a socket for the outcome of exec, a pipe for stops and the exit, and the standard streams.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` and `socket` would import `enum`.
import _socket as socket
import marshal
import posix as os  # `os` itself takes over a millisecond.
import select
import sys

TYPE_CHECKING = False  # `typing` is slow to import.
if TYPE_CHECKING:
    from typing import NoReturn

READY, RUN_MAIN, RUN_MORE, SOCKET, STARTED, BAD_FOLDER, BAD_PROGRAM = b"RMNSPFE"
MOST_DESCRIPTORS = 253
PR_SET_DUMPABLE = 4
PIDFD_SEND_SIGNAL, PIDFD_OPEN = 424, 434
TIOCSCTTY = 0x540E
TEMPORARY = ("/tmp", "/var/tmp")


def libc(name: str, *arguments: int | bytes | None) -> int:
    """Pythons built for an old C library, as conda's are, lack pidfds and memfds. `ctypes` loads slowly."""
    import _ctypes

    function = _ctypes.dlsym(_ctypes.dlopen(None), name)  # type: ignore[arg-type]
    return int(_ctypes.call_function(function, arguments))


def _handle(process: int) -> int:
    try:
        descriptor = os.pidfd_open(process)
    except (AttributeError, OSError):
        descriptor = libc("syscall", PIDFD_OPEN, process, 0)
    if descriptor < 0:
        sys.exit("the kernel has no pidfd_open: Warden needs Linux 5.3 or later")
    return descriptor


def send(channel: socket.socket, kind: int, number: int = 0, descriptors: "list[int] | None" = None) -> None:
    rights = b"".join(each.to_bytes(4, sys.byteorder) for each in descriptors or ())
    attached = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)] if rights else []
    channel.sendmsg([bytes([kind, number])], attached)


def receive(channel: socket.socket) -> tuple[int, int, list[int]]:
    """The kind is 0 once the other side is gone."""
    try:
        data, attached, _, _ = channel.recvmsg(
            2, socket.CMSG_SPACE(4 * MOST_DESCRIPTORS), socket.MSG_CMSG_CLOEXEC
        )
    except ConnectionResetError:
        return 0, 0, []
    kind, number = data.ljust(2, b"\0")
    return kind, number, [each for _, _, rights in attached for each in memoryview(rights).cast("i")]


def main(descriptor: int, resident: int, terminal: int, *ports: int) -> None:
    os.set_inheritable(descriptor, False)
    channel = socket.socket(fileno=descriptor)
    made = [_handle(1), *(os.openpty() if terminal else ()), *map(_listen, ports)]
    made += [os.open(folder, os.O_PATH) for folder in TEMPORARY]
    made.append(os.open("/proc/self/ns/mnt", os.O_RDONLY))
    send(channel, READY, 0, made)
    tty = _control(made[2]) if terminal else None
    for each in made:
        os.close(each)
    if resident:
        _stay(channel, tty)
    elif descriptors := receive(channel)[2]:
        _become(descriptors, None)


def _listen(port: int) -> int:
    listener = socket.socket()
    try:
        listener.bind(("127.0.0.1", port))
    except OSError as error:
        sys.exit(f"cannot listen on port {port} inside: {error.strerror}")
    listener.listen(socket.SOMAXCONN)
    return listener.detach()


def _control(tty: int) -> int:
    import fcntl

    fcntl.ioctl(tty, TIOCSCTTY, 0)
    return os.dup(tty)


def _become(descriptors: list[int], tty: int | None) -> None:
    description, outcome, _, *streams = descriptors
    report = socket.socket(fileno=outcome)
    stage = BAD_FOLDER
    try:
        command, cwd, env = marshal.loads(os.pread(description, os.fstat(description).st_size, 0))
        os.setpgid(0, 0)
        if tty is not None:
            before = signal.signal(signal.SIGTTOU, signal.SIG_IGN)
            os.tcsetpgrp(tty, os.getpid())
            signal.signal(signal.SIGTTOU, before)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that.
            signal.signal(number, signal.SIG_DFL)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        send(report, STARTED, 0, [_handle(os.getpid())])
        os.chdir(cwd)
        stage = BAD_PROGRAM
        execute(command, env)
    except OSError as error:
        send(report, stage, error.errno or 0)
    finally:
        os._exit(125)


def execute(command: list[bytes], env: dict[bytes, bytes]) -> "NoReturn":
    """As execvp does, but `os.execvpe` imports `warnings` and runs no script that lacks a first line."""
    import errno

    name = command[0]
    folders = [b""] if b"/" in name else env.get(b"PATH", b"/usr/bin:/bin").split(b":")
    failure = OSError(errno.ENOENT, "not found")
    for path in (folder + b"/" + name if folder else name for folder in folders if name):
        try:
            os.execve(path, command, env)
        except OSError as error:
            if error.errno == errno.ENOEXEC:
                os.execve("/bin/sh", [b"sh", path, *command[1:]], env)
            if os.access(path, os.F_OK, follow_symlinks=False) and error.errno != errno.ENOENT:
                failure = error
    raise failure


def _stay(channel: socket.socket, tty: int | None) -> None:
    # Otherwise the program could take this process's descriptors, and forge another command's exit code.
    if libc("prctl", PR_SET_DUMPABLE, 0, 0, 0, 0):
        sys.exit("cannot protect the sandbox's first process")
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    watched: dict[int, int] = {}
    first = 0
    while True:
        if woken in select.select([woken, channel.fileno()], [], [])[0]:
            os.read(woken, 4096)
            _reap(watched, first)
            continue
        kind, number, descriptors = receive(channel)
        if kind == SOCKET:
            _make_socket(channel, number)
        elif kind in (RUN_MAIN, RUN_MORE):
            child = os.fork()
            if not child:
                _become(descriptors, tty if kind == RUN_MAIN else None)
            first = child if kind == RUN_MAIN else first
            watched[child] = descriptors.pop(2)
            for each in descriptors:
                os.close(each)
        else:
            os._exit(0)


def _make_socket(channel: socket.socket, family: int) -> None:
    try:
        made = socket.socket(family)
    except OSError as error:
        send(channel, SOCKET, error.errno or 0)
    else:
        send(channel, SOCKET, 0, [made.fileno()])
        made.close()


def _reap(watched: dict[int, int], first: int) -> None:
    """Write each stop and exit to its command's pipe. The sandbox ends with its first command."""
    while True:
        try:
            child, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
        except ChildProcessError:
            return
        if not child:
            return
        ended = not os.WIFSTOPPED(status)
        if child in watched and (ended or child == first):
            try:  # noqa: SIM105  (contextlib is slow to import)
                os.write(watched[child], status.to_bytes(2, "big"))
            except BrokenPipeError:
                pass
            if ended:
                os.close(watched.pop(child))
        if ended and child == first:
            os._exit(exit_code(status))


def exit_code(status: int) -> int:
    """As a shell reports it."""
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code
