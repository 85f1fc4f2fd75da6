"""Checks on names and text. Evidence gives a file and a line, never the text, which may be a secret."""

import contextlib
import re
import signal
from collections.abc import Iterator

from warden.base.errors import WardenError
from warden.contract.context import Context
from warden.contract.model import (
    Invalid,
    OnPath,
    Seconds,
    Text,
    count,
    listed,
    some,
)
from warden.contract.registry import register


class Regex(OnPath, kw_only=True):
    pattern: Text
    timeout: Seconds = 30

    def validate(self) -> None:
        super().validate()
        try:
            re.compile(self.pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise Invalid("pattern", f"not a regular expression: {error}") from None


class RegexPresent(Regex, kw_only=True):
    every: bool = False


def missing(check: OnPath, context: Context) -> str:
    """Evidence, if one of the check's paths matches no file."""
    lacking = [pattern for pattern in listed(check.path) if not context.tree.files(pattern)]
    return some([f"no file matches {pattern}" for pattern in lacking])


@register("file_exists", keys=OnPath)
def file_exists(check: OnPath, context: Context) -> tuple[bool, str]:
    """A file or folder matches the path."""
    tree, found = context.tree, []
    for pattern in listed(check.path):
        matches = [path for path in tree.glob(pattern) if tree.resolve(path) is not None]
        if not matches:
            return False, f"{pattern} does not exist"
        found += matches
    return True, f"{found[0]} exists" if len(found) == 1 else f"{len(found)} paths match"


@register("file_absent", keys=OnPath)
def file_absent(check: OnPath, context: Context) -> tuple[bool, str]:
    """Nothing matches the path."""
    found = context.tree.glob(check.path)
    return not found, some([f"{path} exists" for path in found]) or f"no {' or '.join(listed(check.path))}"


@register("regex_present", keys=RegexPresent)
def regex_present(check: RegexPresent, context: Context) -> tuple[bool, str]:
    """The pattern occurs in a file that matches the path."""
    if evidence := missing(check, context):
        return False, evidence
    lines = _first_lines(check, context)
    lacking = [path for path, line in lines.items() if not line]
    if lacking and (check.every or len(lacking) == len(lines)):
        return False, some([f"{path} has no match for {check.pattern}" for path in lacking])
    return True, next(f"found at {path}:{line}" for path, line in lines.items() if line)


@register("regex_absent", keys=Regex)
def regex_absent(check: Regex, context: Context) -> tuple[bool, str]:
    """Files match the path, and the pattern occurs in none."""
    if evidence := missing(check, context):
        return False, evidence
    lines = _first_lines(check, context)
    found = [f"{path}:{line} matches {check.pattern}" for path, line in lines.items() if line]
    return not found, some(found) or f"no match in {count(len(lines), 'file')}"


def _first_lines(check: Regex, context: Context) -> dict[str, int]:
    """The line of each file's first match, or 0."""
    pattern, lines = re.compile(check.pattern, re.MULTILINE), {}
    with _processor_time(check.timeout):
        for path in context.tree.files(check.path):
            match = pattern.search(text := context.text(path))
            lines[path] = text.count("\n", 0, match.start()) + 1 if match else 0
    return lines


@contextlib.contextmanager
def _processor_time(seconds: float) -> Iterator[None]:
    """A pattern can backtrack for years on text made for it. Only a signal interrupts `re`."""

    def expire(*_: object) -> None:
        raise WardenError(f"the search did not end within {seconds:g} s")

    with contextlib.ExitStack() as restore:
        with contextlib.suppress(ValueError, AttributeError):  # Not the main thread, or Windows.
            restore.callback(signal.signal, signal.SIGVTALRM, signal.signal(signal.SIGVTALRM, expire))
            restore.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        yield
