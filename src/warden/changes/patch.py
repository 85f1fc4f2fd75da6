"""A change set as a patch for `git apply`."""

import base64
import os
import zlib
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from warden.base.errors import WardenError
from warden.changes.change import Change, Node
from warden.changes.hunks import hunks
from warden.changes.sides import with_renames_joined
from warden.git import objects
from warden.git.paths import git_folder_of
from warden.redact.placeholders import count_marks, holds_placeholder, masked_lines

_LENGTHS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def patch(
    changes: list[Change], sides: Callable[[Change], tuple[bytes, bytes]], left_out: dict[str, str]
) -> Iterator[bytes]:
    """Each file's part. One that git could not apply to the real file goes in `left_out`, with the reason."""
    parts = [part for change in with_renames_joined(changes) for part in _by_kind(change)]
    for change in sorted(parts, key=lambda part: part.after is not None):
        if git_folder_of(change.path) is not None:
            continue
        try:
            if "special" in (node.kind for node in (change.before, change.after) if node):
                raise WardenError("it is a special file")
            yield b"".join(_file(change, *sides(change)))
        except WardenError as error:
            left_out[change.path] = error.message


def _by_kind(change: Change) -> list[Change]:
    """Git knows no folders, and a file that becomes a link is one deleted and one made."""
    before, after = (
        node if node and node.kind != "folder" else None for node in (change.before, change.after)
    )
    if before and after and before.kind == after.kind:
        return [change]
    deletion, addition = replace(change, after=None), replace(change, before=None, shown="")
    return [part for part, node in ((deletion, before), (addition, after)) if node]


def _quoted(prefix: bytes, path: str) -> bytes:
    name = prefix + os.fsencode(path)
    if all(32 < byte < 127 and byte not in b'"\\' for byte in name):
        return name
    return b'"%s"' % b"".join(b"%c" % c if 32 <= c < 127 and c not in b'"\\' else b"\\%03o" % c for c in name)


def _mode(node: Node) -> bytes:
    return b"120000" if node.kind == "link" else b"100755" if node.mode & 0o100 else b"100644"


def _file(change: Change, old: bytes, new: bytes) -> Iterator[bytes]:
    before, after = change.before, change.after
    old_name, new_name = _quoted(b"a/", change.moved_from or change.path), _quoted(b"b/", change.path)
    if before and after and (old, _mode(before), change.moved_from) == (new, _mode(after), ""):
        return
    yield b"diff --git %s %s\n" % (old_name, new_name)
    if before and after:
        if _mode(before) != _mode(after):
            yield b"old mode %s\nnew mode %s\n" % (_mode(before), _mode(after))
        if change.moved_from:
            yield b"rename from %s\nrename to %s\n" % (
                _quoted(b"", change.moved_from),
                _quoted(b"", change.path),
            )
    elif node := before or after:
        yield b"%s file mode %s\n" % (b"new" if after else b"deleted", _mode(node))
    if old == new:
        return
    hides = bool(change.shown) or holds_placeholder(old)
    if b"\0" in old or b"\0" in new:
        if hides:
            raise WardenError("it holds a hidden value")
        yield b"index %s..%s\n" % (_blob_id(old if before else None), _blob_id(new if after else None))
        yield from _binary(new)
        return
    yield b"--- %s\n+++ %s\n" % (old_name if before else b"/dev/null", new_name if after else b"/dev/null")
    yield from _text(old, new, hides)


def _text(old: bytes, new: bytes, hides: bool) -> Iterator[bytes]:
    """A line with a placeholder is not in the real file, so it can be neither context nor changed."""
    masked = masked_lines(old) if hides else set()

    def is_real(line: bytes) -> bool:
        return not hides or not (count_marks(line) or line.rstrip(b"\r\n") in masked)

    for hunk in hunks(old, new, is_real):
        # Git takes a hunk with no context after it to be at the end of the file.
        if not all(is_real(line) for _, line in hunk.lines) or not (hunk.at_end or hunk.lines[-1][0] == b" "):
            raise WardenError("the change touches a line with a hidden value")
        yield hunk.header + b"\n"
        for sign, line in hunk.lines:
            yield sign + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _blob_id(data: bytes | None) -> bytes:
    return (objects.NO_ID if data is None else objects.id_of("blob", data, objects.NO_ID)).encode()


def _binary(data: bytes) -> Iterator[bytes]:
    yield b"GIT binary patch\nliteral %d\n" % len(data)
    packed = zlib.compress(data)
    for start in range(0, len(packed), len(_LENGTHS)):
        piece = packed[start : start + len(_LENGTHS)]
        yield b"%c%s\n" % (_LENGTHS[len(piece) - 1], base64.b85encode(piece, pad=True))
    yield b"\n"
