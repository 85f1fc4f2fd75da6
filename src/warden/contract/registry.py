"""The types of check: built in, registered by the caller, or supplied by an installed package."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

from msgspec import Struct

from warden.contract.model import Check, ContractError, Custom

ENTRY_POINTS = "warden.checks"
BUILT_IN = {
    "file_exists": "files",
    "file_absent": "files",
    "regex_present": "files",
    "regex_absent": "files",
    "command": "command",
    "tests": "tests",
    "unchanged": "unchanged",
    "python_defines": "defines",
    "python_assert": "assertions",
    "python_examples": "examples",
    "agrees_with": "agreement",
    "llm_judge": "judge",
}
_PACKAGE = "warden.contract.types"

Function = TypeVar("Function", bound=Callable[..., Any])


class CheckType(Struct, frozen=True):
    name: str
    function: Callable[..., Any]
    keys: type[Check]
    runs_code: bool
    slow: bool
    remember: Callable[..., Any] | None

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").strip().partition("\n")[0]


_types: dict[str, CheckType] = {}


def register(
    name: str,
    *,
    keys: type[Check] = Custom,
    runs_code: bool = False,
    slow: bool = False,
    remember: Callable[..., Any] | None = None,
) -> Callable[[Function], Function]:
    """Make `function(check, context)` the check type `name`.

    It returns True or False, or that and its evidence as a pair. `keys` is a subclass of Check that
    declares the type's keys. A type that `runs_code` or is `slow` runs in a thread, beside others.
    `remember(check, context)` looks at the tree before the work; its value becomes `context.start`.
    """

    def decorate(function: Function) -> Function:
        if name in BUILT_IN and not function.__module__.startswith(_PACKAGE):
            raise ValueError(f"{name} is a built-in type of check")
        _types[name] = CheckType(name, function, keys, runs_code, slow or runs_code, remember)
        return function

    return decorate


def find(name: str) -> CheckType | None:
    if name in BUILT_IN:
        import_module(f"{_PACKAGE}.{BUILT_IN[name]}")
    elif name not in _types and (entry := _installed().get(name)):
        try:
            loaded = entry.load()
        except Exception as error:
            raise ContractError(f"the type {name} cannot be loaded from {entry.value}: {error!r}") from None
        if name not in _types and callable(loaded):
            register(name)(loaded)
    return _types.get(name)


def type_of(check: Check) -> CheckType:
    found = find(check.type)
    if found is None:
        raise ContractError(f"there is no type of check called {check.type}")
    return found


def names() -> list[str]:
    return [*BUILT_IN, *sorted({*_types, *_installed()} - {*BUILT_IN})]


def _installed() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINTS)}
