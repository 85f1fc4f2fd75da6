"""Every secret of one file, by its name and by its content, and what there is to learn from them."""

import re
from collections.abc import Iterable

from warden.redact import content, context, fields, names, values
from warden.redact.known import Known
from warden.redact.model import Memory, Secret, Span
from warden.redact.origins import Origin, shows
from warden.redact.placeholders import SHORTEST, Mint, distinct, holds_placeholder
from warden.redact.rules import Rules


class Finder:
    def __init__(self, mint: Mint, rules: Rules, memory: Memory) -> None:
        self.mint = mint
        self.rules = rules
        self.known = Known()
        self.typed: set[bytes] = set()  # Values that the program wrote itself, which are no secret from it.
        self.disclosed: set[tuple[str, str, bytes]] = set()  # Path, field, value: shown by consent.
        self.planted: set[bytes] = memory.planted()
        self._memory = memory

    def scan(
        self, data: bytes, *, memory: bool = True, path: str = "", by_context: bool = True
    ) -> list[Secret]:
        """Without `by_context`, only what its own bytes give away: keys and copies."""
        hinted = self.known.file_sieve.spans(data)
        found = context.find(data, hinted, self.mint, path) if by_context else []
        if not hinted or not self.known.content_sieve.may_match(data):
            return found
        return content.find(data, self.known if memory else None, found, self.mint, path)

    def note_planted(self, secrets: Iterable[Secret], data: bytes) -> None:
        """These fields of `data` may be the program's guesses at a secret."""
        found = (value for s in secrets if s.holder for value in readings(s, data[s.start : s.end]))
        fresh = (v for v in found if len(v) >= SHORTEST and not self.known.is_from_the_start(v))
        if digests := set(map(self.mint.digest, fresh)) - self.planted:
            self._memory.note_planted(digests)
            self.planted |= digests

    def find(
        self,
        path: str,
        data: bytes,
        *,
        origin: Origin | None = None,
        learn: bool = False,
        memory: bool = True,
    ) -> list[Secret]:
        """In order. Without `memory`, what a session that knows no value would find. Raises Unreadable.

        `origin` is for bytes that are not those of the file at `path`, such as a version in git.
        """
        secrets: list[Secret] = []
        revealed: list[Span] = []
        if self.rules.of(path):
            secrets, revealed = fields.find(path, data, self.rules, self.mint)
            for secret in secrets if learn else ():
                self._learn_field(secret, path, data)
        if self.rules.exempt(path):
            return secrets
        by_context = all(rule.pick != "all" for rule in self.rules.of(path))
        for found in self.scan(data, memory=memory, path=path, by_context=by_context):
            if any(start <= found.start and found.end <= end for start, end in revealed):
                continue
            if found.kind == "key" and learn:
                self.learn_key(found, self.rules.label(path))
            in_field = any(other.holder for other in content.overlapping(secrets, found.start, found.end))
            # A copy that reaches into a field is not hidden, or it would confirm a guess at the field.
            if not (in_field and found.kind in ("copy", "value")):
                content.add(secrets, found, data, self.mint)
        secrets = distinct(secrets)
        if origin is None:
            return secrets
        return [s for s in secrets if s.kind in ("field", "copy") or not shows(origin, s)]

    def is_disclosed(self, path: str, secret: Secret) -> bool:
        return (path, secret.field, secret.value) in self.disclosed

    def hidden(
        self, path: str, data: bytes, *, origin: Origin | None = None, learn: bool = False
    ) -> list[Secret]:
        """What `find` gives, less what the user has disclosed."""
        secrets = self.find(path, data, origin=origin, learn=learn)
        return [s for s in secrets if not self.is_disclosed(path, s)] if self.disclosed else secrets

    def learn(self, value: bytes, name: str, placeholder: bytes = b"", force: bool = False) -> None:
        if not value or holds_placeholder(value):
            return
        distinctive = values.is_distinctive("secret", value)
        # A word stays in requests: a visible file may hold it too, and the model must see that file.
        if distinctive or force or (len(value) < SHORTEST and values.looks_random(value)):
            placeholder = placeholder or self.mint.for_place("", name)
            planted = bool(self.planted) and self.mint.digest(value) in self.planted
            self.known.add(value, name, placeholder, in_files=distinctive, planted=planted)

    def _learn_field(self, secret: Secret, path: str, data: bytes) -> None:
        if secret.value not in self.typed:
            for value in readings(secret, data[secret.start : secret.end]):
                self.learn(value, f"{self.rules.label(path)}#{secret.field}", secret.placeholder)

    def learn_key(self, key: Secret, name: str) -> None:
        """In files a key is found by its BEGIN line, so it is learned only to be scrubbed."""
        lines = re.findall(rb"[A-Za-z0-9+/=]+", re.sub(rb"\\+[nr]", b" ", key.value).replace(b"\\/", b"/"))
        for separator in (b"\n", b"\r\n"):
            self.known.add(separator.join(lines), name, self.mint.for_place(name, "key"), in_files=False)


def readings(secret: Secret, raw: bytes) -> list[bytes]:
    """What a copy of a hidden field would look like, if it is the kind of value whose copies matter."""
    name = fields.name_of(secret.holder) if secret.holder else ""
    if names.is_public(name):
        return []
    found = [secret.value[start:end] for start, end in values.passwords_in(secret.value)]
    is_part = secret.holder is None or secret.value != secret.holder.value
    if is_part or names.is_secret(name) or (not found and values.is_distinctive(name, secret.value)):
        # Some readers end a value at a # or a ;, and some expand what follows a $.
        found += [secret.value, raw, re.split(rb"[#$]| ;", raw, maxsplit=1)[0].strip(b" \t\"'")]
    if any(b"%" in value for value in found):
        found += [re.sub(rb"%([0-9A-Fa-f]{2})", lambda m: bytes.fromhex(m[1].decode()), v) for v in found]
    return list(dict.fromkeys(found))
