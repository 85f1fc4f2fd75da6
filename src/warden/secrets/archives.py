"""What an archive holds. A child process unpacks it, so that a bomb or a parser's fault stops only that."""

import contextlib
import os
import re
import signal
import socket
import struct
import sys
from collections.abc import Callable, Iterator
from functools import cache

from warden.base.programs import spawn
from warden.redact import forms
from warden.redact.model import Secret, Unreadable
from warden.redact.origins import committed_at
from warden.redact.redactor import Redactor
from warden.secrets.unpacking_limits import PIECE, RECORD, SECONDS

_RUN = "import sys; sys.path += sys.argv[1:]; from warden.secrets.unpacking import main; main()"
# What npm, Python's tools, Cargo, Maven, NuGet, RubyGems and Go put into a package that is to be published.
_PACKAGE = (
    r"^(?:package/package\.json|[^/]+/(?:PKG-INFO|Cargo\.toml\.orig)|[^/]+\.(?:dist-info/WHEEL|nuspec)"
    r"|META-INF/MANIFEST\.MF|checksums\.yaml(?:\.gz)?|[^@]+@v\d[^/]*/go\.mod)$"
)
_MOST_IDLE = 2
_INSTALLED = r"(?:^|/)(?:node_modules|site-packages|dist-packages)/"


class _Incomplete(Exception):
    """The archive could not be read to its end, for the reason given."""


class _Child:
    """An unpacking process. Starting one costs far more than most archives do, so an idle one is kept."""

    def __init__(self) -> None:
        # Isolated, so that no folder or variable of the project's has a say in what the child imports.
        libraries = [folder for folder in sys.path if folder.endswith("-packages") and os.path.isabs(folder)]
        source = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
        self.socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-ISc", _RUN, source, *libraries]
            self._pid = spawn(command, {}, {0: theirs.fileno(), 1: theirs.fileno()})

    def end(self) -> None:
        self.socket.close()
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


_idle: list[_Child] = []


def holding(descriptor: int, path: str, redactor: Redactor, *, is_public: Callable[[], bool]) -> str:
    """Why the archive counts as holding a secret, or nothing.

    In a public one only a copy is a reason, and in any other so is doubt. For most, `is_public` is not asked.
    """
    is_public, is_package, unless_package = cache(is_public), False, ""
    try:
        with contextlib.closing(_pieces(descriptor, path)) as pieces:  # type: ignore[type-var]
            for name, data in pieces:
                is_package = is_package or re.search(_PACKAGE, name) is not None
                for secret in _secrets(f"{path}/{name}", data, redactor):
                    reason = f"it holds a secret in {name} ({secret.field})"
                    if secret.kind == "copy" or (_is_live(name, secret) and not is_public()):
                        return reason
                    if _is_private(name, secret):
                        unless_package = unless_package or reason
    except _Incomplete as cause:
        unless_package = unless_package or f"it could hold a secret, and cannot be searched: {cause}"
    return "" if is_package or not unless_package or is_public() else unless_package


def _secrets(path: str, data: bytes, redactor: Redactor) -> list[Secret]:
    if forms.is_git_crypt_key(data, path):
        return [Secret(0, 0, "field", "git-crypt's key", "", b"", b"")]
    if not redactor.rule(path) and forms.form_of(data, path) != "text":
        return redactor.scan_binary(path, data)
    try:
        return redactor.mask(path, data, origin="local", learn=False).secrets
    except Unreadable:
        return [Secret(0, 0, "field", "the whole file", "", b"", b"", example=True), *redactor.scan(data)]


def _is_private(name: str, secret: Secret) -> bool:
    """In a backup nothing tells what was committed, so source is judged as if it were."""
    if re.search(_INSTALLED, name):
        return False
    return secret.kind == "field" or not (secret.example or committed_at(name) == "fixture")


def _is_live(name: str, secret: Secret) -> bool:
    """Whether it counts even in a package, whose source may well have a test key or a made-up password."""
    is_sure = secret.kind in ("field", "shape") and not secret.example
    return is_sure and committed_at(name) != "fixture" and not re.search(_INSTALLED, name)


def _given(descriptor: int, path: str) -> _Child:
    """A child that has been sent the archive."""
    os.lseek(descriptor, 0, os.SEEK_SET)
    while True:
        try:
            child, is_new = _idle.pop(), False
        except IndexError:
            child, is_new = _Child(), True
        try:
            socket.send_fds(child.socket, [os.fsencode(os.path.basename(path))], [descriptor])
        except OSError:
            child.end()
            if is_new:
                raise
        else:
            return child


def _pieces(descriptor: int, path: str) -> Iterator[tuple[str, bytes]]:
    """Each member's name with its bytes, which for a large one come in several pieces."""
    child, is_done = _given(descriptor, path), False
    try:
        with child.socket.makefile("rb") as records, contextlib.suppress(ConnectionError):
            while len(header := records.read(struct.calcsize(RECORD))) == struct.calcsize(RECORD):
                name, data = (records.read(min(length, PIECE)) for length in struct.unpack(RECORD, header))
                if name:
                    yield os.path.normpath("/" + name.decode(errors="replace")).lstrip("/"), data
                elif data:
                    raise _Incomplete(data.decode(errors="replace"))
                else:
                    is_done = True
                    return
        raise _Incomplete(f"that takes more than {SECONDS} seconds")
    finally:
        if is_done and len(_idle) < _MOST_IDLE:
            _idle.append(child)
        else:
            child.end()
