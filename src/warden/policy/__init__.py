"""Documents, scopes and the one decision. `decide` does no I/O."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from warden.policy.engine import decide

__all__ = ["decide"]


def __getattr__(name: str) -> Any:
    """Late, so that a user of one small module here does not pay for the engine."""
    if name == "decide":
        from warden.policy.engine import decide

        return decide
    raise AttributeError(name)
