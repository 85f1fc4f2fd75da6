"""The rules of `content` for a file that is too large to hold in memory, and is masked only by content."""

import io
from itertools import zip_longest
from typing import BinaryIO

from msgspec.structs import replace

from warden.redact import utf16
from warden.redact.model import MAX_PARSED, Refused
from warden.redact.splicing import refusal
from warden.secrets import windows
from warden.secrets.vault import Vault
from warden.secrets.windows import Hidden
from warden.writes import content
from warden.writes.model import Entry, FileChange, Loss, Objection, Verdict
from warden.writes.patches import put_back


def is_large(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "file" and entry.size > MAX_PARSED


def is_slow(change: FileChange, vault: Vault) -> bool:
    """Whether judging the change may take a pass over a large file."""
    before, after, source = change.before, change.after, change.source
    if change.attributes or (source is not None and source.how != "moved"):
        return False
    if not (is_large(before) or is_large(after)):
        return False
    entries = (before, source.entry if source else None)
    return vault.remembers(change.path) or any(each and each.masked is not False for each in entries)


def opened(entry: Entry) -> BinaryIO:
    return entry.open() if entry.open else io.BytesIO(content.read(entry))


def hidden(path: str, entry: Entry | None, vault: Vault) -> list[Hidden]:
    """What a file of any size hides, with the stand-ins that the program saw."""
    if entry is None or entry.kind != "file" or entry.masked is False:
        return []
    if is_large(entry):
        with opened(entry) as file:
            found = list(windows.hidden(vault.redactor, path, file))
    else:
        real = content.hidden(path, entry, vault)
        found = vault.described(path, real) if real else []
    return _as_shown(entry, found) if entry.masked else found


def _as_shown(entry: Entry, found: list[Hidden]) -> list[Hidden]:
    """The stand-ins of a staged session, which must be all that it changed in the file."""
    with opened(entry) as real, entry.open_shown() if entry.open_shown else io.BytesIO(entry.shown) as shown:
        texts = (windows.read(shown, each.secret.start, len(each.real)) for each in found)
        found = [
            replace(
                each,
                secret=replace(
                    each.secret, placeholder=utf16.low_bytes(each.mark + text)[len(each.mark) // 2 :]
                ),
            )
            for each, text in zip(found, texts, strict=True)
            if text != each.real
        ]
        pieces = zip_longest(windows.patched(real, windows.masks(found)), windows.patched(shown, []))
        if any(now != then for now, then in pieces):
            raise Refused("what the program saw of it hid a value that is not known now")
    return found


def deleted(path: str, entry: Entry, vault: Vault) -> Verdict:
    found = hidden(path, entry, vault)
    return Verdict(losses=_losses(path, entry, found), places=((path, found),) if found else ())


def written(change: FileChange, objections: tuple[Objection, ...], vault: Vault) -> Verdict:
    """A file that is written or renamed, where it or the one that it replaces is large."""
    path, before, after, source = change.path, change.before, change.after, change.source
    assert after is not None
    replaced = hidden(path, before, vault)
    moved = hidden(source.path, source.entry, vault) if source else []
    # In a live rename the values move with the inode. A staged or copied file has stand-ins for them.
    copied = moved if source is not None and source.entry is not after else []
    versions = [copied, replaced, *vault.places(path)]
    places = [(path, replaced)]
    if source is not None:  # The file may be copied back, with the stand-ins of its new name.
        renamed = vault.redactor.by_offset(path, [each.secret for each in moved], 0)
        aliases = [replace(each, secret=secret) for each, secret in zip(moved, renamed, strict=True)]
        places += [(source.path, aliases), (source.path, moved)]
    if not any(versions):
        return Verdict(objections=objections, places=tuple(each for each in places if each[1]))
    with opened(after) as file:
        result = put_back(vault.redactor, path, file, versions)
    if result.failed:
        field = result.failed[0].secret.field
        raise refusal(vault.redactor.label(path), f"the value of {field} would be lost, or no longer hidden")
    kept = {each.real for each in (*result.placed, *([] if copied else moved))}
    losses = _losses(path, before, [each for each in replaced if each.real not in kept])
    if source is not None:
        losses += _losses(source.path, source.entry, [each for each in copied if each.real not in kept])
    return Verdict(
        objections=objections,
        patches=result.patches,
        losses=() if change.place == "package" else losses,
        places=tuple(each for each in places if each[1]),
    )


def _losses(path: str, entry: Entry | None, lost: list[Hidden]) -> tuple[Loss, ...]:
    if entry is None or not lost:
        return ()
    secrets = [each.secret for each in lost]
    if is_large(entry):
        return (Loss(path, b"", secrets, entry),)
    return (Loss(path, content.read(entry), secrets),)
