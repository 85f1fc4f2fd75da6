"""One approved MCP server."""

from msgspec import Struct

from warden.brokers.mcp_settings import Launch


class Server(Struct, frozen=True):
    name: str
    real: Launch
    shown: Launch  # With placeholders, as the agent would have it.
    written: str  # The entry for a question: masked, and with its variables' names.
    scripts: dict[str, bytes] = {}  # The project's files that it names, as they were at the start.
    seen: bool = True  # The person wrote the entry, or has trusted it with its values in view.
    own: bool = True  # It comes from the user's own settings.
