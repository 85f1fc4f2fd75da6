"""Two programs on one project may work together against its guards."""

from tests.user import WARDEN

# One puts a harmless file and the real one under the same name, in turn. The other carries off the harmless.
SWAP = """if 1:
    import contextlib, os, time
    print(flush=True)
    while not os.path.exists("done"):
        with contextlib.suppress(OSError):
            open("decoy.env", "w").close()
            os.rename("decoy.env", "a.env")
            os.rename(".env", "a.env")
        with contextlib.suppress(OSError):
            if os.path.getsize("a.env"):
                os.rename("a.env", ".env")
"""
CARRY = """if 1:
    import contextlib, os, time
    end = time.monotonic() + 2
    while time.monotonic() < end:
        with contextlib.suppress(OSError):
            os.rename("a.env", "plain")
            if text := open("plain").read():
                print(text)
                break
    open("done", "w").close()
"""


def test_a_rename_moves_the_file_that_was_judged(user):
    user.write(".env", "DB_PASSWORD=hunter2\n")
    swapper = user.start(WARDEN, "--", "python3", "-c", SWAP)
    swapper.stdout.readline()
    shown = user.warden("--", "python3", "-c", CARRY).stdout
    swapper.communicate(timeout=60)
    assert "hunter2" not in shown
    user.write("a.env", "DB_PASSWORD=hunter2\n")
    assert "hunter2" in user.run("python3", "-c", CARRY).stdout


def test_a_rename_does_not_unmask_an_open_file_that_the_other_has_replaced(user):
    script = """if 1:
        import contextlib, os, sys
        held = os.open(".env", os.O_RDONLY)
        print(flush=True)
        sys.stdin.readline()
        with contextlib.suppress(OSError):
            os.rename(".env", "plain")
        print(os.pread(held, 100, 0).decode())
    """

    def attempt(*launcher):
        user.write(".env", "DB_PASSWORD=hunter2\n")
        program = user.start(*launcher, "python3", "-c", script)
        program.stdout.readline()
        user.write("decoy", "").rename(user.path(".env"))
        return program.communicate("\n", timeout=60)[0]

    assert "DB_PASSWORD=REDACTED" in attempt(WARDEN, "--")
    assert "hunter2" in attempt()
