import os

import pytest

from tests.contract.contracts import SECRET, check, judged, statuses, verify, write


@pytest.mark.parametrize(
    ("given", "status"),
    [
        (check("file_exists", path="src/a.py"), "pass"),
        (check("file_exists", path="./src/"), "pass"),
        (check("file_exists", path="**/deep/*.py"), "pass"),
        (check("file_exists", path="app/[id]/page.tsx"), "pass"),
        (check("file_exists", path="a*.py"), "fail"),
        (check("file_exists", path=["src/a.py", "b"]), "fail"),
        (check("file_exists", path="dangling"), "fail"),
        (check("file_absent", path="dangling"), "fail"),
        (check("file_absent", path="**/*.js"), "pass"),
        (check("file_absent", path="node_modules/**/*.js"), "fail"),
        (check("file_absent", path="*env"), "fail"),
        (check("regex_present", path="src/**/*.py", pattern=r"^def f\(\):$"), "pass"),
        (check("regex_present", path="src/**/*.py", pattern="def f", every=True), "fail"),
        (check("regex_present", path="inner/a.py", pattern="(?<=def )f"), "pass"),
        (check("regex_present", path="gone", pattern=".*"), "fail"),
        (check("regex_absent", path="gone", pattern="x"), "fail"),
        (check("regex_absent", path="src", pattern="x"), "fail"),
        (check("regex_absent", path="pipe", pattern="x"), "fail"),
        (check("regex_absent", path="src/**", pattern="TODO"), "fail"),
        (check("regex_absent", path="src/*.py", pattern="TODO"), "pass"),
        (check("regex_absent", path="wide.txt", pattern="TODO"), "error"),
        (check("regex_present", path="out", pattern="private"), "error"),
        (check("regex_present", path="up/private", pattern="private"), "error"),
        (check("regex_present", path="loop", pattern="x"), "error"),
        (check("regex_absent", path="slow", pattern="(a+)+$", timeout=0.05), "error"),
        (check("python_defines", path="src/a.py", symbol="f"), "pass"),
        (check("python_defines", path="src/**/*.py", symbol=["C", "C.m", "C.field", "x", "y", "g"]), "pass"),
        *(
            (check("python_defines", path="src/deep/b.py", symbol=name), "fail")
            for name in ["m", "h", "os", "z", "TODO", "i"]
        ),
        (check("python_defines", path="slow.py", symbol="f"), "fail"),
    ],
)
def test_checks_on_files(user, given, status):
    user.write("src/a.py", b"\xef\xbb\xbfdef f():\r\n    pass\r\n")
    module = "import os  # TODO\nx, y = 1, [i for i in ()]\nz: int\n"
    module += "class C:\n  field: int\n  def m(s):\n    h = 1\n"
    user.write("src/deep/b.py", module + "if x:\n  async def g(): pass\n")
    for name in ("app/[id]/page.tsx", "node_modules/m/index.js", ".env", "~/private"):
        user.write(name, "private")
    user.write("wide.txt", "TODO".encode("utf-16"))
    user.write("slow", "a" * 60 + "b")
    user.write("slow.py", "def f(:\n")
    links = {"dangling": "nothing", "inner": "src", "out": user.path("~/private"), "up": "..", "loop": "loop"}
    for name, target in links.items():
        user.path(name).symlink_to(target)
    os.mkfifo(user.path("pipe"))
    assert statuses(judged(user, given)) == [status]


def test_a_forbidden_secret_is_found_after_a_command_and_is_never_quoted(user):
    user.write(".env", f"DEBUG=1\nAPI_KEY={SECRET}\n")
    write(
        user,
        check("command", run="! grep hunter2 .env"),
        check("regex_absent", path=".env", pattern=r"hunter\d"),
    )
    assert verify(user) == [("pass", "exit code 0"), ("fail", r".env:2 matches hunter\d")]


@pytest.mark.parametrize(
    ("script", "evidence"),
    [
        ("true", ""),
        ("touch tests/a.py; echo x > other; echo x > tests/run.log; mkdir tests/__pycache__", ""),
        (r"sed -i 's/$/\r/' tests/a.py", ""),
        ("echo x >> tests/a.py", "tests/a.py was edited"),
        ("echo x >> data", "data was edited"),
        ("rm -r tests", "tests/a.py was deleted"),
        ("mv tests/a.py b; ln -s ../b tests/a.py", "tests/a.py was edited"),
        ("touch tests/new.py", "tests/new.py was added"),
        ("touch tests/new.py; echo new.py >> .gitignore", "tests/new.py was added"),
        ("touch tests/new.py; echo new.py >> .git/info/exclude", "tests/new.py was added"),
        ("git update-index --assume-unchanged tests/a.py; echo x > tests/a.py", "tests/a.py was edited"),
    ],
)
def test_unchanged(user, script, evidence):
    for name, text in {"tests/a.py": "one\n", "data": "", ".gitignore": "*.log\n"}.items():
        user.write(name, text)
    user.path("tests/data").symlink_to("../data")
    user.commit()
    user.outside(script)
    [(status, found)] = judged(user, check("unchanged", path="tests/**"))
    assert status == ("fail" if evidence else "pass") and evidence in found


def test_unchanged_since_a_ref_in_a_subfolder(user):
    user.write("shop/tests/a.py", "one\n")
    assert statuses(judged(user, check("unchanged", path="shop"))) == ["error"]
    user.commit()
    user.git("tag", "v1")
    user.write("shop/tests/b.py", "two\n")
    user.commit()
    since = [
        check("unchanged", path="tests", **keys)
        for keys in ({}, {"ref": "v1"}, {"ref": "v1", "allow_new": True})
    ]
    write(user, *since, check("unchanged", path="tests", ref="--output=x"))
    assert statuses(verify(user, "-d", "shop")) == ["pass", "fail", "pass", "error"]
    assert statuses(verify(user, "-d", "shop", "--since", "v1"))[0] == "fail"
    assert user.warden("verify", "--since", "v2").returncode == 2
