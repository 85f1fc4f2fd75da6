"""A credential, and the one place where it may go."""

import re

from msgspec import Struct

from warden.base.errors import WardenError
from warden.proxy.address import Destination

# These say where a request goes or ends, or are dropped on the way.
_NOT_FOR_CREDENTIALS = (b"host", b"content-length", b"transfer-encoding", b"connection", b"upgrade", b"te")


class Binding(Struct, frozen=True, kw_only=True):
    name: str  # Where the value came from, for messages.
    destination: Destination
    tls: bool
    header: bytes
    value: bytes
    placeholder: bytes = b""
    prefix: bytes | None = None  # Goes before the value when there is no placeholder to replace.
    always: bool = False  # Sent even if the request holds no placeholder.
    parts: tuple[bytes, ...] = ()  # What is secret in the value, if it is a whole login or header.
    downloads: bool = False  # Sent with downloads alone.

    def __post_init__(self) -> None:
        if not re.fullmatch(rb"[\w-]+", self.header) or self.header.lower() in _NOT_FOR_CREDENTIALS:
            raise WardenError(f"{self.name} cannot be sent in a header named {self.header.decode()!r}")
        if re.search(rb"[\x00-\x1f\x7f]", self.value):
            raise WardenError(f"{self.name} holds a line break or control character, so it fits in no header")

    def __repr__(self) -> str:
        return f"<{self.name} for {self.destination}>"

    def default_header(self) -> bytes:
        if self.prefix is not None:
            return self.prefix + self.value
        bare = self.header.lower() == b"authorization" and b" " not in self.value
        return b"Bearer " + self.value if bare else self.value
