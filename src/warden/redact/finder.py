"""Every secret of one file, by its name and by its content, and what there is to learn from them."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from warden.redact import content, context, fields, forms, names, rows, utf16, values
from warden.redact.columns import Above
from warden.redact.known import Known
from warden.redact.model import REMEMBERED, Memory, Secret, Span, Unreadable
from warden.redact.origins import Origin, Origins, shows
from warden.redact.placeholders import SHORTEST, Mint, distinct, holds_placeholder
from warden.redact.rules import Rules

FEW = 32  # A file with more findings is a log or a dump, and would crowd out the values that matter.


class Finder:
    def __init__(self, mint: Mint, rules: Rules, memory: Memory, origins: Origins) -> None:
        self.mint = mint
        self.rules = rules
        self.known = Known()
        self.origins = origins
        self.disclosed: set[tuple[str, str, bytes]] = set()  # Path, field, value: shown by consent.
        self.planted: set[bytes] = memory.planted()
        self._memory = memory
        self._last: tuple[object, list[Secret]] = None, []

    def scan(
        self,
        data: bytes,
        *,
        memory: bool = True,
        path: str = "",
        by_context: bool = True,
        above: Above = None,
    ) -> list[Secret]:
        """Without `by_context`, only what its own bytes give away: keys and copies."""
        if not utf16.is_marked(data):
            return self._less_embedded(self._scan(data, memory, path, by_context, above), data, memory, path)
        text = utf16.narrow(data)
        secrets = self._widened(self._scan(text, memory, path, by_context, above), text, path)
        for plain in self._scan(data, memory, path, by_context):  # Such as a line that a shell has appended.
            start, end = plain.start & ~1, (plain.end + 1) & ~1
            if not content.overlapping(secrets, start, end):
                secrets.append(replace(plain, start=start, end=end, placeholder=b"_" * ((end - start) // 2)))
                secrets.sort(key=lambda secret: secret.start)
        return secrets

    def _less_embedded(self, secrets: list[Secret], data: bytes, memory: bool, path: str) -> list[Secret]:
        findings = [secret for secret in secrets if secret.kind != "copy"]
        if path and findings and (public := self.origins.embedded(path, findings, self.findings)):
            return self._without(secrets, public, data, memory)
        return secrets

    def _widened(self, secrets: list[Secret], text: bytes, path: str) -> list[Secret]:
        """The secrets of `text` in its UTF-16 file, where a stand-in is counted in characters, not bytes."""
        widened = utf16.in_data(secrets, text)
        for nth, (old, new) in enumerate(zip(secrets, widened, strict=True)):
            length = (new.end - new.start) // 2
            if old.kind != "field" and old.placeholder.isascii() and length != old.end - old.start:
                shorter = self.mint.stand_in(b"?" * length, path, f"{old.field} ", nth, same_length=True)
                widened[nth] = replace(new, placeholder=shorter)
        return widened

    def _scan(
        self, data: bytes, memory: bool, path: str, by_context: bool, above: Above = None
    ) -> list[Secret]:
        """One open asks about the same bytes more than once, so the last answer is kept."""
        question = path, memory, by_context, above, self.known.generation, data
        asked, found = self._last
        if asked != question:
            found = self._search(data, memory, path, by_context, above)
            if len(data) <= REMEMBERED:
                self._last = question, found
        return found.copy()

    def _search(self, data: bytes, memory: bool, path: str, by_context: bool, above: Above) -> list[Secret]:
        if self.rules.is_installed(path):
            return content.copies(data, self.known, self.mint) if memory else []
        hinted = self.known.file_sieve.spans(data)
        found = context.find(data, hinted, self.mint, path, above) if by_context else []
        if not self.known.content_sieve.may_match_in(data, hinted):
            return found
        return content.find(data, self.known if memory else None, found, self.mint, path)

    def is_plain(self, path: str, data: bytes, *, by_origin: bool) -> bool:
        """Whether a whole file holds nothing to look at. Data must not have so much as a hint."""
        if utf16.is_marked(data):
            return False
        if self.rules.is_installed(path):
            return not self.known.may_have_copies(data)
        if forms.packing_of(data) or forms.is_git_crypt_key(data, path) or context.is_one_word(data):
            return False
        if ".pyc" in path:  # Bytecode has no hint beside a password. It is judged by its source.
            return False
        sieve = self.known.file_sieve
        if not sieve.may_match(data):
            return True
        # Tests and docs have most of a project's hints. To ask git pays once many files are read.
        if by_origin and sieve.is_compiled and self.origins.is_fixture(path, data, self.findings):
            return not self.copies(data)
        return forms.form_of(data, path) == "text" and not self._scan(data, True, path, True)

    def copies(self, data: bytes) -> list[Secret]:
        if utf16.is_marked(data):
            return self._widened(self.copies(text := utf16.narrow(data)), text, "")
        return content.copies(data, self.known, self.mint)

    def is_binary(self, path: str, data: bytes) -> bool:
        return forms.form_of(data, path) != "text" and not self.rules.of(path) and not self.rules.exempt(path)

    def shows_whole(self, path: str, data: bytes, origin: Origin | None) -> bool:
        findings = self.findings(path, data)
        return not findings or bool(self._shown(path, data, findings, origin))

    def scan_binary(self, path: str, data: bytes, *, memory: bool) -> list[Secret]:
        found = self.scan(data, memory=memory, path=path)
        if self.rules.is_installed(path):
            return found
        may_have_keys = self.known.content_sieve.may_match_in(data, self.known.file_sieve.spans(data))
        return rows.with_adjoining(data, found) if may_have_keys else found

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
        if not data:
            return []
        if self.is_binary(path, data):
            inside = self.scan_binary(path, data, memory=memory)
            if inside and (any(s.kind == "copy" for s in inside) or not self.shows_whole(path, data, origin)):
                raise Unreadable(self.rules.label(path), "it holds a secret, and is not text")
            return []
        try:
            secrets = self._everything(path, data, memory)
        except Unreadable:
            if not self._shown(path, data, self.findings(path, data), origin):
                raise
            return self.copies(data) if memory else []
        if secrets and origin != "local":
            has_copy = any(secret.kind == "copy" for secret in secrets)
            findings = self.findings(path, data) if has_copy else self._undeclared(path, data, secrets)
            if shown := self._shown(path, data, findings, origin):
                secrets = self._without(secrets, shown, data, memory)
        if learn:
            generation = self.known.generation
            self._learn_from(utf16.in_text(secrets, data), path, utf16.narrow(data))
            if self.known.generation != generation:  # The file may hold a copy of its own value.
                return self.find(path, data, origin=origin, memory=memory)
        return secrets

    def findings(self, path: str, data: bytes) -> list[Secret]:
        """What is hidden or not by its origin: all but copies and declared fields. It is the `Search`."""
        if self.is_binary(path, data):
            is_packed = forms.form_of(data, path) == "archive"
            inside = [] if is_packed else self.scan_binary(path, data, memory=False)
            example = not is_packed and all(secret.example for secret in inside)
            whole = Secret(0, len(data), "field", "its content", "not text", b"", data, example=example)
            return [whole] if is_packed or inside else []
        try:
            return self._undeclared(path, data, self._everything(path, data, memory=False))
        except Unreadable:
            if not data or any(rule.declared for rule in self.rules.of(path)):
                return []
            return [Secret(0, len(data), "field", "its content", "unreadable", b"", data)]

    def _undeclared(self, path: str, data: bytes, secrets: list[Secret]) -> list[Secret]:
        in_text = utf16.in_text(secrets, data)
        declared = {
            secret.start
            for rule in self.rules.of(path)
            if rule.declared
            for field in fields.read(path, rule, utf16.narrow(data))
            if fields.is_selected(field, rule.fields, rule.format)
            for secret in content.overlapping(in_text, field.start, field.end)
        }
        return [secret for secret, twin in zip(secrets, in_text, strict=True) if twin.start not in declared]

    def _shown(self, path: str, data: bytes, findings: list[Secret], origin: Origin | None) -> list[Secret]:
        if origin is not None:
            return [finding for finding in findings if shows(origin, finding)]
        starts = self.origins.shown(path, data, findings, self.findings) if findings else set()
        return [finding for finding in findings if finding.start in starts]

    def _without(self, secrets: list[Secret], shown: list[Secret], data: bytes, memory: bool) -> list[Secret]:
        """The secrets less those that are shown, in which a copy is still hidden."""
        spans = {(finding.start, finding.end) for finding in shown}
        left = [
            secret for secret in secrets if secret.kind == "copy" or (secret.start, secret.end) not in spans
        ]
        for copy in self.copies(data) if memory else ():
            if content.overlapping(shown, copy.start, copy.end) and not content.overlapping(
                left, copy.start, copy.end
            ):
                content.add(left, copy, data, self.mint)
        return left

    def _everything(self, path: str, data: bytes, memory: bool) -> list[Secret]:
        """What the file would hide if it were local."""
        if utf16.is_marked(data):
            if not self.rules.exempt(path) and self._scan(data, memory, path, True):
                raise Unreadable(
                    self.rules.label(path), "it is partly UTF-16, and has a secret in another part"
                )
            return self._widened(self._everything(path, text := utf16.narrow(data), memory), text, path)
        secrets: list[Secret] = []
        revealed: list[Span] = []
        if self.rules.of(path):
            secrets, revealed = fields.find(path, data, self.rules, self.mint)
        if self.rules.exempt(path):
            return secrets
        by_context = all(rule.pick != "all" for rule in self.rules.of(path))
        for found in self.scan(data, memory=memory, path=path, by_context=by_context):
            if any(start <= found.start and found.end <= end for start, end in revealed):
                continue
            in_field = any(other.holder for other in content.overlapping(secrets, found.start, found.end))
            # A copy that reaches into a field is not hidden, or it would confirm a guess at the field.
            if not (in_field and found.kind in ("copy", "value")):
                content.add(secrets, found, data, self.mint)
        return distinct(secrets)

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

    def _learn_from(self, secrets: list[Secret], path: str, data: bytes) -> None:
        label = self.rules.label(path) if secrets else ""
        for secret in secrets:
            raw = data[secret.start : secret.end]
            if secret.kind == "key":
                self.learn_key(secret, label)
            elif secret.kind == "value" and not secret.example and len(secrets) <= FEW:
                # Any program can write such a file, so its values are taken for a program's.
                if values.is_distinctive("secret", raw):
                    name = f"{label}#{secret.field}"
                    self.known.add(raw, name, secret.placeholder, in_files=True, planted=True)
            elif secret.kind == "field":
                for value in readings(secret, raw):
                    self.learn(value, f"{label}#{secret.field}", secret.placeholder)
                if b"PRIVATE KEY" in raw:
                    for key in self.scan(raw, memory=False, by_context=False):
                        if key.kind == "key":
                            self.learn_key(key, label)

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
