"""A contract goes in, a verdict comes out."""

import posixpath
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from warden.base.errors import WardenError

Status = Literal["pass", "fail", "error"]
Text = Annotated[str, Meta(min_length=1)]
Texts = Text | Annotated[list[Text], Meta(min_length=1)]
Seconds = Annotated[float, Meta(gt=0, le=86400)]

VERDICT_VERSION = 1


class ContractError(WardenError):
    """The contract itself is at fault, so nothing was checked."""

    exit_code = 2


class Invalid(Exception):
    """Raised by `Check.validate`: the value of `key` makes no sense."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


class Check(Struct, kw_only=True, forbid_unknown_fields=True):
    """The keys that every check has. A type's own keys are the fields of a subclass."""

    type: str
    name: str = ""
    description: str = ""
    required: bool = True
    needs: list[str] | None = None
    held_out: bool = False
    hide: Texts = []

    def validate(self) -> None:
        """Raise Invalid for what the fields' types cannot express."""


class Custom(Check, kw_only=True):
    """A check whose type declares no keys. They are read as `check["key"]` or `check.get("key")`."""

    options: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        return self.options[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self.options.get(key, default)


class Contract(Struct, frozen=True):
    name: str
    checks: tuple[Check, ...]
    path: str = ""  # Absolute, with links resolved.
    digest: str = ""
    shown: bytes = b""  # The file as the agent and its code may see it: without the held-out checks.


class Outcome(Struct, frozen=True):
    status: Status
    evidence: str = ""


class Result(Struct, frozen=True):
    name: str
    type: str
    required: bool
    held_out: bool
    status: Status
    evidence: str
    seconds: float
    told: Outcome | None = None  # For the agent, where the true outcome may depend on a secret.

    @property
    def passed(self) -> bool:
        return self.status == "pass"


class Verdict(Struct, frozen=True):
    contract: str
    digest: str
    results: tuple[Result, ...]

    @property
    def accepted(self) -> bool:
        return all(result.passed for result in self.results if result.required)

    @property
    def score(self) -> float:
        """The share of checks that passed. It never decides."""
        return sum(result.passed for result in self.results) / len(self.results)

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": VERDICT_VERSION,
            "contract": self.contract,
            "contract_sha256": self.digest,
            "accepted": self.accepted,
            "score": self.score,
            "checks": [
                {key: value for key, value in msgspec.structs.asdict(result).items() if key != "told"}
                for result in self.results
            ],
        }

    def to_json(self) -> str:
        import json

        return json.dumps(self.to_dict(), indent=2)


def listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def require_inside(key: str, patterns: str | list[str]) -> None:
    for pattern in listed(patterns):
        if posixpath.isabs(pattern) or ".." in pattern.split("/") or pattern.startswith("~/"):
            raise Invalid(key, f"{pattern} is not a path inside the checked folder")
        if "\\" in pattern:
            raise Invalid(key, f"{pattern} has a backslash: write paths with / on every system")


def some(lines: list[str], most: int = 20) -> str:
    """The first few of many lines of evidence."""
    more = [f"and {len(lines) - most} more"] if len(lines) > most else []
    return "\n".join(lines[:most] + more)


def clip(text: str, limit: int) -> str:
    """Both ends of a long text: tools put the cause first or the summary last."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return f"{text[:head]} [... {len(text) - limit} characters left out ...] {text[head - limit :]}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


class OnPath(Check, kw_only=True):
    """A check about the files that `path` matches."""

    path: Texts

    def validate(self) -> None:
        require_inside("path", self.path)
