"""The examples in a docstring or a spec, in doctest's notation and in those that people write in prose."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct

from warden.contract.python.source import NOT_A_LITERAL, expression, literal

LONGEST = 4000  # Characters in one call or one value.
DEEPEST = 20

_STRING = r"""(?:[bBrRuU]{0,2}(?<!\\)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"))"""
_BRACKETS = re.compile(rf"{_STRING}|(?P<open>[(\[{{])|(?P<close>[)\]}}])")
_ATOM = re.compile(rf"{_STRING}|[-+]?\d+(?:_\d+)*(?:\.\d+)?(?:[eE][-+]?\d+)?|(?i:true|false|none|null)\b")
_SPELLINGS = {"true": "True", "false": "False", "none": "None", "null": "None"}
# What may follow a value. "returns 3 items" gives no value.
_END = re.compile(r"[ \t`]*(?:$|[#(|]|[.,;:!](?:\s|$)|(?:because|since|as|and|but|while)\b)", re.MULTILINE)
_WORKING = re.compile(r"[-+*/%() \t\d.]{1,200}==?[ \t]*")  # As in `19 - 5 - 6 = 8`.
_CALL = re.compile(r"(?<![\w.])([^\W\d]\w*)\(")
_GIVES = re.compile(
    r"""[ \t`]{0,80}(?:\n[ \t]{0,80}(?=\#|[-=]+>))?(?:\#[ \t]*)?(?:
        (?:={1,2}>|-{1,2}>|==?|[➞→⇒⟹➔])
        | (?:(?:should|must|will)[ ])?
          (?:(?:returns?|gives?|equals?|be|is|evaluates?[ ]to):?|(?P<raises>raises?[ ](?:an?[ ])?))
    )[ \t`]*""",
    re.VERBOSE | re.IGNORECASE,
)
_EXCEPTION = re.compile(r"[A-Z]\w*(?:Error|Exception)\b")
_INPUT = re.compile(r"\b(?:Input[ \t]*:\s{0,200}|(?P<sentence>For[ \t]+(?=\w+[ \t]*=)))", re.IGNORECASE)
_NAME = re.compile(r"([^\W\d]\w*)[ \t]*[=:][ \t]*")
_BETWEEN = re.compile(r"[ \t]*(?:,|\n|and\b)\s{0,200}")
_OUTPUT = re.compile(r"\s{0,200}Output[ \t]*:\s{0,200}", re.IGNORECASE)
_SHOULD_BE = re.compile(r"[^\n]{0,200}?\b(?:output|result|answer) (?:should be|must be|is)[ \t]+")
_DOCTEST = re.compile(
    r"^[ \t]*>>>[ ]?(?P<code>.*(?:\n[ \t]*\.\.\.(?: .*)?$)*)(?P<want>(?:\n(?![ \t]*(?:>>>|```|$)).*)*)",
    re.MULTILINE,
)


class Example(Struct, frozen=True):
    code: str
    # value: returns `value`. text: shows `text`, as in doctest. raises: raises `text`. runs: does not raise.
    expects: Literal["value", "text", "raises", "runs"]
    value: Any = None
    text: str = ""

    def __str__(self) -> str:
        endings = {
            "value": f" == {self.value!r}",
            "text": f" shows {self.text}",
            "raises": f" raises {self.text}",
        }
        return self.code + endings.get(self.expects, "")


Script = list[Example]  # Run in one process, in order.


def in_module(module: ast.Module) -> list[Script]:
    functions = signatures(module)
    scripts = []
    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            subject = node.name if isinstance(node, ast.FunctionDef) and node in module.body else ""
            scripts += in_text(_docstring(node.body), functions, functions, subject)
    return scripts


def _docstring(body: list[ast.stmt]) -> str:
    """Also one that an import has pushed out of first place, which Python no longer counts."""
    rest = [statement for statement in body if not isinstance(statement, ast.Import | ast.ImportFrom)]
    return ast.get_docstring(ast.Module(rest, [])) or ""


def signatures(module: ast.Module) -> dict[str, list[str]]:
    functions = (node for node in module.body if isinstance(node, ast.FunctionDef))
    return {node.name: [each.arg for each in node.args.posonlyargs + node.args.args] for node in functions}


def in_text(
    text: str, known: Collection[str] | None, functions: Mapping[str, list[str]], subject: str = ""
) -> list[Script]:
    """Prose may call only the `known` names. `subject` is the function of examples that name none."""
    doctests = [example for match in _DOCTEST.finditer(text) for example in _doctest(match, known)]
    shares_state = any(example.expects == "runs" for example in doctests)
    prose = _DOCTEST.sub("", text)
    others = [*_calls(prose, known), *(_inputs(prose, subject, functions.get(subject)) if subject else ())]
    apart = others if shares_state else doctests + others
    return [doctests] * shares_state + [[example] for example in apart]


def normal(code: str) -> str:
    node = expression(code)
    try:
        return ast.unparse(node) if node else code.strip()
    except (RecursionError, ValueError):
        return code.strip()


def _doctest(match: re.Match[str], known: Collection[str] | None) -> list[Example]:
    from textwrap import dedent

    code = re.sub(r"\n[ \t]*\.\.\. ?", "\n", match["code"]).strip()
    want = dedent(match["want"]).strip()
    if not code or re.search(r"doctest:.*\+SKIP", code):
        return []
    node = expression(code)
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq) and want in ("", "True"):
        value = literal(node.comparators[0]) if len(node.ops) == 1 else NOT_A_LITERAL
        if value is not NOT_A_LITERAL:
            return [Example(normal(ast.get_source_segment(code, node.left) or ""), "value", value)]
        want = "True"
    if not want and not isinstance(node, ast.Call) and (inline := list(_calls(code, known))):
        return inline
    if not _is_python(code):
        return []
    if want.startswith("Traceback (most recent call last)"):
        name = re.search(r"^(?:\w+\.)*(\w+)(?::|$)", want, re.MULTILINE)
        return [Example(normal(code), "raises", text=name[1] if name else "Exception")]
    if not want:
        inline = list(_calls(code, known)) if node and "#" in code else []
        return inline or [Example(normal(code), "runs")]
    for candidate in (want, want.partition("\n")[0]):  # Prose often follows with no blank line.
        if "..." not in candidate and (value := literal(expression(candidate))) is not NOT_A_LITERAL:
            return [Example(normal(code), "value", value, want)]
    return [Example(normal(code), "text", text=want)]


