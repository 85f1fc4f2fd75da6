"""The proof that a guarded program ran can itself fail."""

from tests import launches
from tests.changes.work import WITHOUT_FUSE
from tests.user import WARDEN


def fault():
    return launches.pending.pop().fault()


def test_a_refusal_to_start_counts_only_if_the_test_expects_it(user):
    user.write("warden.yaml", "no such key: 1")
    result = user.inside("echo secret")
    assert "secret" not in result.stderr and result.returncode != 0
    assert "did not start" in fault()
    user.warden("--", "true")
    assert "did not start" in fault()
    user.start(WARDEN, "--", "true").communicate(timeout=60)
    assert "did not start" in fault()
    assert user.inside("true").returncode == 125 and fault() is None
    assert "unknown key" in user.inside("true").stderr and fault() is None


def test_a_script_that_the_shell_cannot_parse_has_not_run(user):
    assert int(user.inside("cat 'secret").returncode) == 2
    assert "did not start" in fault()


def test_a_fallback_to_another_back_end_is_noticed(user):
    for program in (("sh", "-c", "true"), ("true",)):
        user.run(*WITHOUT_FUSE, "agent", "--", *program, backend="overlay")
        assert "{'copy'}, not {'overlay'}" in fault()


def test_the_proof_leaves_the_output_as_it_was(user):
    script = "printf a; printf b >&2; echo $LINENO; exit 3"
    inside, outside = user.inside(script), user.outside(script)
    assert (inside.stdout, inside.stderr, inside.returncode) == (outside.stdout, outside.stderr, 3)
