"""Builds the guards that need nothing to be running: the redactor, the log, trust, the gate and the vault."""

import os
import time
from collections.abc import Sequence

from msgspec import Struct

from warden.audit.log import AuditLog
from warden.brokers import credentials, proxy_variables
from warden.brokers.network import proxy_environment
from warden.consent.gate import Gate
from warden.consent.questions import Nobody
from warden.consent.report import Report
from warden.consent.trust_guard import TrustGuard
from warden.history.origin_guard import OriginGuard
from warden.history.provenance import Provenance
from warden.history.work_trees import WorkTrees
from warden.plan.plan import Plan
from warden.policy.action import Action, Asker
from warden.policy.engine import decide
from warden.redact.model import Declared
from warden.redact.redactor import Redactor
from warden.sandbox import environment
from warden.secrets import preload
from warden.secrets.binaries import Binaries
from warden.secrets.key import placeholder_key
from warden.secrets.memory import ProjectMemory
from warden.secrets.release import release_times
from warden.secrets.vault import Filter, FixedContent, Vault
from warden.workspace.project import GuardedProject


class Guards(Struct, frozen=True, kw_only=True):
    plan: Plan
    redactor: Redactor
    env: dict[str, str]  # The program's variables, masked.
    audit: AuditLog
    report: Report
    trust: TrustGuard
    gate: Gate
    work_trees: WorkTrees
    origins: OriginGuard

    def project(self, more_filters: Sequence[Filter] = ()) -> GuardedProject:
        filters: list[Filter] = [self.trust]
        if self.plan.options.shown:
            filters.append(FixedContent(self.plan.options.shown))
        vault = Vault(self.redactor, filters=(*filters, *more_filters), git=self.work_trees)
        return GuardedProject(
            plan=self.plan,
            gate=self.gate,
            trust=self.trust.trust,
            vault=vault,
            binaries=Binaries(vault, self.gate),
            origins=self.origins,
        )


def new_session_id() -> str:
    return time.strftime("%Y%m%d-%H%M%S-") + os.urandom(2).hex()


def build_guards(plan: Plan, session_id: str, asker: Asker) -> Guards:
    key, memory = placeholder_key(), ProjectMemory(plan.project)

    def is_readable(path: str) -> bool:
        return decide(Action("view", "read", (path,)), plan.context, plan.policies).verdict == "allow"

    provenance = Provenance(key, plan.project, release_times(plan.project, memory), is_readable)
    redactor, env = _learn_secrets(plan, key, memory, provenance)
    audit = AuditLog(session=session_id, scrub=redactor.scrub)
    report, work_trees = Report(audit.record), WorkTrees()
    trust = TrustGuard(
        plan.read_trust(), report=report, on_hide=work_trees.suspect, remembers=not plan.options.transient
    )
    gate = Gate(
        plan.context, plan.policies, trust=trust, asker=asker, report=report, debug=plan.options.debug
    )
    return Guards(
        plan=plan,
        redactor=redactor,
        env=env,
        audit=audit,
        report=report,
        trust=trust,
        gate=gate,
        work_trees=work_trees,
        origins=OriginGuard(provenance, redactor),
    )


def open_project(plan: Plan, session_id: str = "") -> GuardedProject:
    """The project as a program would see it, for a command that starts none. It asks nothing."""
    return build_guards(plan, session_id, Nobody()).project()


def _learn_secrets(
    plan: Plan, key: bytes, memory: ProjectMemory, origins: Provenance
) -> tuple[Redactor, dict[str, str]]:
    """A redactor that knows the usual files and the variables, and the masked environment."""
    merged, layout = plan.policies.merged, plan.layout
    redaction = merged.agent.redaction
    declared = [Declared(file.path, file.format, tuple(file.fields)) for file in redaction.files]
    redactor = Redactor(
        key,
        plan.project,
        plan.home,
        (*declared, *credentials.bound_fields(merged)),
        redaction.reveal,
        layout.login,
        caseless=plan.context.caseless,
        memory=memory,
        origins=origins,
    )
    for real, link in layout.aliases:
        redactor.alias(real, link)
    secret = (*redaction.env, *credentials.bound_variables(plan.profile, merged))
    # A variable that is left out is still a secret, whose copies are to be masked.
    masked = redactor.mask_environment(dict(layout.environ), secret)
    env = environment.inside(masked, merged.env.allow, secret, keys=plan.profile.keys) | layout.env
    env |= proxy_environment(plan.endpoints, merged, layout.environ, redactor)
    preload.learn_at_start(redactor, memory, plan.worktrees)
    return redactor, {name: value for name, value in env.items() if name not in proxy_variables.UNSET} | {
        "PWD": plan.cwd
    }
