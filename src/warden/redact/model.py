"""The nouns of redaction."""

from collections.abc import Iterable
from typing import Literal, Protocol

from msgspec import Struct

from warden.base.errors import WardenError
from warden.base.messages import printable

REACH = 64 * 1024  # The most context that a find by content needs on each side.
MAX_PARSED = 16 * 1024 * 1024  # The largest file that is masked as a whole, and not by windows.
REMEMBERED = 4 * 1024 * 1024  # The most bytes that are kept so as not to search them again.
MAX_DEPTH = 200

# How a secret was found.
#   field: by the rule for its file's name      key:   a private key      copy: a known secret's copy
#   shape: a vendor's key                       value: by what stands around it, in any text
Kind = Literal["field", "key", "copy", "shape", "value"]
Span = tuple[int, int]

# Which fields of a file are hidden, beside those that its rule lists.
#   all:    every value that is not plainly harmless
#   named:  values under a secret's name, and passwords inside other values
#   listed: none
Pick = Literal["all", "named", "listed"]


class Unreadable(WardenError):
    """A protected file cannot be masked, so it must not be shown."""

    def __init__(self, label: str, cause: str, hint: str = "") -> None:
        super().__init__(f"{printable(label)} cannot be masked: {cause}", hint)
        self.cause = cause


class Refused(WardenError):
    """A change would expose a hidden value, or put a placeholder in its place."""


class Malformed(Exception):
    """Raised by a format's reader. It carries a position, because a parser's own words quote the text."""

    def __init__(self, cause: str, offset: int | None = None) -> None:
        self.cause = cause
        self.offset = offset


class Declared(Struct, frozen=True):
    """An entry of `agent.redaction.files`."""

    path: str
    format: str
    fields: tuple[str, ...]


class Rule(Struct, frozen=True):
    """What a file's name says about its content."""

    why: str
    format: str = ""
    pick: Pick = "named"
    fields: tuple[str, ...] = ()  # Selectors that are hidden whatever their name.
    within: tuple[str, ...] = ()  # If given, `pick` applies only below these selectors.
    declared: bool = False
    absent: bool = False


class Field(Struct, frozen=True):
    """A scalar in a file. The span leaves its quotes out."""

    path: tuple[str, ...]
    start: int
    end: int
    value: bytes  # With escapes decoded.
    quote: bytes = b""  # What stands on each side of the span, or BLOCK.
    typed: bool = False  # A number, date or boolean, whose placeholder needs quotes.
    commented: bool = False


BLOCK = b"|"


class Secret(Struct, frozen=True):
    """A hidden span of the real bytes."""

    start: int
    end: int
    kind: Kind
    field: str
    why: str
    placeholder: bytes
    value: bytes
    holder: Field | None = None  # The field that the span is, or is a part of.
    example: bool = False  # It looks like a default, an example or an encrypted value.

    def __repr__(self) -> str:
        return f"<Secret {self.kind} {self.field} at {self.start}:{self.end}>"


class Masked(Struct, frozen=True):
    text: bytes
    secrets: list[Secret]


class Restored(Struct, frozen=True):
    data: bytes
    dropped: list[Secret]  # Hidden before, and gone from `data`.


class Memory(Protocol):
    """Where a redactor leaves what the next session must know."""

    def planted(self) -> set[bytes]:
        """Keyed digests of the values that a program has chosen, in any session."""

    def note_planted(self, digests: set[bytes]) -> None: ...

    def note_alias(self, real: str, link: str) -> None:
        """The file `real` is protected by the name of a link to it."""

    def note_leaving(self, secrets: Iterable[Secret]) -> None:
        """These values are about to leave their file. Their copies elsewhere must stay hidden."""
