import json
import sys
from xml.etree import ElementTree

import pytest

from tests.contract.contracts import check, judged, statuses, verify, write
from warden import ContractError, checks, evaluate, load_contract
from warden.contract import registry

GOOD = "name: task\nchecks:\n  - name: readme\n    type: file_exists\n    path: README.md\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: `checks` is missing"),
        ("checks: []", "1: the contract has no checks"),
        pytest.param(GOOD + "  - {type: file_absent, path: x}\n" * 500, "more than 500", id="many"),
        ("checks: [", "not valid YAML"),
        (
            GOOD.replace("file_exists", "file_exist"),
            "4: unknown type `file_exist` did you mean `file_exists`",
        ),
        (GOOD.replace("path", "pth"), "5: unknown key `pth` did you mean `path`"),
        (GOOD.replace("    path: README.md\n", ""), "3: `path` is missing"),
        (GOOD.replace("    type: file_exists\n", ""), "3: `type` is missing"),
        (GOOD.replace("README.md", "../x"), "5: `path`: ../x is not a path inside"),
        (GOOD.replace("README.md", "/etc/passwd"), "not a path inside"),
        (GOOD.replace("README.md", "src\\a.py"), "write paths with /"),
        (GOOD + "    required: perhaps\n", "6: `required`"),
        (GOOD + "    needs: [later]\n", "6: `needs`: no earlier check"),
        (GOOD + "    hide: x\n", "6: `hide`: only a check with `held_out"),
        (GOOD + "  - {name: readme, type: file_absent, path: x}\n", "6: `name`: two checks"),
        (GOOD + "  - {type: regex_absent, path: x, pattern: '('}\n", "6: `pattern`: not a regular"),
        (GOOD + "  - {type: command, run: x, timeout: 0}\n", "6: `timeout`"),
        (
            GOOD + "  - {type: python_assert, path: x, assertions: ['f(']}\n",
            "6: `assertions`: `f(` is not valid",
        ),
        (GOOD + "  - {type: python_assert, path: x, assertions: ['x = 1']}\n", "asserts nothing"),
        (GOOD + "  - {type: python_examples, path: x, waive: [{example: f(1)}]}\n", "`reason` is missing"),
        (GOOD + "  - {type: llm_judge, file: x, prompt: y, command: sh}\n", "unknown key `command`"),
    ],
)
def test_a_bad_contract_gives_line_and_cause(user, text, message):
    with pytest.raises(ContractError) as error:
        load_contract(user.write("contract.yaml", text))
    assert message in f"{error.value.message} {error.value.hint}"


def test_exit_codes(user):
    assert (missing := user.warden("verify")).returncode == 2
    assert "warden init" in missing.stderr
    user.write("contract.yaml", GOOD.replace("path", "pth"))
    assert (bad := user.warden("verify")).returncode == 2
    assert "contract.yaml:5" in bad.stderr
    user.write("contract.yaml", GOOD)
    assert (rejected := user.warden("verify")).returncode == 1
    assert (
        rejected.stdout
        == "FAIL  readme\n      README.md does not exist\nrejected: 0 of 1 check passed (task)\n"
    )
    user.write("README.md", "")
    assert user.warden("verify", "-d", "project", cwd=user.home).returncode == 0
    assert user.warden("verify", "-c", "contract.yaml", "-d", "nowhere").returncode == 2
    user.write("contract.yaml", GOOD + "    held_out: true\n    hide: misspelt\n")
    assert user.warden("verify").returncode == 2


def test_a_contract_as_windows_saves_it(user):
    saved = load_contract(user.write("a.yaml", b"\xef\xbb\xbf" + GOOD.replace("\n", "\r\n").encode()))
    assert saved.checks == load_contract(user.write("b.yaml", GOOD)).checks


def test_a_command_that_yaml_would_read_as_a_boolean_stays_text(user):
    text = "checks:\n- {type: command, run: true}\n- {type: command, run: [sleep, 0]}\n"
    text += "- {type: file_absent, path: 1.10}"
    first, second, third = load_contract(user.write("contract.yaml", text)).checks
    assert (first.run, second.run, third.path) == ("true", ["sleep", "0"], "1.10")


def test_the_score_never_decides(user):
    present, absent = check("file_absent", path="x"), check("file_exists", path="x")
    verdict = evaluate(
        load_contract(write(user, present, *[{**absent, "required": False}] * 3)), user.project
    )
    assert (verdict.accepted, verdict.score) == (True, 0.25)
    verdict = evaluate(
        load_contract(write(user, *[dict(present) for _ in range(3)], absent)), workdir=user.project
    )
    assert (verdict.accepted, verdict.score) == (False, 0.75)
    assert json.loads(verdict.to_json())["checks"][3]["status"] == "fail"


def test_hostile_names_stay_text_in_the_terminal_and_in_junit(user):
    user.write("\x1b[2J<&>.tmp", "")
    write(user, check("file_absent", path="*.tmp"), check("file_exists", path="x", required=False))
    result = user.warden("verify", "--junit", "out.xml")
    assert "\\x1b[2J" in result.stdout and "\x1b" not in result.stdout
    suite = ElementTree.fromstring(user.read("out.xml"))[0]
    assert (suite.get("tests"), suite.get("failures"), suite.get("skipped")) == ("2", "1", "1")
    assert "<&>.tmp exists" in ElementTree.fromstring(user.warden("verify", "--junit").stdout)[0][0][0].text


def test_own_types(user, monkeypatch):
    monkeypatch.setattr(registry, "_types", dict(registry._types))

    class Short(checks.Check, kw_only=True):
        most: int

    @checks.register("short", keys=Short)
    def short(check, context):
        return len(context.tree.text("a")) <= check.most, "counted"

    checks.register("gives")(lambda check, context: check.get("value"))
    checks.register("exits")(lambda check, context: sys.exit(0))
    user.write("a", "abc")
    gives = [check("gives", value=value) for value in (True, None, "failed")]
    results = judged(user, check("short", most=2), *gives, check("exits"))
    assert results[0] == ("fail", "counted")
    assert statuses(results[1:]) == ["pass", "error", "error", "error"]
    with pytest.raises(ValueError, match="built-in"):
        checks.register("command")(short)


def test_a_type_from_an_entry_point_runs_its_code_in_the_sandbox(user):
    user.write("~/site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    user.write("~/site/mine-1.dist-info/entry_points.txt", "[warden.checks]\nmy_type = mine:run\n")
    user.write(
        "~/site/mine.py", 'def run(check, c):\n  "Mine."\n  return True, c.run(check["line"]).output\n'
    )
    env = {"PYTHONPATH": str(user.path("~/site"))}
    write(user, check("my_type", line="touch made && echo ran"))
    assert verify(user, env=env) == [("pass", "ran")]
    assert not user.path("made").exists()
    listing = user.warden("types", env=env).stdout
    assert all(name in listing for name in registry.BUILT_IN) and "Mine." in listing


def test_file_checks_load_no_sandbox_and_the_package_loads_nothing(user):
    user.write("contract.yaml", GOOD)
    script = """if True:
        import sys, warden
        assert not {"msgspec", "yaml", "warden.contract"} & set(sys.modules)
        warden.evaluate(warden.load_contract("contract.yaml"))
        assert not {"subprocess", "warden.git", "warden.session.session"} & set(sys.modules)
    """
    assert user.run(sys.executable, "-c", script).stderr == ""
