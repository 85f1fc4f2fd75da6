"""The rules for a file's bytes: what was hidden stays hidden, and no value is lost without a copy."""

import io

from warden.base.folders import tilde
from warden.redact import earlier
from warden.redact.model import MAX_PARSED, Refused, Restored, Unreadable
from warden.redact.placeholders import holds_placeholder, placeholders_in
from warden.secrets.vault import Vault
from warden.secrets.windows import patch
from warden.writes.model import Entry, FileChange, Loss
from warden.writes.patches import put_back


def read(entry: Entry) -> bytes:
    assert entry.read is not None
    return entry.read()


def require_unfiltered(path: str, real: bytes, vault: Vault) -> None:
    """The program saw only a part of a filtered file, so any change of its would lose the rest."""
    if vault.filtered(path, real) is not None:
        raise Refused(
            f"{tilde(path)} is shown filtered, and so is read-only",
            "`warden trust` shows what is switched off in this folder",
        )


def require_no_placeholder(path: str, data: bytes) -> None:
    """For the user's real login, where `codex login --with-api-key` would save a placeholder."""
    if holds_placeholder(data):
        raise Refused(
            f"kept {tilde(path)}: a placeholder would have replaced your login",
            "to log in with that key, do so outside Warden",
        )


def hidden(path: str, entry: Entry | None, vault: Vault) -> bytes | None:
    """The real bytes of a file that the program may be shown with others. None for any other entry."""
    if entry is None or entry.kind != "file":
        return None
    if entry.masked or vault.is_special(path):
        real = read(entry)
        require_unfiltered(path, real, vault)
        return real
    if entry.masked is False or not 0 < entry.size <= MAX_PARSED:
        return None
    try:
        real = read(entry)
    except PermissionError:  # It is masked by its content wherever it goes, once it can be read.
        return None
    return real if not vault.redactor.is_binary(path, real) and vault.scan(path, real) else None


def deleted(path: str, entry: Entry, real: bytes, vault: Vault) -> tuple[Loss, ...]:
    """What is lost with a whole file."""
    try:
        if entry.masked:
            _earlier_mask(path, entry, real, vault)
        secrets = vault.mask(path, real).secrets
    except Unreadable:
        return (Loss(path, real, []),)
    return (Loss(path, real, secrets),) if secrets or entry.masked else ()


def restored(
    change: FileChange, replaced: bytes | None, moved: bytes | None, vault: Vault
) -> tuple[bytes, tuple[Loss, ...]]:
    """The real bytes to land, and what is lost. `replaced` and `moved` are real files, if they matter."""
    try:
        return _edited(change, replaced, moved, vault)
    except Refused:
        if replaced and moved is None and (outcome := _overwritten(change, replaced, vault)):
            return outcome
        raise


def _overwritten(change: FileChange, replaced: bytes, vault: Vault) -> tuple[bytes, tuple[Loss, ...]] | None:
    """A file that is masked only for its content, such as a log, may get the stand-ins of other places.

    None if one of its own is damaged, or stands where its value would show.
    """
    path, before, after = change.path, change.before, change.after
    assert before is not None and after is not None
    if vault.is_special(path) or (before.masked and vault.mask(path, replaced).text != before.shown):
        return None
    edited, found = read(after), vault.described(path, replaced)
    result = put_back(vault.redactor, path, io.BytesIO(edited), [found])
    data, placed = patch(edited, 0, result.patches), set(map(id, result.placed))
    dropped = [each.secret for each in found if id(each) not in placed]
    own = {mark for secret in dropped for mark in placeholders_in(secret.placeholder)}
    others = placeholders_in(data) - placeholders_in(replaced)
    if result.failed or not others or any(_is_near(one, other) for one in own for other in others):
        return None
    return data, _losses(path, replaced, Restored(data, dropped))


def _is_near(own: bytes, other: bytes) -> bool:
    """Whether one mark is the other with a slip in it."""
    return own[:-3] == other[: len(own) - 3] or other[:-1] in own or own[-6:] == other[-6:]


def _edited(
    change: FileChange, replaced: bytes | None, moved: bytes | None, vault: Vault
) -> tuple[bytes, tuple[Loss, ...]]:
    path, before, after, source = change.path, change.before, change.after, change.source
    assert after is not None
    losses: tuple[Loss, ...] = ()
    edited = read(after)
    if source is not None and source.entry.masked:  # Staged, so it may have been edited as well.
        assert moved is not None
        _earlier_mask(source.path, source.entry, moved, vault)
        if before is not None and before.masked:
            _earlier_mask(path, before, replaced or b"", vault)
        if edited != source.entry.shown:
            moved, losses = _staged_edit(source.path, source.entry, moved, edited, vault)
        result = vault.redactor.move(source.path, moved, path, replaced or b"")
    elif before is not None and before.masked:
        assert replaced is not None
        return _staged_edit(path, before, replaced, edited, vault)
    else:
        result = vault.restored(path, replaced, edited, source.path if source else "")
    return result.data, (*losses, *_losses(path, replaced or b"", result))


def _losses(path: str, real: bytes, result: Restored) -> tuple[Loss, ...]:
    return (Loss(path, real, result.dropped),) if result.dropped else ()


def _earlier_mask(path: str, entry: Entry, real: bytes, vault: Vault) -> earlier.EarlierMask | None:
    """How the program saw the file, if it is masked otherwise now. Raises Refused if that cannot be told."""
    masked = vault.redactor.mask(path, real)
    if masked.text == entry.shown:
        return None
    return earlier.match(vault.redactor.label(path), real, entry.shown, masked.secrets)


def _staged_edit(
    path: str, entry: Entry, real: bytes, edited: bytes, vault: Vault
) -> tuple[bytes, tuple[Loss, ...]]:
    drops = False
    if mask := _earlier_mask(path, entry, real, vault):
        edited, drops = mask.rewrite(edited)
    result = vault.redactor.restore(path, real, edited)
    return result.data, (Loss(path, real, result.dropped),) if drops or result.dropped else ()
