"""Writes and renames, under one invariant.

What was hidden before is hidden after, in the next session too, or the change is refused. That is not argued
from the kind of edit: the result is masked afresh and compared.
"""

from warden.redact import fields, splicing, utf16
from warden.redact.content import overlapping
from warden.redact.finder import Finder
from warden.redact.model import Refused, Restored, Secret, Span, Unreadable
from warden.redact.origins import Edit, Origin
from warden.redact.placeholders import Index, holds_placeholder, placeholders_in
from warden.redact.splicing import Move, refusal


class Edits:
    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._label = finder.rules.label
        # After `mv .env .env~`, each placeholder of the backup also stands for its value in the old place.
        self._carried: dict[bytes, tuple[str, bytes]] = {}

    def _find(
        self, path: str, data: bytes, *, origin: Origin | None = None, memory: bool = True
    ) -> list[Secret]:
        """Every span in this module is one of the text in UTF-8."""
        return utf16.in_text(self._finder.find(path, data, origin=origin, memory=memory), data)

    def write(self, path: str, original: bytes, edited: bytes, origin: Origin | None) -> Restored:
        result, _, unseen = self._restore(path, original, edited, origin)
        self._propose(path, result.data, unseen, [(path, original)], moved=False)
        return result

    def move(self, old_path: str, data: bytes, path: str, replaced: bytes, origin: Origin | None) -> Restored:
        sources = [(old_path, data), (path, replaced)]
        if self._finder.is_binary(old_path, data) and self._finder.is_binary(path, data):
            is_shown = self._finder.shows_whole(old_path, data, None)
            self._propose(path, data, [] if is_shown else [(0, len(data))], sources, moved=False)
            return Restored(data, [])
        try:
            before = self._find(old_path, data)
        except Unreadable:
            if self._finder.rules.of(old_path) != self._finder.rules.of(path):
                reason = "it cannot be masked, so it must keep a name of its kind"
                raise refusal(self._label(old_path), reason) from None
            result = self._restore(path, replaced, data, origin)[0]
            self._propose(path, result.data, [(0, len(utf16.narrow(result.data)))], sources, moved=True)
            return result
        result, kept, unseen = self._restore(path, replaced, data, origin)
        if not before:
            self._propose(path, result.data, unseen, sources, moved=False)
            return result
        try:
            after = self._check_hidden(old_path, data, path, result.data, kept, None)
        except Unreadable:
            reason = f"the secrets of {self._label(old_path)} cannot be masked under that name"
            raise refusal(self._label(path), reason) from None
        if any(secret.holder for secret in before) and not self._finder.rules.of(path):
            # The values might still be found there, but an ignore rule goes by the name too: after
            # `mv .env .env.example`, the user's next `git add -A` would commit them.
            raise refusal(self._label(old_path), "it holds secrets, so it must keep a name of its kind")
        for move in kept:
            shift = move.to - move.start
            unseen += [
                (max(secret.start, move.start) + shift, min(secret.end, move.end) + shift)
                for secret in overlapping(before, move.start, move.end)
            ]
        self._propose(path, result.data, unseen, sources, moved=True)
        own = {secret.placeholder for secret in before}
        for old, new in zip(before, _touching(after, unseen), strict=False):
            if old.value == new.value and new.placeholder not in own:
                self._carried[new.placeholder] = old_path, old.placeholder
        return result

    def _propose(
        self, path: str, data: bytes, unseen: list[Span], sources: list[tuple[str, bytes]], *, moved: bool
    ) -> None:
        """All of `data` but the `unseen` spans is known to the program, and so is no secret from it."""
        findings = self._finder.findings(path, data)
        in_text = utf16.in_text(findings, data)
        starts = {finding.start for finding in _touching(in_text, unseen)}
        hidden = [finding for finding, twin in zip(findings, in_text, strict=True) if twin.start in starts]
        clear = [finding for finding, twin in zip(findings, in_text, strict=True) if twin.start not in starts]
        edit = Edit(
            path=path, data=data, findings=findings, hidden=hidden, clear=clear, sources=sources, moved=moved
        )
        self._finder.origins.propose(edit, self._finder.findings)

    def _restore(
        self, path: str, original: bytes, edited: bytes, origin: Origin | None
    ) -> tuple[Restored, list[Move], list[Span]]:
        """The result, where the bytes of `edited` are in it, and where values were put back."""
        label, rules, as_is = (
            self._label(path),
            self._finder.rules.of(path),
            [Move(0, len(utf16.narrow(edited)), 0)],
        )
        try:
            before = self._find(path, original, origin=origin)
        except Unreadable:
            if holds_placeholder(edited):
                raise refusal(label, "placeholders would replace content that cannot be read") from None
            everything = Secret(0, len(original), "field", "its content", "unreadable", b"", b"")
            return Restored(edited, [everything]), as_is, []
        if [rule.format for rule in rules] == ["swap"]:
            # Vim patches its swap file block by block, and no program takes a key from it.
            return Restored(edited, before), as_is, []
        old_text, text = utf16.narrow(original), utf16.narrow(edited)
        if carried := {new: old for new, (origin, old) in self._carried.copy().items() if origin == path}:
            text = Index(carried).replace(text, carried)
        try:
            parsed = [field for rule in rules for field in fields.read(label, rule, text)]
            new_text, restored, kept = splicing.put_back(label, old_text, before, text, parsed)
            result = utf16.widen(edited, new_text)
            after = self._find(path, result, origin="local") if before or rules else []
        except Unreadable as error:
            if before:
                raise refusal(label, f"the result cannot be masked: {error.cause}") from None
            return Restored(edited, []), as_is, []
        splicing.check_places(label, restored, after)
        if restored:
            self._check_hidden(path, original, path, result, [move for _, move in restored], origin)
        present = {secret.placeholder for secret, _ in restored}
        dropped = [secret for secret in before if secret.placeholder not in present]
        # A disclosed value was edited in the clear, so it needs no placeholder to stay.
        stayed = {(s.field, s.value) for s in after if self._finder.is_disclosed(path, s)}
        dropped = [secret for secret in dropped if (secret.field, secret.value) not in stayed]
        # With its mark gone or misplaced, a text would keep its placeholders where they are not recognised.
        is_wide = utf16.is_marked(original) or utf16.is_marked(result)
        splicing.check_leftovers(label, old_text, result.replace(b"\0", b"") if is_wide else result, dropped)
        holds_real = any(secret.holder for secret in before)
        if holds_real and placeholders_in(result) - placeholders_in(original):
            raise refusal(label, "it would hold a placeholder that belongs to another place")
        _check_copies(label, [secret for secret, _ in restored], dropped)
        for secret in dropped:
            self._carried.pop(secret.placeholder, None)
        # Only now may the new text be compared with hidden values: a refusal must not confirm a guess.
        remaining = {secret.value for secret in after}
        places = {move.to for _, move in restored}
        new = [secret for secret in after if secret.holder and secret.start not in places]
        self._finder.note_planted(new, new_text)
        return (
            Restored(result, [secret for secret in dropped if secret.value not in remaining]),
            kept,
            [(move.to, move.to + move.end - move.start) for _, move in restored],
        )

    def _check_hidden(
        self, old_path: str, old: bytes, path: str, new: bytes, moves: list[Move], origin: Origin | None
    ) -> list[Secret]:
        """The secrets of `new`, which must cover all that `moves` bring from the secrets of `old`."""
        for memory in (False, True):  # The next session may not know the values that this one does.
            after = self._find(path, new, origin="local", memory=memory)
            if secret := splicing.exposed(
                self._find(old_path, old, origin=origin, memory=memory), moves, after
            ):
                raise _exposure(self._label(path), secret)
        return after


def _touching(secrets: list[Secret], spans: list[Span]) -> list[Secret]:
    starts = {secret.start for span in spans for secret in overlapping(secrets, *span)}
    return [secret for secret in secrets if secret.start in starts]


def _exposure(label: str, secret: Secret) -> Refused:
    return refusal(label, f"the value of {secret.field} would no longer be hidden")


def _check_copies(label: str, restored: list[Secret], dropped: list[Secret]) -> None:
    """A copy is hidden only because its field is, so the field may not go while the copy stays."""
    lost = {secret.value for secret in dropped if secret.holder}
    lost -= {secret.value for secret in restored if secret.holder}
    for secret in restored:
        if secret.kind == "copy" and secret.value in lost:
            raise _exposure(label, secret)
