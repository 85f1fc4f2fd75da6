"""`warden [options] PROGRAM`: what it accepts, and how it refuses."""

import pytest

from tests.user import WARDEN


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["touch", "ran"], "warden -- touch"),
        (["dif"], "did you mean `warden diff`"),
        (["help"], "did you mean `warden --help`"),
        (["--reed", "x", "--", "touch", "ran"], "--reed"),
        (["--publish", "http", "--", "touch", "ran"], "takes a port"),
        (["--profile", "nope", "--", "touch", "ran"], "no profile called nope"),
        (["--policy", "missing.yaml", "--", "touch", "ran"], "missing.yaml"),
        (["--debug", "diff"], "warden diff --help"),
    ],
)
def test_a_failure_of_wardens_own_exits_125_and_runs_nothing(user, arguments, cause):
    result = user.warden(*arguments)
    assert (result.returncode, result.stdout) == (125, "")
    assert cause in result.stderr and "Traceback" not in result.stderr
    assert not user.path("ran").exists()


@pytest.mark.parametrize("flags", [["--"], ["--allow-unknown-program"], ["--profile", "agent"]])
def test_the_programs_own_options_are_its_own(user, flags):
    assert user.warden(*flags, "printf", "%s|", "--debug", "--", "").stdout == "--debug|--||"


def test_a_program_named_like_a_command_runs_after_two_dashes(user):
    user.write("a", "1\n")
    assert user.warden("--", "diff", "a", "a").returncode == 0


@pytest.mark.parametrize("folder", ["~", "/"])
def test_the_home_and_the_root_are_no_project(user, folder):
    result = user.inside("true", cwd=user.home if folder == "~" else folder)
    assert result.returncode == 125 and "cannot be the project" in result.stderr


def test_the_project_is_the_top_level_and_the_folder_is_kept(user):
    here = user.write("a/b/file", "").parent
    assert user.inside("pwd; touch ../../top", cwd=here).stdout == f"{here}\n"
    assert user.path("top").exists()


def test_a_repository_of_the_whole_home_does_not_make_the_home_the_project(user):
    user.git("init", "-q", cwd=user.home)
    here = user.write("~/plain/file", "").parent
    assert user.inside("touch made && echo ok; touch ../beside", cwd=here).stdout == "ok\n"
    assert not user.path("~/beside").exists()


def test_a_project_whose_name_is_not_utf_8(user):
    here = user.write("~/caf\udce9/values", "PASSWORD=hunter2\n").parent
    (here / ".env").symlink_to("values")
    for _ in range(2):
        assert user.inside("cat values", cwd=here).stdout.startswith("PASSWORD=REDACTED")


def test_env_allow_only_narrows(user):
    user.write("p.yaml", "env: {allow: ['*']}")
    assert (
        user.inside("echo $A$DISPLAY", "--policy", "p.yaml", env={"A": "a", "DISPLAY": ":0"}).stdout == "a\n"
    )


def test_closed_streams_do_no_harm(user):
    assert user.outside(f"{WARDEN} -- touch ran <&- >&- 2>&-").returncode == 0
    assert user.path("ran").exists()
