"""The proxy's door: which hosts the program reaches."""

from msgspec.structs import replace

from warden.policy import hosts, rules
from warden.policy.action import Action, Basis, Context, Decision
from warden.policy.consent_key import ConsentKey
from warden.policy.policies import Policies
from warden.policy.wording import flag_hint

PROFILE = Decision("allow", "one of the program's own hosts", Basis.PROFILE_HOSTS)
REGISTRY = Decision("allow", "a download from the user's package registry", Basis.REGISTRIES)
TELEMETRY = Decision("deny", "the program's telemetry", Basis.TELEMETRY, silent=True)


def decide(action: Action, context: Context, policies: Policies) -> Decision:
    default = _default(action, context, policies)
    decision = rules.consult(
        policies,
        lambda rule: bool(rule.hosts) and rules.names(replace(rule, classes=()), action, "", context),
        default,
    )
    if decision.verdict != "ask":
        return decision
    return replace(decision, key=ConsentKey("connect", (hosts.join(action.host, action.port),)))


def _downloads(action: Action) -> bool:
    audit = action.method == "POST" and "/-/npm/v1/security/" in action.target
    return action.method in ("GET", "HEAD") or (
        audit and ".." not in action.target and "%" not in action.target
    )


def _default(action: Action, context: Context, policies: Policies) -> Decision:
    host, port = action.host, action.port
    for source in policies.sources:
        if hosts.matches(source.document.network.allow, host, port):
            return Decision(
                "allow", "listed in network.allow", Basis.NETWORK_ALLOW, source.scope, source.origin
            )
    if hosts.matches(context.hosts, host, port):
        return PROFILE
    if hosts.matches(context.telemetry, host, port):
        return TELEMETRY
    registry = hosts.matches(context.registries, host, port)
    closer = policies.registries_closed_by
    if registry and not closer and _downloads(action):
        return REGISTRY
    name = host if port in hosts.WEB_PORTS and ":" not in host else hosts.join(host, port)
    hint = flag_hint("allow-host", name, context)
    if registry and closer:
        # The program's 403 holds the reason and the hint alone, so the hint names the file too.
        hint = f"for downloads, remove `allow: []` from {closer.origin}; or, {hint}"
        reason = "an empty network.allow closes the package registries"
        return Decision("ask", reason, Basis.OTHER_HOSTS, closer.scope, closer.origin, hint)
    reason = "a package registry is open for downloads only" if registry else "not in network.allow"
    return Decision("ask", reason, Basis.OTHER_HOSTS, hint=hint)
