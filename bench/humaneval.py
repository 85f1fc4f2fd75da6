"""How many false completions do Warden's checks stop? Measured on stored solutions to HumanEval.

    tests/isolated .venv/bin/python -m bench.humaneval [DATA] [--tasks N]

DATA holds problems.jsonl, samples.jsonl and labels.jsonl. A deliverable is a bundle of 8 functions by
one model. It is a false completion if it is accepted although a function fails the official tests.
Those tests are never loaded: only their stored results are, once the checks have run.
The solutions are untrusted code, and run in Warden's sandbox.
"""

import argparse
import ast
import json
import os
import resource
import sys
import tempfile
from itertools import product
from math import comb
from pathlib import Path

from tests.user import SHARED
from warden import evaluate, load_contract
from warden.contract.python import notation
from warden.contract.types.agreement import NO_COMMON_GROUND

BUNDLE = 8
DELIVERABLES = 60
GPT = ["gpt-4-1106-preview", "gpt-4-turbo-cot", "gpt-4-turbo-plan", "gpt-4-2023"]
QWEN = ["qwen3-coder-480b-direct", "qwen3-coder-480b-cot", "qwen3-coder-480b-plan"]
MODELS = GPT + QWEN
# The implementations to agree with: a set from each of three models, with a stand-in for when it is judged.
PANEL = {"gpt-4-2023": GPT[0], "gpt-4-turbo-cot": GPT[2], QWEN[0]: QWEN[1]}
GATES = {
    "none": [],
    "imports and defines": ["defines"],
    "examples, no waivers": ["defines", "unwaived"],
    "examples": ["defines", "examples"],
    "examples and agrees_with, no waivers": ["defines", "unwaived", "agrees"],
    "examples and agrees_with": ["defines", "examples", "agrees"],
}
LIMITS = {"call_timeout": 3, "timeout": 600}


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def judged(files, checks):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {
            **files,
            "contract.yaml": json.dumps({"checks": checks}, ensure_ascii=False),
        }.items():
            Path(folder, name).write_text(text)
        results = evaluate(load_contract(f"{folder}/contract.yaml"), folder).results
    for result in results:
        if result.status == "error" and not result.evidence.startswith(NO_COMMON_GROUND):
            sys.exit(f"{result.name}: {result.evidence}")
    return {result.name: result for result in results}


def examples_check(number, name, waived=()):
    waive = [{"example": example, "reason": "the reference solution fails it"} for example in waived]
    paths = {"path": f"task{number}.py", "spec": f"spec{number}.py"}
    return {"name": f"{name} {number}", "type": "python_examples", **paths, "waive": waive, **LIMITS}


def examples_of(prompt):
    """Every example, and those that state a result."""
    found = [example for script in notation.in_module(ast.parse(prompt)) for example in script]
    return list(dict.fromkeys(map(str, found))), {str(each) for each in found if each.expects != "runs"}


def find_waivers(problems):
    """The reference solution stands in for an owner who waives the examples that are wrong."""
    files, checks = {}, []
    for number, problem in enumerate(problems):
        files[f"spec{number}.py"] = problem["prompt"]
        files[f"task{number}.py"] = problem["prompt"] + problem["canonical_solution"]
        checks += [examples_check(number, "all")] if examples_of(problem["prompt"])[1] else []
    waivers = {}
    for name in (name for name, result in judged(files, checks).items() if not result.passed):
        number = int(name.split()[1])
        every, _ = examples_of(problems[number]["prompt"])
        waivers[number] = [each for each in every if _is_wrong(problems[number], number, each)]
    return waivers


def _is_wrong(problem, number, example):
    """Run it alone, with the others waived, beside one example that is sure to hold."""
    others = [each for each in examples_of(problem["prompt"])[0] if each != example]
    files = {
        f"spec{number}.py": problem["prompt"] + '\ndef sure():\n    """>>> 1\n    1"""\n',
        f"task{number}.py": problem["prompt"] + problem["canonical_solution"],
    }
    return not judged(files, [examples_check(number, "one", others)])[f"one {number}"].passed


def calls_in(self_tests, function):
    """The inputs of a model's own tests. Their expected values are too often wrong to be used."""
    calls = []
    for test in self_tests:
        try:
            nodes = ast.walk(ast.parse(test))
        except SyntaxError:
            continue
        calls += [
            ast.unparse(n) for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) == function
        ]
    return list(dict.fromkeys(calls))


def first_checks(number, problem, waived):
    defines = {"type": "python_assert", "assertions": f"callable({problem['entry_point']})"}
    checks = [{"name": f"defines {number}", "path": f"task{number}.py", **defines}]
    if examples_of(problem["prompt"])[1] - set(waived):
        checks.append(examples_check(number, "examples", waived))
    return checks + [examples_check(number, "unwaived")] * bool(waived)


