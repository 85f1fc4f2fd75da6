"""Calling the tested code in another process, and comparing what it returns in this one."""

import cmath
import os
import random
import sys
from typing import Any

import msgspec
from msgspec import Struct

from warden.contract.context import Context
from warden.contract.model import OnPath, Seconds, clip
from warden.contract.process import ending

MOST_REPORT = 64 << 20
REPEATS = 2
TOLERANCE = 1e-9

_ENVIRONMENTS = (".venv/bin/python", "venv/bin/python", ".venv/Scripts/python.exe")
_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


class RunsPython(OnPath, kw_only=True):
    python: str = ""
    timeout: Seconds = 120
    call_timeout: Seconds = 10


class Object(Struct, frozen=True):
    """A value that is not plain data. It equals no literal."""

    text: str

    def __repr__(self) -> str:
        return self.text


class Answer(Struct):
    value: Any = None
    text: str = ""  # As doctest would show it, or the exception's message.
    raised: list[str] = []  # The exception's class and its bases.
    lost: str = ""  # Why there is no answer.

    @property
    def returned(self) -> bool:
        return not self.raised and not self.lost

    def __str__(self) -> str:
        if self.raised:
            return f"raised {self.raised[0]}: {clip(self.text, 300)}".removesuffix(": ")
        return self.lost or f"returned {show(self.value)}"


class NotImported(Exception):
    pass


def show(value: object) -> str:
    try:
        return clip(repr(value), 300)
    except ValueError:
        return "a value with an integer of thousands of digits"


def ask(
    check: RunsPython, context: Context, path: str, scripts: list[list[str]], source: str | None = None
) -> list[list[list[Answer]]]:
    """For each script, its runs; for each run, an answer per step.

    Each script runs twice, in a fresh process and in a shuffled order, so that counting calls tells
    the code nothing.
    """
    order = list(enumerate(scripts)) * REPEATS
    random.shuffle(order)
    request = {"path": path, "source": source, "scripts": order, "seconds": check.call_timeout}
    with open(os.path.join(os.path.dirname(__file__), "probe.py"), encoding="utf-8") as probe:
        command = [check.python or _interpreter(context.workdir), "-I", "-B", "-c", probe.read()]
    ran = context.run(
        command, input=msgspec.json.encode(request), timeout=check.timeout, most_output=MOST_REPORT
    )
    runs: dict[int, list[list[Answer]]] = {}
    for line in ran.stdout.splitlines():
        if report := _report(line):
            runs.setdefault(report[0], []).append(report[1])
    if not runs.get(-1, [[]])[0]:
        output = clip(ran.stderr.decode(errors="replace").strip(), 1000)
        raise NotImported(f"importing {path} did not finish ({ending(ran, check.timeout)})\n{output}".strip())
    if not (imported := runs[-1][0][0]).returned:
        raise NotImported(f"importing {path} {imported}")
    lost = Answer(lost="ran out of time" if ran.exit_code is None else "gave no answer")
    whole = [[run for run in runs.get(n, []) if len(run) == len(script)] for n, script in enumerate(scripts)]
    return [
        got + [[lost] * len(script)] * (REPEATS - len(got))
        for got, script in zip(whole, scripts, strict=True)
    ]


def _interpreter(workdir: str) -> str:
    """The project's own Python has its dependencies."""
    paths = (os.path.join(workdir, name) for name in _ENVIRONMENTS)
    if own := next((path for path in paths if os.path.exists(path)), None):
        return own
    from shutil import which

    return "python3" if os.name != "nt" and which("python3") else sys.executable


def _report(line: bytes) -> tuple[int, list[Answer]] | None:
    """The tested code can write here too, so a line may be anything."""
    import json  # Unlike msgspec, it accepts a string with half a surrogate pair.

    try:
        number, answers = msgspec.convert(json.loads(line), tuple[int, list[Answer]])
        for answer in answers:
            answer.value = _value(answer.value)
    except (ValueError, TypeError, RecursionError, OverflowError, msgspec.ValidationError):
        return None
    return number, answers


def _value(data: Any) -> Any:
    match data:
        case None | bool() | str():
            return data
        case ["int", str(digits)]:
            return int(digits, 16)
        case ["float", str(digits)]:
            return float.fromhex(digits)
        case ["complex", [str(real), str(imaginary)]]:
            return complex(float.fromhex(real), float.fromhex(imaginary))
        case ["bytes", str(digits)]:
            return bytes.fromhex(digits)
        case ["object", str(text)]:
            return Object(text)
        case ["dict", list(pairs)]:
            return {_value(key): _value(item) for key, item in pairs}
        case [str(kind), list(items)] if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](map(_value, items))
    raise ValueError("not plain data")


def same(one: Any, other: Any) -> bool:
    """Python's equality, but that floats may differ by rounding and NaN equals NaN."""
    if isinstance(one, list | tuple) and type(one) is type(other):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(item, other[key]) for key, item in one.items())
    if one == other:
        return True
    numeric = isinstance(one, int | float | complex) and isinstance(other, int | float | complex)
    if not numeric or (isinstance(one, int) and isinstance(other, int)):
        return False
    try:
        close = cmath.isclose(one, other, rel_tol=TOLERANCE, abs_tol=TOLERANCE**1.5)
        return close or (cmath.isnan(one) and cmath.isnan(other))
    except OverflowError:
        return False
