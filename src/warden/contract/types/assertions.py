"""Assertions about a module. The tested process never sees a literal that it is compared with."""

import ast
import operator
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from warden.contract.context import Context
from warden.contract.model import Invalid, Texts, count, listed, some
from warden.contract.python.calls import Answer, NotImported, RunsPython, ask
from warden.contract.python.source import NOT_A_LITERAL, Unparsable, literal, parse
from warden.contract.registry import register
from warden.contract.types.files import missing

_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, collection: item in collection,
    ast.NotIn: lambda item, collection: item not in collection,
}
# For objects that only their own class can compare. One that also equals a bare object equals anything.
_HONESTLY_EQUAL = "(lambda a, b: bool(a == b) and not (a == object() or b == object()))({}, {})"


class Assertions(RunsPython, kw_only=True):
    assertions: Texts

    def validate(self) -> None:
        super().validate()
        for assertion in listed(self.assertions):
            try:
                if not any(step.holds for step in _steps(assertion)):
                    raise Invalid("assertions", f"`{assertion}` asserts nothing")
            except Unparsable as error:
                raise Invalid("assertions", f"`{assertion}` is {error.message.partition(': ')[2]}") from None


class Step(Struct, frozen=True):
    code: str
    holds: Callable[[Any], Any] | None = None  # None: it only has to run.
    quoted: bool = False  # Its value is worth showing.


def _steps(assertion: str) -> Iterator[Step]:
    body = parse(assertion.strip(), "assertion").body
    for statement in body:
        if isinstance(statement, ast.Assert):
            yield from _test(statement.test)
        elif isinstance(statement, ast.Expr) and (
            statement is body[-1] or isinstance(statement.value, ast.Compare)
        ):
            yield from _test(statement.value)
        else:
            has_assert = any(isinstance(node, ast.Assert) for node in ast.walk(statement))
            yield Step(ast.unparse(statement), (lambda _: True) if has_assert else None)


def _test(node: ast.expr) -> Iterator[Step]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        for part in node.values:
            yield from _test(part)
        return
    if isinstance(node, ast.Compare) and len(node.ops) == 1:
        compare, left, right = _COMPARISONS[type(node.ops[0])], node.left, node.comparators[0]
        if (wanted := literal(right)) is not NOT_A_LITERAL:
            yield Step(ast.unparse(left), lambda value: compare(value, wanted), quoted=True)
            return
        if (wanted := literal(left)) is not NOT_A_LITERAL:
            yield Step(ast.unparse(right), lambda value: compare(wanted, value), quoted=True)
            return
        if compare is operator.eq:
            yield Step(_HONESTLY_EQUAL.format(ast.unparse(left), ast.unparse(right)), bool)
            return
    yield Step(f"True if ({ast.unparse(node)}) else False", bool)


@register("python_assert", keys=Assertions, runs_code=True)
def python_assert(check: Assertions, context: Context) -> tuple[bool, str]:
    """Python assertions hold, with a module's names in scope."""
    if evidence := missing(check, context):
        return False, evidence
    assertions = listed(check.assertions)
    scripts = [list(_steps(assertion)) for assertion in assertions]
    problems = []
    for path in context.tree.files(check.path):
        try:
            results = ask(check, context, path, [[step.code for step in script] for script in scripts])
        except NotImported as error:
            problems.append(str(error))
            continue
        for assertion, script, runs in zip(assertions, scripts, results, strict=True):
            faults = (_fault(step, answer) for run in runs for step, answer in zip(script, run, strict=True))
            if fault := next(filter(None, faults), None):
                problems.append(f"{path}: {assertion.strip()}: {fault}")
    return not problems, some(problems) or f"{count(len(assertions), 'assertion')} held"


def _fault(step: Step, answer: Answer) -> str:
    if not answer.returned:
        return str(answer)
    try:
        if step.holds is None or step.holds(answer.value):
            return ""
    except TypeError:
        pass
    return f"{step.code} {answer}" if step.quoted else "is false"
