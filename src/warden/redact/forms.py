"""Whether a file is text, told from its first bytes. Only text can be masked without damage.

The process that unpacks archives imports this module, so it needs nothing but the standard library.
"""

import re
from typing import Literal

HEAD = 8192  # How much of a file decides its form.

# text:     masked. So is compiled code, which then equals what a build from the masked source would give
# archive:  its content shows only once it is unpacked
# data:     any other file that is not text, such as a database
Form = Literal["text", "archive", "data"]
Packing = Literal["", "gzip", "bzip2", "xz", "zstd", "zip", "tar", "bundle", "pack", "unknown"]

UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
GIT_CRYPT_KEY = b"\0GITCRYPTKEY"
SQLITE = b"SQLite format 3\0"  # How such a database starts.
JOURNALS = ("-wal", "-shm", "-journal", ".wal")

# ELF, Mach-O, Java classes, Windows programs, WebAssembly, static libraries and Rust's metadata.
COMPILED = (
    *(b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ\x90\0", b"\0asm", b"!<arch>\n", b"rust\0"),
)
_PACKINGS: dict[bytes, Packing] = {
    b"\x1f\x8b\x08": "gzip",
    **{b"BZh%d1AY&SY" % level: "bzip2" for level in range(1, 10)},
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip",
    b"# v2 git bundle\n": "bundle",
    b"# v3 git bundle\n": "bundle",
    b"PACK\0\0\0\x02": "pack",
    b"7z\xbc\xaf\x27\x1c": "unknown",
    b"Rar!\x1a\x07": "unknown",
    b"\x04\x22\x4d\x18": "unknown",  # LZ4
    b"LZIP\x01": "unknown",
    b"\x1f\x9d\x90": "unknown",  # compress
}
_PACKED = tuple(_PACKINGS)
# Data that could pass for text. The first is Redis's append-only file.
_DATA = (b"*2\r\n$6\r\nSELECT\r\n", SQLITE)
_CONTROLS = bytes((*range(1, 7), *range(14, 27), *range(28, 32)))
_HEADER = 64
_GIT_OBJECT = r"/objects/(?:tmp_objdir-[^/]+/)?(?:[0-9a-f]{2}/(?:[0-9a-f]{38,62}|tmp_obj_\w+)|pack/[^/]+)$"


def packing_of(head: bytes) -> Packing:
    if head.startswith(_PACKED):
        return next(packing for magic, packing in _PACKINGS.items() if head.startswith(magic))
    return "tar" if head.startswith((b"ustar\0", b"ustar  \0"), 257) else ""


def form_of(data: bytes, path: str) -> Form:
    """The form of a file that starts with `data`.

    NULs alone prove nothing, since a crash or a rotation leaves them in a log. Data has other control
    characters too: in its header, or throughout.
    """
    head = data[:HEAD]
    if head.startswith(UTF16_MARKS) or is_git_object(path):
        return "text"
    if packing_of(head) or is_git_crypt_key(head, path):  # No read of the key looks like a secret either.
        return "archive"
    if head.startswith(_DATA):
        return "data"
    if b"\0" not in head and (head.isascii() or "\ufffd" not in head.decode(errors="replace")[:-1]):
        return "text"
    if head.startswith(COMPILED):
        return "text"
    rest = head.translate(None, b"\0")
    if not rest or (path.endswith(JOURNALS) and rest != head):
        return "data"
    if len(rest[:_HEADER].translate(None, _CONTROLS)) < len(rest[:_HEADER]):
        return "data"
    return "data" if len(rest.translate(None, _CONTROLS)) < 0.99 * len(rest) else "text"


def is_git_object(path: str) -> bool:
    """Git's history has a guard of its own."""
    return "/objects/" in path and re.search(_GIT_OBJECT, path) is not None


def is_git_crypt_key(head: bytes, path: str) -> bool:
    """Keys of git-crypt's first format have no header, and are known by their place alone."""
    if head.startswith(GIT_CRYPT_KEY):
        return True
    return "git-crypt/" in path and re.search(r"\.git/(?:.+/)?git-crypt/keys/[^/]+$", path) is not None
