"""A checkpoint at each of the user's prompts."""


def test_the_command_reads_nothing_prints_nothing_and_never_fails(user):
    outside = user.warden("hook", "prompt")
    assert (outside.returncode, outside.stdout, outside.stderr) == (0, "", "")
    script = """echo unread | { warden hook prompt 2>&1; echo $?; cat; }
        WARDEN_PROXY= warden hook prompt 2>&1 <&-; echo $?"""
    assert user.inside(script).stdout == "0\nunread\n0\n"
