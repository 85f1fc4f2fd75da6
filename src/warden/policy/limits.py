"""Limits: one question past the soft figure, a refusal past the hard one."""

from warden.policy.action import Basis, Decision, Verdict
from warden.policy.policies import Limit

WITHIN = Decision("allow", "it is within the limits", Basis.LIMITS)
_UNITS = {"tool_calls": "tool calls", "terminals_open": "open terminals", "bytes_written": "bytes written"}


def judge(name: str, total: int, limit: Limit, *, past_soft: bool = False, raised: int = 0) -> Decision:
    """`past_soft`: the person has agreed to go on. `raised`: the hard figure that they have set instead."""
    hard, setting = max(limit.hard, raised), f"limits.{name}"
    if total > hard:
        # Only Warden's own figure is the person's to raise on the spot. A written one was somebody's choice.
        reason = f"the hard limit of {hard:,} {_UNITS[name]} is reached"
        hint = f"to go on, raise {setting}.hard in {limit.origin or 'the policy'}"
        verdict: Verdict = "ask" if limit.scope == "default" else "deny"
        return Decision(
            verdict, reason, Basis.HARD_LIMIT, limit.scope, limit.origin, hint, name=f"{setting}.hard"
        )
    if total > limit.soft and not past_soft:
        reason = f"the soft limit of {limit.soft:,} {_UNITS[name]} is reached"
        hint = f"to go on unasked, raise {setting}.soft in {limit.origin or 'the policy'}"
        return Decision(
            "ask", reason, Basis.SOFT_LIMIT, limit.scope, limit.origin, hint, name=f"{setting}.soft"
        )
    return WITHIN
