"""What users of other sandboxes report most, and the tests that show it does not happen here.

Two complaints cannot be tried on Linux: failures under WSL, and Go's TLS on macOS.
"""

import pytest

from tests.proxy.servers import SECRET
from tests.user import CHECKOUT, WARDEN

SHOWN_BY = {
    "Ubuntu's AppArmor rule stops it with no explanation": "cli/test_doctor.py::test_ubuntus_rule",
    ".env cannot be hidden without breaking the app or git": "day/test_complaints.py::test_a_hidden_dotenv",
    "mount points litter the project and the home": "day/test_complaints.py::test_a_killed_session",
    "a linked worktree cannot commit": "day/test_complaints.py::test_a_linked_worktree",
    "the agent's login is lost": "session/test_agents.py::test_a_login_is_refreshed_and_saved",
    "localhost outside is out of reach": "day/test_services.py::test_the_first_try_passes",
    "a server inside is out of reach": "proxy/test_session.py::test_a_published_port",
    "the program's own Unix sockets fail": "sandbox/test_walls.py::test_the_hosts_sockets",
    "ssh-agent and gpg-agent are cut off": "day/test_git_keys.py::test_a_commit_is_signed",
    "Docker's socket gives root": "day/test_services.py::test_dockers_socket_stays_outside",
    "git over SSH fails": "day/test_git_keys.py::test_https_ssh_and_gh",
    "Node and Java ignore the proxy": "proxy/test_session.py::test_real_clients_reach_the_provider",
    "resizing and Ctrl-Z do not work": "session/test_agents.py::test_claude_in_a_terminal",
    "tools' caches are read-only": "day/test_tools.py::test_cargo",
    "deny patterns do not scale": "day/test_complaints.py::test_deny_patterns",
    "an agent's own sandbox fails inside": "session/test_agents.py::test_codexs_own_sandbox_works_inside",
    "it does not start in another sandbox": "day/test_complaints.py::test_it_runs_in_another_sandbox",
}


@pytest.mark.parametrize("complaint", SHOWN_BY)
def test_each_complaint_still_has_its_test(complaint):
    file, name = SHOWN_BY[complaint].split("::")
    assert f"\ndef {name}" in (CHECKOUT / "tests" / file).read_text()


def test_a_hidden_dotenv_breaks_neither_the_app_nor_git(user):
    user.write(".env.example", "PORT=3000\nAPI_KEY=your-key-here\n")
    user.write(".gitignore", ".env\n")
    user.commit()
    user.write(".env", f"PORT=3000\nAPI_KEY={SECRET}\n")
    script = """node --env-file=.env -p 'process.env.PORT + " " + process.env.API_KEY'
        echo DEBUG=false >>.env.example; git commit -qam example; git status -s"""
    assert user.inside(script).stdout.startswith("3000 whsec_REDACTED")
    assert user.git("show", "HEAD:.env.example") == "PORT=3000\nAPI_KEY=your-key-here\nDEBUG=false\n"
    assert user.outside(script).stdout == f"3000 {SECRET}\n"


def test_a_killed_session_leaves_no_file_in_the_project_or_the_home(user):
    def names():
        own = (user.path("~/.local/state/warden"), user.path("~/.cache/warden"))
        paths = (path for path in user.home.rglob("*") if not any(map(path.is_relative_to, own)))
        return {path for path in paths if not any(folder.is_relative_to(path) for folder in own)}

    before = names()
    script = "git status -s; mktemp >/dev/null && echo up; sleep 99"
    with user.start(WARDEN, "--profile", "claude", "--", "sh", "-c", script) as session:
        try:
            assert session.stdout.readline() == "up\n"
            assert names() == before
        finally:
            session.kill()
    assert names() == before


def test_a_linked_worktree_commits_and_cannot_change_the_hooks(user):
    user.git("commit", "-q", "--allow-empty", "-m", "first")
    user.git("worktree", "add", "-q", "../side")
    script = "echo x >x; git add x; git commit -qm side; echo planted >../project/.git/hooks/pre-commit"
    user.inside(script, cwd=user.path("~/side"))
    assert user.git("show", "side:x") == "x\n" and not user.path(".git/hooks/pre-commit").exists()


def test_deny_patterns_need_no_mounts_and_catch_later_files(user):
    patterns = ", ".join(f"'**/*.kind{number}'" for number in range(300))
    policy = user.write("~/policy.yaml", f"filesystem: {{deny: [{patterns}]}}")
    for number in range(3000):
        user.write(f"data/{number % 30}/{number}.kind{number % 300}", "private\n")
    script = "wc -l </proc/self/mounts; read; grep -r private data | wc -l"
    mounts, found = user.inside(script).stdout.split()
    with user.start(WARDEN, "--policy", policy, "--", "bash", "-c", script) as session:
        assert session.stdout.readline().strip() == mounts
        user.write("data/later/deep/file.kind7", "private\n")
        assert (found, session.communicate("\n", timeout=90)[0]) == ("3000", "0\n")


def test_it_runs_in_another_sandbox_that_has_no_fuse(user):
    user.write(".env", f"API_KEY={SECRET}\n")
    box = "bwrap --unshare-user --unshare-pid --bind / / --dev /dev --proc /proc"
    result = user.outside(f"{box} {WARDEN} -- cat .env")
    assert result.stdout.startswith("API_KEY=whsec_REDACTED"), result.stderr
