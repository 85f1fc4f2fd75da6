"""Runs in the project's Python, as `python -I -c`: imports a module, runs scripts, reports plain data.

It is never told what the answers should be. It uses only the standard library of Python 3.8.
"""

from __future__ import annotations

import contextlib
import importlib
import io
import json
import numbers
import os
import signal
import sys
import types
from collections import abc
from typing import Any

MOST_TEXT = 20_000
LIKE_PLAIN: list[tuple[Any, Any]] = [(abc.Sequence, list), (abc.Sequence, tuple), (abc.Mapping, dict)]
LIKE_PLAIN += [(abc.Set, set), (numbers.Number, int), (numbers.Number, float)]


def plain(value: Any) -> Any:
    """Through the built-in types' own methods, so that a subclass's __eq__ stays behind."""
    kind = type(value)
    if value is None or kind is bool:
        return value
    if issubclass(kind, str):
        return str.__str__(value)
    if issubclass(kind, (bytes, bytearray)):
        return ["bytes", bytes(value).hex()]
    if issubclass(kind, numbers.Integral):
        return ["int", hex(int(value))]
    if issubclass(kind, numbers.Real):
        return ["float", float(value).hex()]
    if issubclass(kind, complex):
        return ["complex", [value.real.hex(), value.imag.hex()]]
    if issubclass(kind, dict):
        return ["dict", [[plain(key), plain(item)] for key, item in dict.items(value)]]
    base: Any
    for base in (list, tuple, set, frozenset):
        if issubclass(kind, base):
            return [base.__name__, [plain(item) for item in base.__iter__(value)]]
    for general, base in LIKE_PLAIN:  # SortedList([1]) == [1], and Decimal(1) == 1.
        with contextlib.suppress(ArithmeticError, TypeError, ValueError):
            if isinstance(value, general) and kind is not range and value == (copy := base(value)):
                return plain(copy)
    return ["object", repr(value)[:MOST_TEXT]]


def raised(error: BaseException) -> dict[str, Any]:
    return {"raised": [kind.__name__ for kind in type(error).__mro__], "text": str(error)[:MOST_TEXT]}


def step(code: str, names: dict[str, Any]) -> dict[str, Any]:
    printed = io.StringIO()
    try:
        try:
            compiled = compile(code, "<check>", "eval", dont_inherit=True)
        except SyntaxError:
            compiled = compile(code, "<check>", "exec", dont_inherit=True)
        with contextlib.redirect_stdout(printed):
            value = eval(compiled, names)
        shown = ""
        if value is not None:
            names["_"] = value
            with contextlib.suppress(ValueError):  # An integer of too many digits.
                shown = repr(value)
        return {"value": plain(value), "text": (printed.getvalue() + shown)[:MOST_TEXT]}
    except BaseException as error:
        return raised(error)


def load(path: str, source: str | None) -> types.ModuleType:
    root = os.getcwd()
    folder, name = os.path.split(os.path.splitext(os.path.abspath(path))[0])
    parts = [] if name == "__init__" else [name]
    while os.path.isfile(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    sys.path[:0] = [folder, root, os.path.join(root, "src")]
    dotted = ".".join(parts)
    if source is None and (len(parts) > 1 or name == "__init__"):
        return importlib.import_module(dotted)
    if source is None:
        with open(path, "rb") as file:
            code = compile(file.read(), path, "exec", dont_inherit=True)
    else:
        code = compile(source, path, "exec", dont_inherit=True)
    module = types.ModuleType(dotted)
    module.__file__, module.__package__ = os.path.abspath(path), ".".join(parts[:-1])
    sys.modules.setdefault(dotted, module)
    exec(code, vars(module))
    return module


def main() -> None:
    request = json.loads(sys.stdin.buffer.read())
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def send(number: int, answers: list[dict[str, Any]]) -> None:
        report.write("\n" + json.dumps([number, answers]) + "\n")
        report.flush()

    def run(number: int, script: list[str]) -> None:
        names = dict(vars(module))
        send(number, [step(code, names) for code in script])

    try:
        module = load(request["path"], request["source"])
    except BaseException as error:
        return send(-1, [raised(error)])
    send(-1, [{}])
    ended = set()
    for number, script in request["scripts"]:
        if not hasattr(os, "fork"):
            run(number, script)
        elif number not in ended:
            if (child := os.fork()) == 0:
                signal.setitimer(signal.ITIMER_PROF, request["seconds"])
                try:
                    run(number, script)
                finally:
                    os._exit(0)
            status = os.waitpid(child, 0)[1]
            if status:
                ended.add(number)
                late = os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGPROF
                send(number, [{"lost": "ran out of time" if late else "ended the process"}] * len(script))
    return None


if __name__ == "__main__":
    main()
    os._exit(0)  # The module's threads and exit handlers must not hold the check up.
