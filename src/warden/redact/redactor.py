"""One session's knowledge of secrets, behind the one pair of `mask` and `restore`."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from warden.base.errors import WardenError
from warden.base.messages import printable
from warden.redact import content, context, environment, fields, utf16
from warden.redact.columns import Above
from warden.redact.edits import Edits
from warden.redact.finder import Finder
from warden.redact.model import (
    Declared,
    Field,
    Masked,
    Memory,
    Refused,
    Restored,
    Rule,
    Secret,
    Unreadable,
)
from warden.redact.origins import ALL_LOCAL, Origin, Origins
from warden.redact.placeholders import Mint, splice
from warden.redact.rules import Rules, declared_rule

DECLARE = "declare it under agent.redaction.files"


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
        *,
        memory: Memory,
        origins: Origins = ALL_LOCAL,
        caseless: tuple[str, ...] = (),
    ) -> None:
        self.project = project
        self.home = home
        self.declared = tuple(declared)
        self.variables: dict[str, Secret] = {}
        self.first_found: dict[str, list[Secret]] = {}  # By path: what was masked before `begin`.
        self._rules = Rules(project, home, self.declared, reveal, own_login, caseless)
        self._finder = Finder(Mint(key), self._rules, memory, origins)
        self._known = self._finder.known
        self._edits = Edits(self._finder)
        self._aliases = 0
        self.memory = memory
        self._learning: threading.Thread | None = None
        self._starting = threading.Lock()

    @property
    def generation(self) -> int:
        """Grows whenever a file that was masked before might now be masked differently."""
        return self._known.generation + self._aliases + len(self._finder.disclosed)

    def fingerprints(self) -> frozenset[bytes]:
        """A keyed digest of each value whose copies are hidden, to tell if an earlier search still holds."""
        self.finish_learning()
        return frozenset(map(self._finder.mint.digest, self._known.distinctive()))

    def begin(self) -> None:
        """The program is about to run: from now on it may have a hand in what is learned."""
        self._known.running = True

    def learn_meanwhile(self, job: Callable[[], None]) -> None:
        """Keep a job that learns values while the program starts. No file is shown until it is done."""
        self._learning = threading.Thread(target=job, name="learning", daemon=True)

    @property
    def has_yet_to_learn(self) -> bool:
        """Whether that job has not begun."""
        return (learning := self._learning) is not None and learning.ident is None

    def start_learning(self) -> None:
        with self._starting:
            if self._learning is not None and self.has_yet_to_learn:
                self._learning.start()

    def finish_learning(self) -> None:
        if (learning := self._learning) is not None:
            self.start_learning()
            learning.join()
            self._learning = None

    def prepare(self) -> None:
        """Do now what the search of many files would otherwise stop for."""
        self._known.file_sieve.compile()

    def label(self, path: str) -> str:
        return self._rules.label(path)

    def rule(self, path: str) -> Rule | None:
        """What the name says. Without a rule, the masked file is as long as the real one."""
        rules = self._rules.of(path)
        return max(rules, key=lambda rule: rule.absent) if rules else None

    def exempt(self, path: str) -> bool:
        """Whether the file is not searched by content: it is revealed, or the program's own login."""
        return self._rules.exempt(path)

    def is_installed(self, path: str) -> bool:
        """Whether the file is an installed package's, so that only copies are hidden in it."""
        return self._rules.is_installed(path)

    def findings(self, path: str, data: bytes) -> list[Secret]:
        """What the file hides or not by its origin. One that cannot be masked is a single finding."""
        return self._finder.findings(path, data)

    def is_plain(self, path: str, data: bytes, *, by_origin: bool = True) -> bool:
        """Whether a whole file with no rule for its name is sure to be shown as it is. A quick test.

        Without `by_origin`, it does not count that the file is a committed fixture.
        """
        self.finish_learning()
        return self._finder.is_plain(path, data, by_origin=by_origin)

    def is_binary(self, path: str, data: bytes) -> bool:
        """Whether the file is not text, and so is shown whole or not at all."""
        return self._finder.is_binary(path, data)

    def shows_whole(self, path: str, data: bytes) -> bool:
        """Whether such a file is a fixture or the program's own, in which only a copy is a secret."""
        return self._finder.shows_whole(path, data, None)

    def shows_all(self, path: str) -> bool:
        """`shows_whole`, for a file that is too large to be read whole."""
        return self._finder.origins.shows_all(path, self.findings)

    def scan_binary(self, path: str, window: bytes) -> list[Secret]:
        """`scan`, for a part of a file that is not text."""
        return self._finder.scan_binary(path, window, memory=True)

    def vendors_keys(self, path: str, data: bytes) -> list[Secret]:
        """Those in a file, whether it hides them or not."""
        found = self._finder.scan(data, memory=False, path=path, by_context=False)
        return [secret for secret in found if secret.kind == "shape"]

    def alias(self, path: str, as_path: str) -> None:
        """The link `as_path` leads to `path`, so that name protects it too."""
        if self._rules.alias(path, as_path):
            self._aliases += 1
            if self._known.running:
                self.memory.note_alias(path, as_path)

    def note_planted(self, path: str, data: bytes) -> None:
        """The program may have chosen the values in this file. Raises Unreadable."""
        text = utf16.narrow(data)
        self._finder.note_planted(self._finder.find(path, text, origin="local"), text)

    def disclose(self, path: str, secret: Secret) -> None:
        """Show this one value in this one field. Its copies stay hidden, and it is still scrubbed."""
        self._finder.disclosed.add((path, secret.field, secret.value))

    def aliased(self) -> list[str]:
        """The paths that a link's name protects."""
        return self._rules.aliased()

    def scan(
        self, window: bytes, *, memory: bool = True, path: str = "", above: Above = None
    ) -> list[Secret]:
        """What a part of a file hides by its content alone. Without `memory`, were no value known."""
        return self._finder.scan(window, memory=memory, path=path, above=above)

    def scan_file(self, path: str, window: bytes, above: Above = None) -> list[Secret]:
        """`scan`, for a part of the very file that is at `path` now."""
        secrets = self._finder.scan(window, path=path, above=above)
        if secrets and self._finder.origins.shows_all(path, self.findings):
            return self._finder.copies(window)
        return secrets

    def tables_at(self, path: str, window: bytes, above: Above, offset: int) -> Above:
        """What the window that starts at `offset` of this one must be told. Cheap right after a `scan`."""
        if not offset:
            return above
        if self.is_installed(path) or self.exempt(path):
            return None
        return context.tables_at(window, above, offset, self._known.file_sieve)

    def by_offset(self, path: str, secrets: list[Secret], at: int) -> list[Secret]:
        """The secrets of the window at `at` in a large file, with stand-ins that every window agrees on.

        In a whole file a place is told by how many of its name come before it. Here it is told by its offset.
        """
        mint = self._finder.mint
        return [
            secret
            if secret.kind != "value" and secret.placeholder == mint.for_content(secret.value)
            else replace(secret, placeholder=self._at(path, secret, at))
            for secret in secrets
        ]

    def _at(self, path: str, secret: Secret, at: int) -> bytes:
        if secret.kind == "key":
            return secret.placeholder
        length = len(secret.placeholder)  # In UTF-16 it can be less than the value's length in bytes.
        like = secret.value if len(secret.value) == length else b"?" * length
        return self._finder.mint.stand_in(like, path, secret.field, at + secret.start, same_length=True)

    def mask(self, path: str, data: bytes, *, origin: Origin | None = None, learn: bool = True) -> Masked:
        """`origin` is for bytes that are not the file's own, such as a version in git. Raises Unreadable."""
        secrets = self._finder.hidden(path, data, origin=origin, learn=learn)
        if secrets and not self._known.running:
            self.first_found[path] = secrets
        return Masked(splice(data, secrets), secrets)

    def restore(
        self, path: str, original_real: bytes, edited: bytes, *, origin: Origin | None = None
    ) -> Restored:
        """The real content for `edited`, which was made from the masked `original_real`. Raises Refused."""
        return self._edits.write(path, original_real, edited, origin)

    def move(
        self,
        old_path: str,
        data: bytes,
        new_path: str,
        replaced: bytes = b"",
        *,
        origin: Origin | None = None,
    ) -> Restored:
        """The real content for `new_path`, which holds `replaced`, when `old_path` takes its name."""
        result = self._edits.move(old_path, data, new_path, replaced, origin)
        if self._rules.of(old_path):
            with contextlib.suppress(Unreadable):
                self.memory.note_leaving(self._finder.find(old_path, data))
        return result

    def stays_hidden(self, old_path: str, new_path: str, data: bytes) -> bool:
        try:
            self._edits.move(old_path, data, new_path, b"", None)
        except Refused:
            return False
        return True

    def learn(self, value: bytes, name: str, placeholder: bytes = b"", force: bool = False) -> None:
        """Hide copies of `value` if it is distinctive. With `force`, scrub it however short or plain."""
        self._finder.learn(value, name, placeholder, force)

    def scrub(self, data: bytes) -> tuple[bytes, list[str]]:
        """`data` with known secrets replaced, however they are encoded, and the names of those found."""
        return self._known.scrub(data)

    def mask_environment(self, env: Mapping[str, str], declared: Iterable[str] = ()) -> dict[str, str]:
        hidden = environment.find(self._finder, env, set(declared))
        self.variables |= hidden
        return {**env, **{name: os.fsdecode(secret.placeholder) for name, secret in hidden.items()}}

    def variable(self, name: str) -> Secret | None:
        return self.variables.get(name)

    def declared_glob(self, entry: Declared) -> tuple[str, str]:
        """An entry's path as a literal start and a glob for the rest, which may be empty."""
        glob = self._rules.declared[self.declared.index(entry)][0]
        return glob.start, f"{glob.rest}/**".lstrip("/") if glob.below else glob.rest

    def check_declared(self, entry: Declared, files: Mapping[str, bytes]) -> None:
        """Each selector must name a value in at least one of the files that the entry's path matches."""
        rule = declared_rule(entry)
        found = [
            field
            for path, data in files.items()
            for field in fields.read(self.label(path), rule, utf16.narrow(data))
        ]
        for selector in entry.fields:
            _select(entry.path, found, selector, rule.format)

    def field(self, path: str, data: bytes, selector: str, format: str = "") -> Secret:
        """One field's value, and the placeholder that the program sees for it."""
        label = self.label(path)
        rule = declared_rule(Declared(path, format, ())) if format else self.rule(path)
        if rule is None:
            raise WardenError(f"{printable(label)}: its format is not known", DECLARE)
        # Of duplicates, the last wins.
        *_, field = _select(label, fields.read(label, rule, utf16.narrow(data)), selector, rule.format)
        secrets = utf16.in_text(self.mask(path, data, origin="local").secrets, data)
        hidden = content.overlapping(secrets, field.start, field.end)
        if not hidden:
            raise WardenError(f"{printable(label)}: the field {printable(selector)} is not hidden", DECLARE)
        return replace(hidden[0], value=field.value)


def _select(label: str, found: list[Field], selector: str, format: str) -> list[Field]:
    named = [f for f in found if not f.commented and fields.is_selected(f, (selector,), format)]
    filled = [field for field in named if field.value]
    if not filled:
        problem = "names an empty value" if named else "does not exist"
        hint = "correct the selector under agent.redaction.files, or give the field a value"
        raise WardenError(f"{printable(label)}: the field {printable(selector)} {problem}", hint)
    return filled
