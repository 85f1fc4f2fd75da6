"""How the view would show a file, for questions about files that the program has not opened."""

import os
from collections.abc import Callable, Iterable

from warden.base import source
from warden.history import scan_cache
from warden.redact.model import Unreadable
from warden.redact.origins import Origin
from warden.secrets.vault import Vault


class Sight:
    """Masks any version of a file as the view would, and says which paths are protected by name."""

    def __init__(
        self,
        vault: Vault,
        visible: Callable[[str], bool] = lambda path: True,
        replaced: dict[str, bytes] | None = None,
        policy: str = "",
        extra: Callable[[], Iterable[object]] = tuple,
        purpose: str = "history",
    ) -> None:
        """`extra` is whatever else makes more names special. Each `purpose` has records of its own."""
        self.vault = vault
        self.purpose = purpose
        self._extra = extra
        self.redactor = vault.redactor
        self.visible = visible
        self._replaced = replaced or {}
        self._policy = repr((policy, self.redactor.declared, sorted(self._replaced)))

    @property
    def rules(self) -> bytes:
        """The cache key for a scan of history: the policy, and all of Warden's own rules and code."""
        return scan_cache.digest(self._policy, source.fingerprint())

    def basis(self, top: str) -> frozenset[bytes]:
        """The cache key for "no rule applies to this name". An entry stays valid for any subset of it."""
        facts = (self.rules, top, self.redactor.project), *self.redactor.aliased(), *self._extra()
        return frozenset(map(scan_cache.digest, facts))

    def is_notable(self, top: str, name: bytes) -> bool:
        """Whether any rule applies to the file by its name alone."""
        path = os.path.normpath(f"{top}/{os.fsdecode(name)}")
        return self.vault.is_special(path) or self.goes_by_name(path)

    def conceals(self, path: str) -> bytes | None:
        """What is shown for every version of a file whose own content is not shown at all."""
        if path in self._replaced:
            return self._replaced[path]
        return b"" if self.vault.is_absent(path) or not self.visible(path) else None

    def goes_by_name(self, path: str) -> bool:
        """Whether a search by content alone would judge the file wrongly."""
        redactor = self.redactor
        return redactor.rule(path) is not None or redactor.exempt(path) or self.conceals(path) is not None

    def version(self, path: str, data: bytes, origin: Origin = "committed") -> tuple[bytes, list[str]]:
        """What may be shown of a version of `path` that git holds, and the fields hidden in it."""
        if path in self._replaced or not self.visible(path):
            return self._replaced.get(path, b""), ["all of it"]
        try:
            masked = self.redactor.mask(path, data, origin=origin)
        except Unreadable:
            return b"", ["all of it"]
        # A report is about what needs rotation, and a default or an example needs none.
        listed = (secret for secret in masked.secrets if not (secret.example and self.purpose == "report"))
        return masked.text, [secret.field for secret in listed]

    def shown(self, path: str, data: bytes) -> bytes | None:
        """What the view shows of a file in the work tree. None if it cannot be read there."""
        filtered = self.vault.filtered(path, data)
        try:
            return self.vault.mask(path, data if filtered is None else filtered).text
        except Unreadable:
            return None
