"""What the summary says when a hidden value may be why a command failed, or seems to be lost."""

LINE = "API_KEY = '8fK2mQ9xLp4RtY7wZb3NcV6d'\n"
VERIFY = "openssl pkey -in dev.key -pubout | cmp -s - dev.pub"


def test_a_failure_after_reading_a_throwaway_key_names_the_file(user):
    user.outside("openssl genpkey -algorithm ed25519 -out dev.key; openssl pkey -in dev.key -pubout >dev.pub")
    for _ in range(2):
        failed = user.inside(VERIFY)
        (line,) = (line for line in failed.stderr.splitlines() if "throwaway" in line)
        assert failed.returncode == 1 and "dev.key" in line and "agent.redaction.reveal" in line
    assert "throwaway" not in user.inside("cat dev.key").stderr
    assert "throwaway" not in user.inside("ls -l; cat dev.pub; false").stderr
    user.write("~/.config/warden/warden.yaml", "agent:\n  redaction:\n    reveal: [dev.key]\n")
    assert user.inside(VERIFY).returncode == 0


def test_a_value_that_returns_and_then_moves_is_not_lost(user):
    names = ("moved.py", "folder/k.py", "emptied.py")
    for name in names:
        user.write(name, LINE)
    user.commit()
    said = user.inside(f"""for name in {" ".join(names)}; do echo X=1 >>$name; git restore $name; done
        : >emptied.py; git mv moved.py a.py; git mv folder other; git mv emptied.py b.py""").stderr
    assert [user.path(name).read_text() for name in ("a.py", "other/k.py", "b.py")] == [LINE, LINE, ""]
    assert {line.split()[4] for line in said.splitlines() if "was dropped" in line} == {"emptied.py"}


def test_a_staged_move_that_an_archive_stops_loses_nothing(user):
    user.write(".env", "TOKEN=Tq7vLm2xRb9KpW4z\n")
    user.outside("mkdir b; tar czf b/c.tgz .env; echo hi >b/a")
    archive = user.path("b/c.tgz").read_bytes()
    said = user.warden("agent", "--", "mv", "b", "old").stderr
    assert "warden trust --allow 'open b/c.tgz unmasked'" in said
    assert user.warden("apply", "--yes").returncode == 0
    assert user.path("b/c.tgz").read_bytes() == archive and user.path("b/a").exists()
    assert user.warden("trust", "--allow", "open b/c.tgz unmasked").returncode == 0
    said = user.warden("agent", "--", "mv", "b", "new").stderr
    applied = user.warden("apply", "--yes")
    assert applied.returncode == 0, said + applied.stderr
    assert user.path("new/c.tgz").read_bytes() == archive and not user.path("b").exists()
