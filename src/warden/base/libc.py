"""The C library's functions that Python lacks. `ctypes` adds most of a millisecond to a start."""

import _ctypes
from functools import cache


class Word(_ctypes._SimpleCData):  # type: ignore[type-arg]
    """An unsigned long. `(Word * n)()` makes room for a function's answer."""

    _type_ = "L"


@cache
def _address(name: str) -> int:
    return _ctypes.dlsym(_ctypes.dlopen(None), name)  # type: ignore[arg-type]


def call(name: str, *arguments: object) -> int:
    """For a function that returns an int. A number is passed as an int, and bytes or words as a pointer."""
    return int(_ctypes.call_function(_address(name), arguments))
