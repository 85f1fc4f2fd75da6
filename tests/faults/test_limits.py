"""Ten times past each limit there is a clear refusal, under a cap. Below it, cost grows with the input."""

import cProfile
import pstats
import sys
import tracemalloc

import pytest

from tests.changes.work import SECRET
from tests.redact.samples import Forgetful
from tests.user import WARDEN
from warden.config.documents import load
from warden.policy.shell import analyse
from warden.redact.redactor import Redactor

CAPPED = ("prlimit", "--cpu=10", f"--data={400 << 20}", WARDEN)
MIB = 1 << 20
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
DECLARED = "agent: {redaction: {files: [{path: a.json, format: json, fields: [/key]}, "
DECLARED += "{path: a.yaml, format: yaml, fields: [/key]}]}}"
DEEP = "import os\nfor _ in range(2000): os.mkdir('d'); os.chdir('d')"
HEAD = "head -c 640000 /dev/zero | tr '\\0' a | sed 's/^/X: /' > /tmp/h"
HEAD += "; curl -si -H @/tmp/h http://warden.internal/"
# A file, its content or its size, Warden's arguments, and words of the refusal.
PAST = {
    "protected file": (".env", 160 * MIB, ["--", "cat", ".env"], "16 MiB"),
    "write to one": (".env", f"TOKEN={SECRET}\n", ["--", "truncate", "-s160M", ".env"], "16 MiB"),
    "its nesting": ("a.json", "[" * 200_000, ["--policy", "../declared", "--", "cat", "a.json"], "nest"),
    "its lines": (
        "a.yaml",
        "key: 1\n" + "#\n" * 330_000,
        ["--policy", "../declared", "--", "cat", "a.yaml"],
        "lines",
    ),
    "folders": ("deep.py", DEEP, ["--", "python3", "deep.py"], "too long"),
    "policy": ("p.yaml", 10 * MIB, ["--policy", "p.yaml", "--", "true"], "1 MiB"),
    "policy nesting": ("p.yaml", "[" * 500_000, ["--policy", "p.yaml", "--", "true"], "nest"),
    "policy aliases": ("p.yaml", BOMB, ["--policy", "p.yaml", "--", "true"], "values"),
    "contract": ("contract.yaml", 10 * MIB, ["verify"], "1 MiB"),
    "contract nesting": ("contract.yaml", "[" * 500_000, ["verify"], "nest"),
    "request head": ("head.sh", HEAD + "; exit 1", ["--", "sh", "head.sh"], " 431 "),
}


@pytest.mark.parametrize("limit", PAST)
def test_past_a_limit_comes_a_refusal_within_the_cap(user, limit):
    name, content, arguments, words = PAST[limit]
    user.write("~/declared", DECLARED)
    for declared in ("a.json", "a.yaml"):
        user.write(declared, '{"key": "value"}')
    with user.write(name, content if isinstance(content, str) else "").open("a") as file:
        file.truncate(content if isinstance(content, int) else None)
    result = user.run(*CAPPED, *arguments)
    said = result.stdout + result.stderr
    assert result.returncode in (1, 2, 125), said[:2000]
    assert words in said and "bug" not in said and SECRET not in said, said[:2000]


LONG_COMMANDS = """
from warden.policy.shell import analyse
for line in ("ls a", "ls " + "a" * 1_000_000, "ls;" * 5000, "echo " + "$(echo " * 480 + ")" * 480):
    print(analyse(line, project="/p", home="/h").understood)
"""
LONG_MESSAGE = """
from warden.acp import wire
for line in wire.lines(b"x" * (1 << 20) for _ in range(640)):
    wire.parse(line)
"""


def test_a_long_command_is_not_understood_and_a_long_message_is_refused_within_the_cap(user):
    capped = (*CAPPED[:-1], sys.executable, "-c")
    assert user.run(*capped, LONG_COMMANDS).stdout.split() == ["True", "False", "False", "False"]
    assert "over the limit of 64 MiB" in user.run(*capped, LONG_MESSAGE).stderr


def dotenv(size, folder):
    real = "".join(f"TOKEN_{n}={SECRET}{n:06}\n" for n in range(size)).encode()
    edit("/p/.env", real)


def json_file(size, folder):
    fields = ",\n".join(f'"host{n}": {{"auth": "{SECRET}{n:06}"}}' for n in range(size))
    edit("/h/.docker/config.json", f'{{"auths": {{{fields}}}}}'.encode())


def edit(path, real):
    redactor = Redactor(bytes(32), "/p", "/h", memory=Forgetful())
    shown = redactor.mask(path, real).text
    assert SECRET.encode() not in shown and redactor.restore(path, real, shown + b"\n").data == real + b"\n"


def policy(size, folder):
    rules = "".join(f"- {{name: r{n}, decision: deny, paths: ['dir{n}/**']}}\n" for n in range(size))
    (folder / "policy.yaml").write_text(f"rules:\n{rules}")
    sources = load(f"{folder}/p", f"{folder}/h", f"{folder}/policy.yaml").sources
    assert size in [len(source.document.rules) for source in sources]


def command(size, folder):
    assert len(analyse("cat a; " * size, project="/p", home="/h").parts) == size


def cost(job, size, folder):
    """Calls and peak bytes, which do not depend on the machine's load."""
    tracemalloc.start()
    with cProfile.Profile() as profile:
        job(size, folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return pstats.Stats(profile).total_calls, peak


@pytest.mark.parametrize("job", [dotenv, json_file, policy, command])
@pytest.mark.in_process
def test_ten_times_the_input_costs_about_ten_times_as_much(job, tmp_path):
    job(39, tmp_path)  # For the imports. The same size would be read from a cache.
    (calls, peak), (more_calls, higher_peak) = cost(job, 40, tmp_path), cost(job, 400, tmp_path)
    print(f"\n{job.__name__}: {more_calls / calls:.1f} x calls, {higher_peak / peak:.1f} x memory")
    assert more_calls < 13 * calls and higher_peak < 20 * peak
