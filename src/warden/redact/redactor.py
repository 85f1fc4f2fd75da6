"""One session's knowledge of secrets, behind the one pair of `mask` and `restore`."""

import os
import re
from collections.abc import Iterable, Mapping

from warden.errors import WardenError
from warden.folders import within
from warden.messages import printable
from warden.redact import content, edits, environment, fields, names, values
from warden.redact.edits import Move
from warden.redact.known import Known
from warden.redact.model import Declared, Field, Masked, Refused, Restored, Rule, Secret, Unreadable
from warden.redact.placeholders import Mint, holds_placeholder, splice
from warden.redact.rules import Rules, declared_rule
from warden.redact.selectors import selection, spell
from warden.redact.shapes import SHAPES

REVISION = 1  # Raise it when the same bytes come to be masked differently: caches of masks are keyed by it.


class Redactor:
    """Paths are absolute and normalised. Safe to call from any thread."""

    def __init__(
        self,
        key: bytes,
        project: str,
        home: str,
        declared: Iterable[Declared] = (),
        reveal: Iterable[str] = (),
        own_login: Iterable[str] = (),
    ) -> None:
        self.project = project
        self.home = home
        self.declared = tuple(declared)
        self.variables: dict[str, Secret] = {}
        self._mint = Mint(key)
        self._rules = Rules(project, home, self.declared, reveal, own_login)
        self._known = Known()
        self._aliases = 0
        self._typed: set[bytes] = set()  # Values that the program wrote itself, which are no secret from it.

    @property
    def generation(self) -> int:
        """Grows whenever a file that was masked before might now be masked differently."""
        return self._known.generation + self._aliases

    def fingerprint(self) -> str:
        """A keyed digest of all that decides a mask, equal between runs for as long as that is."""
        state = ascii((REVISION, SHAPES, self._rules.describe(), self._known.distinctive()))
        return self._mint.digest(state.encode())

    def begin(self) -> None:
        """The program is about to run: from now on it may have a hand in what is learned."""
        self._known.running = True

    def label(self, path: str) -> str:
        """The path as people write it."""
        if within(path, self.project):
            return os.path.relpath(path, self.project)
        return "~" + path[len(self.home) :] if within(path, self.home) else path

    # Names.

    def rule(self, path: str) -> Rule | None:
        rules = self._rules.of(path)
        return max(rules, key=lambda rule: rule.absent) if rules else None

    def exempt(self, path: str) -> bool:
        """Whether the file is not searched by content: it is revealed, or the program's own login."""
        return self._rules.exempt(path)

    def alias(self, path: str, as_path: str) -> None:
        """The link `as_path` leads to `path`, so that name protects it too."""
        self._aliases += self._rules.alias(path, as_path)

    # Masking.

    def scan(self, window: bytes, shapes: bool = True) -> list[Secret]:
        if not self._known.file_sieve.may_match(window):
            return []
        return content.find(window, self._known, shapes, self._mint)

    def mask(self, path: str, data: bytes, shapes: bool = True, learn: bool = True) -> Masked:
        secrets = self._find(path, data, shapes, learn=learn)
        return Masked(splice(data, secrets), secrets)

    def _find(
        self, path: str, data: bytes, shapes: bool, learn: bool = False, memory: bool = True
    ) -> list[Secret]:
        rules = self._rules.of(path)
        secrets, shown = (
            fields.find(path, data, rules, self._rules.revealed_fields(path), self._mint)
            if rules
            else ([], [])
        )
        for secret in secrets if learn else ():
            self._learn_field(secret, f"{self.label(path)}#{secret.field}", data[secret.start : secret.end])
        if self._rules.exempt(path):
            return secrets
        for found in self.scan(data, shapes) if memory else content.find(data, None, shapes, self._mint):
            if found.kind == "key" and learn:
                self._learn_key(found, self.label(path))
            if any(start <= found.start and found.end <= end for start, end in shown):
                continue
            # A copy that reaches into a field is not hidden, or it would confirm a guess at the field.
            if found.kind != "copy" or not any(
                s.holder for s in content.overlapping(secrets, found.start, found.end)
            ):
                content.add(secrets, found, data, self._mint)
        return secrets

    # Learning.

    def learn(self, value: bytes, name: str, placeholder: bytes = b"", force: bool = False) -> None:
        """Hide copies of `value` if it is distinctive. With `force`, scrub it however short or plain it is."""
        if not value or holds_placeholder(value):
            return
        distinctive = values.is_distinctive("secret", value)
        if (
            distinctive
            or force
            or (len(value) >= 10 and values.is_plausible(value) and not values.is_path(value))
        ):
            self._known.add(value, name, placeholder or self._mint.for_place("", name), in_files=distinctive)

    def _learn_field(self, secret: Secret, name: str, raw: bytes) -> None:
        if secret.value not in self._typed:
            for value in readings(secret, raw):
                self.learn(value, name, secret.placeholder)

    def _learn_key(self, key: Secret, name: str) -> None:
        lines = re.findall(rb"[A-Za-z0-9+/=]+", re.sub(rb"\\+[nr]", b" ", key.value))
        for separator in (b"\n", b"\r\n"):
            self._known.add(
                separator.join(lines), name, self._mint.for_place(name, "private key"), in_files=False
            )

    def scrub(self, data: bytes) -> tuple[bytes, list[str]]:
        """`data` with known secrets replaced, however they are encoded, and the names of those found."""
        return self._known.scrub(data)

    # The environment.

    def mask_environment(self, env: Mapping[str, str], declared: Iterable[str] = ()) -> dict[str, str]:
        always = set(declared)
        real = {name: os.fsencode(value) for name, value in env.items() if value}
        real = {name: value for name, value in real.items() if not holds_placeholder(value)}
        masked = dict(env)
        for name, value in real.items():
            spans, why = (
                ([(0, len(value))], "declared") if name in always else environment.secret_spans(name, value)
            )
            if spans:
                masked[name] = self._mask_variable(name, value, spans, why)
        rest = {name: value for name, value in real.items() if masked[name] == env[name]}
        if self.scan(b"\0".join(rest.values())):
            for name, value in rest.items():
                if found := self.scan(value):
                    masked[name] = self._mask_variable(
                        name, value, [(s.start, s.end) for s in found], found[0].why
                    )
        return masked

    def _mask_variable(self, name: str, value: bytes, spans: list[tuple[int, int]], why: str) -> str:
        parts = [
            Secret(start, end, "field", name, why, self._mint.for_place("$", name, nth), value[start:end])
            for nth, (start, end) in enumerate(spans)
        ]
        for part in parts:
            self.learn(part.value, f"${name}", part.placeholder)
            for key in self.scan(part.value, shapes=False) if b"PRIVATE KEY" in part.value else ():
                self._learn_key(key, f"${name}")
        shown = splice(value, parts)
        self.variables[name] = Secret(0, len(value), "field", name, why, shown, value)
        return os.fsdecode(shown)

    def variable(self, name: str) -> Secret | None:
        return self.variables.get(name)

    # Declared fields.

    def declared_glob(self, entry: Declared) -> tuple[str, str]:
        """An entry's path as a literal start and a glob for the rest, which may be empty."""
        glob = self._rules.declared[self.declared.index(entry)][0]
        return glob.prefix, glob.rest

    def check_declared(self, entry: Declared, files: Mapping[str, bytes]) -> None:
        """Each selector must name a value in at least one of the files that the entry's path matches."""
        found = [
            field for path, data in files.items() for field in fields.read(path, declared_rule(entry), data)
        ]
        for selector in entry.fields:
            _select(entry.path, found, selector)

    def field(self, path: str, data: bytes, selector: str, format: str = "") -> Secret:
        """One field's value, and the placeholder that the program sees for it."""
        rule = declared_rule(Declared(path, format, ())) if format else self.rule(path)
        if rule is None:
            raise WardenError(
                f"{printable(path)}: its format is not known", "declare it under agent.redaction.files"
            )
        field = _select(self.label(path), fields.read(path, rule, data), selector)[
            -1
        ]  # The last duplicate wins.
        hidden = content.overlapping(self.mask(path, data).secrets, field.start, field.end)
        if not hidden:
            raise WardenError(
                f"{printable(path)}: {selector} is not hidden", "declare it under agent.redaction.files"
            )
        return Secret(
            field.start,
            field.end,
            "field",
            spell(field.path),
            hidden[0].why,
            hidden[0].placeholder,
            field.value,
        )

    # Editing.

    def restore(self, path: str, original_real: bytes, edited: bytes, shapes: bool = True) -> Restored:
        """The real content for `edited`, which the program made from the masked `original_real`."""
        return self._restore(path, original_real, edited, shapes)[0]

    def _restore(
        self, path: str, original: bytes, edited: bytes, shapes: bool
    ) -> tuple[Restored, list[Move]]:
        unchanged = [Move(0, len(edited), 0)]
        try:
            before = self._find(path, original, shapes)
        except Unreadable:
            if holds_placeholder(edited):
                raise edits.refusal(path, "placeholders would replace content that cannot be read") from None
            return Restored(
                edited, [Secret(0, len(original), "field", "all of it", "unreadable", b"", b"")]
            ), unchanged
        rules = self._rules.of(path)
        if any(rule.format == "swap" for rule in rules):
            return Restored(
                edited, []
            ), unchanged  # Vim patches it block by block, and no tool takes keys from it.
        try:
            parsed = [field for rule in rules for field in fields.read(path, rule, edited)]
            result, restored, kept = edits.put_back(path, original, before, edited, parsed)
            after = self._find(path, result, shapes) if restored or rules else []
        except Unreadable as error:
            if before:
                raise edits.refusal(
                    path, error.message.partition("cannot be masked: ")[2] or error.message
                ) from None
            return Restored(edited, []), unchanged
        edits.check_places(path, restored, after)
        if restored:
            self._check_hidden(path, original, path, result, [move for _, move in restored], shapes)
        present = {secret.placeholder for secret, _ in restored}
        dropped = [secret for secret in before if secret.placeholder not in present]
        edits.check_leftovers(path, original, result, before, dropped)
        lost = {secret.value for secret in dropped if secret.holder} - {s.value for s in after if s.holder}
        for secret, _ in restored:
            if secret.kind == "copy" and secret.value in lost:
                raise edits.refusal(
                    path, f"the {secret.why} would no longer be hidden once that value is gone"
                )
        put = {move.to for _, move in restored}
        self._typed.update(secret.value for secret in after if secret.holder and secret.start not in put)
        return Restored(result, dropped), kept

    def _check_hidden(
        self, old_path: str, old: bytes, path: str, new: bytes, moves: list[Move], shapes: bool
    ) -> None:
        for memory in (True, False):  # The next session may not know the values that this one does.
            before = self._find(old_path, old, shapes, memory=memory)
            if before and (
                secret := edits.exposed(before, moves, self._find(path, new, shapes, memory=memory))
            ):
                raise edits.refusal(path, f"the value of {secret.field} would no longer be hidden")

    def move(
        self, old_path: str, data: bytes, new_path: str, replaced: bytes = b"", shapes: bool = True
    ) -> Restored:
        """The real content for `new_path`, which holds `replaced`, when the file `old_path` takes that name."""
        try:
            self._find(old_path, data, shapes)
        except Unreadable:
            if self._rules.of(old_path) != self._rules.of(new_path):
                raise edits.refusal(
                    old_path, "it cannot be masked, so it must keep a name of its kind"
                ) from None
            return self.restore(new_path, replaced, data, shapes)
        restored, kept = self._restore(new_path, replaced, data, shapes)
        try:
            self._check_hidden(old_path, data, new_path, restored.data, kept, shapes)
        except Unreadable:
            raise edits.refusal(
                new_path, f"the secrets of {self.label(old_path)} cannot be masked under that name"
            ) from None
        return restored

    def stays_hidden(self, old_path: str, new_path: str, data: bytes) -> bool:
        try:
            self.move(old_path, data, new_path)
        except Refused:
            return False
        return True


def readings(secret: Secret, raw: bytes) -> list[bytes]:
    """What a copy of a hidden field would look like, if it is the kind of value whose copies matter."""
    name = fields.name_of(secret.holder) if secret.holder else ""
    if names.is_public(name):
        return []
    found = [secret.value[start:end] for start, end in values.passwords_in(secret.value)]
    is_part = secret.holder is None or secret.value != secret.holder.value
    if is_part or names.is_secret(name) or (not found and values.is_distinctive(name, secret.value)):
        found += [secret.value, raw]
    return list(dict.fromkeys(found))


def _select(where: str, found: list[Field], selector: str) -> list[Field]:
    named = [field for field in found if not field.commented and field.path in selection((selector,))]
    filled = [field for field in named if field.value.strip()]
    if not filled:
        problem = "names an empty value" if named else "does not exist"
        hint = "correct the selector under agent.redaction.files, or give the field a value"
        raise WardenError(f"{printable(where)}: the field {printable(selector)} {problem}", hint)
    return filled
