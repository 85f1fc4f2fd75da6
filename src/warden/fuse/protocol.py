"""The FUSE wire format, version 7.31 and later, as in the kernel's include/uapi/linux/fuse.h."""

import os
import sys
from struct import Struct

VERSION = (7, 36)
OLDEST_MINOR = 31  # Linux 5.4.
ROOT = 1
MAX_TRANSFER = 1 << 20

LOOKUP, FORGET, GETATTR, SETATTR, READLINK, SYMLINK = 1, 2, 3, 4, 5, 6
MKNOD, MKDIR, UNLINK, RMDIR, RENAME, LINK, OPEN, READ, WRITE, STATFS, RELEASE = range(8, 19)
FSYNC, FLUSH, INIT, FSYNCDIR, GETLK, SETLK, SETLKW, ACCESS, CREATE, INTERRUPT = 20, 25, 26, *range(30, 37)
GETXATTR, LISTXATTR, OPENDIR, STATX = 22, 23, 27, 52
BATCH_FORGET, FALLOCATE, READDIRPLUS, RENAME2 = range(42, 46)
ENDINGS = (FORGET, BATCH_FORGET, INTERRUPT, RELEASE)  # These only end something, and cannot be refused.

CAPABILITIES = (
    1 << 0  # ASYNC_READ
    | 1 << 1  # POSIX_LOCKS
    | 1 << 3  # ATOMIC_O_TRUNC
    | 1 << 5  # BIG_WRITES
    | 1 << 10  # FLOCK_LOCKS
    | 1 << 12  # AUTO_INVAL_DATA
    | 1 << 13  # DO_READDIRPLUS
    | 1 << 18  # PARALLEL_DIROPS
    | 1 << 22  # MAX_PAGES
    | 1 << 23  # CACHE_SYMLINKS
)

DIRECT_IO, KEEP_CACHE, NO_FLUSH = 1, 2, 32  # In the answer to OPEN.
SET_MODE, SET_UID, SET_GID, SET_SIZE, SET_ATIME, SET_MTIME, SET_HANDLE = (1 << bit for bit in range(7))
WRITE_FROM_CACHE = 1
LOCK_IS_FLOCK = 1
RENAME_NOREPLACE = 1
END_OF_FILE = (1 << 63) - 1

BODY = 40  # Where a request's own fields start.
IN_HEADER = Struct("=4xIQQ")  # opcode, unique, node
CALLER = Struct("=32xI")  # thread id
OUT_HEADER = Struct("=IiQ")  # length, -errno or notification code, unique
U32 = Struct("=I")
U64 = Struct("=Q")
INIT_IN = Struct("=IIII")
INIT_OUT = Struct("=IIIIHHIIH34x")
ENTRY_OUT = Struct("=Q8xQQIIQQQqqqIIIIIII4xI4x")
_ATTR_HEAD = Struct("=QI4x")
NO_ENTRY_OUT = Struct("=16xQ8xI92x")
FORGET_ONE = Struct("=QQ")
SETATTR_IN = Struct("=I4xQQ8xqq8xII4xI4xII4x")  # valid, handle, size, atime, mtime, their ns, mode, uid, gid
MKNOD_IN = Struct("=I12x")
MKDIR_IN = Struct("=I4x")
RENAME2_IN = Struct("=QI4x")
CREATE_IN = Struct("=II8x")
OPEN_OUT = Struct("=QI4x")
READ_IN = Struct("=QQI")
WRITE_IN = Struct("=QQII8xI4x")  # handle, offset, size, write flags, open flags
WRITE_OUT = Struct("=I4x")
FLUSH_IN = Struct("=Q8xQ")  # handle, lock owner
FALLOCATE_IN = Struct("=QQQI")
LOCK_IN = Struct("=QQQQI4xI")  # handle, owner, first byte, last byte, type, flags
LOCK_OUT = Struct("=QQII")
STATFS_OUT = Struct("=QQQQQIII28x")
DIRENT = Struct("=QQII")
_STORE = Struct("=IiQQQI4x")
_FORGET_INODE = Struct("=IiQQqq")
_FORGET_ENTRY = Struct("=IiQQI4x")

ENCODING = sys.getfilesystemencoding()
Lifetime = tuple[int, int]  # Seconds and nanoseconds for which the kernel may cache something.
LONG: Lifetime = (3600, 0)
SHORT: Lifetime = (0, 50_000_000)
NEVER: Lifetime = (0, 0)
_NS = 1_000_000_000


def entry_out(
    node: int, name_for: Lifetime, status: os.stat_result, size: int, status_for: Lifetime
) -> bytes:
    """A name's node and attributes, and for how long each holds."""
    mode, inode, _, links, uid, gid, _, accessed, modified, changed = status
    return ENTRY_OUT.pack(
        node, name_for[0], status_for[0], name_for[1], status_for[1],
        inode, size, status.st_blocks, accessed, modified, changed,
        status.st_atime_ns % _NS, status.st_mtime_ns % _NS, status.st_ctime_ns % _NS,
        mode, links, uid, gid, status.st_blksize,
    )  # fmt: skip


def attr_out(status: os.stat_result, size: int, lifetime: Lifetime) -> bytes:
    return _ATTR_HEAD.pack(*lifetime) + entry_out(0, NEVER, status, size, NEVER)[40:]


def entry_of(node: int, attributes: bytes) -> bytes:
    """An entry that is not to be cached, from an `attr_out`."""
    return U64.pack(node).ljust(40, b"\0") + attributes[_ATTR_HEAD.size :]


def store(node: int, data: bytes) -> tuple[bytes, bytes]:
    """The notification that puts a file's first bytes into the page cache."""
    return _STORE.pack(_STORE.size + len(data), 4, 0, node, 0, len(data)), data


def names(request: memoryview, start: int) -> list[str]:
    """The NUL-terminated names that end a request."""
    return str(request[start:-1], ENCODING, "surrogateescape").split("\0")


def forget_inode(node: int) -> bytes:
    """The notification that drops a node's cached attributes and content."""
    return _FORGET_INODE.pack(_FORGET_INODE.size, 2, 0, node, 0, 0)


def forget_attributes(node: int) -> bytes:
    """`forget_inode` for the attributes alone. It waits for no page, so it can be sent within a request."""
    return _FORGET_INODE.pack(_FORGET_INODE.size, 2, 0, node, -1, 0)


def forget_entry(parent: int, name: str) -> bytes:
    """The notification that drops what is cached under a name, its absence included."""
    raw = os.fsencode(name)
    return _FORGET_ENTRY.pack(_FORGET_ENTRY.size + len(raw) + 1, 3, 0, parent, len(raw)) + raw + b"\0"
