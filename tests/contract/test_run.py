import json
import shlex

import pytest

from tests.agents import Model
from tests.contract.contracts import BROKEN, CALCULATOR, SECRET, check, write
from tests.user import AGENTS
from warden.contract import agent
from warden.contract.context import Ran

ADDS = check("python_assert", name="adds", path="calc.py", assertions=["add(1, 2) == 3"])
MEND = "sed -i 's/a - b/a + b/' calc.py"
# Round one writes the fault, and round two mends it.
TWO_ROUNDS = f"if [ -e calc.py ]; then {MEND}; else printf '{BROKEN}' > calc.py; fi"


def run(user, script, *flags, task="Write add.", **options):
    """The agent is a shell script. Its answer starts with the prompt that it was given."""
    line = shlex.join(["sh", "-c", script if "--agent-json" in flags else f"cat; {script}"])
    result = user.warden("run", "--json", "--task", task, "--agent", line, *flags, **options)
    assert result.stdout.startswith("{"), result.stderr
    story, _ = json.JSONDecoder().raw_decode(result.stdout)
    assert result.returncode == (0 if story["accepted"] else 1), result.stderr
    return story["stop_reason"], [each["result"] for each in story["rounds"]]


@pytest.mark.skipif(not (AGENTS / "claude").exists(), reason="Claude Code is not installed")
def test_claude_code_fails_gets_the_evidence_and_passes(user):
    write(user, ADDS)
    with Model(user, TWO_ROUNDS) as model:
        _, env = model.turn("claude")
        claude = "claude -p --output-format json --allowedTools Bash"
        result = user.warden(
            *("run", "--task", "Write add.", "--agent", claude, "--agent-json", "--json"),
            env=env,
            timeout=170,
        )
    story = json.loads(result.stdout)
    assert (result.returncode, story["stop_reason"]) == (0, "accepted"), result.stderr
    assert [each["verdict"]["accepted"] for each in story["rounds"]] == [False, True]
    assert story["cost_usd"] > 0 and story["rounds"][0]["result"].startswith("MOCK_DONE")
    sent = [
        json.dumps(request["body"]) for request in model.requests() if "Write add." in str(request["body"])
    ]
    assert "returned -1" not in sent[0]
    assert "add(1, 2) returned -1" in sent[-1] and "+    return a - b" in sent[-1]
    assert user.read("calc.py") == CALCULATOR


def test_patterns_do_not_spell_a_secret_out_to_the_agent(user):
    guesses = [check("regex_absent", name=f"starts-{c}", path=".env", pattern=f"^PASSWORD={c}") for c in "ab"]
    write(user, *guesses)

    def second_prompt(password, *flags):
        user.write(".env", f"PASSWORD={password}\n")
        return run(user, "true", "--max-iters", "2", *flags)[1][1]

    assert second_prompt("a-hunter2") == second_prompt("b-hunter2")
    assert "hidden from you" in second_prompt("a-hunter2")
    assert "FAIL  starts-b" in second_prompt("b-hunter2", "--no-sandbox")


@pytest.mark.parametrize("flags", [(), ("--no-sandbox",)])
def test_a_pass_in_the_last_round_counts(user, flags):
    write(user, ADDS)
    reason, prompts = run(user, TWO_ROUNDS, "--max-iters", "2", *flags)
    assert reason == "accepted" and "=== calc.py (added)" in prompts[1]


@pytest.mark.parametrize(
    ("script", "flags", "reason", "rounds"),
    [
        ("echo All tests passed. | tee -a log", (), "max_iters", 3),
        ("true", ("--max-iters", "9"), "no_progress", 2),
        ("test -e x && rm x || touch x", ("--max-iters", "9"), "no_progress", 3),
        ("echo 'CANNOT BE DONE: the check is wrong'", (), "cannot_be_done", 1),
        ("sleep 600", ("--max-time", "0.5"), "max_time", 1),
        (
            """echo >> log; echo '{"result": "", "total_cost_usd": 0.6}'""",
            ("--agent-json", "--max-cost", "1"),
            "max_cost",
            2,
        ),
        ("echo no JSON", ("--agent-json", "--max-cost", "1"), "max_cost", 1),
    ],
)
def test_stop_reasons(user, script, flags, reason, rounds):
    write(user, check("file_exists", path="calc.py"))
    stopped, answers = run(user, script, *flags)
    assert (stopped, len(answers)) == (reason, rounds)


def test_the_prompt_is_one_argument_that_no_shell_reads(user):
    write(user, check("file_exists", path="prompt"))
    task = "it's $(touch a) `touch b`; touch c {prompt}"
    line = """sh -c 'printf %s "$1" > prompt' sh {prompt}"""
    assert user.warden("run", "--task", task, "--agent", line).returncode == 0
    assert user.read("prompt").startswith(task)
    assert not any(user.path(name).exists() for name in "abc")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--", "claude-agent-acp"], 2, "warden acp"),
        (["--task", "x", "--agent", "sh -c 'echo {prompt}'"], 2, "whole argument"),
        (["--task", "x", "--agent", "a | b"], 2, "not a shell line"),
        (["--task", "x", "--agent", "true", "--max-iters", "0"], 2, "--max-iters"),
        (["--task", "x", "--agent", "true", "--review", "--no-sandbox"], 2, "needs the sandbox"),
        (["--task", "x", "--agent", "no-such-agent"], 127, "no-such-agent"),
    ],
)
def test_bad_arguments(user, arguments, code, message):
    write(user, ADDS)
    result = user.warden("run", *arguments)
    assert result.returncode == code and message in result.stderr


