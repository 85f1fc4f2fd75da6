"""What an archive holds. A child process unpacks it, so that a bomb or a parser's fault stops only that."""

import contextlib
import os
import re
import signal
import struct
import sys
from collections.abc import Iterator

from warden.base.programs import spawn
from warden.redact import forms
from warden.redact.model import Secret, Unreadable
from warden.redact.origins import committed_at
from warden.redact.redactor import Redactor
from warden.secrets.unpacking_limits import PIECE, RECORD, SECONDS, allowance

_RUN = "import sys; sys.path += sys.argv[3:]; from warden.secrets.unpacking import main; main(*sys.argv[1:3])"
# What npm, Python's tools, Cargo, Maven, NuGet, RubyGems and Go put into a package that is to be published.
_PACKAGE = (
    r"^(?:package/package\.json|[^/]+/(?:PKG-INFO|Cargo\.toml\.orig)|[^/]+\.(?:dist-info/WHEEL|nuspec)"
    r"|META-INF/MANIFEST\.MF|checksums\.yaml(?:\.gz)?|[^@]+@v\d[^/]*/go\.mod)$"
)
_INSTALLED = r"(?:^|/)(?:node_modules|site-packages|dist-packages)/"


class _Incomplete(Exception):
    """The archive could not be read to its end, for the reason given."""


def holding(descriptor: int, path: str, redactor: Redactor, *, only_copies: bool) -> str:
    """Why the archive counts as holding a secret, or nothing. Without `only_copies`, doubt is a reason."""
    is_package, unless_package = only_copies, ""
    try:
        with contextlib.closing(_pieces(descriptor, path)) as pieces:  # type: ignore[type-var]
            for name, data in pieces:
                is_package = is_package or re.search(_PACKAGE, name) is not None
                for secret in _secrets(f"{path}/{name}", data, redactor):
                    reason = f"it holds a secret in {name} ({secret.field})"
                    if secret.kind == "copy" or (_is_live(name, secret) and not only_copies):
                        return reason
                    if _is_private(name, secret):
                        unless_package = unless_package or reason
    except _Incomplete as cause:
        unless_package = unless_package or f"it could hold a secret, and cannot be searched: {cause}"
    return "" if is_package else unless_package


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


def _pieces(descriptor: int, path: str) -> Iterator[tuple[str, bytes]]:
    """Each member's name with its bytes, which for a large one come in several pieces."""
    size = os.fstat(descriptor).st_size
    # Isolated, so that no folder or variable of the project's has a say in what the child imports.
    libraries = [folder for folder in sys.path if folder.endswith("-packages") and os.path.isabs(folder)]
    source = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    arguments = [os.path.basename(path), str(allowance(size)), source, *libraries]
    ours, theirs = os.pipe()
    with open(ours, "rb") as records:
        try:
            os.lseek(descriptor, 0, os.SEEK_SET)
            child = spawn([sys.executable, "-ISc", _RUN, *arguments], {}, {0: descriptor, 1: theirs})
        finally:
            os.close(theirs)
        try:
            while len(header := records.read(struct.calcsize(RECORD))) == struct.calcsize(RECORD):
                name, data = (records.read(min(length, PIECE)) for length in struct.unpack(RECORD, header))
                if name:
                    yield os.path.normpath("/" + name.decode(errors="replace")).lstrip("/"), data
                elif data:
                    raise _Incomplete(data.decode(errors="replace"))
                else:
                    return
            raise _Incomplete(f"that takes more than {SECONDS} seconds")
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
