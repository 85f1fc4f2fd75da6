"""What a session tells the user at its end, and writes to the audit log as it happens."""

import threading
from collections.abc import Callable

SUMMARY_LINES = 12
_MOST_MESSAGES = 10_000


class Report:
    """`record` appends an event and its fields to the audit log. Safe to call from any thread."""

    def __init__(self, record: Callable[..., None]) -> None:
        self.record = record
        self._lock = threading.Lock()
        self._hints: dict[str, str] = {}  # By message.

    def note(self, event: str, **fields: object) -> None:
        """Log an event. A `message` field, with its `hint`, also reaches the summary."""
        if fields.get("message"):
            self.tell(str(fields["message"]), str(fields.get("hint", "")))
        self.record(event, **fields)

    def tell(self, message: str, hint: str) -> None:
        """Add to the summary alone."""
        with self._lock:
            if len(self._hints) < _MOST_MESSAGES:
                self._hints.setdefault(message[:500], hint)

    def summary(self) -> list[tuple[str, str]]:
        """Each message with its hint. Refusals never crowd out a note, such as where a secret was saved."""
        with self._lock:
            lines = list(self._hints.items())
        refusals = [line for line in lines if line[0].startswith("blocked")]
        left_out = set(refusals[SUMMARY_LINES:])
        if not left_out:
            return lines
        shown = [line for line in lines if line not in left_out]
        return [*shown, (f"blocked {len(left_out)} more", "to see them: warden log")]