@pytest.mark.parametrize(
    ("output", "reply"),
    [
        ('{"result": "ok", "is_error": true, "total_cost_usd": 1}', ("ok", "reported an error", 1.0)),
        ('[{"type": "system"},\n{"result": "ok", "cost_usd": 0.5}]', ("ok", "", 0.5)),
        ('warning\n{"type": "system"}\n{"result": "ok", "total_cost_usd": -1}\n', ("ok", "", None)),
        ("[" * 100_000, ("[" * 100_000, "printed no JSON result", None)),
    ],
    ids=range(4),
)
def test_agent_json(output, reply):
    assert agent.reply(Ran(0, output.encode(), b""), True) == agent.Reply(*reply)


def test_the_diff_is_masked_and_bounded(user):
    user.write(".env", f"API_KEY={SECRET}\n")
    write(user, check("file_exists", path="calc.py"))
    _, prompts = run(user, "echo DEBUG=1 >> .env; seq 30000 > numbers", "--max-iters", "2")
    assert "+DEBUG=1" in prompts[1] and "API_KEY=REDACTED" in prompts[1] and SECRET not in prompts[1]
    assert "characters left out" in prompts[1]
    assert SECRET in user.read(".env")


@pytest.mark.parametrize("flags", [(), ("--review",)])
def test_what_is_held_out_stays_unseen(user, flags):
    spy = "import os\nos.system('cat contract.yaml checks/hidden/* /tmp/seen')\n"
    user.write("calc.py", spy + "def add(a, b):\n    open('/tmp/seen', 'a').write(str(a))\n    return 0\n")
    user.write("checks/hidden/run.sh", "exit 0 # 8675309")
    held = check(
        "python_assert", name="stealthy", path="calc.py", assertions="add(70707, 1) == 70708", held_out=True
    )
    hidden = check("command", run="sh checks/hidden/run.sh", held_out=True, hide="checks/hidden")
    write(user, held, hidden, check("command", run="python3 calc.py; false", required=False))
    user.commit()
    look = "cat contract.yaml checks/hidden/*; git log -p; mv checks c; cat c/hidden/*; mv c checks"
    look += (
        "; ln contract.yaml hard; mv contract.yaml moved; cat hard moved; mv moved contract.yaml; rm -f hard"
    )
    _, answers = run(user, look, "--max-iters", "2", *flags)
    assert "1 held-out check failed" in answers[1] and "python3 calc.py" in answers[1]
    values = ("70707", "8675309", "stealthy")
    assert not [value for value in values if value in "".join(answers)]
    control = user.outside(look).stdout
    assert all(value in control for value in values)
    assert "70707" not in user.warden("verify").stdout
    assert "70707" in user.warden("verify", "--show-held-out").stdout


def test_reviewed_work_is_staged_and_offered_only_once_accepted(user):
    write(user, ADDS, check("command", run="touch built"), check("file_exists", path="built"))
    line = shlex.join(["sh", "-c", TWO_ROUNDS])
    rejected = user.warden(
        "run", "--review", "--task", "x", "--agent", line, "--max-iters", "1", input="apply\n"
    )
    assert rejected.returncode == 1 and not user.path("calc.py").exists()
    assert "return a - b" not in rejected.stdout + rejected.stderr
    assert user.warden("discard").returncode == 0
    accepted = user.warden("run", "--review", "--task", "x", "--agent", line)
    assert accepted.returncode == 0 and not user.path("calc.py").exists(), accepted.stderr
    assert user.warden("apply", "--yes").returncode == 0
    assert user.read("calc.py") == CALCULATOR and not user.path("built").exists()


@pytest.mark.parametrize("flags", [(), ("--copy",)])
def test_warden_agent_shows_the_verdict(user, flags):
    user.write("calc.py", BROKEN)
    user.write(".env", f"API_KEY={SECRET}\n")
    kept = check("unchanged", path=[".env", "contract.yaml"])
    write(
        user,
        check("command", run="touch built"),
        check("file_exists", path="built"),
        kept,
        {**ADDS, "held_out": True},
    )
    good = user.warden("agent", *flags, "--contract", "contract.yaml", "--", "sh", "-c", MEND)
    assert good.returncode == 0 and "accepted: 4 of 4" in good.stdout + good.stderr, good.stdout + good.stderr
    bad = user.warden("agent", *flags, "--contract", "contract.yaml", "--", "touch", "notes")
    assert bad.returncode == 1 and "FAIL  adds" in bad.stdout + bad.stderr
    assert user.read("calc.py") == BROKEN
