"""What Warden says unasked."""

from tests.agents import Model
from tests.proxy.servers import SECRET


def test_a_first_run_says_three_lines_and_a_later_one_nothing(user):
    user.write(".env", f"API_KEY={SECRET}\n")
    with Model(user, "cat .env") as model:
        command, env = model.turn("claude")
        first, second = (user.warden(*command, env=env) for _ in range(2))
    hidden, allowed, change, summary = first.stderr.splitlines()
    assert hidden.startswith("warden: hidden from Claude Code: secrets (.env, ANTHROPIC_API_KEY)")
    assert allowed.startswith("  allowed: editing ~/project") and "api.anthropic.com" in allowed
    assert change.startswith("  to change it:") and change.endswith("~/.config/warden/warden.yaml")
    assert summary == "warden: hid 1 value in .env"
    assert "MOCK_DONE" in second.stdout and second.stderr == ""


def test_what_was_hidden_is_said_again_only_if_it_is_new_or_something_was_blocked(user):
    user.write(".env", f"API_KEY={SECRET}\n")
    assert [user.inside("cat .env").stderr for _ in range(2)] == ["warden: hid 1 value in .env\n", ""]
    user.write(".env", f"API_KEY={SECRET}\nPASSWORD={SECRET[::-1]}\n")
    assert [user.inside("cat .env").stderr for _ in range(2)] == ["warden: hid 2 values in .env\n", ""]
    assert user.inside("cat .env; touch ~/x 2>&1").stderr.startswith("warden: hid 2 values in .env\n")


def test_a_record_that_cannot_be_used_stops_no_run(user):
    user.write(".env", f"API_KEY={SECRET}\n")
    user.inside("cat .env")
    (record,) = user.home.rglob("told.json")
    for text, cause in (("{", "is damaged"), ('{"version": 99}', "a newer Warden")):
        record.write_text(text)
        result = user.inside("cat .env")
        assert result.returncode == 0 and cause in result.stderr and "hid 1 value" in result.stderr
        assert record.read_text() == text


def test_applying_names_them_too(user):
    user.write(".env", f"API_KEY={SECRET}\n")
    user.warden("agent", "--", "sh", "-c", "cp .env copy; echo DEBUG=true >>.env")
    assert "in place of values: copy\n" in user.warden("apply", "--yes").stderr


def test_files_left_with_placeholders_are_named(user):
    user.write(".env", f"API_KEY={SECRET}\n")
    script = """cp .env copy; mkdir a; cp .env a/.env; mv a b; echo "key = $TOKEN" >settings.py
        cp .env gone; rm gone; cp .env mended; echo >mended; cp .env /tmp; ln -s copy link; mkfifo pipe
        echo DEBUG=true >>.env"""
    result = user.inside(script, env={"TOKEN": SECRET[::-1]})
    assert "left with placeholders in place of values: b/.env, copy, settings.py\n" in result.stderr
    assert "left with" not in user.inside("cat copy; echo >other").stderr


LITTER = """
echo 'def test(tmp_path): (tmp_path / "out.md").write_text("x")' > test_it.py; pytest -q test_it.py
python3 -c 'import tempfile; print("x", file=open(tempfile.mkdtemp() + "/data.json", "w"))'
node -e 'fs.writeFileSync(fs.mkdtempSync("/tmp/node-compile-cache-") + "/blob", "x")'
npm --version; echo x > $(mktemp); echo x > /tmp/ccAb12Cd.s; echo x > /tmp/build.log; cp /bin/true /tmp/probe
mkdir -p /tmp/claude-4242/tasks /tmp/empty; echo x > /tmp/claude-4242/tasks/1.output; ln -s /etc /tmp/link
"""
WORK = """
git clone -q . /tmp/claude-copy; git -C /tmp/claude-copy worktree add -q /tmp/fix
echo found > /tmp/report-20270104.md
mkdir /var/tmp/shots; echo 1 > /var/tmp/shots/a.png; echo 2 > /var/tmp/shots/b.png
mkdir /tmp/tmp.Ab3dEf9hIj; echo x > /tmp/tmp.Ab3dEf9hIj/$'plan\\e.txt'
"""


def test_work_that_ends_with_the_private_tmp_is_named_and_litter_is_not(user):
    user.write("a", "a")
    user.commit()
    result = user.inside(f"set -e; {LITTER} {WORK}")
    assert result.returncode == 0, result.stderr
    assert result.stderr.splitlines()[0].split(": ")[1:] == [
        "gone with the session's private temporary folder",
        "/tmp/claude-copy (a git repository), /tmp/fix (a git worktree), /tmp/report-20270104.md,"
        " /tmp/tmp.Ab3dEf9hIj/plan\\x1b.txt, /var/tmp/shots/",
    ]
