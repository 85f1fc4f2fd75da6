"""While Warden is stopped, nothing outside waits for its mount, and the program loses no request."""

from tests.terminal import Terminal, until

# The writer is in a session of its own, as a daemon is, so Ctrl-Z does not stop it.
PROGRAM = """
setsid sh -c 'i=0; until [ -e enough ]; do i=$((i+1)); echo $i >> count; sleep 0.01; done; echo $i > last' &
until [ -s count ]; do sleep 0.01; done
echo ready; read line; touch enough; wait; echo got $line
"""
WALKERS = ("df", "ls -lL /proc/[0-9]*/cwd", "find /tmp")


def walk_the_mounts(user):
    assert "fuse.warden" in user.outside("cat /proc/mounts").stdout
    for walker in WALKERS:
        assert user.outside(f"timeout -s KILL 20 {walker}").returncode in (0, 1, 2), walker


def test_ctrl_z_hangs_nothing_outside_and_fg_goes_on(user):
    user.write("program.sh", PROGRAM)
    with Terminal(user) as terminal:
        terminal.run("warden -- sh program.sh")
        terminal.wait_for("ready")
        for _ in range(2):
            terminal.press("C-z")
            assert terminal.exit_code() == 148
            walk_the_mounts(user)
            before = user.read("count")
            terminal.run("fg")
            until(lambda before=before: user.read("count") != before)
        terminal.answer("more")
        terminal.wait_for("got more")
        assert terminal.exit_code() == 0
    assert user.read("count").split() == [str(n + 1) for n in range(int(user.read("last")))]


def test_ctrl_z_at_the_review_hangs_nothing_either(user):
    with Terminal(user) as terminal:
        terminal.run("warden agent -- touch made")
        terminal.wait_for("`apply`")
        terminal.press("C-z")
        assert terminal.exit_code() == 148
        walk_the_mounts(user)
        terminal.run("fg")
        terminal.wait_for("touch made")
        terminal.answer("apply")
        assert terminal.exit_code() == 0
    assert user.path("made").exists()
