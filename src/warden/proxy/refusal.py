"""Why a request goes no further."""

from warden.base.errors import WardenError


class Refusal(WardenError):
    """Answered to the program with `status`. If `event` is set, the user hears of it too."""

    def __init__(self, status: int, message: str, hint: str = "", event: str = "") -> None:
        super().__init__(message, hint)
        self.status = status
        self.event = event


def blocked(message: str, hint: str = "") -> Refusal:
    """A refusal that the policy did not make, so that nothing has recorded it yet."""
    return Refusal(403, message, hint, "refusal")


def unreachable(destination: object, error: Exception) -> Refusal:
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return Refusal(504 if isinstance(error, TimeoutError) else 502, f"cannot reach {destination}: {cause}")
