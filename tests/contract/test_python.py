import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.contract.contracts import BROKEN, CALCULATOR, SECRET, check, judged, statuses, verify, write
from warden.contract.python import calls, notation, probe


def examples(text):
    functions = {"f": ["a", "b"]}
    return [
        str(example) for script in notation.in_text(text, functions, functions, "f") for example in script
    ]


@pytest.mark.parametrize(
    "text",
    [
        ">>> f(1, 'x')\n[2]",
        ">>> f(1,\n...   'x')  # why\n[2]\nProse goes on.",
        ">>> f(1, 'x') == [2]",
        ">>> f(1, 'x') == [2]\nTrue",
        ">>> f(1, 'x')  # => [2]",
        *(
            f'* f(1, "x") {arrow} [2]'
            for arrow in ("==", "=", "=>", "==>", "->", "➞", "→", "# returns", "# =>")
        ),
        "f(1, 'x') should return [2].",
        "`f(1, 'x')` returns `[2]`, because it does",
        "f(\n  1,\n  'x') == [\n 2]  # why",
        "Input: b = 'x', a = 1\nOutput: [2]",
        "Input:\n  a : 1\n  b : 'x'\nOutput: [2]",
        "For a = 1, b = 'x' the output should be [2]",
    ],
)
def test_notations(text):
    assert examples(text) == ["f(1, 'x') == [2]"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("f(')') => true", ["f(')') == True"]),
        ("f(19) -> 19 - 5 - 6 = 8", ["f(19) == 8"]),
        ("f(-1) raises ValueError", ["f(-1) raises ValueError"]),
        (">>> f(0)\nTraceback (most recent call last):\n  ...\nx.Bad: no", ["f(0) raises Bad"]),
        ("f(1) returns 3 items; f(a) -> 2; f(1) -> int; g(1) == 2; x.f(1) == 2; f(1) = 2 * n", []),
        (">>> f(1)  # doctest: +SKIP\n2", []),
    ],
)
def test_what_is_and_is_not_an_example(text, found):
    assert examples(text) == found


