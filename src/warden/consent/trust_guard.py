"""Folder trust as the view and the gate apply it: shows files without what is off, and says so once."""

from collections.abc import Callable

from warden.base.messages import say
from warden.consent import trust_offer
from warden.consent.report import Report
from warden.policy.action import Action
from warden.trust.folder import Off, Trust

_HINT = "`warden trust` shows it and can turn it on"


class TrustGuard:
    """`on_hide` hears of each link that is made absent. Without `remembers`, approvals add no trust."""

    def __init__(
        self, trust: Trust, *, report: Report, on_hide: Callable[[str], None], remembers: bool
    ) -> None:
        self.trust = trust
        self._report, self._on_hide, self._remembers = report, on_hide, remembers
        self._told: set[str] = set()
        self.claims = trust.claims  # With `show`, this makes it a filter for the vault.

    def announce(self, withheld: list[Off], *, aloud: bool) -> None:
        """Say at the start what is off, so that the summary need not."""
        if not withheld:
            return
        self._told.update(off.path for off in withheld)
        listing = trust_offer.names(withheld, self.trust.project)
        shown = listing[: trust_offer.MOST_LINES]
        if len(listing) > len(shown):
            shown.append(f"and {len(listing) - len(shown)} more files")
        if aloud:
            say("this folder is not trusted, so these stay off:", *shown, _HINT)
        self._report.record("trust", project=self.trust.project, off=listing)

    def show(self, path: str, data: bytes) -> bytes | None:
        shown, off = self.trust.filter(path, data)
        if not off:
            return None
        self._tell(path, off)
        return shown

    def hides(self, path: str) -> bool:
        """Whether the path is an untrusted link, which is absent inside."""
        off = self.trust.hidden_link(path)
        if off is None:
            return False
        self._tell(path, [off])
        self._on_hide(path)
        return True

    def approve(self, change: Action) -> None:
        """The user has agreed to this change of a protected file, so what it adds is trusted."""
        if self._remembers:
            self.trust.approve(change.paths[0], change.before, change.after)

    def _tell(self, path: str, off: list[Off]) -> None:
        if path not in self._told:
            self._told.add(path)
            hint = _HINT if any(item.digests for item in off) else "no trust turns that on"
            message = f"kept off in {trust_offer.names(off, self.trust.project)[0]}"
            self._report.note("trust", message=message, hint=hint)
