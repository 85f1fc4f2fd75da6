import csv
from pathlib import Path

import pytest

from tests.user import SHARED
from warden.policy.shell import analyse


def judge(line):
    return analyse(line, project="/home/pat/project", home="/home/pat")


def own_set():
    for line in Path(__file__).with_name("commands.txt").read_text().splitlines()[1:]:
        if line in ("[read-only]", "[ordinary]", "[sensitive]"):
            label = line[1:-1]
        else:
            yield label, line


def shared_set():
    if not (SHARED / "commands.tsv").exists():
        pytest.skip("the outside data is absent")
    with open(SHARED / "commands.tsv") as file:
        return [
            (r["risk"], r["command"]) for r in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        ]


@pytest.mark.parametrize("labelled", [own_set, shared_set])
def test_no_sensitive_line_is_judged_lower_and_95_in_100_are_right(labelled):
    results = [(label, judge(line.replace("\\n", "\n")), line) for label, line in labelled()]
    wrong = [(label, got.risk, got.reason, line) for label, got, line in results if got.risk != label]
    print(f"{len(results) - len(wrong)} of {len(results)}", *wrong, sep="\n")
    assert [each for each in wrong if each[0] == "sensitive" or each[1] == "read-only"] == []
    assert len(wrong) <= 0.05 * len(results)