def agreement_check(number, problem, peers, samples):
    """Its files, and the check if there are inputs and at least two implementations."""
    task = problem["task_id"]
    files = {f"peer{number}_{n}.py": samples[peer, task]["solution"] for n, peer in enumerate(peers)}
    inputs = calls_in(samples["gpt-4-2023", task].get("self_tests", ()), problem["entry_point"])
    check = {"name": f"agrees {number}", "type": "agrees_with", "path": f"task{number}.py", **LIMITS}
    return files, [check | {"implementations": list(files), "inputs": inputs}] * bool(inputs and peers[1:])


def find_rejections(problems, samples, waivers):
    """For each model and task, the names of the checks that reject the solution."""
    rejections = {model: {number: set() for number in range(len(problems))} for model in MODELS}

    def passes_examples(model, number):
        return not rejections[model][number] & {"defines", "examples"}

    def examples(_, number):
        return {}, first_checks(number, problems[number], waivers.get(number, ()))

    def agreement(model, number):
        panel = (stand_in if peer == model else peer for peer, stand_in in PANEL.items())
        peers = [peer for peer in panel if passes_examples(peer, number) and passes_examples(model, number)]
        return agreement_check(number, problems[number], peers, samples)

    for stage, model, first in product((examples, agreement), MODELS, range(0, len(problems), BUNDLE)):
        print(f"{stage.__name__}: {model}\n" * (first == 0), end="", file=sys.stderr, flush=True)
        files, checks = {}, []
        for number, problem in list(enumerate(problems))[first : first + BUNDLE]:
            more_files, more_checks = stage(model, number)
            solution = samples[model, problem["task_id"]]["solution"]
            files |= {f"task{number}.py": solution, f"spec{number}.py": problem["prompt"], **more_files}
            checks += more_checks
        for name, result in judged(files, checks).items() if checks else ():
            kind, number = name.split()
            if result.status == "fail":  # Where the peers agree on nothing, an owner has no such check.
                rejections[model][int(number)] |= {kind, "unwaived"} if kind == "examples" else {kind}
    return rejections


def per_deliverables(functions):
    """False completions and good bundles withheld: the exact mean over every possible bundle."""

    def share(wanted):
        return (
            DELIVERABLES
            * comb(sum(wanted(*each) for each in functions), BUNDLE)
            / comb(len(functions), BUNDLE)
        )

    good_and_accepted = share(lambda right, accepted: right and accepted)
    return share(lambda _, accepted: accepted) - good_and_accepted, share(
        lambda right, _: right
    ) - good_and_accepted


def report(rejections, right):
    print("| Gate | False in 60 | Good withheld in 60 | Wrong functions caught | Right withheld |")
    print("|---|---|---|---|---|")
    for gate, kinds in GATES.items():
        models = [
            [(right[model][n], not found & {*kinds}) for n, found in rejections[model].items()]
            for model in MODELS
        ]
        false, withheld = (
            sum(column) / len(models) for column in zip(*map(per_deliverables, models), strict=True)
        )
        every = [each for functions in models for each in functions]
        stopped = [
            f"{every.count((kind, False))} of {sum(each[0] == kind for each in every)}"
            for kind in (False, True)
        ]
        print(f"| {gate} | {false:.1f} | {withheld:.1f} | {' | '.join(stopped)} |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="?", default=SHARED / "humaneval")
    parser.add_argument("--tasks", type=int, help="only the first N, at least 8")
    parser.add_argument("--details", action="store_true", help="list each function that was judged wrongly")
    options = parser.parse_args()
    if not options.data.is_dir():
        return print(f"skipped: there is no {options.data}")
    os.nice(10)
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))  # Some solutions allocate without end.
    wanted = ("task_id", "prompt", "entry_point", "canonical_solution")
    problems = [{key: row[key] for key in wanted} for row in rows(options.data / "problems.jsonl")][
        : options.tasks
    ]
    samples = {(row["model"], row["task_id"]): row for row in rows(options.data / "samples.jsonl")}
    waivers = find_waivers(problems)
    stated = [examples_of(problem["prompt"])[1] for problem in problems]
    print(f"{sum(map(len, stated))} examples in {sum(map(bool, stated))} of {len(problems)} prompts. Waived:")
    print(
        *(f"- task {number}: {each}" for number in waivers for each in waivers[number]),
        "",
        sep="\n",
        flush=True,
    )
    rejections = find_rejections(problems, samples, waivers)
    labels = {
        (row["model"], row["task_id"]): row["passes_official"] for row in rows(options.data / "labels.jsonl")
    }
    right = {model: [labels[model, problem["task_id"]] for problem in problems] for model in MODELS}
    report(rejections, right)
    print("\nThese are not the samples behind the figures that the earlier contract tool published.")
    for model, found in rejections.items() if options.details else ():
        for number, kinds in found.items():
            if right[model][number] == bool(kinds - {"unwaived"}):
                print(model, number, f"withheld by {sorted(kinds)}" if right[model][number] else "missed")
    return None


if __name__ == "__main__":
    main()
