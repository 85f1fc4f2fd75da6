"""The rules for a file's bytes: what was hidden stays hidden, and no value is lost without a copy."""

from warden.base.folders import tilde
from warden.redact.model import MAX_PARSED, Refused, Restored, Unreadable
from warden.redact.placeholders import holds_placeholder
from warden.secrets.vault import Vault
from warden.writes.model import Entry, FileChange, Loss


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
    return real if vault.scan(path, real) else None


def deleted(path: str, entry: Entry, real: bytes, vault: Vault) -> tuple[Loss, ...]:
    """What is lost with a whole file."""
    try:
        if entry.masked:
            _require_as_shown(path, entry, real, vault)
        secrets = vault.mask(path, real).secrets
    except Unreadable:
        return (Loss(path, real, []),)
    return (Loss(path, real, secrets),) if secrets else ()


def restored(
    change: FileChange, replaced: bytes | None, moved: bytes | None, vault: Vault
) -> tuple[bytes, tuple[Loss, ...]]:
    """The real bytes to land, and what is lost. `replaced` and `moved` are real files, if they matter."""
    path, before, after, source = change.path, change.before, change.after, change.source
    assert after is not None
    losses: tuple[Loss, ...] = ()
    edited = read(after)
    if source is not None and source.entry.masked:  # Staged, so it may have been edited as well.
        assert moved is not None
        _require_as_shown(source.path, source.entry, moved, vault)
        if before is not None and before.masked:
            _require_as_shown(path, before, replaced or b"", vault)
        if edited != source.entry.shown:
            edit = vault.redactor.restore(source.path, moved, edited)
            moved, losses = edit.data, _losses(source.path, moved, edit)
        result = vault.redactor.move(source.path, moved, path, replaced or b"")
    elif before is not None and before.masked:
        assert replaced is not None
        _require_as_shown(path, before, replaced, vault)
        result = vault.redactor.restore(path, replaced, edited)
    else:
        result = vault.restored(path, replaced, edited, source.path if source else "")
    return result.data, (*losses, *_losses(path, replaced or b"", result))


def _losses(path: str, real: bytes, result: Restored) -> tuple[Loss, ...]:
    return (Loss(path, real, result.dropped),) if result.dropped else ()


def _require_as_shown(path: str, entry: Entry, real: bytes, vault: Vault) -> None:
    """The file must be masked now as it was when the program saw it."""
    if vault.redactor.mask(path, real).text == entry.shown:
        return
    raise Refused(
        "what the program saw of it cannot be matched with the real file: it was shown filtered, "
        "or it hid a variable or a policy's field that is not known now"
    )
