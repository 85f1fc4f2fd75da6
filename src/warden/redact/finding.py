"""What a rule of the search by context gives."""

from msgspec import Struct


class Finding(Struct, frozen=True):
    start: int
    end: int
    name: str
    example: bool = False  # The rule knows it for one, whatever the value looks like.
