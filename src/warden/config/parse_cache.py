"""Policies as last parsed, since loading the YAML library would be a tenth of a session's start."""

import contextlib
import os

import msgspec

from warden.base import files, folders, source
from warden.base.digests import blake2s
from warden.policy.schema import Document

_PLACES = 64  # A document that finds its place taken is parsed again.
_LARGEST = 1 << 16


def parse(data: bytes, origin: str) -> Document:
    # An entry counts only for the installation that wrote it, so its format needs no version.
    key = blake2s(source.fingerprint("policy/schema.py", "policy/yamlfile.py") + data).digest()
    folder, name = f"{folders.state()}/parsed", str(key[0] % _PLACES)
    with contextlib.suppress(OSError, msgspec.DecodeError):
        if (entry := files.read_beneath(folder, name, 8 * _LARGEST)).startswith(key):
            return msgspec.msgpack.decode(entry[len(key) :], type=Document)
    from warden.policy import yamlfile

    document = yamlfile.parse(data, Document, origin)
    with contextlib.suppress(OSError, ValueError, OverflowError):
        encoded = msgspec.msgpack.encode(document)
        if len(data) <= _LARGEST and repr(msgspec.msgpack.decode(encoded, type=Document)) == repr(document):
            files.replace(f"{folders.private(folder)}/{name}", key + encoded)
    return document


def load(path: str) -> Document:
    """Another's file, such as the system's, is always parsed: no entry of the user's may stand in for it."""
    with contextlib.suppress(OSError):
        if os.name == "posix" and os.stat(path).st_uid == os.getuid():
            return parse(
                files.read_beneath(*os.path.split(os.path.realpath(path)), _LARGEST), folders.tilde(path)
            )
    from warden.config import yaml_files

    return yaml_files.load(path, Document)
