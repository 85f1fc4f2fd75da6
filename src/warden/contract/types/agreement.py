"""Independent implementations as the oracle. They bind only where they agree with one another."""

from typing import Annotated, Any

from msgspec import Meta

from warden.base.errors import WardenError
from warden.contract.context import Context
from warden.contract.model import Invalid, Texts, count, listed, require_inside, some
from warden.contract.python.calls import Answer, NotImported, RunsPython, ask, same, show
from warden.contract.python.source import expression
from warden.contract.registry import register
from warden.contract.tree import decoded
from warden.contract.types.files import missing

NO_COMMON_GROUND = "the implementations agree on no input, so nothing was compared"


class Agreement(RunsPython, kw_only=True):
    implementations: Texts
    inputs: Annotated[list[str | list[Any]], Meta(min_length=1)]
    symbol: str = ""

    def validate(self) -> None:
        super().validate()
        require_inside("implementations", self.implementations)
        if not self.symbol and any(isinstance(each, list) for each in self.inputs):
            raise Invalid("inputs", "a list of arguments needs `symbol`, the function to call")
        for call in self.calls():
            if expression(call) is None:
                raise Invalid("inputs", f"`{call}` is not a Python expression")

    def calls(self) -> list[str]:
        return [
            each.strip() if isinstance(each, str) else f"{self.symbol}({', '.join(map(repr, each))})"
            for each in self.inputs
        ]


def _sources(check: Agreement, context: Context) -> dict[str, str]:
    """Read at the start, so that the agent cannot bring the others round to its view."""
    tested = context.tree.files(check.path)
    return {
        path: decoded(context.for_code(path), path)
        for path in context.tree.files(check.implementations)
        if path not in tested
    }


@register("agrees_with", keys=Agreement, runs_code=True, remember=_sources)
def agrees_with(check: Agreement, context: Context) -> tuple[bool, str]:
    """A module returns what independent implementations return, on each input where they all agree."""
    if evidence := missing(check, context):
        return False, evidence
    sources = _sources(check, context) if context.start is None else context.start
    if not sources:
        when = "" if context.start is None else f" at {context.since}"
        raise WardenError(f"no implementation matches {' or '.join(listed(check.implementations))}{when}")
    agreed, notes = _consensus(check, context, sources)
    problems = []
    for path in context.tree.files(check.path):
        try:
            answers = _answers(check, context, path, list(agreed))
        except NotImported as error:
            problems.append(str(error))
            continue
        for call, value in agreed.items():
            if wrong := _dissent(answers[call], value):
                problems.append(f"{path}: {call} {wrong}, the others return {show(value)}")
    compared = f"agrees on {len(agreed)} of {count(len(set(check.calls())), 'input')}"
    return not problems, some(problems or [compared, *notes])


def _consensus(
    check: Agreement, context: Context, sources: dict[str, str]
) -> tuple[dict[str, Any], list[str]]:
    answers: dict[str, list[Answer]] = {call: [] for call in check.calls()}
    broken = []
    for path, source in sources.items():
        try:
            for call, given in _answers(check, context, path, list(answers), source).items():
                answers[call] += given
        except NotImported as error:
            broken.append(f"left out: {error}")
    if len(sources) - len(broken) < min(2, len(sources)):
        raise WardenError(some([NO_COMMON_GROUND, *broken]))
    agreed = {call: given[0].value for call, given in answers.items() if not _dissent(given, given[0].value)}
    if not agreed:
        raise WardenError(NO_COMMON_GROUND)
    return agreed, broken + [
        f"not compared, as the others differ or fail: {call}" for call in answers if call not in agreed
    ]


def _answers(
    check: Agreement, context: Context, path: str, calls: list[str], source: str | None = None
) -> dict[str, list[Answer]]:
    results = ask(check, context, path, [[call] for call in calls], source)
    return {call: [run[0] for run in runs] for call, runs in zip(calls, results, strict=True)}


def _dissent(answers: list[Answer], value: Any) -> Answer | None:
    return next((answer for answer in answers if not answer.returned or not same(answer.value, value)), None)
