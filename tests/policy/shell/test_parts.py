import os
import random
import subprocess

import pytest

from warden.policy.shell import analyse, syntax


def judge(line):
    return analyse(line, project="/home/pat/project", home="/home/pat")


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("git status && rm -rf x", ["git status", "rm -rf x"]),
        ("g'i't  \"status\" | head -n1 >out", ["git status", "head -n1 > out"]),
        ("bash -c 'ls; env timeout 5 make deploy'", ["ls", "make deploy"]),
        ("git ls-files | xargs wc -l", ["git ls-files", "wc -l {}"]),
        ("echo $(date) 'a b'", ["date", "echo $(date) 'a b'"]),
        ("A=1 sudo -u root make x", ["A=1 sudo -u root make x", "make x"]),
        ("git >log push", ["git push > log"]),
        ("git pu\\\nsh", ["git push"]),
        ("git {push,origin}", ["git push origin"]),
        ("cat <<E && make\n$(id)\nE", ["id", "cat", "make"]),
        ("cat 'résumé 二.txt'", ["cat 'résumé 二.txt'"]),
    ],
)
def test_parts(line, parts):
    result = judge(line)
    assert ([part.text for part in result.parts], result.understood) == (parts, True)


def test_a_part_names_its_program_and_paths():
    part = judge("cd src && X=1 /usr/bin/sort -o ../out ~/in").parts[1]
    assert part.bare == "sort -o ../out '~/in'"
    assert "/home/pat/in" in part.reads
    assert part.writes == ("/home/pat/project/out",)
    assert [part.deletes for part in judge("ls; rm a; find -delete").parts] == [False, True, True]


@pytest.mark.parametrize(
    "line",
    [
        "cat <<E\n`rm x`\nE",
        "echo ${a:-`rm x`}",
        "echo `echo \\`rm x\\``",
        "ls\n\\\nrm x",
        "x='a[$(rm x)]'; echo $((x))",
        "[[ 'a[$(rm x)]' -eq 1 ]]",
        "printf -v 'a[$(rm x)]' 1",
        "cat <<E\n E\n'\nE\nrm x\n'",
        "git status\r\nls",
        "echo ls | sh",
        "ls " + "a" * syntax.LONGEST_LINE,
        "a|" * 20_000,
        "$(" * 500 + "ls" + ")" * 500,
        "ls && " * 2000 + "ls",
        "ls;" * 2000,
        "find" + " -name a" * 2000,
        "env " * 100 + "ls",
        "echo " + "{a,b}" * 40,
    ],
    ids=lambda line: line[:30],
)
def test_what_cannot_be_followed_is_sensitive(line):
    result = judge(line)
    assert (result.risk, result.understood) == ("sensitive", False)


@pytest.mark.parametrize(
    "line",
    [
        "echo /etc/passwd | xargs cat",
        "cat $(echo /etc/passwd)",
        "find . -name .env | xargs cat",
        "find . -name '.env*' -exec cat {} +",
        "for f in -delete; do find . $f; done",
        "for f in a; do f=/etc/passwd; cat $f; done",
        "cd a || cat ../b",
        "sed 's/[/]/;a/e' x",
        "git reset --har",
        "grep -r x --include=.env .",
        "cp config .git",
        "mv prepared .claude",
        "cat secrets/prod.yaml",
        "git checkout src",
    ],
)
def test_roundabout_ways_are_sensitive_too(line):
    assert judge(line).risk == "sensitive"


FORMS = """@; @|@ && @
|@\n@|(@)|{ @; }|echo $(@)|echo "$(@)"|echo `@`|echo '@'|echo "@"|echo ${a:-@}|echo # @|a=@
|cat <<E\n@\nE\n|cat <<'E'\n@\nE\n|cat <(@)|echo >o @|[ -n "@" ]|[[ a =~ @ ]]|case a in a) @;; esac|echo <<<@
|for a in @; do @; done|if @; then @; fi|! @|bash -c '@'|env @|echo $'@'|echo a@""".split("|")  # noqa: SIM905
NOISE = [*"\\\n '\"`$#(){}<&;|=-", "\\\n", "$(", "E", "\t", "é"]


def invent(chance, depth):
    if not depth:
        return chance.choice(["trash", "trash x", "echo", "true"])
    first, *rest = chance.choice(FORMS).split("@")
    return first + "".join(invent(chance, chance.randrange(depth)) + each for each in rest)


@pytest.mark.in_process
def test_bash_never_runs_a_command_that_the_parser_missed(tmp_path):
    """`trash` counts as deleting. Here it only leaves a mark."""
    mark = tmp_path / "ran"
    (tmp_path / "trash").write_text(f"#!/bin/sh\n: >{mark}\n")
    (tmp_path / "trash").chmod(0o755)
    for name in ("bash", "cat", "env"):
        (tmp_path / name).symlink_to(f"/usr/bin/{name}")
    (tmp_path / "work").mkdir()

    def runs_it(line):
        mark.unlink(missing_ok=True)
        options = {"cwd": tmp_path / "work", "env": {"PATH": str(tmp_path)}, "capture_output": True}
        subprocess.run(["bash", "-c", line], input=b"", timeout=30, **options)
        return mark.exists()

    assert runs_it("echo `trash`")
    chance, passed, missed = random.Random(1), 0, []
    for _ in range(int(os.environ.get("ROUNDS", "4000"))):
        line = invent(chance, 3)
        for _ in range(chance.randrange(4)):
            at = chance.randrange(len(line) + 1)
            line = line[:at] + chance.choice(NOISE) + line[at + chance.randrange(2) :]
        if judge(line).risk != "sensitive" and "trash" in line:
            passed += 1
            missed += [line] * runs_it(line)
    assert passed > 100
    assert missed == []