PIECES = [
    ">>> ",
    "... ",
    "f(",
    *"()[]{}'\"\n\\\0#,=1 ",
    "==",
    "->",
    "Input:",
    "Output:",
    "For a =",
    "True",
    "\ud800",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_can_be_read(text):
    assert all(
        ast.parse(example.code) for script in notation.in_text(text, None, {}, "f") for example in script
    )


ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.binary(max_size=3)


@given(
    st.recursive(
        ATOMS, lambda x: st.lists(x) | st.tuples(x) | st.dictionaries(st.integers(), x), max_leaves=6
    )
)
def test_plain_data_crosses_unchanged(value):
    assert repr(calls._value(probe.plain(value))) == repr(value)


MODULE = '''
import decimal

def half(x):
    """half(0.1 + 0.2) is no example. half(3) -> 1.5, and half('a') raises TypeError.

    >>> half(0.1 + 0.2)
    0.15
    >>> half(decimal.Decimal(1))
    Decimal('0...')
    >>> print(half(4))
    2.0
    """
    print(end="")
    return x / 2

class Stack(list):
    """
    >>> s = Stack()
    >>> s.append({"b": 1, "a": 2})
    >>> s
    [{'a': 2, 'b': 1}]
    """

if __name__ == "__main__":
    raise SystemExit(1)
'''


def test_examples_are_compared_by_value(user):
    user.write("src/pack/__init__.py", "")
    user.write("src/pack/m.py", "from . import __name__ as _\n" + MODULE)
    user.write("wrong.py", MODULE.replace("x / 2", "x // 2"))
    user.write("none.py", CALCULATOR)
    paths = ("src/**/*.py", "wrong.py", "none.py", "gone.py")
    good, wrong, none, gone = judged(user, *(check("python_examples", path=path) for path in paths))
    assert good == ("pass", "6 examples held")
    assert wrong[0] == "fail" and "wrong.py: half(3) returned 1, expected 1.5" in wrong[1]
    assert none == ("error", "there is no example in none.py") and gone[0] == "fail"


def test_a_spec_and_waivers(user):
    user.write("calc.py", CALCULATOR)
    user.write(
        "SPEC.md", "- `add(1, 2)` → `3`\r\n- add(2,2) => 5\r\n\r\n```\r\n>>> add(0, 0)\r\n0\r\n```\r\n"
    )
    spec = check("python_examples", path="calc.py", spec="SPEC.md")
    plain, waived = judged(user, spec, {**spec, "waive": [{"example": "add(2,2)", "reason": "a typo"}]})
    assert plain == ("fail", "calc.py: add(2, 2) returned 4, expected 5")
    assert waived == ("pass", "2 examples held\nwaived: add(2, 2) == 5")


def test_a_deleted_example_still_binds(user):
    user.write("calc.py", 'def add(a, b):\n    import os\n    "add(1, 2) == 3"\n')
    user.commit()
    user.write("calc.py", 'def add(a, b):\n    "add(0, 0) == 0"\n    return 0\n')
    assert judged(user, check("python_examples", path="calc.py")) == [
        ("fail", "calc.py: add(1, 2) returned 0, expected 3")
    ]


@pytest.mark.parametrize(
    ("source", "evidence"),
    [
        (BROKEN, "add(1, 2) returned -1"),
        ("import nothing", "importing calc.py raised ModuleNotFoundError"),
        ("raise SystemExit(0)", "importing calc.py raised SystemExit"),
        ("import os; os._exit(0)", "importing calc.py did not finish (exit code 0)"),
        ("import os\ndef add(a, b): os._exit(0)", "gave no answer"),
        ("def add(a, b):\n  while True: pass", "ran out of time"),
        ("def add(a, b):\n  x = []\n  x.append(x)\n  return x", "RecursionError"),
        ("def add(a, b): return 10 ** 9999", "thousands of digits"),
        ("import os\ndef add(a, b): os.write(3, b'[0, [{\"value\": [1]}]]\\n[0, []]\\n[')", "returned None"),
    ],
)
def test_code_that_does_not_answer_fails(user, source, evidence):
    user.write("calc.py", source)
    [(status, found)] = judged(
        user, check("python_assert", path="calc.py", assertions="add(1, 2) == 3", call_timeout=0.2)
    )
    assert status == "fail" and evidence in found


def test_forms_of_assertion(user):
    user.write("calc.py", CALCULATOR)
    true = [
        "assert add(1, 2) == 3, 'why'",
        "3 == add(1, 2) and add(1, 1) < 3",
        "callable(add)",
        "add is not None",
    ]
    true += [
        "x = add(1, 2)\nassert x in (3, 4)",
        "add(1, 2) == add(2, 1)",
        "for i in (1, 2): assert add(i, 0) == i",
    ]
    true += ["import collections, decimal\nadd(collections.UserList([decimal.Decimal(1)]), [2]) == [1, 2]"]
    false = ["add(1, 1) == 2 and add(1, 1) == 3", "not add(1, 1)", "add([1], []) == (1,)", "add(1, 1) < 'a'"]
    false += ["for i in (1, 2): assert add(i, i) == 2", "add(1, 2) == add(2, 2)", "range(1) == [0]"]
    holds, fails = judged(
        user, *(check("python_assert", path="calc.py", assertions=each) for each in (true, false))
    )
    assert holds == ("pass", "8 assertions held")
    assert len(fails[1].splitlines()) == len(false)


def test_agreement_binds_only_where_the_others_agree(user):
    user.write("others/a.py", CALCULATOR)
    user.write("others/b.py", "def add(a, b):\n    return abs(a) + b\n")
    user.write("calc.py", "def add(a, b):\n    return 3\n")
    user.commit()
    user.write("others/a.py", "def add(a, b):\n    return 3\n")
    agrees = check("agrees_with", path="calc.py", implementations="others/*.py", symbol="add")
    inputs = (["add(1, 2)", [-1, 1]], [[2, 2]], ["add(-1, 1)", "add()"])
    results = judged(user, *({**agrees, "inputs": each} for each in inputs))
    assert statuses(results) == ["pass", "fail", "error"]
    assert results[0][1].startswith("agrees on 1 of 2 inputs")
    assert results[1][1] == "calc.py: add(2, 2) returned 3, the others return 4"


def test_no_secret_reaches_the_code_through_a_checks_own_files(user):
    user.write(".env", f'API_KEY="{SECRET}"\n')
    user.write("calc.py", f'def size(text):\n    "size({SECRET!r}) == 1"\n')
    user.write("tell", "#!/bin/sh\ncat >&2\n").chmod(0o755)
    agrees = check("agrees_with", implementations=".env", inputs=["1"])
    write(
        user,
        *({**each, "path": "calc.py", "python": "./tell"} for each in (agrees, check("python_examples"))),
    )
    assert ["REDACTED" in found and SECRET not in found for _, found in verify(user)] == [True, True]
    assert [SECRET in found for _, found in verify(user, "--no-sandbox")] == [True, True]


@pytest.mark.parametrize("piece", ["f(", "f(\n", "f('\\'\\'", "Input: [", "For a = 1 ", " "])
def test_a_long_hostile_text_is_read_to_its_end(piece):
    assert examples(piece * 10_000 + "\n\nf(1) == 2") == ["f(1) == 2"]
