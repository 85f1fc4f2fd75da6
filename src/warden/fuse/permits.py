"""Puts a request's action to the gate, without holding up other requests while the person is asked."""

import errno
from functools import partial

from warden.fuse.server import Server, Wait
from warden.policy.action import Action, Decision, Gate


def permit(gate: Gate, server: Server, action: Action, decision: Decision | None = None) -> None:
    """Return only if the action is allowed, by the policy or by the person."""
    decision = decision or gate.decide(action)
    if decision.verdict == "allow":
        return
    settled = server.results.get(action)
    if settled is None:
        if decision.verdict == "ask":
            raise Wait(action, partial(gate.settle, action))
        settled = gate.settle(action)
    if settled.verdict != "allow":
        raise OSError(errno.EACCES, settled.reason)
