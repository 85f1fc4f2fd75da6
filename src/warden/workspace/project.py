"""A project behind its guards: all that is needed to show its files masked and to judge changes to them."""

import os
from typing import TYPE_CHECKING

from msgspec import Struct

from warden.base import folders
from warden.consent.gate import Gate
from warden.history.origin_guard import OriginGuard
from warden.plan.plan import Plan
from warden.policy.action import Action
from warden.secrets.binaries import Binaries
from warden.secrets.vault import Vault
from warden.trust.folder import Trust

if TYPE_CHECKING:
    from warden.history.visibility import Sight


class GuardedProject(Struct, frozen=True, kw_only=True):
    plan: Plan
    gate: Gate
    trust: Trust
    vault: Vault
    origins: OriginGuard
    binaries: Binaries

    def visibility(self) -> "Sight":
        """How the view would show each file, for masking git's history in the same way."""
        from warden.history.visibility import Sight

        plan, filtered = self.plan, self.trust.filtered()

        def is_readable(path: str) -> bool:
            return self.gate.decide(Action("view", "read", (path,))).verdict != "deny"

        def other_special_names() -> tuple[object, ...]:
            inside = (path for path in plan.context.own_data if folders.within(path, plan.project))
            return (*self.trust.links, *filtered, *inside)

        merged = plan.policies.merged
        policy = merged.filesystem, merged.agent.redaction, merged.rules, plan.options.absent
        return Sight(self.vault, is_readable, plan.options.shown, repr(policy), other_special_names)

    def holds_secret_history(self, path: str) -> bool:
        """Whether the path is a repository's objects, with a secret compressed where no mask can reach it."""
        folder, name = os.path.split(path)
        if name != "objects" or not os.path.exists(f"{folder}/HEAD"):
            return False
        from warden.history.staging import holds_secret

        return holds_secret(folder, self.visibility())
