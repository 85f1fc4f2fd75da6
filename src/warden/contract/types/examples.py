import re

from msgspec import Struct

from warden.base.errors import WardenError
from warden.contract.context import Context
from warden.contract.model import Text, count, listed, require_inside, some
from warden.contract.python import notation
from warden.contract.python.calls import Answer, NotImported, RunsPython, ask, same, show
from warden.contract.python.notation import Example, Script
from warden.contract.python.source import Unparsable, parse
from warden.contract.registry import register
from warden.contract.tree import decoded
from warden.contract.types.files import missing


class Waiver(Struct):
    example: Text
    reason: Text


class Examples(RunsPython, kw_only=True):
    spec: str = ""
    symbol: str = ""
    waive: tuple[Waiver, ...] = ()

    def validate(self) -> None:
        super().validate()
        require_inside("spec", self.spec)


def find(check: Examples, context: Context, path: str) -> list[Script]:
    """The examples for one module: in the spec, or else in its own docstrings."""
    source = check.spec or path
    if source.endswith((".py", ".pyi")) or not check.spec:
        return notation.in_module(parse(context.for_code(source), source))
    try:
        functions = notation.signatures(parse(context.tree.read(path), path))
    except WardenError:
        functions = {}
    public = [name for name in functions if not name.startswith("_")]
    subject = check.symbol or (public[0] if len(public) == 1 else "")
    return notation.in_text(decoded(context.for_code(source), source), None, functions, subject)


def _remember(check: Examples, context: Context) -> dict[str, list[Script]]:
    """An example binds even after the agent has deleted it. A spec's are kept under the empty name."""
    tree, found = context.tree, {}
    paths = tree.files(check.path)
    tree.fetch(paths)
    for path in paths or ([""] if check.spec else []):
        try:
            found[path] = find(check, context, path)
        except WardenError:
            continue
    return found


@register("python_examples", keys=Examples, runs_code=True, remember=_remember)
def python_examples(check: Examples, context: Context) -> tuple[bool, str]:
    """The examples in a module's docstrings, or in a spec, give their stated values."""
    if evidence := missing(check, context):
        return False, evidence
    before: dict[str, list[Script]] = context.start or {}
    paths = context.tree.files(check.path)
    problems = [
        f"{path} is gone, with its examples" for path in before if before[path] and path not in ["", *paths]
    ]
    held, waived = 0, []
    for path in paths:
        try:
            found = before.get(path, before.get("", [])) + find(check, context, path)
            scripts = list({tuple(map(str, script)): script for script in found}.values())
            waived += [example for script in scripts for example in script if _is_waived(check, example)]
            binding = [script for script in scripts if any(_binds(check, example) for example in script)]
            held += sum(_binds(check, example) for script in binding for example in script)
            problems += _failures(check, context, path, binding) if binding else []
        except (Unparsable, NotImported) as error:
            problems.append(str(error))
    if problems:
        return False, some(problems)
    if not held:
        where = check.spec or " or ".join(listed(check.path))
        raise WardenError(f"{'every example is waived' if waived else 'there is no example'} in {where}")
    return True, some([f"{count(held, 'example')} held", *(f"waived: {example}" for example in waived)])


def _is_waived(check: Examples, example: Example) -> bool:
    names = (example.code, str(example))
    return any(waiver.example in names or notation.normal(waiver.example) in names for waiver in check.waive)


def _binds(check: Examples, example: Example) -> bool:
    return example.expects != "runs" and not _is_waived(check, example)


def _failures(check: Examples, context: Context, path: str, scripts: list[Script]) -> list[str]:
    results = ask(check, context, path, [[example.code for example in script] for script in scripts])
    failures = {
        str(example): f"{path}: {example.code} {_found(example, answer)}{_wanted(example)}"
        for script, runs in zip(scripts, results, strict=True)
        for run in runs
        for example, answer in zip(script, run, strict=True)
        if not _holds(example, answer) and not _is_waived(check, example)
    }
    return list(failures.values())


def _holds(example: Example, answer: Answer) -> bool:
    if example.expects == "raises":
        return example.text in answer.raised
    if not answer.returned or example.expects == "runs":
        return answer.returned
    if example.expects == "value" and same(answer.value, example.value):
        return True
    return bool(example.text) and _shows(example.text, answer.text)


def _shows(wanted: str, text: str) -> bool:
    """As doctest compares with ELLIPSIS and NORMALIZE_WHITESPACE."""
    first, *rest = " ".join(wanted.replace("<BLANKLINE>", "").split()).split("...")
    text = " ".join(text.split())
    if not rest or not text.startswith(first):
        return text == first and not rest
    at = len(first)
    for piece in rest[:-1]:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text[at:].endswith(rest[-1])


def _found(example: Example, answer: Answer) -> str:
    printed = answer.returned and answer.text and (example.expects == "text" or answer.value is None)
    return f"showed {show(answer.text.strip())}" if printed else str(answer)


def _wanted(example: Example) -> str:
    wanted = show(example.value) if example.expects == "value" else re.sub(r"\s+", " ", example.text)
    return f", expected {wanted}" if wanted else ""
