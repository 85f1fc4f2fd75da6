import json

import pytest

from tests.contract.contracts import CALCULATOR, PYTEST, SECRET, TESTS, check, judged, statuses, verify, write
from warden.base.errors import WardenError
from warden.contract import junit


def test_checks_share_one_throwaway_overlay(user):
    user.write("old/file", "x")
    user.write("gone", "x")
    write(
        user,
        check("file_absent", path="old/built"),
        check("command", run="rm -r old gone && mkdir old && echo 42 > old/built"),
        check("regex_present", path="old/built", pattern="42"),
        check("file_absent", path=["old/file", "gone"]),
        check("command", run="grep 42 old/built; exit 3", exit_code=3),
    )
    assert statuses(verify(user)) == ["pass"] * 5
    assert user.path("old/file").exists() and not user.path("old/built").exists()
    assert "no " in (listing := user.warden("sessions")).stdout + listing.stderr
    assert statuses(verify(user, "--no-sandbox")) == ["pass"] * 5
    assert user.path("old/built").exists()


def test_a_check_sees_no_secret_and_leaves_nothing_in_the_home(user):
    user.write(".env", f"API_KEY={SECRET}\n")
    write(
        user,
        check("command", run="cat .env; echo $MY_TOKEN; mkdir -p ~/.cache; echo kept > ~/.cache/note; false"),
    )
    env = {"MY_TOKEN": SECRET[::-1]}
    [(_, guarded)] = verify(user, env=env)
    assert "API_KEY=" in guarded and SECRET not in guarded and SECRET[::-1] not in guarded
    assert not list(user.home.rglob("note"))
    places = user.path("~/.local/state/warden/places").glob("*.json")
    assert [json.loads(place.read_text())["path"] for place in places] == [str(user.project)]
    [(_, control)] = verify(user, "--no-sandbox", env=env)
    assert SECRET in control and SECRET[::-1] in control


@pytest.mark.parametrize("flags", [(), ("--no-sandbox",)])
def test_time_and_output_are_bounded(user, flags):
    write(
        user,
        check("command", run="sleep 600 & sleep 600", timeout=0.2),
        check("command", run="echo first; yes | head -c 20000000; echo last; false"),
        check("command", run="sleep 600 &"),
        check("command", run=["no-such-program"]),
    )
    late, loud, detached, absent = verify(user, *flags)
    assert late == ("fail", "timed out after 0.2 s")
    assert len(loud[1]) < 7000 and "first" in loud[1] and loud[1].endswith("last")
    assert (detached[0], absent[0]) == ("pass", "error")


def test_independent_checks_run_at_once(user):
    meet = "touch {}; while [ ! -e {} ]; do sleep 0.02; done"
    write(user, *(check("command", run=meet.format(*pair), needs=[], timeout=60) for pair in ("ab", "ba")))
    assert statuses(verify(user)) == ["pass", "pass"]


def test_where_no_sandbox_can_start_the_error_names_the_way_round(user):
    user.write(
        "~/contract.yaml", "checks: [{type: command, run: touch made}, {type: file_absent, path: made}]"
    )
    (status, evidence), _ = verify(user, cwd=user.home)
    assert status == "error" and "--no-sandbox" in evidence and "sandbox=False" in evidence
    assert not user.path("~/made").exists()


def test_verify_works_inside_a_session(user):
    user.write("a", "")
    write(user, check("unchanged", path="a"), check("command", run="true"))
    user.commit()
    result = user.inside("warden verify && echo x > a && ! warden verify")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "a was edited" in result.stdout


@pytest.mark.parametrize("flags", [(), ("--no-sandbox",)])
def test_tests_are_compared_with_the_commit(user, flags):
    user.write("calc.py", CALCULATOR)
    skipped = "import pytest\n@pytest.mark.skip\ndef test_{}(): pass\n"
    user.write("test_calc.py", TESTS + skipped.format("old"))
    write(user, check("tests", run=PYTEST))
    user.commit()
    assert verify(user, *flags) == [("pass", "2 tests passed, 1 skipped")]
    user.write("test_calc.py", TESTS.replace("test_zero", "zero") + skipped.format("old"))
    user.write("test_more.py", skipped.format("new"))
    [(status, evidence)] = verify(user, *flags)
    assert status == "fail"
    assert evidence.splitlines()[1:] == [
        "test_more::test_new is newly skipped",
        "test_calc::test_zero has vanished since HEAD",
    ]
    assert user.path("test_more.py").exists()


def test_a_file_that_did_not_load_at_the_start_is_no_vanished_test(user):
    user.write("test_calc.py", TESTS)
    user.commit()
    user.write("calc.py", CALCULATOR)
    assert judged(user, check("tests", run=PYTEST)) == [("pass", "2 tests passed")]


def test_reports(user):
    good = '<testsuite><testcase classname="c" name="a"/>'
    good += '<testcase classname="c" name="b"><skipped/></testcase></testsuite>'
    user.write("stale/good.xml", good)
    copy = "cp stale/good.xml {report}"
    results = judged(
        user,
        check("tests", run=copy, allow_skipped="*::b", expect="c::a"),
        check("tests", run="cp stale/good.xml new.xml", report="*.xml", allow_skipped="*"),
        check("tests", run=copy),
        check("tests", run=copy, allow_skipped="*", expect="c::z"),
        check("tests", run=f"{copy}; false", allow_skipped="*"),
        check("tests", run="true", report="stale/*.xml", allow_skipped="*"),
        check("tests", run="echo '<testsuite/>' > {report}"),
        check("tests", run="ln -s $PWD/stale/good.xml {report}", allow_skipped="*"),
    )
    assert statuses(results) == ["pass", "pass", "fail", "fail", "fail", "fail", "fail", "error"]


@pytest.mark.parametrize("text", ["<a>", "\0", '<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>'])
def test_a_report_that_is_not_plain_xml(text):
    with pytest.raises(WardenError, match="the test report"):
        junit.read(text.encode())


def test_the_starter_for_node(user):
    user.write("package.json", '{"scripts": {"test": "node --test"}}')
    user.write("a.test.js", "require('node:test')('adds', t => { if (require('./a').skip) t.skip() })")
    user.write("a.js", "")
    assert user.warden("init").returncode == 0
    user.commit()
    user.write("a.js", "exports.skip = true")
    untouched, tests = verify(user)
    assert untouched[0] == "pass" and tests[1].endswith("adds is newly skipped")


@pytest.mark.parametrize(
    ("files", "types"),
    [
        ({}, ["file_exists"]),
        ({"Makefile": "test:\n\ttrue\n"}, ["unchanged", "command"]),
        ({"go.mod": ""}, ["unchanged", "command"]),
        ({"pom.xml": ""}, ["unchanged", "tests"]),
        ({"package.json": '{"scripts": {"test": "jest"}}'}, ["unchanged", "command"]),
        ({"package.json": "["}, ["file_exists"]),
        ({"tests/test_a.py": "", "a.py": 'def f(): "f() -> 1"'}, ["unchanged", "tests", "python_examples"]),
    ],
)
def test_init_fits_the_project_and_overwrites_nothing(user, files, types):
    from warden import load_contract

    for name, text in files.items():
        user.write(name, text)
    assert user.warden("init").returncode == 0
    assert [each.type for each in load_contract(user.path("contract.yaml")).checks] == types
    if not files:
        user.write("contract.yaml", "mine")
        assert user.warden("init").returncode == 2 and user.read("contract.yaml") == "mine"