def _is_python(code: str) -> bool:
    from warden.contract.python.source import Unparsable, parse

    try:
        return bool(parse(code, "").body)
    except Unparsable:
        return False


def _closing(text: str, start: int) -> int | None:
    """The end of the bracket that opens at `start`."""
    depth = 0
    for match in _BRACKETS.finditer(text, start, start + LONGEST):
        depth += bool(match["open"]) - bool(match["close"])
        if not 0 < depth <= DEEPEST:
            return None if depth else match.end()
    return None


def _literal_at(text: str, start: int) -> tuple[Any, int] | None:
    if text[start : start + 1] in ("(", "[", "{"):
        end = _closing(text, start)
    else:
        end = match.end() if (match := _ATOM.match(text, start, start + LONGEST)) else None
    if end is None:
        return None
    value = literal(expression(_SPELLINGS.get(text[start:end].lower(), text[start:end])))
    return None if value is NOT_A_LITERAL else (value, end)


def _result_at(text: str, start: int) -> tuple[Any, int] | None:
    working = _WORKING.match(text, start)
    found = _literal_at(text, working.end() if working else start)
    return found if found and _END.match(text, found[1]) else None


def _calls(text: str, known: Collection[str] | None) -> Iterator[Example]:
    """`f(1) == 2`, `f(1) ➞ 2`, `f(1) should return 2`, `f(1)  # => 2`, `f(-1) raises ValueError`."""
    done = 0
    for match in _CALL.finditer(text):
        if match.start() < done or (known is not None and match[1] not in known):
            continue
        end = _closing(text, match.end() - 1)
        if end is None or not (gives := _GIVES.match(text, end)):
            continue
        call = expression(text[match.start() : end])
        if not isinstance(call, ast.Call):
            continue
        if any(
            literal(each) is NOT_A_LITERAL for each in (*call.args, *(word.value for word in call.keywords))
        ):
            continue
        done = end
        if gives["raises"]:
            if name := _EXCEPTION.match(text, gives.end()):
                yield Example(ast.unparse(call), "raises", text=name[0])
        elif result := _result_at(text, gives.end()):
            yield Example(ast.unparse(call), "value", result[0])


def _inputs(text: str, subject: str, parameters: list[str] | None) -> Iterator[Example]:
    """`Input: n = 5` above `Output: 1`, and `For n = 5 the output should be 1`."""
    for match in _INPUT.finditer(text):
        arguments, end = _arguments(text, match.end())
        lead = (_SHOULD_BE if match["sentence"] else _OUTPUT).match(text, end)
        if not arguments or not lead or not (result := _result_at(text, lead.end())):
            continue
        by_name = dict(arguments)
        if parameters is not None and set(by_name) == set(parameters[: len(arguments)]):
            arguments = [(name, by_name[name]) for name in parameters[: len(arguments)]]
        yield Example(f"{subject}({', '.join(repr(value) for _, value in arguments)})", "value", result[0])


def _arguments(text: str, at: int) -> tuple[list[tuple[str, Any]], int]:
    arguments: list[tuple[str, Any]] = []
    end = at
    while len(arguments) < 50:
        name = _NAME.match(text, at)
        if (name and name[1].lower() == "output") or not (
            found := _literal_at(text, name.end() if name else at)
        ):
            break
        arguments.append((name[1] if name else "", found[0]))
        end = found[1]
        if not (between := _BETWEEN.match(text, end)):
            break
        at = between.end()
    return arguments, end
